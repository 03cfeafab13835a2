// Redirects SQLite's file paths through the overlay. SQLite opens them in native code, which bypasses node:fs.
const Module = require('node:module');
const { redirectPath, toPathString, toVirtualPaths } = require('./file-overlay.cjs');
const { wrapMethods } = require('./wrap.cjs');

/** Matches a statement that opens a database file. Group 2 is the literal or parameter that holds the path. */
const FILE_STATEMENT_PATTERN =
  /((?:^|;)\s*(?:ATTACH(?:\s+DATABASE)?|VACUUM(?:\s+\w+)?\s+INTO)\s+)('(?:[^']|'')*'|[?:@$]\w*)/gi;

function redirectDatabase(location) {
  const locationText = toPathString(location);
  if (!locationText || locationText === ':memory:') return location;
  const [, uriPath, query] = locationText.match(/^file:(?:\/\/)?([^?]+)(.*)/s) ?? [];
  if (uriPath) return `file:${encodeURI(redirectDatabase(decodeURI(uriPath)))}${query}`;
  for (const suffix of ['-wal', '-shm', '-journal']) redirectPath(locationText + suffix, 'write');
  return redirectPath(locationText, 'write') ?? location;
}

function redirectConstructor(owner, name) {
  if (typeof owner?.[name] !== 'function') return;
  const construct = (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args.with(0, redirectDatabase(args[0])) : args, newTarget);
  Reflect.set(owner, name, new Proxy(owner[name], { construct }));
}

// Node 24 warns that the module is experimental, which would appear in every plugin's log.
const { emitWarning } = process;
process.emitWarning = () => {};
const sqlite = process.getBuiltinModule('node:sqlite');
process.emitWarning = emitWarning;

const { prototype } = sqlite.DatabaseSync;
wrapMethods(prototype, ['exec', 'prepare'], (original, database, args) => {
  const sql = typeof args[0] === 'string' && args[0].replace(FILE_STATEMENT_PATTERN, '$1dshsim_path($2)');
  if (!sql || sql === args[0]) return original.apply(database, args);
  database.function('dshsim_path', redirectDatabase);
  return original.apply(database, args.with(0, sql));
});
wrapMethods(prototype, ['location'], (original, database, args) => {
  const location = original.apply(database, args);
  return location && toVirtualPaths(location);
});
wrapMethods(sqlite, ['backup'], (original, self, [database, location, ...options]) =>
  original.call(self, database, redirectDatabase(location), ...options),
);
for (const name of ['Database', 'DatabaseSync']) redirectConstructor(sqlite, name);

// The add-ons of better-sqlite3 and sqlite3 export a constructor with the same first parameter.
wrapMethods(Module._extensions, ['.node'], (load, self, args) => {
  const [module, file] = args;
  load.apply(self, args);
  if (/sqlite/i.test(file)) redirectConstructor(module.exports, 'Database');
});
