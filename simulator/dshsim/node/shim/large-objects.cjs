// Makes `Object.fromEntries` linear for large tables, which modules build again in every case. V8 gives the result a
// new hidden class for each of its first 1,020 keys, which allocates 16 MB per call.
const { wrapMethods } = require('./wrap.cjs');

const MIN_ENTRY_COUNT = 128;
const { isArray } = Array;
const { prototype, setPrototypeOf } = Object;

wrapMethods(Object, ['fromEntries'], (fromEntries, self, [entries]) => {
  const isLargeTable =
    isArray(entries) && entries.length >= MIN_ENTRY_COUNT && entries.findIndex((entry) => !isArray(entry)) < 0;
  if (!isLargeTable) return fromEntries(entries);
  // An object without a prototype is a hash table, and inherits no setter.
  const result = { __proto__: null };
  for (const entry of entries) result[entry[0]] = entry[1];
  return setPrototypeOf(result, prototype);
});
