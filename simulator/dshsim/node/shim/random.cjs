// Derives all random values from the case's seed.
const crypto = require('node:crypto');
const fs = require('node:fs');
const { resolve } = require('node:path');
const { getElapsedMs } = require('./clock.cjs');
const { epochMs } = require('./link.cjs').settings;

const nativeCrypto = { hash: crypto.hash, randomBytes: crypto.randomBytes, randomInt: crypto.randomInt };
let seed = '';
let drawCounts = new Map();
let pool = new Uint32Array(0);
let poolIndex = 0;

/**
 * Returns `byteCount` pseudorandom bytes. Each pair of `source` and `byteCount` is a separate stream, so that a
 * library's once-per-process call does not change the other values.
 */
function generateBytes(source, byteCount, outputEncoding = 'buffer') {
  const stream = `${source}:${byteCount}`;
  const drawCount = (drawCounts.get(stream) ?? 0) + 1;
  drawCounts.set(stream, drawCount);
  return nativeCrypto.hash('shake256', `${seed}:${stream}:${drawCount}`, { outputLength: byteCount, outputEncoding });
}

Math.random = () => {
  if (poolIndex === pool.length)
    [pool, poolIndex] = [new Uint32Array(Uint8Array.from(generateBytes('Math', 1024)).buffer), 0];
  return ((pool[poolIndex++] >>> 5) * 2 ** 26 + (pool[poolIndex++] >>> 6)) / 2 ** 53;
};

function fillRandom(target, offset = 0, size) {
  const elementSize = target.BYTES_PER_ELEMENT ?? 1;
  const bytes = new Uint8Array(target.buffer ?? target, target.byteOffset ?? 0, target.byteLength);
  const range = bytes.subarray(offset * elementSize, size === undefined ? undefined : (offset + size) * elementSize);
  range.set(generateBytes('fill', range.length));
  return target;
}

/** Formats the 32 hexadecimal digits `hex` as a UUID, replacing the bits of the version and the variant. */
function formatUuid(hex, version) {
  const variant = '89ab'[parseInt(hex[16], 16) & 3];
  const prefix = `${hex.slice(0, 8)}-${hex.slice(8, 12)}`;
  return `${prefix}-${version}${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20)}`;
}

const randomUUID = () => formatUuid(generateBytes('uuid', 16, 'hex'), 4);

function randomUUIDv7() {
  const timestampHex = (epochMs + getElapsedMs()).toString(16).padStart(12, '0');
  return formatUuid(timestampHex + generateBytes('uuid', 16, 'hex').slice(12), 7);
}

function randomInt(min, max) {
  if (max === undefined) [min, max] = [0, min];
  nativeCrypto.randomInt(min, max); // Validates the arguments.
  return min + (generateBytes('int', 6).readUIntBE(0, 6) % (max - min));
}

const addOptionalCallback =
  (generate) =>
  (...args) => {
    if (typeof args.at(-1) !== 'function') return generate(...args);
    setImmediate(args.pop(), null, generate(...args));
  };

Object.assign(crypto, {
  randomBytes: addOptionalCallback((size) => generateBytes('bytes', nativeCrypto.randomBytes(size).length)),
  randomFill: addOptionalCallback(fillRandom),
  randomFillSync: fillRandom,
  randomInt: addOptionalCallback(randomInt),
  randomUUID,
});
// DSH's executables embed a Node version without `randomUUIDv7`.
if (crypto.randomUUIDv7) crypto.randomUUIDv7 = randomUUIDv7;
for (const alias of ['prng', 'pseudoRandomBytes', 'rng']) crypto[alias] = crypto.randomBytes;
Object.assign(Object.getPrototypeOf(crypto.webcrypto), { randomUUID, getRandomValues: (array) => fillRandom(array) });

const generateTemporaryName = (prefix) => prefix + generateBytes('mkdtemp', 3).toString('hex');
fs.mkdtempSync = (prefix) => {
  const path = generateTemporaryName(prefix);
  fs.mkdirSync(path, 0o700);
  return path;
};
fs.mkdtemp = (prefix, ...args) => {
  const path = generateTemporaryName(prefix);
  fs.mkdir(path, 0o700, (error) => (error ? args.at(-1)(error) : args.at(-1)(null, path)));
};
fs.promises.mkdtemp = async (prefix) => fs.mkdtempSync(prefix);
fs.mkdtempDisposableSync = (prefix) => {
  const path = fs.mkdtempSync(prefix);
  const remove = fs.rmSync.bind(fs, resolve(path), { recursive: true, force: true });
  return { path, remove, [Symbol.dispose]: remove };
};
fs.promises.mkdtempDisposable = async (prefix) => {
  const { path, remove: removeSync } = fs.mkdtempDisposableSync(prefix);
  const remove = async () => removeSync();
  return { path, remove, [Symbol.asyncDispose]: remove };
};

exports.reseed = (newSeed) => {
  [seed, drawCounts, poolIndex] = [newSeed, new Map(), pool.length];
};
