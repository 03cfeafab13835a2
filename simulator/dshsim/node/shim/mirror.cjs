// Marshals values to and from Python: plain data by value, everything else by handle. The counterpart of mirror.py.
const { isNativeError } = require('node:util').types;
const link = require('./link.cjs');
const { promiseSettlements } = require('./lockstep.cjs');
const readCache = require('./read-cache.cjs');

const CORDIS_CONTEXT = Symbol.for('cordis.is');
const CORDIS_ORIGINAL = Symbol.for('cordis.original');
const MAX_DEPTH = 100;
/** Property names that promises, loggers and serializers read, as opposed to the subject. */
const PROBED_PROPERTIES = new Set(['then', 'toJSON', 'inspect', 'ctx', '__esModule']);

let lastId = 0;
/** The JavaScript values that Python holds handles to. */
let jsValuesById, jsValueIds;
/** The JavaScript proxies of Python's values. */
let proxiesById, proxyIds;
/** By handle, the resolvers of a Python future's promise, or the controller of a Python abort signal. */
let completers;
/** The `this` value with which Python calls a function. */
let receiversByFunction;

function clearHandles() {
  [jsValuesById, jsValueIds, proxiesById, completers] = [new Map(), new Map(), new Map(), new Map()];
  [proxyIds, receiversByFunction] = [new WeakMap(), new WeakMap()];
  readCache.invalidate();
}

function allocateHandle(value) {
  jsValuesById.set(++lastId, value);
  jsValueIds.set(value, lastId);
  return lastId;
}

/** Returns the complete descriptor of `signal` even if it has a handle, because Python may have freed its proxy. */
function encodeSignal(signal, depth) {
  const { aborted } = signal;
  if (!aborted) signal.addEventListener('abort', reportAbort);
  const descriptor = { $: 'signal', id: 0, aborted, reason: toPython(signal.reason, depth + 1) };
  readCache.deferUntilSent(() => (descriptor.id = jsValueIds.get(signal) ?? allocateHandle(signal)));
  return descriptor;
}

function encodePlainObject(object, depth) {
  const data = {};
  let lossyKeys;
  for (const key of Object.keys(object)) {
    const value = object[key];
    if (typeof value === 'function') receiversByFunction.set(value, object);
    if (value !== undefined) setField(data, key, toPython(value, depth + 1));
    if (isLostInJson(value)) (lossyKeys ??= []).push(key);
  }
  // A listener may replace the signal of a request for subsequent listeners.
  if (data.signal?.$ === 'signal' || data.signal?.id) {
    const descriptor = { $: 'request', data, assign: null };
    readCache.deferUntilSent(() => (descriptor.assign = toPython((name, value) => void (object[name] = value))));
    return descriptor;
  }
  if (lossyKeys) return { $: 'lossy', data, lossyKeys };
  return '$' in data ? { $: 'data', data } : data;
}

function reportAbort() {
  if (link.isDetached) return;
  // A withheld call may contain the signal.
  if (jsValueIds.has(this) || readCache.hasWithheldCalls())
    link.sendRequest('abort', toPython(this), toPython(this.reason));
  // Yield as after a request, so that the order of tasks does not depend on when Python freed its proxy.
  else link.hostHasWork = true;
}

function isPlainObject(value) {
  const prototype = Object.getPrototypeOf(value);
  return (prototype === Object.prototype || prototype === null) && !(Symbol.asyncIterator in value);
}

const isLostInJson = (value) =>
  value === undefined || typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value));

