// Releases the objects of a finished case that Node would retain, and collects them.
const { getEventListeners } = require('node:events');
const { getHeapStatistics, setFlagsFromString } = require('node:v8');
const { runInNewContext } = require('node:vm');
const { wrapMethods } = require('./wrap.cjs');

/** The growth of the heap after which it is collected between two cases, when the fewest objects are alive. */
const MAX_GARBAGE_BYTES = 80 * 2 ** 20;

let collect;
let liveBytes = 0;
/** Weak references to the results of `AbortSignal.any`. Node retains each that has a listener, until it aborts. */
let compositeSignals = [];

wrapMethods(AbortSignal, ['any'], (any, self, args) => {
  const signal = any.apply(self, args);
  compositeSignals.push(new WeakRef(signal));
  return signal;
});

function createCollector() {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc');
  setFlagsFromString('--no-expose-gc');
  return gc;
}

exports.releaseSignals = () => {
  for (const signal of compositeSignals.map((reference) => reference.deref()).filter(Boolean))
    for (const listener of getEventListeners(signal, 'abort')) signal.removeEventListener('abort', listener);
  compositeSignals = [];
};

exports.collectIfNeeded = () => {
  if (getHeapStatistics().used_heap_size < liveBytes + MAX_GARBAGE_BYTES) return;
  (collect ??= createCollector())();
  liveBytes = getHeapStatistics().used_heap_size;
};
