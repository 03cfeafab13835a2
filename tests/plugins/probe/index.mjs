// Runs a test's JavaScript in a child plugin, and returns the recorded observations. See tests/support/fidelity.py.
const SERVICES =
  `agentDefaultModel agentPresets agents apiProxy approval attachments commands connection credentials llm
  permissionPresets sessionController sessionPersistence sessionQuery sessions sessionTitle settings systemPrompt tools
  typertGateway userQuestions webServer workspaceController workspaceRegistry`.split(/\s+/);
const EVENTS = `session/created session/event session/disposed agent/created agent/session-start agent/status
  agent/disposed agent/inbox/inserted agent/inbox/claimed agent/inbox/discarded agent/error agent/turn-stopping
  agent/assistant-stream tools/result`.split(/\s+/);
const WATERFALLS = `agent/pre-step agent/request agent/request-error agent/request-finish approval/request
  user-questions/request tools/pre-execute tools/execute tools/post-execute`.split(/\s+/);
const AsyncFunction = (async () => {}).constructor;

function serializeValue(value) {
  if (value === undefined || typeof value === 'function') return `$${typeof value}`;
  if (Object(value) !== value) return value;
  if (Array.isArray(value)) return value.map(serializeValue);
  if (value instanceof Uint8Array) return { $: 'bytes', length: value.length };
  if (value instanceof AbortSignal) return { $: 'signal', aborted: value.aborted };
  if (value instanceof Error) {
    const { name, message, code, details, isDSHRemoteError } = value;
    return serializeValue(JSON.parse(JSON.stringify({ $: 'error', name, message, code, details, isDSHRemoteError })));
  }
  const kindsByMember = { followup: 'agent', requestHeader: 'session', attachSession: 'workspace' };
  for (const [member, kind] of Object.entries(kindsByMember)) if (member in value) return { $: kind, id: value.id };
  if (typeof value.execute === 'function' && value.output) return { $: 'tool', name: value.name };
  if (Symbol.asyncIterator in value) return '$stream';
  const fields = Object.entries(value).filter(([, field]) => field !== undefined && typeof field !== 'symbol');
  return Object.fromEntries(fields.map(([key, field]) => [key, serializeValue(field)]));
}

/**
 * Return the values that are in scope in a test's JavaScript.
 *
 * Renaming a member invalidates tests/probe_recordings/, which stores a digest of each test's JavaScript.
 */
function createToolkit(ctx, observations) {
  const see = (label, value) => void observations.push([label, serializeValue(value)]);
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const peer = ctx.get('connection')?.createPeer?.({ principal: { kind: 'owner' }, interactions: 'none' });
  const apiProxy = ctx.get('apiProxy');
  const gateway = (endpoint, args, callType = 'invoke', signal) => {
    const [namespace, method] = endpoint.split('/');
    return ctx.typertGateway[callType]({ namespace, method, args, ...(peer && { peer }), ...(signal && { signal }) });
  };
  async function callSessionApi(method, payload) {
    const id = crypto.randomUUID();
    if (!apiProxy)
      return gateway(`session/${method}`, { request: method === 'prompt' ? { requestId: id, ...payload } : payload });
    return (await apiProxy.sessions[method]({ rpcId: id, payload })).result.value;
  }
  return {
    ctx,
    see,
    sleep,
    peer,
    gateway,
    load: (specifier) => import(specifier),
    /** Record the result or error of `action`, and whether it was synchronous. Return the result. */
    async attempt(label, action) {
      let timing = 'at once';
      try {
        let result = action();
        if (result instanceof Promise) [timing, result] = [(timing = 'later'), await result];
        see(`${label} returns ${timing}`, result);
        return result;
      } catch (error) {
        see(`${label} throws ${timing}`, error);
      }
    },
    /** Record every subsequent event of the agent loop. */
    watch() {
      for (const name of EVENTS) ctx.on(name, (...args) => see(name, args), { prepend: true });
      for (const name of WATERFALLS) ctx.on(name, (...args) => (see(name, args), args.at(-1)()), { prepend: true });
    },
    // `newSession`, `prompt` and `cancel` use `apiProxy` if the host has it, and otherwise the gateway.
    newSession: async () => (await callSessionApi('create', {})).sessionId,
    prompt: (sessionId, text, mode = 'queue') =>
      callSessionApi('prompt', { sessionId, mode, content: [{ type: 'text', text }] }),
    cancel: (sessionId) => callSessionApi('cancel', { sessionId }),
    /** Create an agent as most plugins do: in process, with the default model and preset. */
    newAgent: (options) =>
      ctx.agents.create({
        sessionId: `own-${crypto.randomUUID()}`,
        meta: { cwd: process.cwd() },
        agentOptions: { provider: 'deepseek-official', model: 'deepseek-v4-pro' },
        setup: async (agentCtx) => void (await ctx.agentPresets.mount(agentCtx)),
        ...options,
      }),
    message: (text, source = { kind: 'user' }) => ({
      id: crypto.randomUUID(),
      role: 'user',
      content: [{ type: 'text', text }],
      source,
    }),
    eventsOf: (session) => session.snapshotEvents?.() ?? session.events,
  };
}

export function apply(root) {
  root.provide('probe', {
    async run(body) {
      const observations = [];
      const fiber = root.plugin({ inject: SERVICES.filter((name) => root.get(name)), apply() {} });
      const toolkitMembers = createToolkit((await fiber).ctx, observations);
      await new AsyncFunction(...Object.keys(toolkitMembers), body)(...Object.values(toolkitMembers));
      const text = JSON.stringify(observations);
      await fiber.dispose();
      return text;
    },
  });
}
