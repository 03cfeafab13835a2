// Schedules Node's tasks in lock-step with Python. No timer, socket or pipe keeps the event loop alive, so 'beforeExit'
// fires exactly when the subject is idle. Each time, one task starts, in the order of a real process: microtasks
// (including the Python host's work), immediates, thread-pool jobs, network events, timers. If there is no task,
// Python gets control.
const link = require('./link.cjs');
const clock = require('./clock.cjs');
const readCache = require('./read-cache.cjs');

/** The number of timers after which Node yields, so that Python's watchdog detects progress. */
const MAX_TIMERS_PER_YIELD = 1000;
/** The real time after a yield in which later yields may be skipped, for the same reason. */
const MAX_SKIP_SECONDS = 0.1;

/** Tasks that settle the promises of Python's futures. */
const promiseSettlements = [];
const immediates = clock.deferredImmediates;
/** Thread-pool jobs, which would race if two ran concurrently. */
const threadPoolJobs = [];
/** Socket events from Python. */
const networkEvents = [];
/** Whether the queued network events precede all thread-pool jobs, so that their requests are handled concurrently. */
let hasNetworkPriority = false;
let limitMs = 0;
let isStopConditionStable = false;
let skipDeadlineSeconds = 0;
let remainingTimerCount = 0;

link.handlers.prioritizeNetworkEvents = () => (hasNetworkPriority = true);

/** Implements `VirtualLoop.queue_io`. If no other job is queued, the remaining operations complete in one step. */
link.handlers.queueHostIo = (id, operationCount) => {
  const runOperation = () =>
    --operationCount > 0 && threadPoolJobs.length
      ? threadPoolJobs.push(runOperation)
      : link.postToHost('hostIoDone', id);
  if (operationCount === null) networkEvents.push(runOperation);
  else if (operationCount === 0) immediates.unshift(runOperation);
  else threadPoolJobs.push(runOperation);
};

function noop() {}

function takeNextMacrotask() {
  hasNetworkPriority &&= networkEvents.length > 0;
  const task =
    immediates.shift() ??
    (hasNetworkPriority ? networkEvents.shift() : (threadPoolJobs.shift() ?? networkEvents.shift()));
  if (task) return task;
  if (link.isDetached) clock.clearCaseTimers();
  // Node fires its timers without yielding until it sends Python a message, which may schedule earlier work there.
  const deadlineMs = link.pythonMayHaveWork ? clock.getElapsedMs() : limitMs;
  const dueMs = clock.getNextTimerMs();
  if (dueMs !== null && dueMs <= deadlineMs && remainingTimerCount-- > 0) return clock.fireNextTimer;
}

/**
 * Skips a yield at which Python would only compute cached reads and return the same limit. Returns whether it did.
 * Python's own timers are due at `limitMs` at the earliest.
 */
function trySkipYield() {
  const isPythonIdle = !link.pythonMayHaveWork && isStopConditionStable && clock.getElapsedMs() < limitMs;
  if (!isPythonIdle || clock.getRealSeconds() > skipDeadlineSeconds || !readCache.answerWithheldCalls()) return false;
  remainingTimerCount = MAX_TIMERS_PER_YIELD;
  link.hostHasWork = false;
  return true;
}

function takeNextTask() {
  for (;;) {
    const task = promiseSettlements.shift() ?? (link.hostHasWork ? undefined : takeNextMacrotask());
    if (task) return task;
    if (link.hostHasWork && trySkipYield()) continue;
    const hasTasks = immediates.length || threadPoolJobs.length || networkEvents.length;
    // Python returns null while it has callbacks ready to run.
    [limitMs, isStopConditionStable] = link.yieldToPython(hasTasks ? clock.getElapsedMs() : clock.getNextTimerMs());
    link.hostHasWork = limitMs === null && !link.isDetached;
    link.pythonMayHaveWork = readCache.mayHaveChangedFiles = false;
    remainingTimerCount = MAX_TIMERS_PER_YIELD;
    skipDeadlineSeconds = clock.getRealSeconds() + MAX_SKIP_SECONDS;
    // After a case, the shared timers run until they stop.
    if (link.isDetached) limitMs = Infinity;
    // Python's calls may have started promises or real I/O, which must run before the next task.
    if (link.wasCalledByPython) return noop;
  }
}

// Intercept `emit` itself, so that the subject's listeners never receive these 'beforeExit' events.
const originalEmit = process.emit;
process.emit = function (event, ...args) {
  if (event !== 'beforeExit') return originalEmit.call(this, event, ...args);
  link.incrementHeartbeat();
  const task = takeNextTask();
  // Force one more loop iteration, in which file watchers and message ports receive the events that the task caused.
  clock.nativeTimers.setImmediate(noop);
  task();
  return true;
};

module.exports = { threadPoolJobs, promiseSettlements, queueNetworkEvent: (task) => networkEvents.push(task) };
