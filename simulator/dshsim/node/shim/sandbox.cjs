// Intercepts the APIs that bypass the simulation: process exit, threads, the real home directory, and handles that
// keep the event loop alive.
const fs = require('node:fs');
const http2 = require('node:http2');
const os = require('node:os');
const util = require('node:util');
const workerThreads = require('node:worker_threads');
const link = require('./link.cjs');

/** Sends `message` to Python, and exits without running any exit listener. */
function notifyAndExit(...message) {
  link.sendNotification(...message);
  process.reallyExit(1);
}

const reportUnsimulatedUse = (description) => notifyAndExit('reportUnsimulatedUse', description, new Error().stack);

process.exit = (code) =>
  notifyAndExit('reportCrash', `called process.exit(${code ?? ''}), which would end DSH`, new Error().stack);
const reportCrash = (description, error) =>
  notifyAndExit('reportCrash', `${description}, which would end DSH`, util.inspect(error, { depth: 1 }));
// DSH exits on any unhandled rejection, even with other listeners. An uncaught error is fatal only with no listener.
process.on('unhandledRejection', (error) => reportCrash('left a promise rejection unhandled', error));
process.on('uncaughtExceptionMonitor', (error) => {
  if (process.listenerCount('uncaughtException') === 0) reportCrash('threw an uncaught error', error);
});

workerThreads.Worker = new Proxy(workerThreads.Worker, { construct: () => reportUnsimulatedUse('a worker thread') });
http2.connect = () => reportUnsimulatedUse('HTTP/2');
fs.watchFile = () => reportUnsimulatedUse('fs.watchFile');
// `util.throttle` reads libuv's clock, which cannot be replaced.
if ('throttle' in util) Object.defineProperty(util, 'throttle', { value: () => reportUnsimulatedUse('util.throttle') });

const { userInfo } = os;
os.userInfo = (options) => ({ ...userInfo(options), homedir: os.homedir() });

// Message ports and file watchers still deliver their events, but no longer keep the event loop alive.
workerThreads.MessagePort.prototype.ref = () => {};
const originalWatch = fs.watch;
fs.watch = (file, ...args) => {
  const [options, listener] = typeof args[0] === 'function' ? [{}, args[0]] : args;
  return originalWatch(
    file,
    { ...(typeof options === 'string' ? { encoding: options } : options), persistent: false },
    listener,
  );
};
const watchAsIterator = fs.promises.watch;
fs.promises.watch = (file, options) => watchAsIterator(file, { ...options, persistent: false });

module.exports = { notifyAndExit, reportUnsimulatedUse };
