// A small, correct bridge that is unlike the Python one: buttons, HTML, a state file, and a listener for session events.
import { randomUUID } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const name = 'telegram-bridge';
export const inject = ['agents', 'credentials', 'webServer'];

const post = async (url, body, signal) => {
  const headers = { 'content-type': 'application/json' };
  return (await fetch(url, { method: 'POST', headers, body: JSON.stringify(body), signal })).json();
};

async function connectHost(ctx, signal, onFrame) {
  const api = ctx.get('apiProxy');
  if (api) {
    (async () => {
      for await (const frame of api.events.mux({ rpcId: randomUUID(), payload: {} }, signal)) onFrame(frame);
    })();
    return { call: (method, request) => api.sessions[method](request), respond: (message) => api.respond(message) };
  }
  const address = `127.0.0.1:${ctx.webServer.port}/api`;
  const socket = new WebSocket(`ws://${address}/events.mux`);
  socket.onmessage = ({ data }) => onFrame(JSON.parse(data));
  signal.addEventListener('abort', () => socket.close());
  await new Promise((resolve) => (socket.onopen = resolve));
  return {
    call: (method, request) =>
      post(`http://${address}/session.${method}`, { type: 'client-request', method: `session.${method}`, ...request }),
    respond: (message) => post(`http://${address}/respond`, message),
  };
}

export async function apply(ctx) {
  const life = new AbortController();
  ctx.effect(() => () => life.abort());
  const token = (await ctx.credentials.resolve('BOT_TOKEN')).value;
  async function telegram(method, body) {
    for (let tries = 1; ; tries++) {
      const answer = await post(`https://api.telegram.org/bot${token}/${method}`, body, life.signal);
      if (answer.ok) return answer.result;
      if (answer.error_code < 429 || tries === 5) throw new Error(answer.description);
      await sleep(1000 * (answer.parameters?.retry_after ?? tries));
    }
  }
  const [sessions, chats, choices] = [new Map(), new Map(), new Map()];

  async function send(chat, text, buttons = []) {
    const characters = [...text];
    while (characters.length) {
      const html = characters.splice(0, 4000).join('').replaceAll('&', '&amp;').replaceAll('<', '&lt;');
      const reply_markup = { inline_keyboard: characters.length ? [] : buttons.map((button) => [button]) };
      await telegram('sendMessage', { chat_id: chat.id, text: html, parse_mode: 'HTML', reply_markup }).catch(
        (error) => life.signal.aborted || ctx.logger.warn(error),
      );
    }
  }

  const host = await connectHost(ctx, life.signal, ({ rpcId, payload }) => {
    const chat = sessions.get(payload.sessionId);
    if (!chat?.turn?.owned) return;
    const response = (value) => ({
      type: 'client-response',
      rpcId,
      result: { ok: true, value: { sessionId: payload.sessionId, ...value } },
    });
    const button = (text, value) => {
      const callback_data = randomUUID();
      choices.set(callback_data, response(value));
      return { text, callback_data };
    };
    if (payload.type === 'question/requested') {
      const [{ id, question, options = [] }] = payload.questions;
      if (!options.length) chat.answer = (custom) => response({ answer: { answers: [{ id, selected: [], custom }] } });
      send(
        chat,
        question,
        options.map(({ label }) => button(label, { answer: { answers: [{ id, selected: [label] }] } })),
      );
    } else if (payload.type === 'question/resolved') {
      chat.answer = null;
    } else if (payload.type === 'approval/requested') {
      const decide = (text, outcome) => button(text, { approvalId: payload.approvalId, outcome });
      const call = ctx.agents
        .get(payload.sessionId)
        .session.events.findLast(({ type, data }) => type === 'tool/call' && data.callId === payload.callId);
      const command = JSON.parse(call.data.arguments).command ?? call.data.arguments;
      send(chat, command, [decide('Allow', 'allowed-once'), decide('Deny', 'rejected')]);
    }
  });

  ctx.on('session/event', (session, { type, data }) => {
    const chat = sessions.get(session.id);
    if (!chat) return;
    if (type === 'turn/start') chat.turn = { texts: [] };
    if (type === 'user/message' && chat.prompts.has(data.source.rpcId)) chat.turn.owned = true;
    if (type === 'assistant/message')
      chat.turn.texts.push(...data.message.content.filter((block) => block.type === 'text').map((block) => block.text));
    if (type === 'turn/end' && chat.turn.owned) {
      send(
        chat,
        [...chat.turn.texts, ...(data.reason.kind === 'completed' ? [] : [`Ended: ${data.reason.kind}`])].join('\n'),
      );
    }
  });

  function addChat(id, sessionId) {
    const chat = { id, sessionId, prompts: new Set() };
    sessions.set(sessionId, chat);
    chats.set(id, chat);
    return chat;
  }

  const stateFile = join(process.env.DSH_HOME, name, 'chats.json');
  for (const { id, sessionId } of await readFile(stateFile).then(JSON.parse, () => [])) addChat(id, sessionId);

  async function openChat(id) {
    const { sessionId } = (await host.call('create', { rpcId: randomUUID(), payload: {} })).result.value;
    const chat = addChat(id, sessionId);
    await mkdir(dirname(stateFile), { recursive: true });
    await writeFile(stateFile, JSON.stringify([...chats.values()], ['id', 'sessionId']));
    return chat;
  }

  async function onMessage({ chat: { id }, text }) {
    if (!text) return;
    const chat = chats.get(id) ?? (await openChat(id));
    if (text === '/stop') return ctx.agents.get(chat.sessionId)?.cancel({ kind: 'user' }, { keepInbox: true });
    if (chat.answer) return host.respond(chat.answer(text));
    const [rpcId, steering] = [randomUUID(), text.match(/^\/steer (.*)/s)?.[1]];
    chat.prompts.add(rpcId);
    const content = [{ type: 'text', text: steering ?? text }];
    await host.call('prompt', {
      rpcId,
      payload: { sessionId: chat.sessionId, mode: steering ? 'steer' : 'queue', content },
    });
  }

  async function onClick({ id, data }) {
    await host.respond(choices.get(data));
    await telegram('answerCallbackQuery', { callback_query_id: id });
  }

  (async () => {
    for (let offset = 0; !life.signal.aborted;) {
      try {
        for (const update of await telegram('getUpdates', { offset, timeout: 25 })) {
          if (update.update_id < offset) continue;
          offset = update.update_id + 1;
          const sender = (update.message ?? update.callback_query)?.from;
          if (!sender || ctx.fiber.config.allowedUserIds?.includes(sender.id) === false) continue;
          await (update.message ? onMessage(update.message) : onClick(update.callback_query));
        }
      } catch (error) {
        if (life.signal.aborted) return;
        ctx.logger.warn(error);
        await sleep(1000 + Math.random() * 1000);
      }
    }
  })();
}
