// Stores the results of parsing and compiling modules for later processes. An entry is overwritten when its input
// changes, and node/cache.py limits the total size.
const { hash } = require('node:crypto');
const { mkdirSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { deserialize, serialize } = require('node:v8');
const { settings } = require('../link.cjs');

const CACHE_DIRECTORY = join(settings.packagesDirectory, '../compiled/modules');
const CHECKSUM_LENGTH = 20;

/** V8 does not verify bytecode, and would execute a damaged entry. */
const computeChecksum = (payload) => hash('sha1', payload, 'buffer');
const getEntryFile = (key) => join(CACHE_DIRECTORY, hash('sha1', key));

/** Returns the value that was stored under `key` with `inputHash`, or undefined. */
exports.readCacheEntry = (key, inputHash) => {
  try {
    const content = readFileSync(getEntryFile(key));
    const payload = content.subarray(CHECKSUM_LENGTH);
    if (!computeChecksum(payload).equals(content.subarray(0, CHECKSUM_LENGTH))) return;
    const [storedHash, value] = deserialize(payload);
    return storedHash === inputHash ? value : undefined;
  } catch {
    // The entry is missing, or was written by a newer V8.
  }
};

/** Stores `value` atomically, because workers may do so concurrently. */
exports.writeCacheEntry = (key, inputHash, value) => {
  const file = getEntryFile(key);
  try {
    mkdirSync(CACHE_DIRECTORY, { recursive: true });
    const payload = serialize([inputHash, value]);
    writeFileSync(`${file}.${process.pid}`, Buffer.concat([computeChecksum(payload), payload]));
    renameSync(`${file}.${process.pid}`, file);
  } catch {
    // A read-only or full cache directory only makes the next process start slower.
  }
};
