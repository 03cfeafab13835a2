// Makes every timer and clock use virtual time. fake-timers provides most clocks, and timers.cjs the timers.
const { AsyncResource } = require('node:async_hooks');
const buffer = require('node:buffer');
const os = require('node:os');
const timers = require('node:timers');
const timerPromises = require('node:timers/promises');
const { promisify } = require('node:util');
const link = require('./link.cjs');
const FakeTimers = require('./packages.cjs')('@sinonjs/fake-timers');
const { TimerRecord, findRecord, fireFirstTimer, getNextTimerMs, listRecords } = require('./timers.cjs');

const MAX_IMMEDIATES_AT_ONE_INSTANT = 1000;

const { epochMs } = link.settings;
const nativeTimers = {
  timeout: AbortSignal.timeout,
  setTimeout,
  clearTimeout,
  setInterval,
  clearInterval,
  setImmediate,
  clearImmediate,
};
const fakedNames = ['performance', 'hrtime'];
const fakeClock = FakeTimers.install({
  now: epochMs,
  toFake: globalThis.Temporal ? [...fakedNames, 'Temporal'] : fakedNames,
});
let elapsedMs = 0;

const clock = {
  nativeTimers,
  fakeClock,
  /** The immediates that wait for the host's pending work. lockstep.cjs runs them. */
  deferredImmediates: [],
  getElapsedMs: () => elapsedMs,
  getRealSeconds: process.uptime,
  getNextTimerMs,
  listTimers: listRecords,

  /** Fires only the next timer, so that its promise callbacks run before the following timer, as in Node. */
  fireNextTimer() {
    link.time.set(getNextTimerMs());
    fireFirstTimer();
  },

  /** Set by isolation.cjs: whether the timer of `callback` belongs to Node, and is shared by all cases. */
  isSharedTimer: null,

  /** Clears all timers except the shared ones. */
  clearCaseTimers() {
    for (const record of listRecords()) if (!clock.isSharedTimer(record.callback)) record.cancel();
  },

  resetThrottling() {
    immediateCount = 0;
    wasThrottledLastInstant = false;
  },
};

link.time = {
  get: clock.getElapsedMs,
  set(newElapsedMs) {
    if (newElapsedMs > elapsedMs) handleClockAdvance();
    elapsedMs = newElapsedMs;
    fakeClock.now = epochMs + elapsedMs;
  },
};

// The `Date` of fake-timers is a proxy of a subclass, which is many times slower to construct and to read.
const NativeDate = globalThis.Date;
const { construct } = Reflect;

function Date(...args) {
  if (!new.target) return new NativeDate(fakeClock.now).toString();
  if (args.length === 0) args = [fakeClock.now];
  return new.target === Date ? new NativeDate(...args) : construct(NativeDate, args, new.target);
}

Object.defineProperties(Date, Object.getOwnPropertyDescriptors(NativeDate));
Date.now = () => fakeClock.now;
globalThis.Date = NativeDate.prototype.constructor = Date;

function constructWithStackLimit(frameCount, errorClass, ...args) {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = frameCount;
  const error = new errorClass(...args);
  Error.stackTraceLimit = stackTraceLimit;
  return error;
}

const rootResource = new AsyncResource('Timeout');

const fakeTimerFunctions = {
  setTimeout(callback, delay, ...args) {
    if (typeof callback !== 'function') return nativeTimers.setTimeout(callback); // Throws Node's own error.
    const record = new TimerRecord(callback, delay, args, false);
    // A shared timer must not retain the asynchronous context of the case that started it.
    if (clock.isSharedTimer?.(callback)) record.asyncResource = rootResource;
    return record.timeout;
  },
  setInterval(callback, delay, ...args) {
    if (typeof callback !== 'function') return nativeTimers.setInterval(callback);
    const record = new TimerRecord(callback, delay, args, true);
    record.creationError = constructWithStackLimit(30, Error);
    return record.timeout;
  },
  clearTimeout(timer) {
    const record = timer && findRecord(timer);
    if (record) record.clear();
    else nativeTimers.clearTimeout(timer);
  },
  clearInterval: (timer) => fakeTimerFunctions.clearTimeout(timer),
};
for (const target of [globalThis, timers]) Object.assign(target, fakeTimerFunctions);

// A loop of immediates would prevent virtual time from advancing, so it is throttled to one iteration per millisecond.
let immediateCount = 0;
let wasThrottledLastInstant = false;

function handleClockAdvance() {
  immediateCount = wasThrottledLastInstant ? MAX_IMMEDIATES_AT_ONE_INSTANT : 0;
  wasThrottledLastInstant = false;
}

const clearedImmediates = new WeakSet();

