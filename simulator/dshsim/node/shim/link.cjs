// The pipe to Python. Only one of the two processes runs at a time, so every read blocks.
const { readSync, writeSync } = require('node:fs');

const { parse, stringify } = JSON;
const settings = parse(process.env.DSHSIM_SHIM);
delete process.env.DSHSIM_SHIM;
// Real DSH preloads the shim through this variable, which its child processes must not inherit.
if (settings.isPreloaded) delete process.env.NODE_OPTIONS;

/** The heartbeat counter and the waiting flag, shared with the thread of watchdog.cjs. */
const heartbeat = new Int32Array(new SharedArrayBuffer(8));
const [BEAT_COUNT_INDEX, IS_WAITING_INDEX] = [0, 1];

/** The handlers of Python's messages, by message name. */
const handlers = {};
let queuedMessages = [];
let readBuffer = Buffer.allocUnsafe(1 << 16);

const link = {
  settings,
  heartbeat,
  handlers,
  /** The getter and setter of the virtual milliseconds since the case began. Set by clock.cjs. */
  time: null,
  /** Whether Python has received a request or message since it last gave Node control, and so may have pending work. */
  pythonMayHaveWork: false,
  /** Whether the Python host may have callbacks ready. On real DSH those are microtasks, so they precede any I/O. */
  hostHasWork: false,
  /** Whether Python called into Node while it last had control. */
  wasCalledByPython: false,
  /** `VirtualLoop.revision` as of Python's last frame, or null if a message has been posted since. */
  revision: null,
  /** Set by read-cache.cjs: appends the messages that it has withheld to the given queue. */
  flushWithheldMessages: null,
  /** Whether the case has ended. Posted messages are then discarded, and requests throw. */
  isDetached: false,
  /** Whether real DSH is booting in a reusable process. No plugin code runs then, and the overlay is detached. */
  isBooting: false,

  incrementHeartbeat: () => heartbeat[BEAT_COUNT_INDEX]++,

  requireAttached() {
    if (link.isDetached) throw new Error('the simulated host has shut down');
  },

  /** Queues `message` for the next time that Python has control. */
  postMessage(...message) {
    link.postRecord(...message);
    link.revision = null;
  },

  /** Like `postMessage`, for a `message` that only adds to the trace, and so keeps cached reads valid. */
  postRecord(...message) {
    if (link.isDetached) return;
    link.flushWithheldMessages(queuedMessages);
    link.pythonMayHaveWork = true;
    queuedMessages.push(message);
  },

  /** Like `postMessage`, for a `message` that resumes the host. */
  postToHost(...message) {
    link.hostHasWork ||= !link.isDetached;
    link.postMessage(...message);
  },

  /** Sends `message` immediately without yielding control, so that it arrives even if the subject then hangs. */
  sendNotification(...message) {
    sendFrame('notify', message);
  },

  /** Restarts the watchdog timeouts during slow work of the shim. Sends no queued message, to preserve the trace. */
  reportProgress() {
    link.incrementHeartbeat();
    writeFrame([0, [], 'notify', ['reportProgress']]);
  },

  /** Sends `message` to Python and returns the response, serving Python's nested requests in the meantime. */
  sendRequest(...message) {
    link.requireAttached();
    link.pythonMayHaveWork = link.hostHasWork = true;
    return exchangeFrames('request', message);
  },

  /** Like `sendRequest`, for a `message` that creates no work for the host. Also allowed after the case. */
  sendQuery: (...message) => exchangeFrames('request', message),

  /**
   * Yields control to Python. Returns the virtual time up to which Node may then run, or null for microtasks only, and
   * `VirtualLoop.is_stop_condition_stable`.
   */
  yieldToPython(nextTaskMs) {
    link.wasCalledByPython = false;
    return exchangeFrames('idle', nextTaskMs);
  },
};

function writeFrame(fields) {
  // The marker distinguishes a frame from the output that native code writes to the same descriptor.
  const frame = Buffer.from(`${settings.frameMarker}${stringify(fields)}\n`);
  for (let offset = 0; offset < frame.length;) offset += writeSync(1, frame, offset);
}

function sendFrame(kind, body) {
  link.flushWithheldMessages(queuedMessages);
  writeFrame([link.time.get(), queuedMessages, kind, body]);
  queuedMessages = [];
}

function receiveFrame() {
  heartbeat[IS_WAITING_INDEX] = 1;
  let receivedBytes = 0;
  do {
    if (receivedBytes === readBuffer.length) readBuffer = Buffer.concat([readBuffer, readBuffer]);
    const byteCount = readSync(0, readBuffer, receivedBytes, readBuffer.length - receivedBytes, null);
    if (byteCount === 0) process.reallyExit(0);
    receivedBytes += byteCount;
  } while (readBuffer[receivedBytes - 1] !== 10);
  heartbeat[IS_WAITING_INDEX] = 0;
  return parse(readBuffer.utf8Slice(0, receivedBytes));
}

function exchangeFrames(kind, body) {
  for (;;) {
    sendFrame(kind, body);
    const [nowMs, revision, postedMessages, responseKind, response] = receiveFrame();
    link.revision = revision;
    link.time.set(nowMs);
    for (const [name, ...args] of postedMessages) handlers[name](...args);
    if (responseKind === 'return') return response;
    link.wasCalledByPython = true;
    [kind, body] = ['return', handlers[response[0]](...response.slice(1))];
  }
}

module.exports = link;
