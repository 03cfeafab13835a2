// Runs plugins on real Cordis, on a new root context or on real DSH's. Python calls these methods through the mirror.
const { format } = require('node:util');
const { Bundle, isWithin } = require('./bundle.cjs');
const { ConfigEdits } = require('./config-edits.cjs');
const link = require('./link.cjs');
const { fromPython } = require('./mirror.cjs');
const { beginImport, listStubbedSpecifiers } = require('./modules.cjs');
const { getVariantRequire } = require('./packages.cjs');
const { createRoot, mountLoader, provideServices } = require('./root-context.cjs');
const { listConfigKeys } = require('./schema.cjs');
const { wrapMethods } = require('./wrap.cjs');

/** The `CordisRuntime` of the simulated host. Undefined on real DSH. */
let runtime;
/** The disposers of the listeners that `HostListeners` has added, by listener id. */
const hostListenerDisposers = new Map();
let isAddingHostListener = false;
let scopeModule;
const loadScopeModule = () => (scopeModule ??= getVariantRequire(runtime?.variant ?? '')('@deepseek-ai/dsh-scope'));

/** Cordis captures two stack traces for each effect, which would be most of the cost of setting up a host. */
function disableStackTraces() {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  return () => void (Error.stackTraceLimit = stackTraceLimit);
}

/** Returns the `this` argument that restricts an event to the listeners of `agent`, as a list to spread. */
const getEventThisArgs = (agent) => (agent ? [loadScopeModule().scopeTarget(agent, agent)] : []);

link.handlers.addHostListener = (listenerId, encodedArgs) => {
  const [ctx, event, listener, prepend] = fromPython(encodedArgs);
  const restoreStackTraces = disableStackTraces();
  isAddingHostListener = true;
  hostListenerDisposers.set(listenerId, ctx.events.on(event, listener, { prepend }));
  isAddingHostListener = false;
  restoreStackTraces();
};

link.handlers.removeHostListener = (listenerId) => hostListenerDisposers.get(listenerId)();

class PluginManager {
  bundles = [];

  /** Drops the references to the previous case, so that its objects can be collected. */
  reset() {
    this.bundles = [];
    this.root = this.tree = this.configEdits = this.pythonFibers = undefined;
  }

  /** Imports the rows of `source` that are always enabled, and returns the packages that were replaced by stubs. */
  async importPlugin(index, source, hostRuntime) {
    const bundle = (this.bundles[index] = new Bundle(index, source));
    this.isolation?.retainCordis(hostRuntime.variant);
    await beginImport(source, hostRuntime);
    for (const name of source.unconditionalNames) await bundle.importModule(name);
    return listStubbedSpecifiers(source);
  }

  listConfigKeys(index) {
    const { modules, source } = this.bundles[index];
    return listConfigKeys(this.root.get('loader').unwrapExports(modules.get(source.mainName)).Config);
  }

  setRoot(ctx) {
    this.root = ctx[Symbol.for('cordis.root')] ?? ctx.root; // Since Cordis 4.2, reading `ctx.root` throws.
    this.pythonFibers = [];
    hostListenerDisposers.clear();
    this.tree = this.pendingStart = undefined;
    this.root.logger.exporter({
      levels: { default: 3 },
      export: ({ type, name, args }) => link.sendNotification('recordLog', type, `[${name}] ${format(...args)}`),
    });
    const isPluginOwned = ({ fiber }) =>
      isWithin(fiber, [...this.pythonFibers, ...this.bundles.flatMap(({ fibers }) => fibers)]);
    this.root.on(
      'internal/listener',
      function (event) {
        if (!isAddingHostListener) link.postMessage('recordListener', String(event), isPluginOwned(this));
      },
      { global: true },
    );
  }

  /** Returns a plugin context for the host's services, which on the root context would be readable without `inject`. */
  async createHostContext(hostRuntime) {
    [runtime, scopeModule] = [hostRuntime, undefined];
    const restoreStackTraces = disableStackTraces();
    try {
      this.setRoot(createRoot(runtime));
      await mountLoader(this.root, runtime);
      return await this.createContext([]);
    } finally {
      restoreStackTraces();
    }
  }

