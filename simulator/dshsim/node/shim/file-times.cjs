// Makes file timestamps use virtual time, so that a subject can compare them with Date.now().
const fs = require('node:fs');
const { patchFileHandles } = require('./file-handles.cjs');
const { epochMs, deadlineMs } = require('./link.cjs').settings;
const readCache = require('./read-cache.cjs');
const { wrapMethods } = require('./wrap.cjs');

const { utimesSync, futimesSync, fstatSync } = fs;
/** The unpatched `lstatSync`, for the shim's own checks of a file's type. */
exports.nativeLstatSync = fs.lstatSync;

function setFileTimes(file) {
  readCache.invalidate();
  const [target, seconds] = [file?.fd ?? file, Date.now() / 1000];
  try {
    (typeof target === 'number' ? futimesSync : utimesSync)(target, seconds, seconds);
  } catch {
    // A pipe or a device has no timestamps to set.
  }
}

/**
 * Sets all timestamps of `stats` to its modification time, the only one that can be set on disk. A time after the
 * simulation's deadline is a real timestamp, so the file predates the case and is assigned the virtual epoch.
 */
function virtualizeStats(stats) {
  if (!stats) return;
  const toFieldType = typeof stats.mtimeMs === 'bigint' ? BigInt : Number;
  const timestampMs = Math.round(hasRealTimestamp(stats) ? epochMs : Number(stats.mtimeMs));
  for (const field of ['atime', 'mtime', 'ctime', 'birthtime']) {
    stats[`${field}Ms`] = toFieldType(timestampMs);
    if (toFieldType === BigInt) stats[`${field}Ns`] = BigInt(timestampMs) * 1_000_000n;
  }
}

const createTimestampHook = (index) => (args) => setFileTimes(args[index]);
const hasRealTimestamp = (stats) => stats.mtimeMs > epochMs + deadlineMs;

function setTimesIfFileCreated([, flags], file) {
  const mayCreate =
    typeof flags === 'number' ? flags & fs.constants.O_CREAT : typeof flags === 'string' && /[wa]/.test(flags);
  const stats = mayCreate && fstatSync(file.fd ?? file);
  if (stats && stats.size === 0 && hasRealTimestamp(stats)) setFileTimes(file);
}

function setTimesIfDirectoryCreated([path, options], firstCreatedPath) {
  if (firstCreatedPath || !options?.recursive) setFileTimes(path);
}

const handleStats = (_args, stats) => virtualizeStats(stats);
const hooksByFunctionName = {
  copyFile: createTimestampHook(1),
  open: setTimesIfFileCreated,
  mkdir: setTimesIfDirectoryCreated,
  stat: handleStats,
  lstat: handleStats,
  fstat: handleStats,
};
for (const name of ['writeFile', 'appendFile', 'write', 'writev', 'truncate', 'ftruncate']) {
  hooksByFunctionName[name] = createTimestampHook(0);
}

for (const [name, hook] of Object.entries(hooksByFunctionName)) {
  const createResultHook = (args) => (result) => (hook(args, result), result);
  wrapMethods(fs, [`${name}Sync`], (original, self, args) => createResultHook(args)(original.apply(self, args)));
  wrapMethods(fs.promises, [name], (original, self, args) => original.apply(self, args).then(createResultHook(args)));
  patchFileHandles((prototype) =>
    wrapMethods(prototype, [name], (original, self, args) => original.apply(self, args).then(createResultHook([self]))),
  );
  wrapMethods(fs, [name], (original, self, args) => {
    const callback = args.at(-1);
    if (typeof callback !== 'function') return original.apply(self, args);
    const hookedCallback = (error, ...results) => {
      if (!error) hook(args, results[0]);
      callback(error, ...results);
    };
    return original.apply(self, args.with(-1, hookedCallback));
  });
}
