// A Telegram echo bot. It is a plugin, and telegram-test-api.mjs also imports it.
export function createEchoBot(baseUrl) {
  let offset = 0;
  async function callApi(method, body) {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${baseUrl}/${method}`, { method: 'POST', headers, body: JSON.stringify(body) });
    return (await response.json()).result;
  }
  return async function pollOnce() {
    for (const { update_id, message } of await callApi('getUpdates', { offset, timeout: 30 })) {
      offset = update_id + 1;
      await callApi('sendMessage', { chat_id: message.chat.id, text: `Echo: ${message.text}` });
    }
  };
}

export function apply(ctx, { token }) {
  const pollOnce = createEchoBot(`https://api.telegram.org/bot${token}`);
  (async () => {
    for (;;) await pollOnce();
  })();
}
