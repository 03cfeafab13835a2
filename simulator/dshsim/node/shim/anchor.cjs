// A plugin for real DSH that passes its Cordis context to Python.
// This module imports nothing, because DSH's executables start with a separate module cache.
exports.name = 'dshsim';
exports.apply = (ctx, { role }) => globalThis[Symbol.for('dshsim.anchor')](role, ctx);
