// Connects the loader to Node's: Node resolves and reads the modules, and passes every `import()` to the loader.
const Module = require('node:module');
const { wrapMethods } = require('../wrap.cjs');
const { compileWithNode } = require('./compiler.cjs');
const { memoize, toFilePath } = require('./memoize.cjs');

/** Prefixes the `type` attribute of a module that Node's own loader evaluates. Node caches modules by URL and type. */
const NATIVE_PREFIX = 'dshsim-native:';
const PROBE_PREFIX = 'dshsim-probe:';
const GLOBAL_NAME = 'dshsim.loader';
const TEXT_FORMAT_PATTERN = /^(undefined|null|module|commonjs|json|text)$|typescript$/;

const { stringify } = JSON;
const { registerHooks } = Module;
const textDecoder = new TextDecoder();
/** Return the cached resolutions of the imports of a URL, and the cached results of loading it. */
const [getResolutions, getLoadResults] = [memoize(() => new Map()), memoize(() => new Map())];
/** The arguments of `installHooks`. */
let loader;
let registration;
/** Node's `import.meta.resolve`, and the rest of the chain of load hooks. */
let resolveUrl, loadWithNextHook;
/** The outcome of the latest resolution, of which `import.meta.resolve` returns only the URL. */
let lastOutcome;
/** Whether the plugin or DSH has registered hooks. Their results may vary, so nothing is cached. */
let hasForeignHooks = false;
/** The export conditions of an import. */
let importConditions;
let nativeModuleCount = 0;

const isImport = ({ conditions }) => [...conditions].includes('import');
const isCacheable = (url) => !hasForeignHooks && !(url.startsWith('file:') && loader.isVolatile(toFilePath(url)));
const buildLoaderCall = (name, argument) => `globalThis[Symbol.for('${GLOBAL_NAME}')].${name}(${stringify(argument)})`;

/** Evaluates the ES module `source` with Node's loader, and returns its namespace. */
function evaluateNatively(source) {
  const module = new Module(`${__filename}.${++nativeModuleCount}.mjs`);
  compileWithNode.call(module, source, module.id, 'module');
  return module.exports;
}

function captureHookChain() {
  const source = `import '${PROBE_PREFIX}${nativeModuleCount}'; export const { resolve } = import.meta;`;
  resolveUrl = evaluateNatively(source).resolve;
}

/** Resolves an import with Node's resolver and all hooks. Returns `{ url, format, importAttributes }`. */
function resolveUncached(specifier, parentUrl) {
  lastOutcome = {};
  const url = resolveUrl(specifier, parentUrl);
  const { resolution, error } = lastOutcome;
  // `import.meta.resolve` returns the URL of a missing file instead of throwing.
  if (error && String(error.url) === url) throw error;
  return resolution?.url === url ? resolution : { url };
}

function resolveImport(specifier, parentUrl) {
  if (hasForeignHooks) return resolveUncached(specifier, parentUrl);
  const resolutions = getResolutions(parentUrl);
  let resolution = hooks.resolveVaryingImport(specifier, parentUrl, resolveUncached) ?? resolutions.get(specifier);
  if (resolution) return resolution;
  resolution = resolveUncached(specifier, parentUrl);
  if (isCacheable(parentUrl) && isCacheable(resolution.url)) resolutions.set(specifier, resolution);
  return resolution;
}

/** Calls `nextLoad` once per file and process. Returns its result with decoded text, and `isPersistent`. */
function loadCached(url, context, nextLoad) {
  const cacheKey = `${isImport(context)} ${context.format} ${Object.entries(context.importAttributes ?? {})}`;
  const loadResults = getLoadResults(url);
  const isPersistent = isCacheable(url);
  if (isPersistent && loadResults.has(cacheKey)) return loadResults.get(cacheKey);
  const { format, source } = nextLoad(url, context);
  const isEncodedText = source && typeof source !== 'string' && TEXT_FORMAT_PATTERN.test(format);
  const loadResult = { format, source: isEncodedText ? textDecoder.decode(source) : source, isPersistent };
  if (isPersistent) loadResults.set(cacheKey, loadResult);
  return loadResult;
}

