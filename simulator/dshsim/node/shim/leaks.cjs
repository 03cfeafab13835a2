// Reports the timers and `process` listeners that remain after the plugin was unloaded.
const clock = require('./clock.cjs');
const link = require('./link.cjs');

const LOADER_FRAME_PATTERN = /\(node:internal\/modules\/|shim[\\/](module-loader|esm[\\/]records)\.cjs:/;

const formatSource = (callback) => String(callback).replace(/\s+/g, ' ').slice(0, 100);
const listTimers = () => clock.listTimers().filter(({ callback }) => !clock.isSharedTimer?.(callback));

/** Whether the top-level code of a dependency created the interval, so that the plugin has no way to clear it. */
function isCreatedByImport({ creationError }) {
  const frames = String(creationError?.stack)
    .split('\n')
    .filter((frame) => !frame.endsWith('(<anonymous>)'));
  const loaderIndex = frames.findIndex((frame) => LOADER_FRAME_PATTERN.test(frame));
  return loaderIndex > 0 && /[\\/]node_modules[\\/]/.test(frames[loaderIndex - 1]);
}

/**
 * Returns the intervals, and the timeouts created since `sinceMs`. A background timer is a leak only if it has an
 * effect, because libraries use such timers to evict cache entries.
 */
link.handlers.listRecurringTimers = (sinceMs) =>
  listTimers()
    .filter(({ isInterval, createdMs }) => isInterval || createdMs >= sinceMs)
    .map((timerRecord) => ({
      id: timerRecord.id,
      description: `every ${timerRecord.delayMs} ms, ${formatSource(timerRecord.callback)}`,
      isBackground: !timerRecord.hasRef || isCreatedByImport(timerRecord),
    }));

/** Runs the callback of `timerId` as if the timer were due. A timeout is also cleared. */
link.handlers.fireTimer = (timerId) => {
  const timerRecord = listTimers().find(({ id }) => id === timerId);
  if (!timerRecord) return;
  if (!timerRecord.isInterval) timerRecord.cancel();
  process.nextTick(() => timerRecord.runCallback());
};

link.handlers.listTimeoutDueTimes = () =>
  listTimers()
    .filter(({ isInterval }) => !isInterval)
    .map(({ dueMs }) => dueMs);

link.handlers.listProcessListeners = (minCount) =>
  process
    .eventNames()
    .flatMap((event) =>
      [...Map.groupBy(process.listeners(event), String).values()]
        .filter((listeners) => listeners.length >= minCount)
        .map(([listener]) => [String(event), formatSource(listener)]),
    );
