// Compiles a plugin's TypeScript source on import, with the plugin's tsconfig.json and no type check.
// The compiler is TypeScript 6, as in DSH: version 7 is a native program without this in-process API.
const { hash } = require('node:crypto');
const { readFileSync, realpathSync } = require('node:fs');
const { setSourceMapsSupport } = require('node:module');
const { dirname } = require('node:path');
const { fileURLToPath, pathToFileURL } = require('node:url');
const { isImport, registerShimHooks } = require('./esm/hooks.cjs');
const requirePackage = require('./packages.cjs');
const { CompilerCache } = require('./typescript-cache.cjs');
const { wrapMethods } = require('./wrap.cjs');

const isTypeScript = (url) => /^file:.*\.[cm]?tsx?(\?|$)/.test(url);
const optionsByConfig = new Map();
const programs = [];
let ts, cache;

/** Called at the first TypeScript module, `entryUrl`, because a load hook slows down every import. */
function enableTypeScript(entryUrl) {
  cache = new CompilerCache(entryUrl);
  registerShimHooks({ load: loadModule });
  setSourceMapsSupport(true, { nodeModules: false });
}

function loadCompiler() {
  ts = requirePackage('typescript');
  for (const name of ['fileExists', 'directoryExists', 'realpath', 'readFile']) {
    wrapMethods(ts.sys, [name], (access, self, args) => {
      cache.recordAccess(args[0], name === 'readFile');
      return access.apply(self, args);
    });
  }
}

/** Returns the cached result of `operation(...args)`. Loads the compiler, which is large, only if there is none. */
const runCompiler = (operation, ...args) =>
  cache.getResult(`${operation.name} ${args.join('\0')}`, () => {
    if (!ts) loadCompiler();
    return operation(...args);
  });

function getProjectOptions(file) {
  const configFile = ts.findConfigFile(dirname(file), ts.sys.fileExists);
  if (configFile && !optionsByConfig.has(configFile)) {
    const host = { ...ts.sys, readDirectory: () => [], onUnRecoverableConfigFileDiagnostic() {} };
    optionsByConfig.set(configFile, ts.getParsedCommandLineOfConfigFile(configFile, {}, host)?.options);
  }
  return optionsByConfig.get(configFile) ?? {};
}

/** Resolves `specifier` (`./x.js`, `./x` or an alias from `paths`) to a plugin source file, as TypeScript does. */
function resolvePluginModule(specifier, importerFile) {
  const options = { ...getProjectOptions(importerFile), moduleResolution: ts.ModuleResolutionKind.Bundler };
  const resolvedModule = ts.resolveModuleName(specifier, importerFile, options, ts.sys).resolvedModule;
  return resolvedModule?.isExternalLibraryImport || resolvedModule?.extension.startsWith('.d.')
    ? undefined
    : resolvedModule;
}

function isCommonJs(file) {
  const { CommonJS, Node16, NodeNext } = ts.ModuleKind;
  const nodeOptions = { module: NodeNext, moduleResolution: ts.ModuleResolutionKind.NodeNext };
  const { module } = getProjectOptions(file);
  const isBuiltForNode = module === CommonJS || (module >= Node16 && module <= NodeNext);
  return (
    (isBuiltForNode || file.endsWith('.cts')) &&
    ts.getImpliedNodeFormatForFile(file, undefined, ts.sys, nodeOptions) === CommonJS
  );
}

/** Creates a program of `file` and the plugin files that it imports, in order to detect re-exported types. */
function createProgram(file, isCommonJsOutput) {
  const tsconfigOptions = getProjectOptions(file);
  const { ES2022 } = ts.ScriptTarget;
  const options = {
    ...tsconfigOptions,
    ...{ noCheck: true, noLib: true, types: [], importHelpers: false, rewriteRelativeImportExtensions: false },
    ...{ noEmit: false, noEmitOnError: false, emitDeclarationOnly: false, declaration: false, composite: false },
    ...{ sourceMap: false, inlineSourceMap: true, outDir: undefined, outFile: undefined },
    ...{ sourceRoot: undefined, mapRoot: undefined, allowJs: false, suppressOutputPathCheck: true },
    module: isCommonJsOutput ? ts.ModuleKind.NodeNext : ts.ModuleKind.ESNext,
    moduleResolution: ts.ModuleResolutionKind[isCommonJsOutput ? 'NodeNext' : 'Bundler'],
    target: ES2022,
    useDefineForClassFields: tsconfigOptions.useDefineForClassFields ?? (tsconfigOptions.target ?? ES2022) >= ES2022,
  };
  const resolveModuleNameLiterals = (names, importerFile) =>
    names.map(({ text }) => ({ resolvedModule: resolvePluginModule(text, importerFile) }));
  return ts.createProgram([file], options, { ...ts.createCompilerHost(options), resolveModuleNameLiterals });
}

function compileFile(file) {
  const isCommonJsOutput = isCommonJs(file);
  const text = ts.sys.readFile(file);
  const isReusable = (entry) =>
    entry.isCommonJsOutput === isCommonJsOutput && entry.program.getSourceFile(file)?.text === text;
  let program = programs.find(isReusable)?.program;
  if (!program) programs.push({ isCommonJsOutput, program: (program = createProgram(file, isCommonJsOutput)) });
  const sourceFile = program.getSourceFile(file);
  const [diagnostic] = program.getSyntacticDiagnostics(sourceFile);
  if (diagnostic) {
    const { line, character } = sourceFile.getLineAndCharacterOfPosition(diagnostic.start);
    const text = ts.flattenDiagnosticMessageText(diagnostic.messageText, ' ');
    throw new SyntaxError(`${file}:${line + 1}:${character + 1}: ${text}`);
  }
  let source;
  program.emit(sourceFile, (_, text) => (source = text));
  return { source, format: isCommonJsOutput ? 'commonjs' : 'module' };
}

/** Returns an ES module that requires `file`. CommonJS from a load hook would get a `require` that bypasses hooks. */
function buildEsmWrapper(file, source) {
  const names = new Set([...source.matchAll(/(?:\bexports\.|\(exports, ")(\w+)(?: =|",)/g)].map(([, name]) => name));
  names.delete('default');
  return `import { createRequire } from 'node:module';
    const moduleExports = createRequire(import.meta.url)(${JSON.stringify(file)});
    export default moduleExports;
    ${[...names].map((name) => `const $${name} = moduleExports.${name}; export { $${name} as ${name} };`).join('')}`;
}

function loadModule(url, context, nextLoad) {
  if (!isTypeScript(url)) return nextLoad(url, context);
  const file = fileURLToPath(url);
  // The hash only extends the cache key, because a case may rewrite the file.
  const { source, format } = runCompiler(compileFile, file, hash('sha1', readFileSync(file)));
  if (format === 'commonjs' && isImport(context))
    return { source: buildEsmWrapper(file, source), format: 'module', shortCircuit: true };
  return { source, format, shortCircuit: true };
}

exports.resolve = ({ specifier, parentUrl, resolveWithNode }) => {
  const pluginModule = isTypeScript(parentUrl) && runCompiler(resolvePluginModule, specifier, fileURLToPath(parentUrl));
  const resolution = pluginModule
    ? { url: pathToFileURL(realpathSync(pluginModule.resolvedFileName)).href }
    : resolveWithNode(parentUrl);
  if (!cache && isTypeScript(resolution.url)) enableTypeScript(resolution.url);
  // A bundler needs no `with { type: 'json' }`.
  return pluginModule?.extension === '.json' ? { ...resolution, importAttributes: { type: 'json' } } : resolution;
};