/** Schedules `callback` as an immediate, which is deferred while the host has pending work. */
function setImmediateAfterHost(callback, args) {
  if (typeof callback !== 'function') return nativeTimers.setImmediate(callback); // Throws Node's own error.
  const runCallback = () => clearedImmediates.has(handle) || callback.apply(handle, args);
  const handle = nativeTimers.setImmediate(() =>
    link.hostHasWork || clock.deferredImmediates.length
      ? clock.deferredImmediates.push(AsyncResource.bind(runCallback))
      : runCallback(),
  );
  return handle;
}

timers.setImmediate = globalThis.setImmediate = (callback, ...args) => {
  if (++immediateCount <= MAX_IMMEDIATES_AT_ONE_INSTANT) return setImmediateAfterHost(callback, args);
  wasThrottledLastInstant = true;
  return setTimeout(callback, 1, ...args);
};
timers.clearImmediate = globalThis.clearImmediate = (handle) => {
  if (handle?.refresh) return clearTimeout(handle);
  if (Object(handle) === handle) clearedImmediates.add(handle);
  nativeTimers.clearImmediate(handle);
};

function createAbortError(signal) {
  const error = new Error('The operation was aborted', { cause: signal.reason });
  return Object.assign(error, { name: 'AbortError', code: 'ABORT_ERR' });
}

function awaitTimer(startTimer, cancelTimer, signal) {
  if (signal?.aborted) return Promise.reject(createAbortError(signal));
  return new Promise((resolve, reject) => {
    const handleAbort = () => (cancelTimer(handle), reject(createAbortError(signal)));
    const handle = startTimer((value) => (signal?.removeEventListener('abort', handleAbort), resolve(value)));
    signal?.addEventListener('abort', handleAbort, { once: true });
  });
}

timerPromises.setTimeout = (delay, value, options) =>
  awaitTimer((resolve) => setTimeout(resolve, delay, value), clearTimeout, options?.signal);
timerPromises.setImmediate = (value, options) =>
  awaitTimer((resolve) => setImmediate(resolve, value), clearImmediate, options?.signal);
timerPromises.setInterval = async function* (delay, value, options) {
  for (let dueMs = Date.now() + delay; ; dueMs += delay) {
    yield await timerPromises.setTimeout(dueMs - Date.now(), value, options);
  }
};
timerPromises.scheduler.wait = (delay, options) => timerPromises.setTimeout(delay, undefined, options);
timerPromises.scheduler.yield = () => timerPromises.setImmediate();
setTimeout[promisify.custom] = timerPromises.setTimeout;
setImmediate[promisify.custom] = timerPromises.setImmediate;

const { DOMException } = globalThis;
const TIMEOUT_MESSAGE = 'The operation was aborted due to timeout';

/** Creates the exception without a stack, which would have no frame of the subject and be most of a timeout's cost. */
const createTimeoutError = () => constructWithStackLimit(0, DOMException, TIMEOUT_MESSAGE, 'TimeoutError');

AbortSignal.timeout = (delay) => {
  if (delay !== delay >>> 0) return nativeTimers.timeout(delay); // Throws Node's own error.
  const controller = new AbortController();
  const abortOnTimeout = () => controller.abort(createTimeoutError());
  // As in Node, the timer is unreferenced. The subject cannot clear it, so it is a leak only if it has an effect.
  fakeTimerFunctions.setTimeout(abortOnTimeout, delay).unref();
  return controller.signal;
};

// The following APIs read the native clock. node:http is required only now, so that it captures the fake timers.
const { ServerResponse } = require('node:http');
const formatPrototype = Intl.DateTimeFormat.prototype;
const [getFormatFunction, formatToParts] = [
  Object.getOwnPropertyDescriptor(formatPrototype, 'format').get,
  formatPrototype.formatToParts,
];
Object.defineProperty(formatPrototype, 'format', {
  get() {
    return (date = Date.now()) => getFormatFunction.call(this)(date);
  },
});
formatPrototype.formatToParts = function (date = Date.now()) {
  return formatToParts.call(this, date);
};
const { writeHead } = ServerResponse.prototype;
ServerResponse.prototype.writeHead = function (...args) {
  if (this.sendDate && !this.headersSent && !this.hasHeader('Date')) this.setHeader('Date', new Date().toUTCString());
  return writeHead.apply(this, args);
};
Object.defineProperty(require('node:perf_hooks').performance, 'timeOrigin', { value: epochMs });
globalThis.File =
  buffer.File =
  File.prototype.constructor =
    new Proxy(File, {
      construct: (target, args, newTarget) =>
        Reflect.construct(
          target,
          args.length < 2 ? args : [args[0], args[1], { lastModified: fakeClock.now, ...args[2] }],
          newTarget,
        ),
    });
process.uptime = os.uptime = () => clock.getElapsedMs() / 1000;

module.exports = clock;
