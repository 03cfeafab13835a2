// Takes over the start of real DSH, so that its entry point can be evaluated again after the process is restored.
const Module = require('node:module');
const { pathToFileURL } = require('node:url');
const { setFlagsFromString } = require('node:v8');
const { Script } = require('node:vm');
const addons = require('./addons.cjs');
const { reportUnsafeUse } = require('./hidden-state.cjs');
const link = require('./link.cjs');

// A single executable does not get the `_GC_OPTIONS` of process.py. V8 crashes if the others change once it runs.
setFlagsFromString('--no-flush-bytecode --heap-growing-percent=100');

const { runMain } = Module;
const { runInThisContext } = Script.prototype;

const LOADER_ID_PATTERN = /^internal\/(modules\/|bootstrap\/realm$)/;
/** The parts of Node's module loader that DSH patches, by the id of the internal module that leads to them. */
const LOADER_PARTS = {
  'internal/bootstrap/realm': ({ internalBinding }) => internalBinding('modules'),
  'internal/modules/esm/loader': ({ getOrInitializeCascadedLoader }) => getOrInitializeCascadedLoader(),
};

/** If `module` is the add-on through which DSH requires Node's internals, adds what it returns to the snapshot. */
function recordInternals(module, isolation) {
  const { requireBuiltin } = module.exports;
  function requireAndRecord(id) {
    const moduleExports = requireBuiltin(id);
    if (!LOADER_ID_PATTERN.test(id)) reportUnsafeUse(`${id} was loaded`);
    for (const object of [moduleExports, LOADER_PARTS[id]?.(moduleExports)]) isolation.snapshot.addShallow(object, id);
    return moduleExports;
  }
  if (requireBuiltin) module.exports = Object.create(module.exports, { requireBuiltin: { value: requireAndRecord } });
}

function startDsh() {
  Module.runMain = runMain;
  Script.prototype.runInThisContext = runInThisContext;
  // DSH's executables replace the cache after the shim is loaded.
  Object.assign(Module._cache, require.cache);
  addons.finishPatching();
  require('./boot-cache.cjs');
  const isolation = require('./isolation.cjs');
  const { importModule } = require('./module-loader.cjs');
  addons.onLoad = (module) => recordInternals(module, isolation);
  const entryUrl = pathToFileURL(process.argv[1]).href;
  // The first boot also begins in a separate task, so that all boots schedule their work in the same order.
  link.handlers.boot = () => {
    link.isBooting = true;
    process.nextTick(importModule, entryUrl);
  };
  link.handlers.boot();
  return Promise.resolve();
}

// Node calls the first function. An executable that pkg has built imports its entry point with the second.
Module.runMain = Script.prototype.runInThisContext = startDsh;

// These remain in effect for a program that starts in another way.
link.handlers.end = () => {};
link.handlers.restore = () => 'dshsim cannot start this program again';
