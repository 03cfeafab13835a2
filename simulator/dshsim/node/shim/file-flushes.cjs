// Avoids flushes to disk, which take milliseconds each and which a case's temporary files do not need.
const fs = require('node:fs');
const { dirname } = require('node:path');
const { wrapMethods } = require('./wrap.cjs');

const { closeSync, fstatSync, ftruncateSync, lstatSync, openSync, statSync, unlinkSync } = fs;
const UTF8_NAMES = [undefined, 'utf8', 'utf-8'];
/** `_UNFILTERED_DESCRIPTOR` of seccomp.py. It is never open. */
const UNFILTERED_DESCRIPTOR = 2 ** 31 - 1;

function isClosed(descriptor) {
  try {
    fstatSync(descriptor);
    return false;
  } catch (error) {
    return error.code === 'EBADF';
  }
}

// With the filter of seccomp.py, these would also succeed on a closed descriptor.
wrapMethods(fs, ['fsync', 'fsyncSync', 'fdatasync', 'fdatasyncSync'], (original, self, args) =>
  original.apply(self, isClosed(args[0]) ? args.with(0, UNFILTERED_DESCRIPTOR) : args),
);

/** Whether this process has created a file watcher, which would observe `unlinkReplacedFile`. */
let hasWatcher = false;
for (const owner of [fs, fs.promises])
  wrapMethods(owner, ['watch'], (original, self, args) => ((hasWatcher = true), original.apply(self, args)));

/** Unlinks `newPath` if renaming `oldPath` to it would replace a regular file, and cannot fail after the unlink. */
function unlinkReplacedFile(oldPath, newPath) {
  if (typeof oldPath !== 'string' || typeof newPath !== 'string' || dirname(oldPath) !== dirname(newPath)) return;
  try {
    const [newStats, oldStats] = [newPath, oldPath].map((path) => lstatSync(path, { throwIfNoEntry: false }));
    if (newStats?.isFile() && oldStats?.isFile() && newStats.ino !== oldStats.ino) unlinkSync(newPath);
  } catch {
    // The rename throws its own error.
  }
}

// ext4 flushes a file that is renamed over another one, which is how most plugins save their state.
wrapMethods(fs, ['renameSync'], (original, self, args) => {
  if (process.platform === 'linux' && !hasWatcher) unlinkReplacedFile(...args);
  return original.apply(self, args);
});

/** Opens `path` for writing if it is an existing regular file. Otherwise returns undefined. */
function openExistingFile(path) {
  try {
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) return openSync(path, fs.constants.O_WRONLY);
  } catch {
    // The original function throws its own error.
  }
}

// ext4 also flushes a file that is truncated to zero and written again, so overwrite it in place. The write is
// synchronous, so the subject cannot observe the difference.
wrapMethods(fs, ['writeFileSync'], (original, self, args) => {
  const [path, data, options] = args;
  const isPlainWrite =
    typeof path === 'string' &&
    (options?.flag ?? 'w') === 'w' &&
    UTF8_NAMES.includes(typeof options === 'string' ? options : options?.encoding);
  const descriptor = isPlainWrite ? openExistingFile(path) : undefined;
  if (descriptor === undefined) return original.apply(self, args);
  try {
    original.call(self, descriptor, data, options);
    ftruncateSync(descriptor, Buffer.byteLength(data));
  } finally {
    closeSync(descriptor);
  }
});
