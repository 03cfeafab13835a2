// Caches the results of the TypeScript compiler on disk, so that a new process need not load it. All results are
// discarded together if any path that the compiler accessed has changed, including one that did not exist.
const { hash } = require('node:crypto');
const fs = require('node:fs');
const { readCacheEntry, writeCacheEntry } = require('./esm/disk-cache.cjs');
const { settings } = require('./link.cjs');

/** The name of the packages' directory is a hash that covers the compiler's version. */
const COMPILER_HASH = settings.packagesDirectory + hash('sha1', fs.readFileSync(require.resolve('./typescript.cjs')));

/** Returns a string that changes with the target and type of `path`, and with its content if `isRead`. */
function computeFingerprint(path, isRead) {
  try {
    const stats = fs.statSync(path, { throwIfNoEntry: false });
    if (!stats) return '';
    return `${fs.realpathSync.native(path)} ${stats.isFile()} ${isRead && hash('sha1', fs.readFileSync(path))}`;
  } catch (error) {
    return error.code;
  }
}

class CompilerCache {
  #cacheKey;
  /** The `[path, isRead, fingerprint]` of each access, by its text. */
  #accesses = new Map();
  #results = new Map();
  #isSaveScheduled = false;

  /** `entryUrl` is the first TypeScript module of the process. */
  constructor(entryUrl) {
    this.#cacheKey = `typescript ${entryUrl}`;
    const entry = readCacheEntry(this.#cacheKey, COMPILER_HASH);
    const isUnchanged = ([path, isRead, fingerprint]) => computeFingerprint(path, isRead) === fingerprint;
    if (entry?.accesses.values().every(isUnchanged)) [this.#accesses, this.#results] = [entry.accesses, entry.results];
  }

  recordAccess(path, isRead) {
    const access = [path, isRead, computeFingerprint(path, isRead)];
    this.#accesses.set(String(access), access);
  }

  /** Returns the result that is cached under `key`, or else calls `compute`. */
  getResult(key, compute) {
    if (!this.#results.has(key)) {
      this.#results.set(key, compute());
      // A module graph is loaded synchronously, so this saves once per graph.
      if (!this.#isSaveScheduled) queueMicrotask(() => this.#save());
      this.#isSaveScheduled = true;
    }
    return this.#results.get(key);
  }

  #save() {
    this.#isSaveScheduled = false;
    writeCacheEntry(this.#cacheKey, COMPILER_HASH, { accesses: this.#accesses, results: this.#results });
  }
}

module.exports = { CompilerCache };
