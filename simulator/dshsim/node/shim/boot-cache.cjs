// Caches what real DSH computes again in every boot from the files of its own installation.
const fs = require('node:fs');
const { dirname, isAbsolute, sep } = require('node:path');
const { isDeepStrictEqual } = require('node:util');
const { registerShimHooks } = require('./esm/hooks.cjs');
const link = require('./link.cjs');

const { structuredClone } = globalThis;
const temporaryRoot = dirname(process.cwd()) + sep;
const VARYING_PATH_PATTERN = /^\/(dev|proc|sys)(\/|$)|\.\./;
const YAML_PARSER_PATTERN = /^function parseEntryYaml\((\w+)\) \{$/m;

const isConstantPath = (path) =>
  typeof path === 'string' &&
  isAbsolute(path) &&
  !(path + sep).startsWith(temporaryRoot) &&
  !VARYING_PATH_PATTERN.test(path);

/** Caches the primitive results of `owner[name](path[, encoding])` during boots, for paths that no case can change. */
function cacheFileQuery(owner, name) {
  const results = new Map();
  owner[name] = new Proxy(owner[name], {
    apply(query, self, args) {
      const [path, encoding = ''] = args;
      if (!link.isBooting || typeof encoding !== 'string' || !isConstantPath(path)) return query.apply(self, args);
      const cacheKey = `${encoding} ${path}`;
      const result = results.get(cacheKey) ?? query.apply(self, args);
      if (typeof result !== 'object') results.set(cacheKey, result);
      return result;
    },
  });
}

cacheFileQuery(fs.realpathSync, 'native');
for (const name of ['existsSync', 'readFileSync', 'realpathSync']) cacheFileQuery(fs, name);

// DSH parses the patch files of its bundles about ten times per boot, and again whenever it describes its settings.
const MIN_CACHED_YAML_LENGTH = 1000;
const MAX_CACHED_YAML_COUNT = 100;
const yamlValues = new Map();

function parseYamlCached(parseYaml, text) {
  if (yamlValues.has(text)) return structuredClone(yamlValues.get(text));
  const value = parseYaml(text);
  if (text?.length >= MIN_CACHED_YAML_LENGTH && yamlValues.size < MAX_CACHED_YAML_COUNT) {
    const copy = structuredClone(value);
    if (isDeepStrictEqual(copy, value)) yamlValues.set(text, copy);
  }
  return value;
}

Object.defineProperty(globalThis, Symbol.for('dshsim.parseYaml'), { value: parseYamlCached });
registerShimHooks({
  load(url, context, nextLoad) {
    const loadResult = nextLoad(url, context);
    if (!/[/-]include\/lib\/index\.js$/.test(url)) return loadResult;
    const source = String(Buffer.from(loadResult.source)).replace(
      YAML_PARSER_PATTERN,
      "$& return globalThis[Symbol.for('dshsim.parseYaml')]($$dshsimParse, $1); } function $$dshsimParse($1) {",
    );
    return { ...loadResult, source };
  },
});
