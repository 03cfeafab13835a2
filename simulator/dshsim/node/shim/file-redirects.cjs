// Redirects every path argument of node:fs through the overlay, and restores the virtual paths in results and errors.
const fs = require('node:fs');
const path = require('node:path');
const { patchFileHandles } = require('./file-handles.cjs');
const { redirectPath, toAbsolutePath, toPathString, toVirtualPaths } = require('./file-overlay.cjs');
const { wrapMethods } = require('./wrap.cjs');

const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_EXCL, O_NOFOLLOW } = fs.constants;

// `redirectTarget` follows a final symbolic link, and `redirectLink` does not.
const redirectTarget = (access) => (argument) => redirectPath(argument, access);
const redirectLink = (access) => (argument) => redirectPath(argument, access, false);
const redirectListing = (argument, [, options]) => redirectPath(argument, options?.recursive ? 'list-tree' : 'list');
const redirectTemplate = (prefix) => redirectPath(`${toPathString(prefix) ?? ''}X`, 'create', false)?.slice(0, -1);

function redirectByFlags(argument, flags) {
  if (typeof flags === 'string')
    return redirectPath(argument, /[wa+]/.test(flags) ? 'write' : 'read', !/x/.test(flags));
  const isWrite = typeof flags === 'number' && flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
  return redirectPath(argument, isWrite ? 'write' : 'read', !(isWrite && flags & (O_EXCL | O_NOFOLLOW)));
}

/** Maps space-separated function names to the redirector of each leading argument. */
const REDIRECTORS_BY_FUNCTION_NAMES = {
  'access exists openAsBlob realpath stat statfs': [redirectTarget('read')],
  'lstat readlink': [redirectLink('read')],
  'opendir readdir': [redirectListing],
  // A watcher must observe the overlay copy, which receives all later writes.
  'appendFile chmod chown truncate utimes watch writeFile': [redirectTarget('write')],
  'lchmod lchown lutimes': [redirectLink('write')],
  'rm rmdir unlink': [redirectLink('replace')],
  'mkdtemp mkdtempDisposable mkstemp': [redirectTemplate],
  mkdir: [(argument, [, options]) => redirectPath(argument, 'create', Boolean(options?.recursive))],
  open: [(argument, [, flags]) => redirectByFlags(argument, flags)],
  readFile: [(argument, [, options]) => redirectByFlags(argument, options?.flag)],
  copyFile: [redirectTarget('read'), redirectTarget('write')],
  cp: [
    (argument, [, , options]) => redirectPath(argument, 'read-tree', Boolean(options?.dereference)),
    redirectTarget('replace'),
  ],
  link: [redirectLink('write'), redirectLink('create')],
  rename: [redirectLink('replace'), redirectLink('replace')],
  symlink: [() => undefined, redirectLink('create')],
};

/** The path that each descriptor was opened with, unless it was redirected. */
const pathsByDescriptor = new Map();

function restoreError(error, restoreText) {
  for (const key of ['message', 'stack', 'path', 'dest']) {
    if (typeof error?.[key] === 'string') Reflect.set(error, key, restoreText(error[key]));
  }
  return error;
}

/** Applies `restoreText` to the paths in `result`: a string, a Buffer, a Dirent, or an array of those. */
function restorePaths(result, restoreText) {
  if (Array.isArray(result)) return result.map((item) => restorePaths(item, restoreText));
  if (result instanceof fs.Dirent) result.parentPath = restorePaths(result.parentPath, restoreText);
  if (Buffer.isBuffer(result)) return Buffer.from(restoreText(String(result)));
  return typeof result === 'string' ? restoreText(result) : result;
}

function restoreDirectory(directory, restoreText) {
  const restoreEntry = (entry) => restorePaths(entry, restoreText);
  const { entries } = directory;
  Object.defineProperty(directory, 'path', { value: restoreText(String(directory.path)) });
  wrapMethods(directory, ['read', 'readSync'], (original, self, args) =>
    callWithResult(original, self, args, restoreEntry),
  );
  directory.entries = directory[Symbol.asyncIterator] = async function* () {
    for await (const entry of entries.call(directory)) yield restoreEntry(entry);
  };
  return directory;
}

/** Registers the path in `result` with the overlay, because the operating system generated its name. */
function registerTemporaryPath(result, restoreText) {
  const virtualPath = restorePaths(result.path ?? result, restoreText);
  redirectPath(virtualPath, 'create', false);
  return result.path ? Object.assign(result, { path: virtualPath }) : virtualPath;
}

