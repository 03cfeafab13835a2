// Resolves the modules that a plugin imports but does not install: DSH's modules, and stubs.
const { createHash } = require('node:crypto');
const { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { createRequire } = require('node:module');
const { join } = require('node:path');
const { fileURLToPath, pathToFileURL } = require('node:url');
const { notifyAndExit, reportUnsimulatedUse } = require('./sandbox.cjs');
const { settings } = require('./link.cjs');
const { getVariantRequire } = require('./packages.cjs');

const { stringify } = JSON;
const GENERATED_DIRECTORY = join(settings.packagesDirectory, 'generated');
/** The URLs of functional stubs, which are clients of a fake service. Other stubs only allow a plugin to load. */
const CLIENT_URLS = new Map([
  ['@tencent-connect/qqbot-nodejs', pathToFileURL(join(__dirname, 'qqbot/index.cjs')).href],
]);
const exportsBySurface = new Map();

const getPackageName = (specifier) => specifier.match(/^(@[^/]+\/)?[^/]*/)[0];
const variesByRelease = (specifier) => specifier.startsWith('@deepseek-ai/dsh-');
const reportUnsimulatedDshUse = (description) =>
  notifyAndExit('reportUnsimulatedUse', description, new Error().stack, true);

globalThis[Symbol.for('dshsim.standIn')] = (description, isDshExport) => {
  function reportUse() {
    (isDshExport ? reportUnsimulatedDshUse : reportUnsimulatedUse)(description);
  }
  // A DSH export may be an object or an array, so a property read is reported too instead of returning `undefined`.
  return isDshExport
    ? new Proxy(reportUse, { get: reportUse })
    : Object.assign(reportUse, { [Symbol.toPrimitive]: reportUse });
};

/** Makes the simulated objects with `label` pass `instanceof dshClass`. */
globalThis[Symbol.for('dshsim.adopt')] = (dshClass, label) => {
  const hasInstance = (object) =>
    object?.[Symbol.for('dshsim.label')] === label || dshClass.prototype.isPrototypeOf(object);
  if (dshClass) Object.defineProperty(dshClass, Symbol.hasInstance, { value: hasInstance, configurable: true });
};

const buildStubExpression = (description, isDshExport = false) =>
  `globalThis[Symbol.for('dshsim.standIn')](${stringify(description)}, ${isDshExport})`;

/**
 * Writes a module that exports `exportEntries` after `header`, and returns its URL. A file is used because `require`
 * rejects data: URLs. The file name is the content hash, so workers may write the file concurrently.
 */
function generateModule(header, exportEntries) {
  const lines = exportEntries.map(
    ([name, value], index) => `const v${index} = ${value}; export { v${index} as ${stringify(name)} };`,
  );
  const source = [header, ...lines].join('\n');
  const file = join(GENERATED_DIRECTORY, `${createHash('sha256').update(source).digest('hex').slice(0, 16)}.mjs`);
  if (!existsSync(file)) {
    mkdirSync(GENERATED_DIRECTORY, { recursive: true });
    writeFileSync(`${file}.${process.pid}`, source);
    renameSync(`${file}.${process.pid}`, file);
  }
  return pathToFileURL(file).href;
}

function generateStubModule(specifier, names) {
  const describeExport = (name) => `${name} of ${specifier}, which is a stand-in for a package that is not installed`;
  const clientUrl = CLIENT_URLS.get(specifier);
  // DSH's executables start with a separate module cache, in which a client would load the shim a second time.
  if (clientUrl) Object.assign(createRequire(clientUrl).cache, require.cache);
  return generateModule(
    clientUrl ? `import client from ${stringify(clientUrl)};` : '',
    names.map((name) => [
      name,
      `${clientUrl ? `client[${stringify(name)}] ?? ` : ''}${buildStubExpression(describeExport(name))}`,
    ]),
  );
}

function tryResolve(resolve) {
  try {
    return resolve();
  } catch (error) {
    if (!/MODULE_NOT_FOUND|PATH_NOT_EXPORTED/.test(error.code)) throw error;
  }
}

/** Returns the exports of `specifier` in `surfaceFile`: null if the release lacks it, undefined if not recorded. */
function getRecordedExports(specifier, surfaceFile) {
  if (!exportsBySurface.has(surfaceFile))
    exportsBySurface.set(surfaceFile, JSON.parse(readFileSync(surfaceFile)).exports);
  const exportsBySpecifier = new Map(Object.entries(exportsBySurface.get(surfaceFile)));
  const packageExports = exportsBySpecifier.get(getPackageName(specifier));
  return packageExports && variesByRelease(specifier) ? exportsBySpecifier.get(specifier) : packageExports;
}

/** Returns the URL of `specifier` with the code installed for `variant` and the exports recorded in `surfaceFile`. */
function resolveSimulatedModule({ specifier, isImport, resolveWithNode }, { surfaceFile, variant }) {
  const moduleExports = getRecordedExports(specifier, surfaceFile);
  const parentURL = pathToFileURL(join(settings.packagesDirectory, variant, 'package.json')).href;
  const { resolve } = getVariantRequire(variant);
  const resolveUrl = () => (isImport ? resolveWithNode(parentURL).url : pathToFileURL(resolve(specifier)).href);
  const url = moduleExports && tryResolve(resolveUrl);
  if (!url || !variesByRelease(specifier)) return url;
  const buildExportExpression = (name, constant) =>
    constant === null
      ? `${stringify(name)} in code ? code[${stringify(name)}] : ${buildStubExpression(`${name} of ${specifier}`, true)}`
      : stringify(constant);
  return generateModule(
    `import * as code from ${stringify(url)}; globalThis[Symbol.for('dshsim.adopt')](code.Session, 'session');`,
    Object.entries(moduleExports).map(([name, constant]) => [name, buildExportExpression(name, constant)]),
  );
}

let profileImportMeta;

/** Creates a module in the profile's plugin directory, because real DSH resolves imports by the importer's location. */
async function initializeRealHostResolver() {
  const directory = join(process.env.DSH_HOME, 'profiles/web/node_modules/dshsim');
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, 'index.mjs'), 'export const meta = import.meta;');
  profileImportMeta = (await import(pathToFileURL(join(directory, 'index.mjs')))).meta;
}

