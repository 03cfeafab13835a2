// Inspects the objects and modules of a real host, as they are visible to a plugin.
const { getCallSites } = require('node:util');
const { registerShimHooks } = require('./esm/hooks.cjs');
const link = require('./link.cjs');
const { PROBED_PROPERTIES } = require('./mirror.cjs');
const { isPluginFile } = require('./modules.cjs');
const { initializeRealHostResolver, resolveOnRealHost } = require('./host-modules.cjs');

const MAX_CONSTANT_LENGTH = 40;
const RECEIVER_USE_PATTERN = /\b(this|super)\b/;
const MIRROR_PATH = require.resolve('./mirror.cjs');

function* iteratePrototypeChain(object) {
  for (
    let prototype = object;
    prototype && prototype !== Object.prototype;
    prototype = Object.getPrototypeOf(prototype)
  )
    yield prototype;
}

const isConstant = (value) =>
  ['number', 'boolean'].includes(typeof value) || (typeof value === 'string' && value.length <= MAX_CONSTANT_LENGTH);

class Reflection {
  listServices(ctx) {
    const names = Object.keys(ctx.reflect.props).filter((name) => ctx.reflect.props[name].type === 'service');
    return names.filter((name) => ctx.get(name) !== undefined);
  }

  /** Maps each gateway endpoint to its argument names. Some builds derive endpoints only from their source. */
  listEndpoints(ctx) {
    const gateway = ctx.get('typertGateway');
    const declaredEndpoints = ctx.get('typert').local.list();
    const names = new Set([
      ...gateway.collectSrcClaims(),
      ...declaredEndpoints.map((endpoint) => `${endpoint.namespace}/${endpoint.method}`),
    ]);
    const listArgumentNames = (name) =>
      gateway.resolveDescriptor(...name.split('/'), name).parameters.map(({ wire }) => wire);
    return Object.fromEntries([...names].map((name) => [name, listArgumentNames(name)]));
  }

  /** Maps each member of the object at `path` under `root` to 'method', 'function' or 'property'. Null if absent. */
  describeMembers(root, path) {
    const resolvedValue = path.reduce(
      (owner, name, index) => (index || !root.reflect ? owner?.[name] : owner.get(name)),
      root,
    );
    if (resolvedValue === undefined) return null;
    const members = {};
    const object = resolvedValue[Symbol.for('cordis.original')] ?? resolvedValue;
    for (const owner of iteratePrototypeChain(object)) {
      for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
        if (typeof value !== 'function' || value.fiber) members[name] ??= 'property';
        else members[name] ??= owner !== object && RECEIVER_USE_PATTERN.test(value) ? 'method' : 'function';
      }
    }
    delete members.constructor;
    return members;
  }

  /** Maps each export of `specifier` to its value if it is a short constant, else to null. Null if not found. */
  async describeExports(specifier) {
    await initializeRealHostResolver();
    const url = resolveOnRealHost(specifier, true);
    if (!url) return null;
    const exportEntries = Object.entries(await import(url));
    return Object.fromEntries(exportEntries.map(([name, value]) => [name, isConstant(value) ? value : null]));
  }

  /** Reports to Python, under `label`, each later read by a plugin of a member that the class of `object` lacks. */
  reportAbsentMembers(object, label) {
    const get = (target, name, receiver) => {
      if (typeof name === 'string' && !(name in target) && !PROBED_PROPERTIES.has(name)) {
        const callerFile = getCallSites(2)[1].scriptName;
        if (callerFile === MIRROR_PATH || isPluginFile(callerFile)) link.postMessage('recordAbsentMember', label, name);
      }
      return Reflect.get(target, name, receiver);
    };
    Object.setPrototypeOf([...iteratePrototypeChain(object)].at(-1), new Proxy({}, { get }));
  }

  /** Calls `reportEndpoint(endpoint)` for each later request to an endpoint that the gateway lacks. */
  reportMissingEndpoints(ctx, reportEndpoint) {
    const prototype = Object.getPrototypeOf(ctx.get('typertGateway')[Symbol.for('cordis.original')]);
    const { claimsEndpoint, resolveDescriptor } = prototype;
    prototype.claimsEndpoint = function (endpoint) {
      const isClaimed = claimsEndpoint.call(this, endpoint);
      if (!isClaimed) reportEndpoint(endpoint);
      return isClaimed;
    };
    prototype.resolveDescriptor = function (namespace, method, endpoint) {
      try {
        return resolveDescriptor.call(this, namespace, method, endpoint);
      } catch (error) {
        if (error.code?.endsWith('invocation-unavailable')) reportEndpoint(endpoint);
        throw error;
      }
    };
  }

  /** Resolves `specifier` from `parentURL` for every importer. Returns a function that ends this. */
  redirect(specifier, parentURL) {
    const registration = registerShimHooks({
      resolve: (name, context, next) => next(name, name === specifier ? { ...context, parentURL } : context),
    });
    return () => registration.deregister();
  }

  async mount(ctx, url) {
    await ctx.plugin((await import(url)).default);
  }
}

module.exports = new Reflection();