/** Reads the module at `url` for an import. Returns `{ format, source, isPersistent }`. */
function loadImport(url, format, importAttributes) {
  // A foreign hook may have been deregistered.
  if (hasForeignHooks) captureHookChain();
  const context = { format, importAttributes: { __proto__: null, ...importAttributes }, conditions: importConditions };
  return loadCached(url, context, loadWithNextHook);
}

function resolveHook(specifier, context, nextResolve) {
  if (specifier.startsWith(PROBE_PREFIX)) return { url: specifier, shortCircuit: true };
  let resolution;
  try {
    resolution = nextResolve(specifier, context);
  } catch (error) {
    lastOutcome = { error };
    throw error;
  }
  lastOutcome = { resolution };
  if (!loader.usesNativeLoader() || !isImport(context)) return resolution;
  const { type = '' } = resolution.importAttributes ?? context.importAttributes;
  return { ...resolution, importAttributes: { __proto__: null, type: NATIVE_PREFIX + type } };
}

/** Loads `url` for Node's loader. An ES module that is already evaluated is replaced by a copy of its exports. */
function loadNative(url, format, type) {
  const namespace = !type && loader.findNamespace(url);
  if (!namespace) return loadImport(url, format, type ? { type } : {});
  const lines = Object.getOwnPropertyNames(namespace).map(
    (name, index) => `const v${index} = namespace[${stringify(name)}]; export { v${index} as ${stringify(name)} };`,
  );
  return { format: 'module', source: `const namespace = ${buildLoaderCall('findNamespace', url)}; ${lines.join('')}` };
}

function loadModule(url, context, nextLoad) {
  if (url.startsWith(PROBE_PREFIX)) {
    [loadWithNextHook, importConditions] = [nextLoad, context.conditions];
    return { format: 'module', source: '' };
  }
  if (!isImport(context)) return loadCached(url, context, nextLoad);
  const { format, importAttributes } = context;
  const { type } = importAttributes;
  if (type?.startsWith(NATIVE_PREFIX)) return loadNative(url, format, type.slice(NATIVE_PREFIX.length));
  // Node caches this module forever, but each `import()` calls its `then`, which returns the current namespace.
  const source = `export const then = ${buildLoaderCall('createThen', { url, format, importAttributes })};`;
  return { format: 'module', source };
}

/** Makes this module's hooks the first that Node calls. */
function registerOwnHooks() {
  registration?.deregister();
  const load = (...args) => ({ ...loadModule(...args), shortCircuit: true });
  registration = registerHooks({ resolve: resolveHook, load });
  captureHookChain();
}

const hooks = {
  evaluateNatively,
  isCacheable,
  isImport,
  loadImport,
  resolveImport,

  /** Returns the resolution of a plugin's import, which depends on the case, or undefined. Set by modules.cjs. */
  resolveVaryingImport: () => undefined,

  /** Returns the result of `import.meta.resolve(specifier)` in the module `parentUrl`. */
  resolveUrl: (specifier, parentUrl) => resolveUrl(specifier, parentUrl),

  /** Registers `shimHooks`, whose results may be cached. */
  registerShimHooks(shimHooks) {
    const shimRegistration = registerHooks(shimHooks);
    if (loader) registerOwnHooks();
    return shimRegistration;
  },

  /** `callbacks` has `isVolatile`, `createThen`, `usesNativeLoader` and `findNamespace`. */
  installHooks(callbacks) {
    loader = callbacks;
    Object.defineProperty(globalThis, Symbol.for(GLOBAL_NAME), { value: callbacks });
    registerOwnHooks();
    wrapMethods(Module, ['register', 'registerHooks'], (register, self, args) => {
      hasForeignHooks = true;
      const result = register.apply(self, args);
      registerOwnHooks();
      return result;
    });
  },
};

module.exports = hooks;
