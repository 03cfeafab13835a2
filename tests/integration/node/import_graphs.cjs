// Imports the main.mjs of each directory in argv[3...], and prints one JSON line of observations for each import.
// With a shim directory in argv[2], uses its loader, and imports each graph twice unless unloading fails.
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');
const vm = require('node:vm');

const [shimDirectory, ...directories] = process.argv.slice(2);
let observations, compilations;
// Every hook adds frames above the importer's.
Error.stackTraceLimit = 50;

vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    if (options.filename.includes('graph-')) compilations.push(this.cachedDataRejected === false ? 'cached' : 'new');
  }
};
const loader = shimDirectory && require(join(shimDirectory, 'module-loader.cjs'));
if (loader) {
  require(join(shimDirectory, 'link.cjs')).reportProgress = () => {};
  loader.installLoader({ isVolatile: () => false });
}

const formatValue = (_, value) => (value === undefined || typeof value === 'function' ? `<${typeof value}>` : value);
const findLocation = (stack) => stack.match(/[^\s(]*graph-[^\s)]*:\d+/)?.[0];
const describeError = ({ name, code, message, stack }) => [name, code, message, findLocation(stack)];

globalThis.log = (...values) => observations.push(JSON.stringify(values, formatValue));
globalThis.attempt = (callback) => {
  try {
    log(callback());
  } catch (error) {
    log(describeError(error));
  }
};

(async () => {
  for (const directory of directories) {
    for (let remainingCount = loader ? 2 : 1; remainingCount > 0; remainingCount--) {
      [observations, compilations] = [[], []];
      await import(pathToFileURL(join(directory, 'main.mjs'))).catch((error) => log('failed', describeError(error)));
      await new Promise(setImmediate);
      const failureReason = loader ? loader.unloadModules() : null;
      console.log(JSON.stringify({ directory, observations, compilations, failureReason }));
      if (failureReason) return;
    }
  }
})();
