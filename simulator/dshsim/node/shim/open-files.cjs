// Tracks the files, watchers and databases that a case opens, so that they can be closed after it.
const fs = require('node:fs');
const { patchEachFileHandle } = require('./file-handles.cjs');
const { wrapMethods } = require('./wrap.cjs');

/** File watchers and handles. An open `FileHandle` would throw when it is collected, during a later case. */
const openResources = new Set();
const openDescriptors = new Set();
const databases = [];

function trackResource(resource) {
  openResources.add(resource);
  return resource.once('close', () => openResources.delete(resource));
}
wrapMethods(fs, ['watch'], (watch, self, args) => trackResource(watch.apply(self, args)));
patchEachFileHandle(trackResource);

const trackDescriptor = (descriptor) => (openDescriptors.add(descriptor), descriptor);
wrapMethods(fs, ['openSync'], (open, self, args) => trackDescriptor(open.apply(self, args)));
wrapMethods(fs, ['open'], (open, self, args) => {
  const callback = args.at(-1);
  if (typeof callback !== 'function') return open.apply(self, args);
  const handleOpen = (error, descriptor) => (error ? callback(error) : callback(null, trackDescriptor(descriptor)));
  return open.apply(self, args.with(-1, handleOpen));
});
wrapMethods(
  fs,
  ['close', 'closeSync'],
  (close, self, args) => (openDescriptors.delete(args[0]), close.apply(self, args)),
);

function trackDatabases(sqlite) {
  const construct = (...args) => databases[databases.push(Reflect.construct(...args)) - 1];
  for (const name of ['Database', 'DatabaseSync']) sqlite[name] &&= new Proxy(sqlite[name], { construct });
}

function closeAll() {
  for (const database of databases.splice(0)) if (database.isOpen) database.close();
  for (const descriptor of openDescriptors) fs.closeSync(descriptor);
  for (const resource of openResources) resource.close();
}

module.exports = { closeAll, hasOpenResources: () => openResources.size > 0, trackDatabases };
