// Parses an ES module into its imports and exports, and the edits that turn its source into a function body.
// Only import and export syntax is edited, so all other code keeps its text, line and column.
const link = require('../link.cjs');
const { Parser } = require('../packages.cjs')('acorn');
const { DEFAULT_BINDING, META_BINDING } = require('./compiler.cjs');

/** Acorn's scope flags. */
const [TOP_SCOPE, FUNCTION_SCOPE, STATIC_BLOCK_SCOPE, FIELD_SCOPE] = [1, 2, 256, 512];
const EXPORT_DEFAULT_PATTERN = /export(?:\s|\/\/.*|\/\*[^]*?\*\/)*default/y;
const DEFAULT_FUNCTION_PATTERN = /(?:\/\/.*|\/\*[^]*?\*\/|[^(])*/y;
/** The number of syntax nodes between progress reports, which exempt parsing from the watchdog timeout. */
const PROGRESS_INTERVAL = 20_000;

let parsedNodeCount = 0;

const getName = (node) => node.name ?? node.value;

function listBoundNames(node) {
  if (!node) return [];
  if (node.type === 'Identifier') return [node.name];
  const children = node.declarations ?? node.properties ?? node.elements;
  return (children ?? [node.id ?? node.value ?? node.left ?? node.argument]).flatMap(listBoundNames);
}

/** Replaces Acorn's arrays of declared names, whose linear search takes quadratic time on a bundle. */
class NameSet extends Set {
  push = this.add;
  indexOf = (name) => (this.has(name) ? 0 : -1);
}

/** Finds the assignments to top-level bindings. An assignment is deferred if it can run after the module's body. */
class AssignmentParser extends Parser {
  enterScope(flags) {
    super.enterScope(flags);
    const scope = this.currentScope();
    if (flags & TOP_SCOPE) Object.assign(scope, { var: new NameSet(), lexical: new NameSet() });
    scope.assignments = this.parameterAssignments ?? [];
    this.parameterAssignments = undefined;
  }

  exitScope() {
    const { flags, assignments, lexical, functions, var: variables } = this.currentScope();
    super.exitScope();
    for (const assignment of assignments) {
      const { name } = assignment;
      if (lexical.includes(name) || functions.includes(name)) continue;
      if (flags & (FUNCTION_SCOPE | STATIC_BLOCK_SCOPE) && variables.includes(name)) continue;
      if (flags & (FUNCTION_SCOPE | FIELD_SCOPE)) assignment.isDeferred = true;
      this.currentScope().assignments.push(assignment);
    }
  }

  checkLValSimple(node, bindingType, ...args) {
    if (!bindingType && node.type === 'Identifier')
      this.currentScope().assignments.push({ name: node.name, start: node.start, isDeferred: false });
    super.checkLValSimple(node, bindingType, ...args);
  }

  /** Moves the assignments in the parameters, which were parsed as an expression, into the function's scope. */
  parseArrowExpression(node, ...args) {
    const { assignments } = this.currentScope();
    this.parameterAssignments = assignments.splice(assignments.findLastIndex(({ start }) => start < node.start) + 1);
    return super.parseArrowExpression(node, ...args);
  }
}

class ModuleParser extends AssignmentParser {
  requests = [];
  imports = [];
  localExports = [];
  indirectExports = [];
  starRequestIndexes = [];
  functionNames = new Set();
  edits = [];
  isAsync = false;
  hasDirectEval = false;

  finishNode(node, type) {
    super.finishNode(node, type);
    if (++parsedNodeCount % PROGRESS_INTERVAL === 0) link.reportProgress();
    if (type === 'MetaProperty' && node.meta.name === 'import') this.edits.push([node.start, node.end, META_BINDING]);
    else if (type === 'CallExpression') this.hasDirectEval ||= node.callee.name === 'eval';
    else if (
      type === 'AwaitExpression' ||
      (type === 'ForOfStatement' && node.await) ||
      (type === 'VariableDeclaration' && node.kind === 'await using')
    )
      this.isAsync ||= Boolean(this.currentVarScope().flags & TOP_SCOPE);
    return node;
  }

  /** Records a top-level statement and discards its tree, because a bundle's whole tree takes hundreds of megabytes. */
  parseStatement(context, isTopLevel, ...args) {
    const node = super.parseStatement(context, isTopLevel, ...args);
    if (!isTopLevel) return node;
    const declaration = node.declaration ?? node;
    if (declaration.type === 'FunctionDeclaration') this.functionNames.add(declaration.id?.name ?? DEFAULT_BINDING);
    if (node.type === 'ExportDefaultDeclaration') this.recordDefaultExport(node);
    else if (/^(Import|Export)/.test(node.type)) {
      if (node.source) this.recordRequest(node);
      else this.recordLocalExports(node);
      // The semicolon ends a preceding statement that relied on automatic insertion.
      this.edits.push([node.start, node.declaration?.start ?? node.end, ';']);
    }
    return { type: 'EmptyStatement' };
  }

  recordRequest({ type, source, attributes, specifiers = [], exported }) {
    const importAttributes = Object.fromEntries(attributes.map(({ key, value }) => [getName(key), value.value]));
    const requestIndex = this.requests.push({ specifier: source.value, importAttributes }) - 1;
    // An `importName` of null stands for the namespace object.
    if (exported) this.indirectExports.push([getName(exported), { requestIndex, importName: null }]);
    else if (type === 'ExportAllDeclaration') this.starRequestIndexes.push(requestIndex);
    for (const { type, local, imported, exported } of specifiers) {
      if (exported) this.indirectExports.push([getName(exported), { requestIndex, importName: getName(local) }]);
      else {
        const importName = imported ? getName(imported) : type === 'ImportDefaultSpecifier' ? 'default' : null;
        this.imports.push({ localName: local.name, requestIndex, importName });
      }
    }
  }

  recordLocalExports({ declaration, specifiers }) {
    for (const name of listBoundNames(declaration)) this.localExports.push([name, name]);
    for (const { exported, local } of specifiers) this.localExports.push([getName(exported), local.name]);
  }

  recordDefaultExport({ start, declaration }) {
    const findEnd = (pattern) => start + Object.assign(pattern, { lastIndex: start }).exec(this.input)[0].length;
    const { type, id, async, generator } = declaration;
    const localName = type.endsWith('Declaration') && id ? id.name : DEFAULT_BINDING;
    this.localExports.push(['default', localName]);
    if (localName !== DEFAULT_BINDING) this.edits.push([start, declaration.start, ';']);
    else if (type === 'ClassDeclaration')
      this.edits.push([start, declaration.start + 'class'.length, `;class ${localName}`]);
    else if (type === 'FunctionDeclaration') {
      const header = `;${async ? 'async ' : ''}function${generator ? '*' : ''} ${localName}`;
      this.edits.push([start, findEnd(DEFAULT_FUNCTION_PATTERN), header]);
    } else this.edits.push([start, findEnd(EXPORT_DEFAULT_PATTERN), `const ${localName}=`]);
  }
}

/** Returns the structure of the module `source`, as plain data. Throws a `SyntaxError` if Acorn rejects it. */
exports.parseModule = (source) => {
  const parser = new ModuleParser({ ecmaVersion: 'latest', sourceType: 'module' }, source);
  const { assignments } = parser.currentScope();
  parser.parse();
  const assignmentsByName = Map.groupBy(assignments, ({ name }) => name);
  const importsByName = new Map(parser.imports.map((entry) => [entry.localName, entry]));
  const indirectExports = new Map(parser.indirectExports);
  const localExports = new Map();
  const exportedNames = [];
  for (const [exportName, localName] of parser.localExports) {
    if (importsByName.has(localName)) indirectExports.set(exportName, importsByName.get(localName));
    else {
      const nameAssignments = assignmentsByName.get(localName) ?? [];
      const isMutable = parser.hasDirectEval || nameAssignments.some(({ isDeferred }) => isDeferred);
      const isHoisted = parser.functionNames.has(localName) && nameAssignments.length === 0;
      localExports.set(exportName, { localName, index: exportedNames.push(localName) - 1, isMutable, isHoisted });
    }
  }
  return {
    requests: parser.requests,
    imports: parser.imports.map((entry) => ({ ...entry, isAssigned: assignmentsByName.has(entry.localName) })),
    exportedNames,
    localExports,
    indirectExports,
    starRequestIndexes: parser.starRequestIndexes,
    isAsync: parser.isAsync,
    edits: parser.edits.sort(([left], [right]) => left - right),
  };
};
