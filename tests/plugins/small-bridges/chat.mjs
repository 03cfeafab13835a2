// The Telegram client that both small bridges share: it receives requests, asks questions, and sends replies.
export function openBot(ctx, token, onRequest) {
  const abortController = new AbortController();
  ctx.effect(() => () => abortController.abort());
  const answerResolvers = new Map();

  async function callApi(method, body) {
    const options = { method: 'POST', headers: { 'content-type': 'application/json' }, signal: abortController.signal };
    const response = await fetch(`https://api.telegram.org/bot${token}/${method}`, {
      ...options,
      body: JSON.stringify(body),
    });
    return (await response.json()).result;
  }

  async function pollUpdates(offset = 0) {
    for (;;) {
      for (const { update_id, message } of await callApi('getUpdates', { offset, timeout: 50 })) {
        offset = update_id + 1;
        (answerResolvers.get(message.chat.id) ?? ((text) => onRequest(message.chat.id, text)))(message.text);
      }
    }
  }
  pollUpdates().catch((error) => abortController.signal.aborted || Promise.reject(error));

  const sendText = (chatId, text) => callApi('sendMessage', { chat_id: chatId, text });
  const askUser = (chatId, text) =>
    sendText(chatId, text).then(() =>
      new Promise((resolve) => answerResolvers.set(chatId, resolve)).finally(() => answerResolvers.delete(chatId)),
    );
  return {
    sendText,
    async askQuestion(chatId, { questions: [{ id, question, options }] }) {
      const number = await askUser(
        chatId,
        [question, ...options.map(({ label }, index) => `${index + 1}. ${label}`)].join('\n'),
      );
      return { answers: [{ id, selected: [options[number - 1].label] }] };
    },
    requestApproval: async (chatId, command) =>
      (await askUser(chatId, `Allow ${command}?`)) === 'yes' ? 'allowed-once' : 'rejected',
  };
}

export const extractAssistantText = (events) =>
  events
    .filter((event) => event.type === 'assistant/message')
    .flatMap((event) => event.data.message.content)
    .filter((block) => block.type === 'text')
    .map((block) => block.text)
    .join('\n');
