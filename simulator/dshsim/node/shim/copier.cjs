// Compiles encoded plain data to a function that returns a new decoded copy on each call. An object literal is many
// times faster than a generic copy, so each distinct list of keys gets a generated function.
const [NativeFunction, { stringify }] = [Function, JSON];

const MAX_FACTORY_COUNT = 1000;
/** An object with more fields is a dictionary, whose keys are unlikely to recur. */
const MAX_FIELD_COUNT = 100;

const factoriesBySource = new Map();

/** Whether every decoding of `value` has the same identity. */
const isShared = (value) =>
  typeof value !== 'object' || value === null || value.$ === 'senderRef' || value.$ === 'receiverRef';

/**
 * Returns a function that creates a copier for objects with the keys of `object`. For each key, it takes the value if
 * that is shared, and otherwise the value's copier.
 */
function getObjectFactory(object) {
  let [parameters, fields] = ['', ''];
  Object.keys(object).forEach((key, index) => {
    parameters += `part${index},`;
    // Only a computed key defines an own property named `__proto__`.
    const keySource = key === '__proto__' ? '["__proto__"]' : stringify(key);
    fields += `${keySource}:part${index}${isShared(object[key]) ? '' : '()'},`;
  });
  if (!factoriesBySource.has(fields)) {
    if (factoriesBySource.size >= MAX_FACTORY_COUNT) factoriesBySource.clear();
    factoriesBySource.set(fields, NativeFunction(parameters, `return () => ({${fields}});`));
  }
  return factoriesBySource.get(fields);
}

const callCopier = (copier) => copier();

/** Returns a function that is equivalent to `() => decode(data)` while the handles in `data` keep their values. */
function compileCopier(data, decode) {
  if (isShared(data)) {
    const value = decode(data);
    return () => value;
  }
  if (Array.isArray(data)) {
    const itemCopiers = data.map((item) => compileCopier(item, decode));
    return () => itemCopiers.map(callCopier);
  }
  const values = Object.values(data);
  if ('$' in data || values.length > MAX_FIELD_COUNT) return () => decode(data);
  const parts = values.map((value) => (isShared(value) ? decode(value) : compileCopier(value, decode)));
  return getObjectFactory(data)(...parts);
}

module.exports = { compileCopier };
