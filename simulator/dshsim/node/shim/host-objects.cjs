// The proxies of Python's host objects, and the calls of their members. The counterpart of host_calls.py.
const { compileCopier } = require('./copier.cjs');
const link = require('./link.cjs');
const mirror = require('./mirror.cjs');
const readCache = require('./read-cache.cjs');

const { stringify } = JSON;
const { PROBED_PROPERTIES, callPython, fromPython, toPython } = mirror;
const CORDIS_TRACKER = Symbol.for('cordis.tracker');
const LABEL_SYMBOL = Symbol.for('dshsim.label');

const classDescriptors = new Map();

/** Returns a new copy of the result in the cache entry `entry`. */
function copyCachedResult(entry) {
  const { value } = entry.outcome;
  const isPromise = value?.$ === 'settled';
  entry.copyResult ??= compileCopier(isPromise ? value.outcome.value : value, fromPython);
  const result = entry.copyResult() ?? undefined;
  return isPromise ? mirror.registerProxy(value.id, Promise.resolve(result)) : result;
}

/** Returns the result of the read-only member `name` of host object `id`, from the cache if possible. */
function readMember(id, name, args) {
  link.requireAttached();
  const key = stringify([id, name, args]);
  const entry = readCache.isCurrent() && readCache.get(key);
  link.hostHasWork = true;
  if (entry) {
    readCache.recordRepeat(entry);
    return copyCachedResult(entry);
  }
  const outcome = link.sendQuery('readMember', id, name, args);
  if (outcome.recording) readCache.store(key, outcome);
  else link.pythonMayHaveWork = true;
  return mirror.unwrapOutcome(outcome);
}

function callAsyncMethod(id, name, args, readOnlyDeclaration) {
  const [promiseId, promise] = mirror.beginAsyncCall();
  const message = ['callAsyncMethod', id, name, args, promiseId, Boolean(readOnlyDeclaration)];
  if (readOnlyDeclaration) sendAsyncRead(message, readOnlyDeclaration);
  else link.postToHost(...message, null);
  return promise;
}

/** Posts `message`, the call of a read-only coroutine method, or withholds it if the cache has its result. */
function sendAsyncRead(message, { echoedField }) {
  const [, id, name, args, promiseId] = message;
  const echoedValue = echoedField && typeof args[0]?.[echoedField] === 'string' ? args[0][echoedField] : null;
  const replaceEcho = (fields, value) => (echoedValue === null ? fields : { ...fields, [echoedField]: value });
  const key = stringify([id, name, replaceEcho(args[0], ''), ...args.slice(1)]);
  const entry = readCache.get(key);
  const settleFromCache = () =>
    mirror.queueSettlement(promiseId, 'resolve', replaceEcho(copyCachedResult(entry), echoedValue));
  mirror.interceptOutcome(promiseId, (outcome) => {
    if (outcome.recording) readCache.store(key, outcome, echoedValue);
    if (outcome.isCached) settleFromCache();
    return outcome.isCached;
  });
  message.push(entry ? readCache.buildTaskRepeat(entry, echoedValue) : null);
  if (!entry || !readCache.isCurrent()) return link.postToHost(...message);
  readCache.withholdCall(entry, echoedValue, message, settleFromCache);
  link.hostHasWork = true;
}

/** Returns the proxy of host object `id`, with own-property members. Cordis sets `this.ctx` to the calling context. */
function createHostObjectProxy(id, classDescriptor, constants) {
  const { label, methods, receiverMethods, asyncMethods, readOnlyMembers, properties, isService, isOpaque } =
    classDescriptor;
  function accessMember(self, name, args) {
    const readOnlyDeclaration = Object.hasOwn(readOnlyMembers, name) && readOnlyMembers[name];
    if (asyncMethods.includes(name)) return callAsyncMethod(id, name, toPython(args), readOnlyDeclaration);
    if (readOnlyDeclaration) return readMember(id, name, toPython(args));
    return callPython('accessMember', id, name, toPython(args), isService ? toPython(self?.ctx) : null);
  }
  const assignMember = (name, value) => callPython('assignMember', id, name, toPython(value));
  const target = Object.defineProperty({}, LABEL_SYMBOL, { value: label });
  for (const name of methods) {
    const needsReceiver = receiverMethods.includes(name);
    function value(...args) {
      if (needsReceiver && this?.[LABEL_SYMBOL] !== label)
        throw new TypeError(`${label}.${name} was called without its object`);
      return accessMember(this, name, args);
    }
    // Methods that need their receiver are not enumerable, so a spread copy omits them, as it omits class methods.
    Object.defineProperty(target, name, { value, enumerable: !needsReceiver, configurable: true, writable: true });
  }
  for (const name of properties) {
    Object.defineProperty(target, name, {
      configurable: true,
      enumerable: Object.hasOwn(constants, name),
      get() {
        return Object.hasOwn(constants, name) ? constants[name] : accessMember(this, name);
      },
      set: (value) => assignMember(name, value),
    });
  }
  if (isService) Object.defineProperty(target, CORDIS_TRACKER, { value: { property: 'ctx', associate: label } });
  const hostProxy = new Proxy(target, {
    get(_, name, receiver) {
      if (typeof name === 'symbol' || name in target || PROBED_PROPERTIES.has(name))
        return Reflect.get(target, name, receiver);
      return isOpaque ? accessMember(null, name) : void link.postRecord('recordAbsentMember', label, name);
    },
    defineProperty(_, name, descriptor) {
      if (methods.includes(name) && 'value' in descriptor) {
        // The host calls the replacement as a method.
        if (typeof descriptor.value === 'function') mirror.setReceiver(descriptor.value, hostProxy);
        assignMember(name, descriptor.value);
      }
      return Reflect.defineProperty(target, name, descriptor);
    },
  });
  return hostProxy;
}

mirror.DECODERS.object = ({ id, descriptorId, definition, constants }) => {
  if (definition) classDescriptors.set(descriptorId, definition);
  return createHostObjectProxy(id, classDescriptors.get(descriptorId), fromPython(constants));
};
