// Compiles the source of a module, once per process, into a function that evaluates the module each time it is called.
// The parser's result and V8's bytecode are cached on disk.
const { hash } = require('node:crypto');
const { readFileSync } = require('node:fs');
const Module = require('node:module');
const { join } = require('node:path');
const { cachedDataVersionTag } = require('node:v8');
const { Script, constants } = require('node:vm');
const { readCacheEntry, writeCacheEntry } = require('./disk-cache.cjs');

/** The identifiers that replace an anonymous default export and `import.meta`. Each fits in the text it replaces. */
const [DEFAULT_BINDING, META_BINDING] = ['$dshsim', '$dshsimMeta'];
const COMPILER_HASH = hash('sha1', readFileSync(__filename) + readFileSync(join(__dirname, 'parser.cjs')));

const { runInThisContext } = Script.prototype;
const { _compile: compileWithNode } = Module.prototype;
const importModuleDynamically = constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
/** The latest source of each module, by file name or URL. */
const sourcesByName = new Map();
/** The scripts whose bytecode is not on disk, each after its cache key and input hash. */
const unsavedScripts = [];
let parser, commonJsLexer;

/** Returns `source` with `edits` applied. An edit is padded with spaces, and keeps the line breaks that it replaces. */
function applyEdits(source, edits) {
  let [text, position] = ['', 0];
  for (const [start, end, replacement] of edits) {
    const blankText = source.slice(start, end).replace(/./g, ' ');
    text += source.slice(position, start) + blankText.replace(/^ */, (spaces) => replacement.padEnd(spaces.length));
    position = end;
  }
  return text + source.slice(position);
}

const parseModule = (text) => (parser ??= require('./parser.cjs')).parseModule(text);

function parseCommonJs(text) {
  commonJsLexer ??= require('../packages.cjs')('cjs-module-lexer');
  try {
    return commonJsLexer.parse(text);
  } catch {
    // Evaluation reports the syntax error.
    return { exports: [], reexports: [] };
  }
}

class ModuleSource {
  /** The scripts and their functions, by wrapper. */
  #compilations = new Map();
  #structure;
  #commonJsExports;
  #sourceMapOwner;

  /** `name` appears in stack traces. The disk cache is written only if `isPersistent`. */
  constructor(name, text, isPersistent) {
    Object.assign(this, { name, text, isPersistent, inputHash: COMPILER_HASH + hash('sha1', text) });
  }

  #parseCached(kind, parse) {
    // A plugin may import one file with many queries, such as a timestamp.
    const cacheKey = `${kind} ${this.name.split('?')[0]}`;
    let result = readCacheEntry(cacheKey, this.inputHash);
    if (result) return result;
    result = parse(this.text);
    if (this.isPersistent) writeCacheEntry(cacheKey, this.inputHash, result);
    return result;
  }

  /** Returns the result of `parseModule`. */
  getStructure() {
    return (this.#structure ??= this.#parseCached('structure', parseModule));
  }

  /** Returns the `exports` and `reexports` that Node detects in CommonJS source. */
  getCommonJsExports() {
    return (this.#commonJsExports ??= this.#parseCached('exports', parseCommonJs));
  }

  getCommonJsFunction() {
    return this.#getFunction('commonjs', () => '(function (exports, require, module, __filename, __dirname) {', '})');
  }

  /**
   * Returns `liveScope => generatorFunction` for an ES module. The imports `liveNames` are properties of `liveScope`,
   * and the others are variables. The generator passes its export reader and import writer to its first argument, and
   * is suspended before the body if that call returns true.
   */
  getModuleFunction(liveNames) {
    const { imports, exportedNames, isAsync, edits } = this.getStructure();
    const buildHeader = () => {
      const copiedNames = imports.map(({ localName }) => localName).filter((name) => !liveNames.includes(name));
      const cases = exportedNames.map((name, index) => `case ${index}: return ${name};`);
      const assignments = copiedNames.map((name, index) => `${name} = $dshsimValues[${index}];`);
      // V8 looks up globals slowly inside `with`, so only a module that has live imports gets one.
      return `(function ($dshsimScope) { ${liveNames.length > 0 ? 'with ($dshsimScope)' : ''}
        return ${isAsync ? 'async' : ''} function* ($dshsimRegister, ${META_BINDING}) { 'use strict';
        ${copiedNames.map((name) => `var ${name};`).join('')}
        if ($dshsimRegister(($dshsimIndex) => { switch ($dshsimIndex) { ${cases.join('')} } },
          ($dshsimValues) => { ${assignments.join('')} })) yield;`.replaceAll('\n', '');
    };
    return this.#getFunction(`module ${liveNames}`, buildHeader, '}})', edits);
  }

  #getFunction(wrapperKey, buildHeader, footer, edits = []) {
    if (!this.#compilations.has(wrapperKey)) {
      // The tag depends on V8's version and flags.
      const cacheKey = `${cachedDataVersionTag()} ${wrapperKey} ${this.name}`;
      const cachedData = readCacheEntry(cacheKey, this.inputHash);
      const body = applyEdits(this.text, this.text.startsWith('#!') ? [[0, 2, '//'], ...edits] : edits);
      const options = { filename: this.name, lineOffset: -1, cachedData, importModuleDynamically };
      const script = new Script(`${buildHeader()}\n${body}\n${footer}`, options);
      if (this.isPersistent && script.cachedDataRejected !== false)
        unsavedScripts.push([cacheKey, this.inputHash, script]);
      this.#compilations.set(wrapperKey, { script, compiledFunction: runInThisContext.call(script) });
    }
    const { script, compiledFunction } = this.#compilations.get(wrapperKey);
    // Node registers a source map only for a module that it compiles, and for as long as that module is alive.
    if (!this.#sourceMapOwner && Module.getSourceMapsSupport().enabled && script.sourceMapURL) {
      this.#sourceMapOwner = new Module(this.name);
      compileWithNode.call(this.#sourceMapOwner, `//# sourceMappingURL=${script.sourceMapURL}`, this.name, 'commonjs');
    }
    return compiledFunction;
  }
}

/** Returns the `ModuleSource` of `name`, which is reused while `text` is unchanged. */
function getModuleSource(name, text, isPersistent) {
  if (sourcesByName.get(name)?.text !== text) sourcesByName.set(name, new ModuleSource(name, text, isPersistent));
  return sourcesByName.get(name);
}

/** Writes the new modules to the disk cache, with the bytecode of every function that has run so far. */
function saveCompiledModules() {
  for (const [cacheKey, inputHash, script] of unsavedScripts.splice(0))
    writeCacheEntry(cacheKey, inputHash, script.createCachedData());
}

/** Triggers and discards the warning that `USE_MAIN_CONTEXT_DEFAULT_LOADER` is experimental, which Node emits once. */
function discardExperimentalWarning() {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  new Script('import("data:text/javascript,")', { filename: __filename, importModuleDynamically }).runInThisContext();
  process.emitWarning = emitWarning;
}

module.exports = {
  DEFAULT_BINDING,
  META_BINDING,
  compileWithNode,
  discardExperimentalWarning,
  getModuleSource,
  saveCompiledModules,
};
