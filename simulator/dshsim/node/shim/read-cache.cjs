// Answers a read-only host call that equals an earlier one while Python's revision is unchanged. The counterpart of
// read_recorder.py, which records the calls and later adds the trace entries of the repeats.
const link = require('./link.cjs');

/** The number of hits after which the cache is bypassed until the clock advances, so that a busy loop stays slow. */
const MAX_HITS_AT_ONE_INSTANT = 10_000;

/** The recorded calls of `cachedRevision`, by key. */
const entries = new Map();
let cachedRevision = null;
/** The repeats that Python has not received, as a flat list of a recording's id, a time and a substitution. */
let repeats = [];
/**
 * The calls since the first asynchronous hit of this task. Python would compute that result only when Node yields, so
 * the call is sent after all if anything else is sent first.
 */
let withheldCalls = [];
/** Whether entries were discarded that a queued call may refer to. */
let shouldIncrementRevision = false;
/** Callbacks that complete encoded values, and are needed only if those are sent. */
const deferredCallbacks = [];
/** The virtual time of the latest hit, and the number of hits at that time. */
let lastHitMs = 0;
let hitCount = 0;

function countHit() {
  const nowMs = link.time.get();
  hitCount = nowMs === lastHitMs ? hitCount + 1 : 1;
  lastHitMs = nowMs;
}

const buildRepeat = ({ outcome, echoedValue }, part, newEchoedValue) => [
  outcome.recording.ids[part],
  link.time.get(),
  echoedValue === null ? null : [echoedValue, newEchoedValue],
];

link.flushWithheldMessages = (queue) => {
  if (deferredCallbacks.length > 0) for (const callback of deferredCallbacks.splice(0)) callback();
  if (repeats.length > 0) {
    queue.push(['repeatReads', repeats]);
    repeats = [];
  }
  if (withheldCalls.length > 0) {
    for (const { message } of withheldCalls) queue.push(message);
    withheldCalls = [];
    link.pythonMayHaveWork = true;
  }
  if (shouldIncrementRevision) queue.push(['incrementRevision']);
  shouldIncrementRevision = false;
};

const readCache = {
  /** Whether the subject may have changed a file, which Python may read, since Python last had control. */
  mayHaveChangedFiles: false,

  /** Runs `callback` before the next message is sent, so that it can allocate a handle that is not part of a key. */
  deferUntilSent: (callback) => deferredCallbacks.push(callback),

  hasWithheldCalls: () => withheldCalls.length > 0,

  /** Returns the entry of `key`. Unless `isCurrent()`, only Python knows whether it is still valid. */
  get: (key) => entries.get(key),

  isCurrent: () =>
    link.revision === cachedRevision && (hitCount < MAX_HITS_AT_ONE_INSTANT || link.time.get() !== lastHitMs),

  /** Returns the repeat that Python traces if it finds `entry` valid for an asynchronous call. */
  buildTaskRepeat: (entry, echoedValue) => buildRepeat(entry, 1, echoedValue),

  /** Stores the encoded `outcome` of the call `key`, unless the host may have changed since Python recorded it. */
  store(key, outcome, echoedValue = null) {
    if (outcome.recording.revision !== link.revision) return;
    if (cachedRevision !== link.revision) entries.clear();
    cachedRevision = link.revision;
    entries.set(key, { outcome, echoedValue, copyResult: null });
  },

  /** Discards all entries. Called when the subject may change a file, and when a case begins. */
  invalidate() {
    shouldIncrementRevision ||= entries.size > 0;
    entries.clear();
    hitCount = 0;
    readCache.mayHaveChangedFiles = true;
  },

  /** Records that a synchronous call was answered from `entry`. */
  recordRepeat(entry) {
    countHit();
    const repeat = buildRepeat(entry, 0);
    if (withheldCalls.length > 0) withheldCalls.push({ entry, message: ['repeatReads', repeat] });
    else repeats.push(...repeat);
  },

  /** Withholds `message`, an asynchronous call that `entry` can answer by calling `settle`. */
  withholdCall(entry, echoedValue, message, settle) {
    countHit();
    withheldCalls.push({ entry, echoedValue, message, settle });
  },

  /** Answers the withheld calls instead of yielding to Python. Returns false, and does nothing, if that is unsound. */
  answerWithheldCalls() {
    if (readCache.mayHaveChangedFiles || (withheldCalls.length > 0 && !readCache.isCurrent())) return false;
    for (const { entry, echoedValue } of withheldCalls) repeats.push(...buildRepeat(entry, 0, echoedValue));
    for (const { entry, echoedValue, settle } of withheldCalls) {
      if (!settle) continue;
      repeats.push(...buildRepeat(entry, 1, echoedValue));
      settle();
    }
    withheldCalls = [];
    deferredCallbacks.length = 0;
    return true;
  },
};

module.exports = readCache;
