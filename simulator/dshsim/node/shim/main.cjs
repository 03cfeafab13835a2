// The shim's entry point. Import order matters: a module captures the native functions that later modules replace.
const link = require('./link.cjs');
if (link.settings.isPreloaded) require('./addons.cjs');
require('./watchdog.cjs');
const clock = require('./clock.cjs');
require('./lockstep.cjs');
require('./leaks.cjs');
require('./output.cjs');
const random = require('./random.cjs');
require('./file-flushes.cjs');
if (link.settings.isReusable) require('./large-objects.cjs');
require('./file-times.cjs');
require('./file-redirects.cjs');
require('./file-databases.cjs');
require('./thread-pool.cjs');
const network = require('./network.cjs');
require('./dns.cjs');
require('./sandbox.cjs');
require('./child-processes.cjs');
const mirror = require('./mirror.cjs');
require('./host-objects.cjs');
const modules = require('./modules.cjs');
const plugin = require('./plugin.cjs');
require('node:module').syncBuiltinESMExports();

link.handlers.beginCase = () => {
  link.isDetached = false;
  clock.resetThrottling();
  mirror.clearHandles();
  modules.beginCase();
  return mirror.toPython(plugin);
};

link.handlers.reseed = random.reseed;
link.handlers.setEnv = (env) => void Object.assign(process.env, env);

if (link.settings.isPreloaded) {
  plugin.reflection = require('./reflection.cjs');
  globalThis[Symbol.for('dshsim.anchor')] = (role, ctx) => void link.sendRequest('anchor', role, mirror.toPython(ctx));
  link.handlers.endBoot = () => void (link.isBooting = false);
  if (link.settings.isReusable) require('./launcher.cjs');
  // DSH starts as soon as this module has been evaluated, so Python must begin the case first.
  link.yieldToPython(null);
} else {
  modules.installResolvers();
  // As on DSH, Node's undici defines the global dispatcher before a plugin's own copy can.
  void Response;
  // Loaded last, because it takes a snapshot of everything that the other modules have patched.
  if (link.settings.isReusable) plugin.isolation = require('./isolation.cjs');
}
