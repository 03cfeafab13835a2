// Reports the built-in modules as they are loaded, so that they are recorded before a plugin can change them.
const Module = require('node:module');
const { wrapMethods } = require('./wrap.cjs');

const { getBuiltinModule } = process;

/** Calls `listener(id, exports)` once for each built-in module: now if it is loaded, else before its first use. */
exports.observeBuiltins = (listener) => {
  const unreportedIds = new Set(Module.builtinModules.map((name) => name.replace('node:', '')));
  const reportBuiltin = (id) => unreportedIds.delete(id) && listener(id, getBuiltinModule(`node:${id}`));
  // Node's own modules load some built-ins, whose objects they may then pass to a plugin.
  for (const entry of [...process.moduleLoadList]) reportBuiltin(entry.replace('NativeModule ', ''));
  function loadAndReport(load, self, args) {
    const moduleExports = load.apply(self, args);
    if (Module.isBuiltin(args[0])) reportBuiltin(args[0].replace('node:', ''));
    return moduleExports;
  }
  // module-loader.cjs imports a built-in module with `require`.
  wrapMethods(Module, ['_load'], loadAndReport);
  wrapMethods(process, ['getBuiltinModule'], loadAndReport);
};