  /** Returns the tree of DSH's rows, extended to import the plugins' rows and to report their fibers. */
  attachToLoader() {
    const loader = this.root.get('loader');
    const tree = loader.resolve('include').subtree;
    // DSH starts its rows concurrently, so a plugin that has not been started yet counts as a pending loader task.
    const getTasks = loader.getTasks.bind(loader);
    loader.getTasks = () => [...getTasks(), ...(this.pendingStart ? [this.pendingStart.promise] : [])];
    wrapMethods(tree, ['import'], (importRow, self, args) => {
      const [name] = args;
      const bundle = this.bundles.findLast(({ rows, source }) => rows.length > 0 && Object.hasOwn(source.files, name));
      if (!bundle) return importRow.apply(self, args);
      const importPromise = bundle.importModule(name);
      importPromise.catch((error) => bundle.fail(error));
      return importPromise;
    });
    this.root.on('internal/plugin', (fiber) => this.bundles.forEach((bundle) => bundle.trackFiber(fiber)));
    this.root.on('internal/status', (fiber) => this.bundles.forEach((bundle) => bundle.checkFiber(fiber)));
    const editor = link.settings.isPreloaded && this.root.get('configEditor');
    if (editor) this.configEdits = new ConfigEdits(this.root.get('profileContext'), editor);
    return tree;
  }

  async createContext(inject, isPluginOwned) {
    const fiber = this.root.plugin({ name: isPluginOwned ? 'plugin' : 'host', inject, apply() {} });
    if (isPluginOwned) this.pythonFibers.push(fiber);
    return (await fiber).ctx;
  }

  createScope(ctx, agent, properties) {
    return loadScopeModule().createScope(ctx, agent).ctx.extend(properties);
  }

  getScopeAgent(ctx) {
    return loadScopeModule().scopeOf(ctx);
  }

  async dispose(ctx) {
    await ctx.fiber.dispose();
  }

  provide(ctx, services) {
    const restoreStackTraces = disableStackTraces();
    provideServices(services, (name) => (runtime?.rootServices.includes(name) ? this.root : ctx));
    restoreStackTraces();
  }

  addDisposer(ctx, disposer) {
    return ctx.effect(() => disposer);
  }

  emit(ctx, agent, event, args, isVetoable) {
    const logWarning = (error) => ctx.logger.warn(`a listener of "${event}" failed:`, error);
    for (const listener of ctx.events.dispatch('emit', [...getEventThisArgs(agent), event, ...args])) {
      try {
        Promise.resolve(listener(...args)).catch(logWarning);
      } catch (error) {
        if (isVetoable) throw error;
        logWarning(error);
      }
    }
  }

  dispatch(ctx, agent, mode, event, args) {
    return ctx[mode](...getEventThisArgs(agent), event, ...args);
  }

  /** Starts plugin `index` with `config`. Settles once it is applied, or immediately if a service is missing. */
  async startPlugin(index, config) {
    const bundle = this.bundles[index];
    bundle.createRows((this.tree ??= this.attachToLoader()), config);
    this.configEdits?.addBundle(bundle);
    this.pendingStart ??= Promise.withResolvers();
    const mountPromise = bundle.mount();
    if (index === this.bundles.length - 1) {
      this.pendingStart.resolve();
      this.pendingStart = undefined;
    }
    await mountPromise;
  }

  /** Waits until plugin `index` is active. The promise stays pending while a service is missing. */
  waitUntilActive(index) {
    return this.bundles[index].waitUntilActive(this.root);
  }

  /** Returns the services that plugin `index`, or one of its child fibers, is waiting for. */
  listMissingServices(index) {
    return this.bundles[index].findMissingServices(this.root);
  }

  listSettingsRowIds() {
    return this.bundles.flatMap((bundle) => bundle.listSettingsRowIds());
  }

  async unloadPlugins() {
    this.configEdits?.removeBundles();
    for (const bundle of this.bundles.toReversed()) await bundle.unmount();
  }
}

module.exports = Object.assign(new PluginManager(), require('./http.cjs'));
