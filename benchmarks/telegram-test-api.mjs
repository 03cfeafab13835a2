// Prints the mean seconds per round trip. The bot polls only after a message is sent, so no time is spent idle.
import assert from 'node:assert';
import { createRequire } from 'node:module';
import { createEchoBot } from './echo-bot.mjs';

const [port, warmUpCount, messageCount] = process.argv.slice(2).map(Number);
const TelegramServer = createRequire(`${process.cwd()}/`)('telegram-test-api');
const server = new TelegramServer({ host: '127.0.0.1', port });
await server.start();
const userClient = server.getClient('token');
const pollOnce = createEchoBot(`${server.config.apiURL}/bottoken`);

let startedAt;
for (let messageIndex = -warmUpCount; messageIndex < messageCount; messageIndex++) {
  if (messageIndex === 0) startedAt = performance.now();
  await userClient.sendMessage(userClient.makeMessage(`message ${messageIndex}`));
  await pollOnce();
  assert.equal((await userClient.getUpdates()).result[0].message.text, `Echo: message ${messageIndex}`);
}
console.log((performance.now() - startedAt) / 1000 / messageCount);
await server.stop();
