// A bridge that makes the same gateway calls as dsh-im, and likewise identifies its turns from the session log.
import { openBot, extractAssistantText } from './chat.mjs';

export const inject = ['connection', 'typertGateway', 'sessionController', 'workspaceController'];

export function apply(ctx, { token, readsSnapshot }) {
  const peer = ctx.connection.createPeer?.({ principal: { kind: 'owner' }, interactions: 'none' });
  const buildRequest = (endpoint, args, signal) => {
    const [namespace, method] = endpoint.split('/');
    return { namespace, method, args, signal, peer };
  };
  const invokeEndpoint = (endpoint, args) => ctx.typertGateway.invoke(buildRequest(endpoint, args));
  async function readFirstFrame(endpoint, args) {
    const abortController = new AbortController();
    const stream = await ctx.typertGateway.stream(buildRequest(endpoint, args, abortController.signal));
    const frames = stream[Symbol.asyncIterator]();
    const { value } = await frames.next();
    abortController.abort();
    await frames.return();
    return value;
  }

  const chatIdsByRequestId = new Map();
  const cursors = new Map();
  const bot = openBot(ctx, token, async (chatId, text) => {
    const existingWorkspace = (await readFirstFrame('workspace/follow', {})).value.items[0];
    const { workspaceId } =
      existingWorkspace ?? (await invokeEndpoint('workspace/create', { request: { path: process.cwd() } })).workspace;
    const { sessionId } = await invokeEndpoint('session/create', { request: { workspaceId } });
    const address = { kind: 'session', sessionId };
    cursors.set(sessionId, (await readFirstFrame('session/follow', { request: { address, maxMessages: 50 } })).cursor);
    const requestId = crypto.randomUUID();
    chatIdsByRequestId.set(requestId, chatId);
    const content = [{ type: 'text', text }];
    await invokeEndpoint('session/prompt', {
      request: { requestId, sessionId, mode: 'queue', content, clientTimeZone: 'UTC' },
    });
    const timer = ctx.get('std:timer') ?? ctx.get('timer');
    const stopPolling = timer.setInterval(async () => {
      const { items } = await invokeEndpoint('session/list', { _request: {} });
      if (items.find((item) => item.sessionId === sessionId).running) return;
      stopPolling();
      const page = await invokeEndpoint(ctx.sessionController.events ? 'session/events' : 'session/page', {
        request: { address, throughSeq: cursors.get(sessionId), maxMessages: 50 },
      });
      await bot.sendText(chatId, extractAssistantText(page.records.map((record) => record.event)));
    }, 300);
  });
  ctx.on('session/event', (session, event) => cursors.set(session.id, event.seq), { global: true });

  const createRequestHandler = (relay) => (request, next) => {
    const { session } = request.agent;
    const events = (readsSnapshot && session.snapshotEvents?.()) || session.events;
    const prompt = events?.findLast((event) => event.type === 'user/message' && event.data.source.rpcId);
    const chatId = chatIdsByRequestId.get(prompt?.data.source.rpcId);
    return chatId ? relay(chatId, request, events) : next();
  };
  const relayApproval = (chatId, _, events) =>
    bot.requestApproval(chatId, events.findLast(({ type }) => type === 'tool/call').data.arguments);
  ctx.on('user-questions/request', createRequestHandler(bot.askQuestion), { global: true, prepend: true });
  ctx.on('approval/request', createRequestHandler(relayApproval), { global: true, prepend: true });
}
