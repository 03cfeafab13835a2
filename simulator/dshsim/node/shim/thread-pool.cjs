// Serializes file, zlib and crypto jobs, which would otherwise finish in a nondeterministic order on the thread pool.
const { AsyncResource } = require('node:async_hooks');
const crypto = require('node:crypto');
const fs = require('node:fs');
const zlib = require('node:zlib');
const { patchEachFileHandle, patchFileHandles } = require('./file-handles.cjs');
const { threadPoolJobs } = require('./lockstep.cjs');
const { wrapMethods } = require('./wrap.cjs');

const queuePromiseCall = (original, self, args) =>
  new Promise((start) => threadPoolJobs.push(start)).then(() => original.apply(self, args));

/** The functions whose synchronous version returns the same result, and saves up to four thread-pool round trips. */
const SYNC_EQUIVALENT_NAMES =
  `access appendFile chmod copyFile lstat mkdir readFile readdir realpath rename rmdir stat unlink utimes
  writeFile`.split(/\s+/);
const needsThreadPool = (arg) =>
  Object(arg) === arg && !ArrayBuffer.isView(arg) && (arg.constructor !== Object || arg.signal);

function createSyncCallQueuer(name) {
  const syncFunction = name === 'realpath' ? fs.realpathSync.native : fs[`${name}Sync`];
  // The two versions of a recursive `readdir` return the entries in different orders.
  const isEquivalent = (args) => !args.some(needsThreadPool) && !(name === 'readdir' && args[1]?.recursive);
  return (original, self, args) => queuePromiseCall(isEquivalent(args) ? syncFunction : original, self, args);
}

function queueCallbackCall(original, self, args) {
  if (typeof args.at(-1) !== 'function') return original.apply(self, args);
  threadPoolJobs.push(
    AsyncResource.bind(() => {
      try {
        original.apply(self, args);
      } catch (error) {
        args.at(-1)(error);
      }
    }),
  );
}

/** Returns the names of the asynchronous functions of `module`: those that have a `Sync` counterpart. */
const listAsyncFunctionNames = (module) =>
  Object.keys(module).filter((name) => `${name}Sync` in module && name !== 'glob');

wrapMethods(fs, listAsyncFunctionNames(fs), queueCallbackCall);
for (const name of listAsyncFunctionNames(fs)) {
  wrapMethods(
    fs.promises,
    [name],
    SYNC_EQUIVALENT_NAMES.includes(name) ? createSyncCallQueuer(name) : queuePromiseCall,
  );
}
patchFileHandles((prototype) => {
  // A temporary directory needs no durability, and syncing would take a third of a turn's time on real DSH.
  prototype.sync = prototype.datasync = async () => {};
  const syncFunctionsByName = { stat: fs.fstatSync, writeFile: fs.writeFileSync, appendFile: fs.writeFileSync };
  for (const [name, syncFunction] of Object.entries(syncFunctionsByName)) {
    wrapMethods(prototype, [name], async (original, self, args) =>
      self.fd < 0 || args.some(needsThreadPool) ? original.apply(self, args) : syncFunction(self.fd, ...args),
    );
  }
  wrapMethods(prototype, [...listAsyncFunctionNames(fs), 'sync', 'datasync'], queuePromiseCall);
});
patchEachFileHandle((handle) => wrapMethods(handle, ['close'], queuePromiseCall));
for (const name of listAsyncFunctionNames(zlib)) {
  const syncFunction = zlib[`${name}Sync`];
  function runSynchronously(...args) {
    const callback = args.pop();
    process.nextTick(callback, null, syncFunction(...args));
  }
  wrapMethods(zlib, [name], (original, self, args) =>
    queueCallbackCall(typeof args.at(-1) === 'function' ? runSynchronously : original, self, args),
  );
}
wrapMethods(
  crypto,
  [...listAsyncFunctionNames(crypto), 'sign', 'verify', 'diffieHellman', 'encapsulate', 'decapsulate'],
  queueCallbackCall,
);

const subtle = Object.getPrototypeOf(crypto.subtle);
wrapMethods(subtle, Object.keys(subtle), queuePromiseCall);