function toPython(value, depth = 0) {
  if (typeof value === 'bigint' || typeof value === 'symbol') return String(value);
  if ((typeof value !== 'object' && typeof value !== 'function') || value === null) return value ?? null;
  const pythonId = proxyIds.get(value[CORDIS_ORIGINAL] ?? value);
  if (pythonId) {
    // Python handles the rejection of a promise that is passed back to it.
    if (value instanceof Promise) value.catch(() => {});
    return { $: 'receiverRef', id: pythonId };
  }
  if (depth > MAX_DEPTH) throw new TypeError(`data passed to the host is circular, or nested deeper than ${MAX_DEPTH}`);
  if (Array.isArray(value)) return value.map((item) => toPython(item, depth + 1));
  if (value instanceof Uint8Array) return { $: 'bytes', base64: Buffer.from(value).toString('base64') };
  if (typeof value === 'object' && isPlainObject(value)) return encodePlainObject(value, depth);
  if (value instanceof AbortSignal) return encodeSignal(value, depth);
  if (jsValueIds.has(value)) return { $: 'senderRef', id: jsValueIds.get(value) };
  const id = allocateHandle(value);
  return { id, ...buildDescriptor(value, id, depth) };
}

/** Assigns an own property, even if `key` is `__proto__`. */
function setField(object, key, value) {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, configurable: true, enumerable: true, writable: true });
}

function buildDescriptor(value, id, depth) {
  if (value instanceof Promise) {
    value.then(
      (result) =>
        link.postToHost(
          'settle',
          id,
          captureOutcome(() => result),
        ),
      (error) => link.postToHost('settle', id, { error: toPython(error) }),
    );
    return { $: 'promise' };
  }
  if (isNativeError(value) || value instanceof Error) {
    const { name, message, stack, code } = value;
    const properties = {};
    for (const [key, field] of Object.entries({ ...value, code }))
      if (field !== undefined && Object(field) !== field) setField(properties, key, toPython(field));
    const classes = [];
    for (let errorClass = value.constructor; errorClass?.name; errorClass = Object.getPrototypeOf(errorClass))
      classes.push(errorClass.name);
    const textFields = { name: String(name), message: String(message), stack: String(stack ?? '') };
    return { $: 'error', ...textFields, properties, classes };
  }
  return { $: value[CORDIS_CONTEXT] ? 'context' : 'object' };
}

function captureOutcome(action) {
  try {
    return { value: toPython(action()) };
  } catch (error) {
    return { error: toPython(error) };
  }
}

function unwrapOutcome(outcome) {
  if ('error' in outcome) throw fromPython(outcome.error);
  return decodeArgument(outcome.value);
}

/** Decodes an argument or a result, where Python's None is undefined. Inside data, None is null. */
const decodeArgument = (value) => fromPython(value) ?? undefined;

function decodeFields(data) {
  const fields = {};
  for (const key of Object.keys(data)) setField(fields, key, fromPython(data[key]));
  return fields;
}

/** Decodes `value` without modifying it, so that each decoding of a cached outcome returns new objects. */
function fromPython(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(fromPython);
  if (!('$' in value)) return decodeFields(value);
  if (value.$ === 'receiverRef') return jsValuesById.get(value.id);
  if (value.$ === 'senderRef') return proxiesById.get(value.id);
  const proxy = DECODERS[value.$](value);
  return value.id ? registerProxy(value.id, proxy) : proxy;
}

function registerProxy(id, proxy) {
  proxiesById.set(id, proxy);
  proxyIds.set(proxy, id);
  return proxy;
}

