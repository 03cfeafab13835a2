// Evaluates modules again for each case without compiling them again. Node's loader can do neither: it never releases
// a module, and each instance starts without optimized code. Node's loader still takes any graph that this one cannot
// link, which yields Node's own error for invalid code. This file also runs on the Node 24 of DSH's executables.
const Module = require('node:module');
const { dirname } = require('node:path');
const compiler = require('./esm/compiler.cjs');
const { evaluateRecord } = require('./esm/evaluation.cjs');
const hooks = require('./esm/hooks.cjs');
const { toFilePath, toFileUrl } = require('./esm/memoize.cjs');
const { createNamespace } = require('./esm/namespace.cjs');
const { SourceRecord } = require('./esm/records.cjs');
const synthetic = require('./esm/synthetic.cjs');
const { wrapMethods } = require('./wrap.cjs');

/** The module records of the current case, by `getRecordKey`. */
let records = new Map();
/** The modules that `unloadModules` keeps. */
let [retainedRecords, retainedModules] = [new Map(), {}];
/** The first module that was passed to Node's loader. */
let firstNativeUrl;
/** The number of graphs that Node's loader has taken. After one, it takes all imports, which may share its modules. */
let nativeGraphCount = 0;
let mainUrl;

const { compileWithNode, getModuleSource } = compiler;
const getRecordKey = (url, { type } = {}) => (type ? `${type} ${url}` : url);

function createImportMeta(url) {
  const filename = url.startsWith('file:') && toFilePath(url);
  const resolve = (specifier) => hooks.resolveUrl(specifier, url);
  const paths = filename && { dirname: dirname(filename), filename };
  return { __proto__: null, ...paths, main: url === mainUrl, resolve, url };
}

/** Returns a new record for the module at `url`, or undefined if only Node's loader can load it. */
function createRecord(url, { format, source, isPersistent }) {
  if (format !== 'module') return synthetic.createSyntheticRecord(url, format, source, isPersistent);
  try {
    return new SourceRecord(getModuleSource(url, source, isPersistent), createImportMeta(url));
  } catch (error) {
    if (error.name !== 'SyntaxError') throw error;
  }
}

function getRecord({ url, format, importAttributes }, loadResult) {
  const key = getRecordKey(url, importAttributes);
  const record = records.get(key) ?? createRecord(url, loadResult ?? hooks.loadImport(url, format, importAttributes));
  if (record) records.set(key, record);
  return record;
}

/** Loads and links the dependencies of `rootRecord`. Returns false if only Node's loader can do so. */
function linkGraph(rootRecord) {
  const unlinkedRecords = new Set();
  function loadDependencies(record) {
    if (!record) return false;
    if (record.isLinked || unlinkedRecords.has(record)) return true;
    unlinkedRecords.add(record);
    return record.requests.every((request, index) => {
      const { url, format, importAttributes } = hooks.resolveImport(request.specifier, record.url);
      const attributes = importAttributes?.type ? importAttributes : request.importAttributes;
      return loadDependencies((record.dependencies[index] = getRecord({ url, format, importAttributes: attributes })));
    });
  }
  if (nativeGraphCount > 0 && !rootRecord?.evaluation) return false;
  if (!loadDependencies(rootRecord) || !unlinkedRecords.values().every((record) => record.resolveBindings()))
    return false;
  for (const record of unlinkedRecords) record.isLinked = true;
  return true;
}

/** Records that Node's loader takes `url`. Returns a handler for its error. */
function beginNativeImport(url) {
  firstNativeUrl ??= url;
  nativeGraphCount++;
  return (error) => {
    // A graph that fails to parse or link has evaluated nothing.
    if (error?.name === 'SyntaxError') nativeGraphCount--;
    throw error;
  };
}

async function importResolved(resolution) {
  const record = getRecord(resolution);
  if (!linkGraph(record)) {
    const handleError = beginNativeImport(resolution.url);
    return import(resolution.url, { with: resolution.importAttributes }).catch(handleError);
  }
  // As in Node, the importer is already waiting, and so appears in the stack trace of an error.
  await undefined;
  await evaluateRecord(record);
  return record.getNamespace();
}

/** Throws Node's error if `require` cannot evaluate `rootRecord` synchronously. */
function assertSynchronous(rootRecord, filename) {
  const graph = new Set([rootRecord]);
  for (const record of graph) for (const dependency of record.dependencies) graph.add(dependency);
  const isLoading = (record) =>
    record.evaluation?.status === 'evaluating' || Module._cache[record.commonJsFile]?.loaded === false;
  if (graph.values().some(isLoading)) {
    const message = `Cannot require() ES Module ${filename} in a cycle.`;
    throw Object.assign(new Error(message), { code: 'ERR_REQUIRE_CYCLE_MODULE' });
  }
  if (graph.values().some(({ isAsync }) => isAsync)) {
    const message = 'require() cannot be used on an ESM graph with top-level await. Use import() instead.';
    throw Object.assign(new Error(`${message}\nRequired module: ${filename}`), { code: 'ERR_REQUIRE_ASYNC_MODULE' });
  }
}

