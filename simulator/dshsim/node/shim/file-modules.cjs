// Resolves modules in the overlay. Node's native resolver would miss the files that the plugin created or deleted.
const fs = require('node:fs');
const path = require('node:path');
const { fileURLToPath, pathToFileURL } = require('node:url');
const { isOverlayEmpty, redirectPath, toVirtualPaths } = require('./file-overlay.cjs');

function isInOverlay(file) {
  const physicalPath = redirectPath(file, 'read') ?? file;
  return physicalPath !== toVirtualPaths(physicalPath);
}

const isFile = (file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile();

/** Resolves `specifier` from `parentUrl`. Returns undefined unless the overlay has changed that path. */
exports.resolveOverlayModule = ({ specifier, parentUrl, isImport }) => {
  if (isOverlayEmpty() || !(/^(\.\.?\/|file:)/.test(specifier) || path.isAbsolute(specifier))) return;
  if (!parentUrl?.startsWith('file:')) return;
  const url = isImport ? new URL(specifier, parentUrl) : undefined;
  const basePath = url ? fileURLToPath(url) : path.resolve(path.dirname(fileURLToPath(parentUrl)), specifier);
  const candidates = (isImport ? [''] : ['', '.js', '.json', '/index.js']).map((suffix) => basePath + suffix);
  if (!candidates.some(isInOverlay)) return;
  const file = candidates.find(isFile);
  if (file) return { url: (url ?? pathToFileURL(file)).href };
  const code = isImport ? 'ERR_MODULE_NOT_FOUND' : 'MODULE_NOT_FOUND';
  const message = `Cannot find module '${basePath}' imported from ${fileURLToPath(parentUrl)}`;
  throw Object.assign(new Error(message), { code });
};
