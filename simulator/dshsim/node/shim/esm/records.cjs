// Module records: the bindings of one evaluation of a module. A binding is `{ record, entry }`, where `entry` is a
// value of `localExports`, or null for the record's namespace object.
const { DEFAULT_BINDING } = require('./compiler.cjs');
const { createNamespace } = require('./namespace.cjs');

const AMBIGUOUS = Symbol('ambiguous');

const readBinding = ({ record, entry }) => (entry ? record.readExport(entry) : record.getNamespace());

/** Whether `binding` has its final value, so that an importer can copy it. */
const isConstant = ({ record, entry }) =>
  !entry || (!entry.isMutable && (record.hasExecuted || (entry.isHoisted && !record.isAsync)));

class ModuleRecord {
  /** The record of each request, once the module is linked. */
  dependencies = [];
  isLinked = false;
  isAsync = false;
  hasExecuted = false;
  /** The state of evaluation.cjs. */
  evaluation;
  #namespace;

  getNamespace() {
    if (!this.#namespace) {
      const bindings = new Map();
      for (const name of this.listExportNames(new Set())) {
        const binding = this.resolveExport(name, []);
        if (binding?.record) bindings.set(name, binding);
      }
      this.#namespace = createNamespace([...bindings.keys()], (name) => readBinding(bindings.get(name)));
    }
    return this.#namespace;
  }
}

/** A built-in, CommonJS or JSON module. `computeExports()` evaluates it, and returns a Map of its exports. */
class SyntheticRecord extends ModuleRecord {
  isLinked = true;
  #exportNames;
  #computeExports;
  #values;

  constructor(exportNames, computeExports) {
    super();
    this.#exportNames = exportNames;
    this.#computeExports = computeExports;
  }

  listExportNames() {
    return this.#exportNames;
  }

  resolveExport(name) {
    return this.#exportNames.has(name) ? { record: this, entry: { localName: name } } : undefined;
  }

  readExport({ localName }) {
    return this.#values?.get(localName);
  }

  execute() {
    this.#values = this.#computeExports();
    this.hasExecuted = true;
  }
}

/**
 * An ES module. It is instantiated when it is executed or, in a cycle, when one of its exports is first read. Imports
 * that are constant by then are copied. The others are live: each use reads the exporter's variable.
 */
class SourceRecord extends ModuleRecord {
  #source;
  #structure;
  #meta;
  #importBindings;
  #copiedBindings;
  #generator;
  #readVariable;
  #writeImports;

  constructor(source, meta) {
    super();
    this.#source = source;
    this.#structure = source.getStructure();
    this.#meta = meta;
    this.url = source.name;
    this.requests = this.#structure.requests;
    this.isAsync = this.#structure.isAsync;
  }

  listExportNames(visitedRecords) {
    if (visitedRecords.has(this)) return [];
    visitedRecords.add(this);
    const { localExports, indirectExports, starRequestIndexes } = this.#structure;
    const starNames = starRequestIndexes.flatMap((index) => [
      ...this.dependencies[index].listExportNames(visitedRecords),
    ]);
    return [...localExports.keys(), ...indirectExports.keys(), ...starNames];
  }

  /** Implements ResolveExport of ECMA-262. Returns a binding, `AMBIGUOUS` or undefined. */
  resolveExport(name, visitedExports) {
    const { localExports, indirectExports, starRequestIndexes } = this.#structure;
    if (localExports.has(name)) return { record: this, entry: localExports.get(name) };
    if (visitedExports.some(([record, visitedName]) => record === this && visitedName === name)) return;
    visitedExports.push([this, name]);
    if (indirectExports.has(name)) return this.#resolveImport(indirectExports.get(name), visitedExports);
    if (name === 'default') return;
    let starBinding;
    for (const index of starRequestIndexes) {
      const binding = this.dependencies[index].resolveExport(name, visitedExports);
      if (!binding) continue;
      starBinding ??= binding;
      const isSameBinding =
        binding.record === starBinding.record && binding.entry?.localName === starBinding.entry?.localName;
      if (binding === AMBIGUOUS || !isSameBinding) return AMBIGUOUS;
    }
    return starBinding;
  }

  #resolveImport({ requestIndex, importName }, visitedExports) {
    const record = this.dependencies[requestIndex];
    return importName === null ? { record, entry: null } : record.resolveExport(importName, visitedExports);
  }

  /** Resolves the imports and re-exports. Returns false if one is missing or ambiguous. */
  resolveBindings() {
    const { imports, indirectExports } = this.#structure;
    this.#importBindings = imports.map((entry) => this.#resolveImport(entry, []));
    return (
      this.#importBindings.every((binding) => binding?.record) &&
      indirectExports.values().every((entry) => this.#resolveImport(entry, [])?.record)
    );
  }

  readExport({ localName, index }) {
    if (!this.#generator) this.#instantiate(true);
    const value = this.#readVariable(index);
    if (localName === DEFAULT_BINDING && typeof value === 'function') {
      const hasBindingName = Object.getOwnPropertyDescriptor(value, 'name')?.value === DEFAULT_BINDING;
      if (hasBindingName) Reflect.defineProperty(value, 'name', { value: 'default' });
    }
    return value;
  }

  /** Copies the constant imports. Called again after `syncBuiltinESMExports`. */
  copyImports() {
    this.#writeImports?.(this.#copiedBindings.map(readBinding));
  }

  /** Runs the module's body. Returns a promise if the module has top-level await. */
  execute() {
    const result = this.#generator ? this.#generator.next() : this.#instantiate(false);
    this.hasExecuted = !this.isAsync;
    return result;
  }

  #instantiate(suspendsBeforeBody) {
    const liveScope = { __proto__: null };
    this.#copiedBindings = this.#importBindings.filter((binding, index) => {
      const { localName, isAssigned } = this.#structure.imports[index];
      if (!isAssigned && isConstant(binding)) return true;
      defineLiveImport(liveScope, localName, binding);
      return false;
    });
    const register = (readVariable, writeImports) => {
      [this.#readVariable, this.#writeImports] = [readVariable, writeImports];
      this.copyImports();
      return suspendsBeforeBody;
    };
    this.#generator = this.#source.getModuleFunction(Object.keys(liveScope))(liveScope)(register, this.#meta);
    return this.#generator.next();
  }
}

/** Defines the import `localName` on `liveScope`, with the errors that V8 throws for an imported binding. */
function defineLiveImport(liveScope, localName, binding) {
  function throwFrom(accessor, error) {
    Error.captureStackTrace(error, accessor);
    throw error;
  }
  function get() {
    try {
      return readBinding(binding);
    } catch {
      throwFrom(get, new ReferenceError(`Cannot access '${localName}' before initialization`));
    }
  }
  const set = () => throwFrom(set, new TypeError('Assignment to constant variable.'));
  Object.defineProperty(liveScope, localName, { get, set, enumerable: true });
}

module.exports = { SourceRecord, SyntheticRecord };
