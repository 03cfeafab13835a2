// Node's timers in virtual time: `Timeout` objects, and the queue that orders them by due time and then by scheduling.
const { AsyncResource } = require('node:async_hooks');
const link = require('./link.cjs');

const MAX_DELAY_MS = 2 ** 31 - 1;
/** The key of a function that returns the record of a `Timeout`. Unlike a private field, it works through a proxy. */
const GET_RECORD = Symbol('getRecord');

/** The pending timer records, as a binary heap. Each record has its `heapIndex`, which is -1 if it is not pending. */
const heap = [];
/** The pending records whose `Timeout` was converted to a number, by that number as a string. */
const recordsById = new Map();
let lastSequenceNumber = 0;

const precedes = (left, right) =>
  left.dueMs < right.dueMs || (left.dueMs === right.dueMs && left.sequenceNumber < right.sequenceNumber);

/** Stores `record` at `index`, or above or below it as the order requires. */
function siftRecord(record, index) {
  for (let parentIndex; index > 0 && precedes(record, heap[(parentIndex = (index - 1) >> 1)]); index = parentIndex)
    (heap[index] = heap[parentIndex]).heapIndex = index;
  for (let childIndex; (childIndex = 2 * index + 1) < heap.length; index = childIndex) {
    if (childIndex + 1 < heap.length && precedes(heap[childIndex + 1], heap[childIndex])) childIndex++;
    if (!precedes(heap[childIndex], record)) break;
    (heap[index] = heap[childIndex]).heapIndex = index;
  }
  (heap[index] = record).heapIndex = index;
}

function scheduleRecord(record, dueMs) {
  record.timeout._idleNext = record.timeout;
  record.timeout._destroyed = false;
  record.dueMs = dueMs;
  record.sequenceNumber = ++lastSequenceNumber;
  siftRecord(record, record.heapIndex < 0 ? heap.length : record.heapIndex);
}

function removeRecord(record) {
  record.timeout._idleNext = null;
  if (recordsById.size > 0) recordsById.delete(String(record.id));
  if (record.heapIndex < 0) return;
  const lastRecord = heap.pop();
  if (lastRecord !== record) siftRecord(lastRecord, record.heapIndex);
  record.heapIndex = -1;
}

class TimerRecord {
  id = lastSequenceNumber + 1;
  createdMs = link.time.get();
  dueMs = 0;
  sequenceNumber = 0;
  heapIndex = -1;
  isCleared = false;
  hasRef = true;
  asyncResource = new AsyncResource('Timeout');
  /** For an interval, an error with the stack of its creation. */
  creationError;

  constructor(callback, delay, args, isInterval) {
    this.callback = callback;
    this.delayMs = delay >= 1 && delay <= MAX_DELAY_MS ? Math.trunc(delay) : 1;
    this.args = args;
    this.isInterval = isInterval;
    this.timeout = new Timeout(this);
    scheduleRecord(this, this.createdMs + this.delayMs);
  }

  runCallback() {
    const { timeout } = this;
    if (timeout._onTimeout) this.asyncResource.runInAsyncScope(timeout._onTimeout, timeout, ...this.args);
    else this.cancel();
    timeout._destroyed = this.heapIndex < 0;
  }

  /** Removes the timer from the queue. Unlike after `clear`, `refresh` can restart it. */
  cancel() {
    removeRecord(this);
  }

  clear() {
    this.isCleared = this.timeout._destroyed = true;
    this.timeout._idleTimeout = -1;
    this.timeout._onTimeout = null;
    removeRecord(this);
  }
}

/** The object that `setTimeout` and `setInterval` return, with those of Node's fields that libraries use. */
class Timeout {
  constructor(record) {
    this._idleTimeout = record.delayMs;
    /** While the timer is pending, a circular reference, so that `JSON.stringify` throws as in Node. */
    this._idleNext = null;
    this._onTimeout = record.callback;
    this._repeat = record.isInterval ? record.delayMs : null;
    this._destroyed = false;
    this[GET_RECORD] = () => record;
  }

  ref() {
    this[GET_RECORD]().hasRef = true;
    return this;
  }

  unref() {
    this[GET_RECORD]().hasRef = false;
    return this;
  }

  hasRef() {
    return this[GET_RECORD]().hasRef;
  }

  refresh() {
    const record = this[GET_RECORD]();
    if (!record.isCleared) scheduleRecord(record, link.time.get() + record.delayMs);
    return this;
  }

  close() {
    this[GET_RECORD]().clear();
    return this;
  }

  [Symbol.dispose]() {
    this[GET_RECORD]().clear();
  }

  [Symbol.toPrimitive]() {
    const record = this[GET_RECORD]();
    if (record.heapIndex >= 0) recordsById.set(String(record.id), record);
    return record.id;
  }
}

/** Returns the record of `timer`, which is a `Timeout` or its number. Returns undefined for any other value. */
const findRecord = (timer) => (Object(timer) === timer ? timer[GET_RECORD]?.() : recordsById.get(String(timer)));

/** Runs the callback of the earliest timer. The caller must have advanced the clock to its due time. */
function fireFirstTimer() {
  const [record] = heap;
  if (record.isInterval) scheduleRecord(record, record.dueMs + record.delayMs);
  else removeRecord(record);
  record.runCallback();
}

module.exports = {
  TimerRecord,
  findRecord,
  fireFirstTimer,
  /** Returns the virtual time at which the next timer is due, or null if there is no timer. */
  getNextTimerMs: () => (heap.length > 0 ? heap[0].dueMs : null),
  /** Returns the records of the pending timers, in the order of their creation. */
  listRecords: () => heap.toSorted((left, right) => left.id - right.id),
};