function requireNamespace(source, filename) {
  const url = toFileUrl(filename);
  const record = getRecord({ url }, { format: 'module', source, isPersistent: hooks.isCacheable(url) });
  if (!linkGraph(record)) {
    const handleError = beginNativeImport(url);
    try {
      return hooks.evaluateNatively(`export * as namespace from ${JSON.stringify(url)}`).namespace;
    } catch (error) {
      handleError(error);
    }
  }
  assertSynchronous(record, filename);
  evaluateRecord(record);
  return record.getNamespace();
}

/** Returns the value of `require` for an ES module with `namespace`. */
function toCommonJsExports(namespace) {
  if ('module.exports' in namespace) return namespace['module.exports'];
  if (!('default' in namespace) || '__esModule' in namespace) return namespace;
  const names = [...Object.getOwnPropertyNames(namespace), '__esModule'];
  return createNamespace(names, (name) => name === '__esModule' || namespace[name]);
}

function createRequire(module) {
  const require = (specifier) => module.require(specifier);
  const resolve = (specifier, options) => Module._resolveFilename(specifier, module, false, options);
  resolve.paths = (specifier) => Module._resolveLookupPaths(specifier, module);
  const { _extensions: extensions, _cache: cache } = Module;
  return Object.assign(require, { resolve, main: process.mainModule, extensions, cache });
}

/** Replaces `Module.prototype._compile`. */
function compileModule(source, filename, format) {
  // Node strips types itself, and compiles a module that a library has constructed from a string.
  if (Module._cache[filename] !== this || format?.endsWith('typescript'))
    return compileWithNode.call(this, source, filename, format);
  let moduleFunction;
  try {
    const isPersistent = hooks.isCacheable(toFileUrl(filename));
    if (format !== 'module') moduleFunction = getModuleSource(filename, source, isPersistent).getCommonJsFunction();
  } catch {
    // The source has a syntax error, which Node reports, unless it is an ES module without a declared format.
    const isModule = !format && hooks.loadImport(toFileUrl(filename)).format === 'module';
    if (!isModule) return compileWithNode.call(this, source, filename, format);
  }
  if (moduleFunction)
    return moduleFunction.call(this.exports, this.exports, createRequire(this), this, filename, dirname(filename));
  this.exports = toCommonJsExports(requireNamespace(source, filename));
}

/** Takes over every later `import()` and `require`. `isVolatile(file)` is true if `file` may differ between cases. */
exports.installLoader = ({ isVolatile }) => {
  // DSH's executables replace the cache after the shim is loaded.
  retainedModules = { ...Object.assign(Module._cache, require.cache) };
  compiler.discardExperimentalWarning();
  hooks.installHooks({
    isVolatile,
    createThen: (resolution) => (resolve, reject) => void importResolved(resolution).then(resolve, reject),
    usesNativeLoader: () => nativeGraphCount > 0,
    findNamespace(url) {
      const record = records.get(url);
      return record instanceof SourceRecord && record.evaluation && record.getNamespace();
    },
  });
  Module.prototype._compile = compileModule;
  wrapMethods(Module, ['syncBuiltinESMExports'], (syncExports) => {
    syncExports();
    for (const [key, record] of records) if (key.startsWith('node:') && record.hasExecuted) record.execute();
    for (const record of records.values()) record.copyImports?.();
  });
};

/** Imports `specifier` from `parentUrl`, or as the program's entry point if that is undefined. */
exports.importModule = async (specifier, parentUrl) => {
  const resolution = hooks.resolveImport(specifier, parentUrl ?? specifier);
  if (!parentUrl) mainUrl = resolution.url;
  return importResolved(resolution);
};

/** Excludes the modules that have been evaluated so far from `unloadModules`. */
exports.retainModules = () => {
  Object.assign(retainedModules, Module._cache);
  // The named exports of a built-in module are copied when a case first imports it.
  for (const [key, record] of records)
    if (record.hasExecuted && !key.startsWith('node:')) retainedRecords.set(key, record);
};

/** Unloads all modules that are not retained. Returns the reason why that is impossible, or null. */
exports.unloadModules = () => {
  compiler.saveCompiledModules();
  if (firstNativeUrl) return `${firstNativeUrl} was loaded by Node's own loader`;
  records = new Map(retainedRecords);
  for (const file in Module._cache) delete Module._cache[file];
  for (const module of Object.values(Object.assign(Module._cache, retainedModules))) module.children?.splice(0);
  return null;
};
