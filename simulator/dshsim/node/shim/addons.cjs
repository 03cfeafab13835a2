// Caches the native add-ons of a single-file DSH executable, which unpacks tens of megabytes into the home directory
// before it loads an add-on. Every case has a new home directory, so later cases load the cached first copy.
const { createHash } = require('node:crypto');
const { cpSync, existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { settings } = require('./link.cjs');

const { dlopen, execPath } = process;
const { size, ino, mtimeMs } = statSync(execPath);
let unpackingDlopen;
let lastLoadedFile;

function loadAddon(module, file, ...flags) {
  lastLoadedFile = file;
  dlopen(module, file, ...flags);
  exports.onLoad?.(module);
}

/** Copies `unpackedDirectory` to `cacheDirectory` atomically, because workers may do so concurrently. */
function cacheAddon(unpackedDirectory, relativePath, cacheDirectory) {
  const stagingDirectory = `${cacheDirectory}.${process.pid}`;
  try {
    cpSync(unpackedDirectory, stagingDirectory, { recursive: true });
    writeFileSync(join(stagingDirectory, 'entry'), relativePath);
    renameSync(stagingDirectory, cacheDirectory);
  } catch {
    rmSync(stagingDirectory, { recursive: true, force: true });
  }
}

function loadCachedAddon(module, file, ...flags) {
  const cacheKey = createHash('sha256').update([execPath, size, ino, mtimeMs, file].join()).digest('hex').slice(0, 16);
  const cacheDirectory = join(settings.packagesDirectory, '..', 'addons', cacheKey);
  if (existsSync(cacheDirectory))
    return loadAddon(module, join(cacheDirectory, readFileSync(join(cacheDirectory, 'entry'), 'utf8')), ...flags);
  unpackingDlopen(module, file, ...flags);
  const [, unpackedDirectory, relativePath] = lastLoadedFile.match(/^(.*[\\/]pkg[\\/][0-9a-f]{64})[\\/](.*)$/) ?? [];
  if (unpackedDirectory) cacheAddon(unpackedDirectory, relativePath, cacheDirectory);
}

Object.defineProperty(process, 'dlopen', {
  get: () => (unpackingDlopen ? loadCachedAddon : loadAddon),
  set: (patchedDlopen) => void (unpackingDlopen = patchedDlopen),
});

/** Makes `process.dlopen` an ordinary property again. Call this once pkg has had the opportunity to patch it. */
exports.finishPatching = () => Object.defineProperty(process, 'dlopen', { value: process.dlopen, writable: true });
