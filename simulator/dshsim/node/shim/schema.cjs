// Inspects a plugin's Schemastery `Config` schema.
const MAX_DEPTH = 8;

/** Returns the keys that `schema` declares below `path`. "[]" in a path denotes an array item. */
function listConfigKeys(schema, path = []) {
  if (typeof schema !== 'function' || path.length > MAX_DEPTH) return [];
  const { type, meta = {}, inner, list, dict = {} } = schema;
  if (type === 'object')
    return Object.entries(dict).flatMap(([key, fieldSchema]) => listConfigKeys(fieldSchema, [...path, key]));
  if (type === 'array') return listConfigKeys(inner, [...path, '[]']);
  if (type === 'transform') return listConfigKeys(inner, path);
  const defaultValue = ['string', 'boolean', 'number'].includes(typeof meta.default) ? meta.default : null;
  const key = { path, type, default: defaultValue, required: Boolean(meta.required) };
  // The metadata of a union applies to each of its alternatives.
  const inheritMetadata = (alternativeKey) =>
    alternativeKey.path === path ? { ...key, type: alternativeKey.type } : alternativeKey;
  return list && type !== 'tuple'
    ? list.flatMap((alternative) => listConfigKeys(alternative, path).map(inheritMetadata))
    : [key];
}

/** Whether `schema` has a volatile field. DSH lists a row under `settings` if its `Config` has one. */
const hasVolatileField = (schema) =>
  Boolean(schema?.meta?.volatile) ||
  (schema?.type === 'object' && Object.values(schema.dict ?? {}).some(hasVolatileField));

module.exports = { listConfigKeys, hasVolatileField };
