// A plugin for real DSH that counts the fs.promises calls on paths in one directory, and can delay each call.
// This module imports only built-in modules, because DSH's executables start with a separate module cache.
const { promises } = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');

class FileOperations {
  count = 0;
  delayMs = 0;

  watch(directory) {
    const apply = (original, self, args) => {
      if (!String(args[0]).startsWith(directory)) return original.apply(self, args);
      this.count++;
      if (!this.delayMs) return original.apply(self, args);
      return new Promise((resolve) => setTimeout(resolve, this.delayMs)).then(() => original.apply(self, args));
    };
    for (const [name, original] of Object.entries(promises)) {
      // `glob` and `watch` return an iterator, not a promise.
      if (typeof original === 'function' && !['glob', 'watch'].includes(name))
        promises[name] = new Proxy(original, { apply });
    }
    syncBuiltinESMExports();
  }
}

exports.name = 'dshsim-file-operations';
exports.apply = (ctx) => void ctx.provide('dshsimFileOperations', new FileOperations());
