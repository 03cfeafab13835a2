// Calls every kind of file API below `root`, and returns the results with that path replaced by "ROOT".
import fs from 'node:fs';
import fsp, { appendFile } from 'node:fs/promises';
import os from 'node:os';
import { DatabaseSync, backup } from 'node:sqlite';
import { pipeline } from 'node:stream/promises';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

export async function runOperations(root) {
  const getPath = (name) => `${root}/${name}`;
  const readText = (name) => fs.readFileSync(getPath(name), 'utf8');
  const getMode = (name) => fs.statSync(getPath(name)).mode & 0o777;
  const describeEntry = (entry) => [entry.parentPath, entry.name, entry.isDirectory(), entry.isSymbolicLink()].join();
  const getError = async (action) => {
    try {
      await action();
    } catch ({ code, message, path, dest }) {
      return [code, message, path, dest];
    }
  };
  const operations = {
    sync: () => (fs.writeFileSync(getPath('new.txt'), 'new'), readText('new.txt')),
    append: async () => (await appendFile(getPath('state.json'), '+'), readText('state.json')),
    callback: async () => {
      await promisify(fs.writeFile)(getPath('callback.txt'), 'c');
      return promisify(fs.exists)(getPath('callback.txt'));
    },
    url: () => (fs.writeFileSync(pathToFileURL(getPath('url 1.txt')), 'url'), readText('url 1.txt')),
    buffer: () => (fs.writeFileSync(Buffer.from(getPath('buffer.txt')), 'buffer'), readText('buffer.txt')),
    stream: async () => {
      await pipeline(
        fs.createReadStream(getPath('new.txt')),
        fs.createWriteStream(getPath('data/a.txt'), { flags: 'a' }),
      );
      return readText('data-alias/a.txt');
    },
    handle: async () => {
      await using handle = await fsp.open(getPath('node_modules/dependency/cache.txt'), 'r+');
      await handle.write('C');
      return readText('node_modules/dependency/cache.txt');
    },
    readOnlyHandle: async () => {
      await using handle = await fsp.open(getPath('data/nested/b.txt'));
      await handle.chmod(0o600);
      return getMode('data/nested/b.txt');
    },
    numericFlags: () => (fs.closeSync(fs.openSync(getPath('flags'), fs.constants.O_CREAT)), readText('flags')),
    truncate: () => (fs.truncateSync(getPath('alias.json'), 2), readText('state.json')),
    chmod: () => (fs.chmodSync(getPath('data'), 0o700), getMode('data')),
    dangling: () => (fs.writeFileSync(getPath('dangling'), 'target'), readText('missing.txt')),
    atomicWrite: async () => {
      await fsp.writeFile(getPath('state.tmp'), 'atomic');
      await fsp.rename(getPath('state.tmp'), getPath('state.json'));
      return [readText('alias.json'), fs.existsSync(getPath('state.tmp'))];
    },
    mkdir: () => [
      fs.mkdirSync(getPath('x/y/z'), { recursive: true }),
      fs.mkdirSync(getPath('data'), { recursive: true }),
    ],
    mkdtemp: async () => {
      const directory = await fsp.mkdtemp(getPath('tmp-'));
      fs.writeFileSync(`${directory}/file`, '');
      const names = fs.readdirSync(directory);
      await fsp.rm(directory, { recursive: true });
      return [directory.slice(0, -6), names];
    },
    symlink: () => {
      fs.symlinkSync('data/nested', getPath('link'));
      fs.writeFileSync(getPath('link/c.txt'), 'c');
      return [
        fs.readlinkSync(getPath('link')),
        fs.realpathSync(getPath('link/c.txt')),
        fs.realpathSync.native(getPath('link')),
      ];
    },
    symlinkFromTemporary: () => {
      fs.symlinkSync(getPath('empty'), `${os.tmpdir()}/link`);
      fs.writeFileSync(`${os.tmpdir()}/link/through.txt`, 'through');
      return [readText('empty/through.txt'), fs.unlinkSync(`${os.tmpdir()}/link/through.txt`)];
    },
    hardLink: () => {
      fs.linkSync(getPath('data/nested/b.txt'), `${os.tmpdir()}/hard`);
      fs.appendFileSync(`${os.tmpdir()}/hard`, '!');
      return readText('data/nested/b.txt');
    },
    listing: () => [fs.readdirSync(root), fs.readdirSync(getPath('data/'), { withFileTypes: true }).map(describeEntry)],
    recursiveListing: async () => (await fsp.readdir(root, { recursive: true })).sort(),
    opendir: async () => (await Array.fromAsync(await fsp.opendir(root), describeEntry)).sort(),
    glob: async () => [
      fs.globSync('**/*.txt', { cwd: root }).sort(),
      (await Array.fromAsync(fsp.glob(getPath('*.txt')))).sort(),
    ],
    copy: async () => {
      const filterCalls = [];
      fs.copyFileSync(getPath('new.txt'), getPath('copy.txt'));
      fs.cpSync(getPath('data'), getPath('data-copy'), { recursive: true });
      await fsp.cp(getPath('data'), getPath('x'), {
        recursive: true,
        filter: (...paths) => filterCalls.push(paths.join()),
      });
      return [readText('copy.txt'), readText('data-copy/nested/c.txt'), readText('x/a.txt'), filterCalls.sort()];
    },
    relative: () => {
      process.chdir(getPath('x'));
      fs.writeFileSync('../relative.txt', process.cwd());
      process.chdir(os.tmpdir());
      return readText('relative.txt');
    },
    sqlite: async () => {
      const database = new DatabaseSync(getPath('state.db'));
      database.exec(
        `PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1); VACUUM INTO '${getPath('a.db')}'`,
      );
      await backup(database, getPath('b.db'));
      database.prepare('ATTACH DATABASE ? AS other').run(getPath('b.db'));
      const rows = database.prepare('SELECT n FROM other.t').all();
      const location = database.location();
      database.close();
      return [rows, location, fs.readdirSync(root).filter((name) => name.includes('.db'))];
    },
    errors: async () => [
      await getError(() => fs.writeFileSync(getPath('absent/file'), '')),
      await getError(() => fsp.writeFile(getPath('new.txt'), '', { flag: 'wx' })),
      await getError(() => promisify(fs.rename)(getPath('absent'), getPath('other'))),
      await getError(() => fs.mkdirSync(getPath('node_modules'))),
      await getError(() => fs.writeFileSync(getPath('node_modules'), '')),
      await getError(() => fs.rmdirSync(getPath('node_modules'))),
    ],
    renameDirectory: () => {
      fs.renameSync(getPath('data'), getPath('moved'));
      return [readText('moved/a.txt'), fs.existsSync(getPath('data-alias'))];
    },
    remove: () => {
      fs.unlinkSync(getPath('alias.json'));
      fs.rmdirSync(getPath('empty'));
      fs.rmSync(getPath('node_modules'), { recursive: true });
      return fs.readdirSync(root);
    },
    device: () => (fs.writeFileSync(os.devNull, 'discarded'), fs.readFileSync(os.devNull, 'utf8')),
  };
  const results = [];
  for (const [name, operation] of Object.entries(operations)) results.push([name, await operation()]);
  return JSON.parse(JSON.stringify(results).replaceAll(root, 'ROOT'));
}