const resolveOnRealHost = (specifier, isImport) =>
  tryResolve(() =>
    isImport
      ? profileImportMeta.resolve(specifier)
      : pathToFileURL(createRequire(profileImportMeta.url).resolve(specifier)).href,
  );

/** Returns the URL of the host's module for `request`, or a falsy value if the host is not known to supply it. */
const resolveHostModule = (request, runtime) =>
  runtime ? resolveSimulatedModule(request, runtime) : resolveOnRealHost(request.specifier, request.isImport);

/** Fails the import of an unresolved DSH module: with Node's error if the host lacks it, else as not simulated. */
function rejectImport({ specifier, parentUrl, isImport }, runtime) {
  if (runtime && getRecordedExports(specifier, runtime.surfaceFile) !== null)
    reportUnsimulatedDshUse(`the module ${specifier}`);
  const [importKind, code] = isImport ? ['package', 'ERR_MODULE_NOT_FOUND'] : ['module', 'MODULE_NOT_FOUND'];
  const location = `imported from ${fileURLToPath(parentUrl)}`;
  const message = `Cannot find ${importKind} '${specifier}' ${location}: this host does not supply it`;
  // Omit the stack frames, which would be those of the host's loader.
  throw Object.assign(new Error(message), { code, stack: `Error: ${message}` });
}

module.exports = {
  initializeRealHostResolver,
  getPackageName,
  resolveOnRealHost,
  rejectImport,
  reportUnsimulatedDshUse,
  generateStubModule,
  resolveHostModule,
};