const RESULT_RESTORERS = {
  mkdir: (firstCreated) => restorePaths(firstCreated, toVirtualPaths),
  mkdtemp: registerTemporaryPath,
  mkdtempDisposable: registerTemporaryPath,
  mkstemp: registerTemporaryPath,
  opendir: restoreDirectory,
  readdir: (entries, restoreText) =>
    entries.map((entry) => (entry instanceof fs.Dirent ? restorePaths(entry, restoreText) : entry)),
  realpath: (realPath) => restorePaths(realPath, toVirtualPaths),
};

/** Calls `original` and maps its result or error, whether it is synchronous, takes a callback or returns a promise. */
function callWithResult(original, self, args, mapResult, mapError = (error) => error) {
  const callback = args.at(-1);
  const rethrowError = (error) => {
    throw mapError(error);
  };
  try {
    if (typeof callback === 'function') {
      const mappedCallback = (error, ...results) =>
        error === null && results.length > 0 ? callback(null, mapResult(results[0])) : callback(mapError(error));
      return original.apply(self, args.with(-1, mappedCallback));
    }
    const result = original.apply(self, args);
    return result instanceof Promise ? result.then(mapResult, rethrowError) : mapResult(result);
  } catch (error) {
    rethrowError(error);
  }
}

function recordDescriptor(file, filePath) {
  pathsByDescriptor.set(file.fd ?? file, filePath && toAbsolutePath(filePath));
  return file;
}

function createRedirector(name, redirectors) {
  return (original, self, args) => {
    const physicalPaths = redirectors.map((redirect, index) => redirect(args[index], args));
    if (!physicalPaths.some(Boolean)) {
      if (name !== 'open') return original.apply(self, args);
      return callWithResult(original, self, args, (file) => recordDescriptor(file, toPathString(args[0])));
    }
    const newArgs = args.map((argument, index) => physicalPaths[index] ?? argument);
    if (name === 'watch') return original.apply(self, newArgs);
    const restoreArgument = (text, physicalPath, index) =>
      physicalPath ? text.replaceAll(physicalPath, () => toPathString(args[index]) ?? '') : text;
    const restoreText = (text) => toVirtualPaths(physicalPaths.reduce(restoreArgument, text));
    const filter = name === 'cp' && args[2]?.filter;
    if (filter) newArgs[2] = { ...args[2], filter: (...paths) => filter(...paths.map(restoreText)) };
    const mapResult = (result) =>
      name === 'open' ? recordDescriptor(result) : (RESULT_RESTORERS[name]?.(result, restoreText) ?? result);
    return callWithResult(original, self, newArgs, mapResult, (error) => restoreError(error, restoreText));
  };
}

for (const [names, redirectors] of Object.entries(REDIRECTORS_BY_FUNCTION_NAMES)) {
  for (const name of names.split(' ')) {
    const redirector = createRedirector(name, redirectors);
    if (name === 'realpath')
      for (const owner of [fs.realpath, fs.realpathSync]) wrapMethods(owner, ['native'], redirector);
    wrapMethods(fs, [name, `${name}Sync`], redirector);
    wrapMethods(fs.promises, [name], redirector);
  }
}

// A descriptor that is open only for reading can still change the file's metadata.
for (const name of ['chmod', 'chown', 'utimes']) {
  const createPathFallback = (changeByPath) => (original, self, args) => {
    const isHandle = typeof self?.fd === 'number';
    const filePath = pathsByDescriptor.get(isHandle ? self.fd : args[0]);
    const physicalPath = filePath && redirectPath(filePath, 'write');
    return physicalPath ? changeByPath(physicalPath, ...args.slice(isHandle ? 0 : 1)) : original.apply(self, args);
  };
  wrapMethods(fs, [`f${name}`], createPathFallback(fs[name]));
  wrapMethods(fs, [`f${name}Sync`], createPathFallback(fs[`${name}Sync`]));
  patchFileHandles((prototype) => wrapMethods(prototype, [name], createPathFallback(fs.promises[name])));
}

wrapMethods(process, ['chdir'], (original, self, [directory]) => {
  const physicalPath = redirectPath(directory, 'read');
  return original.call(self, physicalPath ?? directory);
});
wrapMethods(process, ['cwd'], (original, self) => toVirtualPaths(original.call(self)));
wrapMethods(process, ['loadEnvFile'], createRedirector('loadEnvFile', [redirectTarget('read')]));

/** Redirects the working directory of a program, and its arguments that are absolute paths. */
exports.redirectProgram = (args, cwd) => ({
  args: args.map((argument) => (path.isAbsolute(String(argument)) && redirectPath(argument, 'argument')) || argument),
  cwd: redirectPath(cwd, 'argument') ?? cwd,
});
