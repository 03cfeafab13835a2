// Imports a plugin, and resolves its imports as its host would.
const { readFileSync } = require('node:fs');
const Module = require('node:module');
const { pathToFileURL } = require('node:url');
const hooks = require('./esm/hooks.cjs');
const { memoize, toFilePath, toFileUrl } = require('./esm/memoize.cjs');
const { resolveOverlayModule } = require('./file-modules.cjs');
const { monitorHostImport } = require('./hidden-state.cjs');
const link = require('./link.cjs');
const hostModules = require('./host-modules.cjs');
const typescript = require('./typescript.cjs');
const { wrapMethods } = require('./wrap.cjs');

/** The plugin that each module was loaded for. Other modules belong to DSH or the shim, and resolve normally. */
const pluginsByUrl = new Map();
/** The plugin of each row's file, by URL. */
const pluginsByEntry = new Map();
/** The plugins, by the path of the main row's file. */
const pluginsByMainFile = {};
/** The URLs of stubs and of the modules that DSH supplies. */
const foreignUrls = new Set();
/** Returns the cached resolutions of a host and then of an importer's URL. Resolving is deterministic, but slow. */
const getHostResolutions = memoize(() => memoize(() => new Map()));
let getResolutions;
/** The `CordisRuntime` of the simulated host. Undefined on real DSH. */
let runtime;
let hookRegistration;
/** Whether a plugin has been imported since real DSH booted. */
let hasImportedPlugin;

const isPluginSource = (url, plugin) =>
  url.startsWith('file:') && !url.replace(plugin.directoryUrl, '').includes('/node_modules/');

/** Whether the package `name`, imported from `parentUrl`, is a runtime (not development) dependency of `plugin`. */
function isRuntimeDependency(name, parentUrl, plugin) {
  if (name === '@deepseek-ai/cordis') return false;
  if (plugin.dependencies.includes(name)) return true;
  const packageUrl =
    !isPluginSource(parentUrl, plugin) && parentUrl.match(/.*\/node_modules\/(@[^/]+\/)?[^/]+\//)?.[0];
  return packageUrl && name in { ...JSON.parse(readFileSync(new URL('package.json', packageUrl))).dependencies };
}

function locateModule(request, plugin) {
  const { specifier } = request;
  const name = hostModules.getPackageName(specifier);
  const isDshPackage = name.startsWith('@deepseek-ai/');
  let resolveError;
  // A development copy of a DSH package would shadow the host's version.
  if (!isDshPackage || isRuntimeDependency(name, request.parentUrl, plugin)) {
    try {
      return typescript.resolve(request);
    } catch (error) {
      if (!/MODULE_NOT_FOUND/.test(error.code)) throw error;
      resolveError = error;
    }
  }
  const url = /^[@\w]/.test(specifier) && hostModules.resolveHostModule(request, runtime);
  if (url) {
    monitorHostImport(specifier);
    return { url, isSupplied: true };
  }
  if (Object.hasOwn(plugin.standIns, specifier)) {
    return { url: hostModules.generateStubModule(specifier, plugin.standIns[specifier]), isStub: true };
  }
  if (!isDshPackage) throw resolveError;
  link.postMessage('recordHostModule', specifier);
  hostModules.rejectImport(request, runtime);
}

/**
 * Resolves `request` for `plugin`. `request.resolveWithNode(parentUrl)` returns Node's default resolution. Without that
 * function, the result is undefined unless it is cached.
 */
function resolveRequest(request, plugin) {
  const { specifier, parentUrl, isImport } = request;
  const [resolutions, cacheKey] = [getResolutions(parentUrl), `${isImport} ${specifier}`];
  const overlayResolution = resolveOverlayModule(request);
  if (!overlayResolution && !resolutions.has(cacheKey)) {
    if (!request.resolveWithNode) return;
    resolutions.set(cacheKey, locateModule(request, plugin));
  }
  const { url, format, importAttributes, isSupplied, isStub } = overlayResolution ?? resolutions.get(cacheKey);
  if (isSupplied) link.postMessage('recordHostModule', specifier);
  if (isStub) plugin.stubbedSpecifiers.add(specifier);
  if (isSupplied || isStub) foreignUrls.add(url);
  else if (!foreignUrls.has(url) && !pluginsByUrl.has(url)) pluginsByUrl.set(url, plugin);
  return { url, format, importAttributes, shortCircuit: true };
}

function resolveImport(specifier, context, nextResolve) {
  const parentUrl = context.parentURL;
  const plugin = pluginsByEntry.get(specifier) ?? pluginsByUrl.get(parentUrl);
  if (!plugin || Module.isBuiltin(specifier) || !hooks.isImport(context)) return nextResolve(specifier, context);
  const resolveWithNode = (parentURL) => nextResolve(specifier, { ...context, parentURL });
  return resolveRequest({ specifier, parentUrl, isImport: true, resolveWithNode }, plugin);
}

// A plugin's import depends on the host and the overlay, so the loader must not cache its resolution.
hooks.resolveVaryingImport = (specifier, parentUrl, resolveWithHooks) => {
  const plugin = pluginsByUrl.get(parentUrl);
  if (!plugin || Module.isBuiltin(specifier)) return;
  return resolveRequest({ specifier, parentUrl, isImport: true }, plugin) ?? resolveWithHooks(specifier, parentUrl);
};

/** Wraps `Module._resolveFilename`, because `require.resolve`, and every `require` on newer DSH, bypass hooks. */
function resolveRequire(resolveFilename, self, args) {
  const [specifier, module, , options] = args;
  const parentUrl = module?.filename && toFileUrl(module.filename);
  const plugin = pluginsByUrl.get(parentUrl);
  if (!plugin || Module.isBuiltin(specifier) || options?.paths) return resolveFilename.apply(self, args);
  const resolveWithNode = () => ({ url: pathToFileURL(resolveFilename.apply(self, args)).href });
  return toFilePath(resolveRequest({ specifier, parentUrl, isImport: false, resolveWithNode }, plugin).url);
}

exports.isPluginFile = (name) => pluginsByUrl.has(name.startsWith('file:') ? name : pathToFileURL(name).href);

exports.beginCase = () => void (hasImportedPlugin = false);

exports.installResolvers = () => {
  hookRegistration ??= hooks.registerShimHooks({ resolve: resolveImport });
  wrapMethods(Module, ['_resolveFilename'], resolveRequire);
};

/** Registers the plugin of `source`. `hostRuntime` is null on real DSH, whose resolvers must be installed first. */
exports.beginImport = async (source, hostRuntime) => {
  if (!hostRuntime && !hasImportedPlugin) {
    hasImportedPlugin = true;
    await hostModules.initializeRealHostResolver();
    exports.installResolvers();
  }
  runtime = hostRuntime;
  getResolutions = getHostResolutions(`${runtime?.surfaceFile} ${runtime?.variant}`);
  const plugin = (pluginsByMainFile[source.entry] ??= { ...source, directoryUrl: toFileUrl(source.directory) });
  plugin.stubbedSpecifiers = new Set();
};

exports.importFile = async (source, file) => {
  const url = pathToFileURL(file).href;
  const isFirstImport = !pluginsByEntry.has(url);
  pluginsByEntry.set(url, pluginsByMainFile[source.entry]);
  const moduleExports = await import(url);
  if (isFirstImport) Module.flushCompileCache();
  return moduleExports;
};

exports.listStubbedSpecifiers = (source) => [...pluginsByMainFile[source.entry].stubbedSpecifiers];
