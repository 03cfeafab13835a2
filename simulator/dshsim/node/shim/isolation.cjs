// Restores the process to its initial state after each case, or reports why it must be replaced.
const Module = require('node:module');
const { dirname, sep } = require('node:path');
const { performance } = require('node:perf_hooks');
const workerThreads = require('node:worker_threads');
const { observeBuiltins } = require('./builtins.cjs');
const clock = require('./clock.cjs');
const { patchFileHandles } = require('./file-handles.cjs');
const { detachOverlay, redirectPath } = require('./file-overlay.cjs');
const garbage = require('./garbage.cjs');
const { getFirstUnsafeCall, monitorBuiltin, monitorGlobals } = require('./hidden-state.cjs');
const link = require('./link.cjs');
const loader = require('./module-loader.cjs');
const { clearHandles } = require('./mirror.cjs');
const network = require('./network.cjs');
const openFiles = require('./open-files.cjs');
const { getVariantRequire } = require('./packages.cjs');
const plugin = require('./plugin.cjs');
const childProcesses = require('./child-processes.cjs');
const { Snapshot } = require('./snapshot.cjs');
const { wrapMethods } = require('./wrap.cjs');

const DISPATCHER_SYMBOLS = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
/** Packages that stay loaded, to keep their optimized code. The snapshot covers all state of their pinned versions. */
const CORDIS_PACKAGES = ['cordis', 'cosmokit', 'cordis-plugin-loader', 'cordis-plugin-timer', 'dsh-scope'];
/** The modules that the shim and real DSH write to the temporary directory, at the same paths in every case. */
const GENERATED_FILE_PATTERN =
  /profiles.node_modules.@deepseek-ai|node_modules.dshsim.index\.mjs$|node-addon-require-builtin.*\.node$/;

/** The getters that are slow or print a warning. */
const SKIPPED_GETTERS = `globalThis.localStorage globalThis.sessionStorage crypto.fips tls.rootCertificates
  fs.F_OK fs.R_OK fs.W_OK fs.X_OK`.split(/\s+/);

process.execArgv.length = 0;

const workspace = process.cwd();
const temporaryRoot = dirname(workspace) + sep;
const umask = process.umask();
const retainedVariants = new Set();
const listenersByEvent = new Map(process.eventNames().map((event) => [event, process.rawListeners(event)]));
let generation = 0;
let temporaryModuleFile;

/** Whether `file` is in the temporary directory, and may be different or absent in another case. */
const mayDiffer = (file) => file.startsWith(temporaryRoot) && !GENERATED_FILE_PATTERN.test(file);

// Every copy of this common dependency shares a non-configurable global, which the first copy defines.
getVariantRequire('')('signal-exit');

loader.installLoader({
  isVolatile(file) {
    if (mayDiffer(file)) temporaryModuleFile = file;
    return Boolean(temporaryModuleFile || file.startsWith(temporaryRoot) || redirectPath(file, 'read'));
  },
});

const environmentDataKeys = new Set();
wrapMethods(workerThreads, ['setEnvironmentData'], (setData, self, args) => {
  environmentDataKeys.add(args[0]);
  return setData.apply(self, args);
});

// Node's `fetch` has one timer for all its timeouts, and never restarts that timer once it is cleared.
const undiciSource = process.binding('natives')['internal/deps/undici/undici'];
clock.isSharedTimer = (callback) => callback.name === 'onTick' && undiciSource.includes(String(callback));

// Node's undici defines the global dispatcher when it is loaded. The second one wraps the first, if there are two.
void Response;
const dispatcherClasses = DISPATCHER_SYMBOLS.filter((key) => globalThis[key]).map((key) => [
  key,
  globalThis[key].constructor,
]);

function replaceDispatchers() {
  let agent;
  for (const [key, Dispatcher] of dispatcherClasses) {
    globalThis[key] = agent?.constructor === Dispatcher ? agent : new Dispatcher(agent);
    agent ??= globalThis[key];
  }
}

// Prevent the garbage collector from running the cleanup callbacks of an earlier case.
globalThis.FinalizationRegistry = FinalizationRegistry.prototype.constructor = new Proxy(FinalizationRegistry, {
  construct(target, [cleanup], newTarget) {
    const creationGeneration = generation;
    const guardedCleanup =
      typeof cleanup === 'function' ? (heldValue) => creationGeneration === generation && cleanup(heldValue) : cleanup;
    return Reflect.construct(target, [guardedCleanup], newTarget);
  },
});