function deepFreeze(value) {
  if (Object(value) === value && !Object.isFrozen(value)) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

const callPython = (...request) => unwrapOutcome(link.sendRequest(...request));

function createPromise(id) {
  const completer = Promise.withResolvers();
  completers.set(id, completer);
  return completer.promise;
}

/**
 * Returns the handle and the promise of a new call to a coroutine function. Its code starts only when Node yields, so
 * the call needs no exchange of its own.
 */
function beginAsyncCall() {
  link.requireAttached();
  // Python's handles are positive.
  const promiseId = -++lastId;
  return [promiseId, registerProxy(promiseId, createPromise(promiseId))];
}

function callAsyncFunction(id, args) {
  const [promiseId, promise] = beginAsyncCall();
  link.postToHost('callAsyncFunction', id, args, promiseId);
  return promise;
}

function queueSettlement(id, resolverName, value) {
  const settle = completers.get(id)[resolverName];
  completers.delete(id);
  if (id < 0) {
    proxyIds.delete(proxiesById.get(id));
    proxiesById.delete(id);
  }
  promiseSettlements.push(() => settle(value));
}

/** The decoders by descriptor kind. host-objects.cjs adds `object`. */
const DECODERS = {
  data: ({ data }) => decodeFields(data),
  identity: ({ data }) => decodeFields(data),
  disposable: ({ data, dispose }) => ({ ...decodeFields(data), [Symbol.dispose]: fromPython(dispose) }),
  bytes: ({ base64 }) => new Uint8Array(Buffer.from(base64, 'base64')),
  frozen: ({ data }) => deepFreeze(data),
  log: ({ id, newItems }) => Object.freeze((proxiesById.get(id) ?? []).concat(newItems.map(fromPython))),
  function:
    ({ id }) =>
    (...args) =>
      callPython('call', id, toPython(args)),
  asyncFunction:
    ({ id }) =>
    (...args) =>
      callAsyncFunction(id, toPython(args)),
  thenable({ id, promise }) {
    const jsPromise = fromPython(promise);
    jsPromise.catch(() => {});
    const methods = ['then', 'catch', 'finally'].map((name) => [name, jsPromise[name].bind(jsPromise)]);
    return Object.assign(DECODERS.function({ id }), Object.fromEntries(methods));
  },
  deferredCallback:
    ({ id }) =>
    (...args) =>
      link.postMessage('callDeferred', id, toPython(args)),
  effect({ parts }) {
    const [ctx, disposer] = fromPython(parts);
    return ctx.effect(() => disposer);
  },
  error: ({ name, message, properties }) => Object.assign(new Error(message), { name }, fromPython(properties)),
  settled: ({ outcome }) => new Promise((resolve) => resolve(unwrapOutcome(outcome))),
  promise: ({ id }) => createPromise(id),
  signal({ id, aborted, reason }) {
    const controller = new AbortController();
    if (aborted) controller.abort(decodeArgument(reason));
    completers.set(id, controller);
    return controller.signal;
  },
  iterator: ({ next, close }) => ({
    next: fromPython(next),
    return: fromPython(close),
    [Symbol.asyncIterator]() {
      return this;
    },
  }),
};

Object.assign(link.handlers, {
  get: (id, name) =>
    captureOutcome(() => {
      const value = jsValuesById.get(id)[name];
      return typeof value === 'function'
        ? new Proxy(value, { apply: (original, _, args) => original.apply(jsValuesById.get(id), args) })
        : value;
    }),
  set: (id, name, value) => captureOutcome(() => void (jsValuesById.get(id)[name] = decodeArgument(value))),
  invoke: (id, name, args) =>
    captureOutcome(() => {
      const [target, decodedArgs] = [jsValuesById.get(id), args.map(decodeArgument)];
      if (name === null) return Reflect.apply(target, receiversByFunction.get(target), decodedArgs);
      return target[name](...decodedArgs);
    }),
  drain: (id, encodedCallback) =>
    captureOutcome(async () => {
      const onItem = fromPython(encodedCallback);
      for await (const item of jsValuesById.get(id)) onItem(item);
    }),
  abort: (id, reason) => completers.get(id).abort(decodeArgument(reason)),
  settle(id, outcome) {
    if (completers.get(id).handleOutcome?.(outcome)) return;
    // Decode immediately, because a later message may refer to a handle that `outcome` defines.
    if ('error' in outcome) queueSettlement(id, 'reject', fromPython(outcome.error));
    else queueSettlement(id, 'resolve', decodeArgument(outcome.value));
  },
  releaseHandle(id) {
    jsValueIds.delete(jsValuesById.get(id));
    jsValuesById.delete(id);
  },
});

module.exports = {
  DECODERS,
  PROBED_PROPERTIES,
  beginAsyncCall,
  callPython,
  clearHandles,
  fromPython,
  /** Calls `handler` with the outcome of the promise `id`. If it returns true, it has settled the promise. */
  interceptOutcome: (id, handler) => (completers.get(id).handleOutcome = handler),
  queueSettlement,
  registerProxy,
  setReceiver: (method, receiver) => receiversByFunction.set(method, receiver),
  toPython,
  unwrapOutcome,
};
