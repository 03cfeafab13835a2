// The kinds of state that a plugin can leak into the Node process, each with `leakState` and `isPresent` functions.
import { Context } from '@deepseek-ai/cordis';
import { TimeoutReason } from '@deepseek-ai/dsh-timeout';
import diagnostics from 'node:diagnostics_channel';
import dns from 'node:dns';
import { EventEmitter } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import { createRequire, syncBuiltinESMExports } from 'node:module';
import { tmpdir } from 'node:os';
import { inspect } from 'node:util';
import vm from 'node:vm';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { state as esmState } from 'library/state.mjs';
import cjsState from 'library/state.cjs';
import jsonState from 'library/state.json' with { type: 'json' };

const require = createRequire(import.meta.url);
const MARKER_KEY = Symbol.for('leaky.mark');
const DISPATCHER_KEY = Symbol.for('undici.globalDispatcher.1');
const moduleState = {};

/** Return a leak that sets the property `key` on the object that `getOwner` returns. */
const createPropertyLeak = (getOwner, key = MARKER_KEY) => ({
  leakState: async (ctx) => void ((await getOwner(ctx))[key] = true),
  isPresent: async (ctx) => Object.hasOwn(await getOwner(ctx), key),
});

/** Return a leak that replaces `owner[key]` with `value`. */
const createValueLeak = (owner, key, value) => ({
  leakState: () => void (owner[key] = value),
  isPresent: () => owner[key] === value,
});

/** Return a leak that wraps the function `owner[key]`. */
const createPatchLeak = (owner, key) => ({
  leakState: () =>
    void (owner[key] = new Proxy(owner[key], { get: (target, name) => name === MARKER_KEY || target[name] })),
  isPresent: () => owner[key][MARKER_KEY],
});

/** Return a leak whose callback, passed to `schedule`, is still pending at the end of the case. */
const createCallbackLeak = (name, schedule) => ({
  leakState: () => void schedule(() => (globalThis[name] = true)),
  isPresent: () => globalThis[name],
});

export const LEAKS_BY_KIND = {
  'own module': createPropertyLeak(() => moduleState),
  'ESM dependency': createPropertyLeak(() => esmState),
  'CommonJS dependency': createPropertyLeak(() => cjsState),
  'JSON dependency': createPropertyLeak(() => jsonState),
  'required ESM dependency': createPropertyLeak(() => require('library/required.mjs').state),
  'dynamically imported dependency': createPropertyLeak(async () => (await import('library/dynamic.mjs')).state),
  "DSH's module": createPropertyLeak(() => TimeoutReason),
  'Cordis class': createPropertyLeak(() => Context.prototype),
  'Cordis service class': createPropertyLeak((ctx) => Object.getPrototypeOf(ctx.reflect)),
  'timer class': createPropertyLeak(() => Object.getPrototypeOf(setTimeout(() => {}).close())),
  "Node's module loader": createPropertyLeak((ctx) => ctx.get('loader').internal ?? moduleState),
  'global string key': createPropertyLeak(() => globalThis, 'isLeaked'),
  'global symbol key': createPropertyLeak(() => globalThis),
  'deleted global': { leakState: () => delete globalThis.escape, isPresent: () => !globalThis.escape },
  'process property': createPropertyLeak(() => process),
  'process environment': createValueLeak(process.env, 'LEAKED', 'yes'),
  'process title': createValueLeak(process, 'title', 'leaked'),
  'process listener': {
    leakState: () => process.on('SIGUSR2', function handleLeakedSignal() {}),
    isPresent: () => process.listeners('SIGUSR2').some(({ name }) => name === 'handleLeakedSignal'),
  },
  'worker environment data': {
    leakState: () => setEnvironmentData('leaked', true),
    isPresent: () => getEnvironmentData('leaked'),
  },
  'working directory': { leakState: () => process.chdir(tmpdir()), isPresent: () => process.cwd() === tmpdir() },
  umask: { leakState: () => process.umask(0o057), isPresent: () => process.umask() === 0o057 },
  'built-in prototype': createPropertyLeak(() => String.prototype),
  'built-in method': createPropertyLeak(() => Array.prototype.map),
  'hidden intrinsic': createPropertyLeak(() => Object.getPrototypeOf(async () => {})),
  'patched fetch': createPatchLeak(globalThis, 'fetch'),
  'patched Date': createPatchLeak(Date, 'now'),
  'patched stdout': createPatchLeak(process.stdout, 'write'),
  'patched named export': {
    leakState: () => (createPatchLeak(fs, 'existsSync').leakState(), syncBuiltinESMExports()),
    isPresent: async () => (await import('node:fs')).existsSync[MARKER_KEY],
  },
  'lazily loaded built-in': createPropertyLeak(() => require('node:readline').Interface.prototype),
  'built-in from getBuiltinModule': createPropertyLeak(() => process.getBuiltinModule('querystring')),
  'https.globalAgent': createValueLeak(https.globalAgent, 'maxSockets', 3),
  'global dispatcher': createPropertyLeak(() => globalThis[DISPATCHER_KEY]),
  defaultMaxListeners: createValueLeak(EventEmitter, 'defaultMaxListeners', 77),
  'inspect options': createValueLeak(inspect.defaultOptions, 'depth', 7),
  'pending interval': createCallbackLeak('hasIntervalRun', (callback) => setInterval(callback, 1).unref()),
  'pending promise': createCallbackLeak('hasPromiseSettled', (callback) =>
    new Promise((resolve) => setTimeout(resolve, 1)).then(callback),
  ),

  // The kinds below cannot be reverted.
  'non-configurable global': {
    leakState: () => Object.defineProperty(globalThis, 'isLocked', { value: true }),
    isPresent: () => globalThis.isLocked,
  },
  'frozen built-in': { leakState: () => Object.freeze(Atomics), isPresent: () => Object.isFrozen(Atomics) },
  'global lexical binding': {
    leakState: () => vm.runInThisContext('let leakedBinding = 1'),
    isPresent: () => typeof leakedBinding === 'number',
  },
  'setting inside Node': {
    leakState: () => dns.setDefaultResultOrder('ipv6first'),
    isPresent: () => dns.getDefaultResultOrder() === 'ipv6first',
  },
  'diagnostics subscriber': {
    leakState: () => diagnostics.channel('leaky').subscribe(() => {}),
    isPresent: () => diagnostics.hasSubscribers('leaky'),
  },
};
