// Creates the records through which an ES module imports a built-in, CommonJS or JSON module, as Node's translators do.
const fs = require('node:fs');
const Module = require('node:module');
const { extname } = require('node:path');
const { getModuleSource } = require('./compiler.cjs');
const { isCacheable } = require('./hooks.cjs');
const { memoize, toFilePath, toFileUrl } = require('./memoize.cjs');
const { SyntheticRecord } = require('./records.cjs');

/** Returns the export names of a built-in module, which exclude the properties that a plugin adds later. */
const getBuiltinExportNames = memoize((url) => new Set([...Object.keys(require(url)), 'default']));

function createBuiltinRecord(url) {
  const moduleExports = require(url);
  const names = getBuiltinExportNames(url);
  const readExports = () => new Map(names.values().map((name) => [name, moduleExports[name]]));
  const record = new SyntheticRecord(names, () => readExports().set('default', moduleExports));
  record.execute();
  return record;
}

/** Returns the export names that Node detects in the CommonJS module `source`, and in the modules it re-exports. */
function listCommonJsExports(source, visitedFiles) {
  visitedFiles.add(source.name);
  const { exports: names, reexports } = source.getCommonJsExports();
  const reexportedNames = reexports.flatMap((specifier) => {
    let file;
    try {
      file = Module.createRequire(source.name).resolve(specifier);
    } catch {
      return [];
    }
    if (Module.isBuiltin(file) || ['.json', '.node'].includes(extname(file)) || visitedFiles.has(file)) return [];
    const isPersistent = isCacheable(toFileUrl(file));
    return listCommonJsExports(getModuleSource(file, fs.readFileSync(file, 'utf8'), isPersistent), visitedFiles);
  });
  return [...names, ...reexportedNames];
}

function createCommonJsRecord(url, text, isPersistent) {
  const filename = toFilePath(url);
  const source = getModuleSource(filename, text ?? fs.readFileSync(filename, 'utf8'), isPersistent);
  const names = listCommonJsExports(source, new Set());
  const record = new SyntheticRecord(new Set([...names, 'default', 'module.exports']), () => {
    // `resolved` is the option with which Node's loader skips a second resolution, which would miss the overlay.
    const options = { resolved: { filename, url, format: 'commonjs' }, source: source.text };
    const moduleExports = Module._load(filename, undefined, false, options);
    const values = new Map();
    for (const name of names) {
      try {
        if (Object.hasOwn(moduleExports, name)) values.set(name, moduleExports[name]);
      } catch {
        // Node ignores a getter that throws.
      }
    }
    return values.set('default', moduleExports).set('module.exports', moduleExports);
  });
  return Object.assign(record, { commonJsFile: filename });
}

function createJsonRecord(url, text) {
  const filename = /^file:[^?#]*$/.test(url) && toFilePath(url);
  let module = filename && Module._cache[filename];
  try {
    if (!module?.loaded) module = { exports: JSON.parse(text), loaded: true };
  } catch (error) {
    error.message = `${filename || url}: ${error.message}`;
    throw error;
  }
  if (filename) Module._cache[filename] = module;
  return new SyntheticRecord(new Set(['default']), () => new Map([['default', module.exports]]));
}

/** Returns the record of the module `url` in `format`, or undefined if that format is not implemented here. */
exports.createSyntheticRecord = (url, format, text, isPersistent) => {
  if (format === 'builtin') return createBuiltinRecord(url);
  if (format === 'json') return createJsonRecord(url, text);
  if (format === 'commonjs' && url.startsWith('file:')) return createCommonJsRecord(url, text, isPersistent);
};