/** Returns objects whose prototypes are shared, but not reachable from a global or a built-in module. */
const createIntrinsicSamples = () => [
  async function () {},
  function* () {},
  async function* () {},
  [].values(),
  [].values().drop(0),
  new Map().values(),
  new Set().values(),
  ''[Symbol.iterator](),
  ''.matchAll(/./g),
  setTimeout(() => {}).close(),
];

function takeSnapshot() {
  const dispatchers = DISPATCHER_SYMBOLS.map((key) => globalThis[key]);
  const snapshot = new Snapshot(
    [clock.fakeClock, Module._cache, Module._pathCache, process.mainModule, process.moduleLoadList, ...dispatchers],
    SKIPPED_GETTERS,
  );
  // The exports of these modules are reachable without `require`, and must be wrapped before they are recorded.
  for (const id of ['process', 'dns/promises']) require(`node:${id}`);
  let initialBuiltins = {};
  observeBuiltins((id, moduleExports) => {
    monitorBuiltin(id, moduleExports);
    if (id === 'sqlite') openFiles.trackDatabases(moduleExports);
    if (initialBuiltins) initialBuiltins[id] = moduleExports;
    else snapshot.add({ [id]: moduleExports });
  });
  monitorGlobals();
  const intrinsics = createIntrinsicSamples().map(Object.getPrototypeOf);
  const roots = { globalThis, process, ...initialBuiltins, intrinsics, dispatcherClasses };
  initialBuiltins = undefined;
  snapshot.add(roots);
  patchFileHandles((prototype) => snapshot.add({ FileHandle: prototype }));
  return snapshot;
}

const snapshot = (exports.snapshot = takeSnapshot());

/** Loads the Cordis of `variant` and adds it to the snapshot. Must be called before the case loads another module. */
exports.retainCordis = (variant) => {
  if (retainedVariants.has(variant)) return;
  retainedVariants.add(variant);
  const requirePackage = getVariantRequire(variant);
  const packages = Object.fromEntries(
    CORDIS_PACKAGES.map((name) => [name, { ...requirePackage(`@deepseek-ai/${name}`) }]),
  );
  // Cordis does not export the classes of all its services.
  const services = Object.values(new packages.cordis.Context()).filter(Boolean).map(Object.getPrototypeOf);
  snapshot.add({ ...packages, services });
  loader.retainModules();
};

// The garbage is collected only if there is another case.
wrapMethods(link.handlers, ['beginCase'], (beginCase) => {
  if (generation > 0) garbage.collectIfNeeded();
  return beginCase();
});

/** Closes every event source that could call the plugin again. Python then lets Node run until it is idle. */
link.handlers.end = () => {
  link.isDetached = true;
  detachOverlay();
  // Files are closed first, so that no listener can write to them.
  openFiles.closeAll();
  network.closeAll();
  childProcesses.refAll();
  // Use `off`, because it also releases the native handler of a signal.
  for (const event of process.eventNames()) {
    for (const listener of process.rawListeners(event)) {
      if (!listenersByEvent.get(event)?.includes(listener)) process.off(event, listener);
    }
  }
};

/** Restores the initial state. Returns the reason why the process cannot run another case, or null. */
link.handlers.restore = () => {
  // The modules are unloaded even after a failure, because that also saves their bytecode for the next process.
  const failureReason = [snapshot.restore(), loader.unloadModules(), getFirstUnsafeCall()].find(Boolean);
  if (failureReason) return failureReason;
  // Node has cached the module's path and package.json, and the next case may write different files there.
  temporaryModuleFile ??= Object.values(Module._pathCache).find(mayDiffer);
  if (temporaryModuleFile) return `${temporaryModuleFile} was resolved in the temporary directory`;
  if (openFiles.hasOpenResources() || network.hasOpenSockets() || clock.getNextTimerMs() !== null)
    return 'the plugin was still active after the case';
  generation++;
  replaceDispatchers();
  for (const key of environmentDataKeys) workerThreads.setEnvironmentData(key, undefined);
  environmentDataKeys.clear();
  performance.clearMarks();
  performance.clearMeasures();
  performance.clearResourceTimings();
  process.chdir(workspace);
  process.umask(umask);
  clearHandles();
  plugin.reset();
  garbage.releaseSignals();
  return null;
};
