// Implements module namespace objects, which only V8's own modules can create.

/** Returns a namespace object with the exports `names`, whose current values `readExport(name)` returns. */
exports.createNamespace = (names, readExport) => {
  const target = Object.setPrototypeOf({}, null);
  for (const name of names.toSorted())
    Object.defineProperty(target, name, { value: undefined, writable: true, enumerable: true });
  Object.defineProperty(target, Symbol.toStringTag, { value: 'Module' });
  const isExport = (key) => typeof key === 'string' && key in target;
  return new Proxy(Object.preventExtensions(target), {
    get: (_, key) => (isExport(key) ? readExport(key) : target[key]),
    set: () => false,
    getOwnPropertyDescriptor(_, key) {
      if (isExport(key)) target[key] = readExport(key);
      return Reflect.getOwnPropertyDescriptor(target, key);
    },
    defineProperty(_, key, descriptor) {
      const changesExport =
        isExport(key) &&
        (descriptor.writable === false || ('value' in descriptor && !Object.is(descriptor.value, readExport(key))));
      return !changesExport && Reflect.defineProperty(target, key, descriptor);
    },
  });
};
