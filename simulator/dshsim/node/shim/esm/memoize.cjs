// Memoizes the conversions that every import repeats in every case.
const { fileURLToPath, pathToFileURL } = require('node:url');

/** Returns a function that calls `compute(key)` once for each `key`. */
function memoize(compute) {
  const results = new Map();
  return (key) => results.get(key) ?? results.set(key, compute(key)).get(key);
}

module.exports = {
  memoize,
  toFilePath: memoize(fileURLToPath),
  /** Returns the URL string of an absolute path. */
  toFileUrl: memoize((file) => pathToFileURL(file).href),
};
