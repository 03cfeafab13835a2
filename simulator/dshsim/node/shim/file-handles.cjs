// Patches file handles as they are opened, because `FileHandle` is not exported and `close` is an own property.
const { promises } = require('node:fs');

const classPatches = [];
const handlePatches = [];
const originalOpen = promises.open;

promises.open = async (...args) => {
  const handle = await originalOpen(...args);
  for (const patch of classPatches.splice(0)) patch(Object.getPrototypeOf(handle));
  for (const patch of handlePatches) patch(handle);
  return handle;
};

exports.patchFileHandles = (patch) => classPatches.push(patch);
exports.patchEachFileHandle = (patch) => handlePatches.push(patch);
