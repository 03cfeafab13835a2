// Queries Python's FileOverlay for the physical path of a file outside the case's temporary directory.
const { realpathSync } = require('node:fs');
const path = require('node:path');
const { fileURLToPath } = require('node:url');
const { nativeLstatSync } = require('./file-times.cjs');
const link = require('./link.cjs');
const readCache = require('./read-cache.cjs');

const getRealPath = realpathSync.native;
const WRITE_MODES = new Set(['create', 'write', 'replace', 'argument']);
const DIRECTORY_READ_MODES = new Set(['list', 'list-tree', 'read-tree']);

/** Directory paths with a trailing separator. Undefined until a plugin is about to be imported. */
let temporaryRoot, overlayRoot;
/** A copy of `FileOverlay.affected_names`. */
let affectedNames = new Set();

link.handlers.attachOverlay = (temporaryDirectory, overlayDirectory, currentNames) => {
  [temporaryRoot, overlayRoot] = [temporaryDirectory + path.sep, overlayDirectory + path.sep];
  affectedNames = new Set(currentNames);
};

function detachOverlay() {
  temporaryRoot = overlayRoot = undefined;
  affectedNames.clear();
}

/** Converts `argument` to a path string. Returns undefined for a file descriptor or a value that Node rejects. */
function toPathString(argument) {
  const isUrl = argument?.protocol === 'file:';
  const pathText = isUrl
    ? fileURLToPath(argument)
    : ArrayBuffer.isView(argument)
      ? String(Buffer.from(argument))
      : argument;
  return typeof pathText === 'string' && pathText && !pathText.includes('\0') ? pathText : undefined;
}

/** Whether `absolutePath` is inside the temporary directory, and none of its components is a symbolic link. */
function isTemporary(absolutePath) {
  if (!absolutePath.startsWith(temporaryRoot) || !path.resolve(absolutePath).startsWith(temporaryRoot)) return false;
  if (absolutePath.startsWith(overlayRoot)) return true;
  try {
    for (let prefix = absolutePath; prefix.length > temporaryRoot.length; prefix = path.dirname(prefix)) {
      if (nativeLstatSync(prefix, { throwIfNoEntry: false })?.isSymbolicLink()) return false;
    }
    return true;
  } catch {
    return false;
  }
}

const toAbsolutePath = (pathText) => (path.isAbsolute(pathText) ? pathText : process.cwd() + path.sep + pathText);

/** Whether `absolutePath` is in a cache directory, which the shim writes for later cases and processes. */
const isInCache = (absolutePath) =>
  link.settings.cacheDirectories.some((directory) => (absolutePath + path.sep).startsWith(directory + path.sep));

function mayBeRedirected(absolutePath, access) {
  if (isInCache(absolutePath)) return false;
  if (WRITE_MODES.has(access) || DIRECTORY_READ_MODES.has(access) || absolutePath.startsWith(temporaryRoot))
    return !isTemporary(absolutePath);
  const hasRedirectedName = (pathText) => pathText.split(path.sep).some((name) => affectedNames.has(name));
  try {
    return hasRedirectedName(absolutePath) || hasRedirectedName(getRealPath(absolutePath));
  } catch {
    // The path may be a dangling symbolic link to a file that the plugin has created.
    return true;
  }
}

/** Returns the path to use instead of `argument`, or undefined if `argument` needs no redirection. */
function redirectPath(argument, access, followsSymlink = true) {
  // After a restart, the plugin must find its files as they would be if the process had been killed.
  if (link.isDetached && WRITE_MODES.has(access) && !isInCache(toPathString(argument)))
    throw new Error('the host has shut down');
  if (WRITE_MODES.has(access)) readCache.invalidate();
  if (!temporaryRoot || (affectedNames.size === 0 && !WRITE_MODES.has(access))) return;
  const pathText = toPathString(argument);
  const absolutePath = pathText && toAbsolutePath(pathText);
  if (!pathText || !mayBeRedirected(absolutePath, access)) return;
  const [physicalPath, newNames] = link.sendQuery('resolvePath', absolutePath, access, followsSymlink);
  for (const name of newNames) affectedNames.add(name);
  return physicalPath === pathText ? undefined : physicalPath;
}

/** Replaces each overlay path in `text` with its virtual path, as `FileOverlay.get_virtual_path` does. */
function toVirtualPaths(text) {
  if (!overlayRoot) return text;
  const [leadingText, ...paths] = text.split(overlayRoot);
  return (
    leadingText + paths.map((suffix) => (path.sep === '/' ? `/${suffix}` : `${suffix[0]}:${suffix.slice(1)}`)).join('')
  );
}

const isOverlayEmpty = () => affectedNames.size === 0;

module.exports = { detachOverlay, isOverlayEmpty, redirectPath, toAbsolutePath, toPathString, toVirtualPaths };
