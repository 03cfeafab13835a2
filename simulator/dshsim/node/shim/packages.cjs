// Loads the pinned packages of package.json from the cache directory where Python installed them.
const { createRequire } = require('node:module');
const { join } = require('node:path');
const { settings } = require('./link.cjs');

/**
 * Returns `require` for a key of `variants` in package.json, or for its plain `dependencies` if that is ''.
 * The result is not cached, because it prevents garbage collection of every module that it has loaded.
 */
const getVariantRequire = (variant) => createRequire(join(settings.packagesDirectory, variant, 'package.json'));

module.exports = Object.assign(getVariantRequire(''), { getVariantRequire });
