// The root context of a simulated host, with the loader and the row tree that DSH's launcher sets up.
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const { createRootContext, createTimerPlugin } = require('./emulations.cjs');
const { getVariantRequire } = require('./packages.cjs');
const { reportUnsimulatedDshUse } = require('./host-modules.cjs');

/** Returns the class of the entry `include`, whose tree holds DSH's rows. This tree has no file, and starts empty. */
const defineInclude = ({ EntryGroup, EntryTree }) =>
  class Include extends EntryTree {
    static inject = ['loader'];
    static [EntryGroup.key] = true;
    write() {}
    commit() {}
  };

/** Returns `ctx.reflect` without its tracing proxy. It defers `notify` until `flushNotifications` is called. */
function createBatchingReflect(ctx) {
  const reflect = ctx.reflect[Symbol.for('cordis.original')];
  const pendingNames = [];
  return {
    __proto__: reflect,
    ctx,
    get _implCounter() {
      return reflect._implCounter;
    },
    set _implCounter(count) {
      reflect._implCounter = count;
    },
    notify: (names) => pendingNames.push(...names),
    flushNotifications() {
      delete this.notify;
      this.notify(pendingNames);
    },
  };
}

exports.createRoot = ({ variant, emulations }) => {
  const root = createRootContext(getVariantRequire(variant)('@deepseek-ai/cordis'), emulations);
  root.baseUrl = pathToFileURL(join(process.env.DSH_HOME, 'profiles/web/')).href;
  return root;
};

/**
 * Provides each of `services` on the context `getOwner(name)`, and then notifies the fibers once. `ctx.provide` would
 * spend most of its time in Cordis's tracing proxies, and in one notification per service.
 */
exports.provideServices = (services, getOwner) => {
  const viewsByOwner = new Map();
  for (const [name, service] of Object.entries(services)) {
    const owner = getOwner(name);
    if (!viewsByOwner.has(owner)) viewsByOwner.set(owner, createBatchingReflect(owner));
    viewsByOwner.get(owner).provide(name, service);
  }
  for (const view of viewsByOwner.values()) view.flushNotifications();
};

exports.mountLoader = async (root, { variant, timerService }) => {
  const requirePackage = getVariantRequire(variant);
  const loaderModule = requirePackage('@deepseek-ai/cordis-plugin-loader');
  const { TimerService } = requirePackage('@deepseek-ai/cordis-plugin-timer');
  await root.plugin(createTimerPlugin(requirePackage('@deepseek-ai/cordis'), TimerService, timerService));
  // `fromInternal` would search in every case for a native add-on that is not installed.
  loaderModule.ModuleLoader.fromInternal = () => undefined;
  await root.plugin(loaderModule.Loader);
  const loader = root.get('loader');
  loader.builtins.include = defineInclude(loaderModule);
  await loader.create({ id: 'include', name: 'cordis:include' });
  await loader.await();
  // No package is installed in the profile, so only the plugin's own rows and groups can be imported.
  for (const tree of [loader, loader.resolve('include').subtree]) {
    tree.import = (name) =>
      name === 'cordis:group' ? loaderModule.Group : reportUnsimulatedDshUse(`the loader's import of ${name}`);
  }
};
