// Replies to each text message with "echo: <text>". The first argument is the directory in which Baileys is installed.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const entryPath = join(process.argv[2], 'node_modules/@whiskeysockets/baileys/lib/index.js');
const { default: makeWASocket, BufferJSON, DEFAULT_CONNECTION_CONFIG } = await import(pathToFileURL(entryPath));
const { bot, origins } = JSON.parse(process.env.DSHSIM_SERVED);

const keysByType = {};
const keys = {
  get: (type, ids) => Object.fromEntries(ids.map((id) => [id, keysByType[type]?.[id]])),
  set: (updatesByType) => Object.entries(updatesByType).forEach(([type, keysById]) => Object.assign((keysByType[type] ??= {}), keysById)),
};

DEFAULT_CONNECTION_CONFIG.logger.level = 'warn';
const socket = makeWASocket({
  waWebSocketUrl: `ws://${origins['web.whatsapp.com']}/ws/chat`,
  auth: { creds: JSON.parse(bot.creds, BufferJSON.reviver), keys },
});

socket.ev.on('messages.upsert', async ({ messages }) => {
  for (const { key, message } of messages) {
    const text = message?.conversation || message?.extendedTextMessage?.text;
    // Without `linkPreview: null`, Baileys would fetch any URL in the text.
    if (text && !key.fromMe) await socket.sendMessage(key.remoteJid, { text: `echo: ${text}`, linkPreview: null });
  }
});
