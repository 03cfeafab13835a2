// Detects calls that may change state inside Node which no property exposes, and which a snapshot therefore misses.
// The lists are allowlists, so an unknown module or function counts as unsafe.
const link = require('./link.cjs');

/** Modules whose functions keep state only in arguments and results, except matches of `GLOBAL_SETTER_PATTERN`. */
const STATELESS_MODULES = new Set(
  `assert buffer child_process console constants crypto dgram dns events fs http http2 https net os path punycode
  querystring readline stream string_decoder sys timers tls tty url util zlib`.split(/\s+/),
);
const GLOBAL_SETTER_PATTERN = /^set(?!Timeout$|Interval$|Immediate$|MaxListeners$)[A-Z]/;

/** For every other module, the functions that are safe or whose effects isolation.cjs reverts. */
const SAFE_FUNCTION_PATTERNS = {
  async_hooks: /^(Async|execution|trigger)/,
  diagnostics_channel: /hannel$|^hasSubscribers$/,
  module: /^(_(?!init|preload)|create|find|get|is|strip|sync|flush|Module$|SourceMap$)/,
  perf_hooks: /^(?!PerformanceObserver$|monitor)/,
  process:
    /^(_|get|has|emit|nextTick$|cwd$|chdir$|umask$|hrtime$|uptime$|binding$|kill$|exit$|reallyExit$|loadEnvFile$)|(Usage|Memory)$/,
  sea: /^(is|get)/,
  sqlite: /^(Database|Statement|Session|backup)/,
  v8: /^get|erializer?$/,
  vm: /^(Script|createContext|createScript|runInContext|runInNewContext|isContext|compileFunction)$/,
  worker_threads: /^(Message|Worker$|mark|is|get|receive|setEnvironmentData$)/,
};

/** Methods with hidden state, on objects that safe functions return. */
const UNSAFE_METHODS = {
  diagnostics_channel: ({ Channel }) => [Channel.prototype, 'subscribe', 'bindStore'],
  'fs/promises': (promises) => [promises, 'watch'],
  vm: ({ Script }) => [Script.prototype, 'runInThisContext'],
  worker_threads: ({ locks }) => [Object.getPrototypeOf(locks), 'request'],
};

/** The native add-ons of DSH that keep no state between calls. */
const STATELESS_ADDON_PATTERN = /node-addon-require-builtin|(node-addon-system|native.system).*system\.node$/;
/** The packages whose add-ons DSH loads during its boot, and which only its disabled tools or a plugin would call. */
const BOOT_ADDON_PATTERN = /(^|[\\/])(sharp|koffi|node-pty)\b/;

let firstUnsafeCall;

const reportUnsafeUse = (description) => void (firstUnsafeCall ??= description);

const isSafeAddon = (file) => STATELESS_ADDON_PATTERN.test(file) || (link.isBooting && BOOT_ADDON_PATTERN.test(file));

function monitorCalls(owner, name, label) {
  const recordCall =
    (operation) =>
    (...args) => {
      const addonFile = name === 'dlopen' ? String(args[2][1]) : undefined;
      if (!addonFile) reportUnsafeUse(`${label}.${name} was called`);
      else if (!isSafeAddon(addonFile)) reportUnsafeUse(`the add-on ${addonFile} was loaded`);
      return operation(...args);
    };
  const handler = { apply: recordCall(Reflect.apply), construct: recordCall(Reflect.construct) };
  Reflect.set(owner, name, new Proxy(owner[name], handler));
}

function isSafeFunction(id, name) {
  if (STATELESS_MODULES.has(id.split('/')[0]) || /^_(http|tls)_/.test(id)) return !GLOBAL_SETTER_PATTERN.test(name);
  return SAFE_FUNCTION_PATTERNS[id]?.test(name);
}

/** Wraps the unsafe functions of the built-in module `id`. */
exports.monitorBuiltin = (id, moduleExports) => {
  // These modules patch other modules when they load, or export a function.
  if (['domain', 'repl', 'test'].includes(id)) reportUnsafeUse(`node:${id} was loaded`);
  for (const name of Object.keys(moduleExports)) {
    const isFunction = () => typeof Object.getOwnPropertyDescriptor(moduleExports, name).value === 'function';
    if (!isSafeFunction(id, name) && isFunction()) monitorCalls(moduleExports, name, id);
  }
  const [owner, ...names] = UNSAFE_METHODS[id]?.(moduleExports) ?? [];
  for (const name of names) monitorCalls(owner, name, id);
};

exports.monitorGlobals = () => {
  globalThis.BroadcastChannel = require('node:worker_threads').BroadcastChannel;
  const { get, ...attributes } = Object.getOwnPropertyDescriptor(globalThis, 'sessionStorage') ?? {};
  // The Node 24 of DSH's executables has no Web Storage.
  if (!get) return;
  Object.defineProperty(globalThis, 'sessionStorage', {
    ...attributes,
    get() {
      reportUnsafeUse('sessionStorage was read');
      return get.call(this);
    },
  });
};

/** Records that a plugin imports `specifier` from real DSH's installation. */
exports.monitorHostImport = (specifier) => {
  if (BOOT_ADDON_PATTERN.test(specifier)) reportUnsafeUse(`DSH's ${specifier} was imported`);
};

exports.reportUnsafeUse = reportUnsafeUse;
exports.getFirstUnsafeCall = () => firstUnsafeCall;
