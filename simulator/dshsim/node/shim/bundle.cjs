// Mounts the rows of one plugin in the loader's tree, and tracks their fibers. Python has resolved each row's file.
const { inspect } = require('node:util');
const link = require('./link.cjs');
const { importFile } = require('./modules.cjs');
const { hasVolatileField } = require('./schema.cjs');

const [PENDING, ACTIVE, FAILED] = [0, 2, 3];

const isGroup = ({ name, group, config }) => (group || name === 'cordis:group') && Array.isArray(config);
const flattenRows = (rows) => rows.flatMap((row) => [row, ...(isGroup(row) ? flattenRows(row.config) : [])]);

/** Whether `fiber` is one of `ancestors`, or a descendant of one. */
const isWithin = (fiber, ancestors) =>
  ancestors.some(({ uid }) => uid === fiber.uid) || (fiber.uid > 0 && isWithin(fiber.parent.fiber, ancestors));

class Bundle {
  /** The imported modules, by row name. */
  modules = new Map();
  /** The loader's options for the top-level rows, while they are mounted. */
  rows = [];
  /** The fiber of each mounted row. */
  fibers = [];

  constructor(index, source) {
    this.index = index;
    this.source = source;
  }

  async importModule(name) {
    const file = this.source.files[name];
    if (file === null) throw new Error(`Cannot find module '${name}', which a row of the bundle loads`);
    if (!this.modules.has(name)) this.modules.set(name, await importFile(this.source, file));
    return this.modules.get(name);
  }

  /** Copies the source's rows for `tree`. A non-empty `config` replaces the main row's, as a user's DSH patch does. */
  createRows(tree, config) {
    this.tree = tree;
    this.rows = structuredClone(this.source.rows);
    this.allRows = flattenRows(this.rows);
    this.mainRow = this.allRows.find(({ id }) => id === this.source.mainId);
    if (Object.keys(config).length > 0) this.mainRow.config = config;
    // The loader would replace the host's or a companion's row of the same id.
    for (const row of this.allRows) if (tree.store[row.id]) row.id += `-${this.index}`;
    this.fibers = [];
    this.failure = Promise.withResolvers();
    this.failure.promise.catch(() => {});
    this.error = undefined;
    this.isActive = false;
  }

  get entries() {
    return this.allRows.map(({ id }) => this.tree.store[id]).filter(Boolean);
  }

  /** Mounts the rows. Settles once each row has been applied or is waiting for a service. */
  async mount() {
    // Loaders up to 1.0.3 reject with the row's error as the cause. Later versions only log the error.
    const createTasks = this.rows.map((row) =>
      this.tree.root.create(row).catch((error) => this.fail(error.cause ?? error)),
    );
    await this.waitUntilSettled(createTasks);
    const unstartedEntry = this.entries.find((entry) => !entry.disabled && !entry.fiber);
    if (unstartedEntry)
      throw new Error(`the loader could not start the row "${unstartedEntry.options.id}". Its log says why`);
    if (!this.entries.some((entry) => entry.fiber && !entry.subgroup))
      throw Object.assign(new Error(), { stack: 'every row of its bundle is disabled on this host' });
  }

  async waitUntilSettled(tasks = []) {
    do {
      await Promise.race([this.failure.promise, Promise.allSettled(tasks)]);
      tasks = this.entries.map((entry) => entry._initTask ?? entry.fiber?.inertia).filter(Boolean);
    } while (tasks.length > 0);
  }

  /** Waits until the main row is active. Other rows, like child fibers, may still be waiting for a service. */
  async waitUntilActive(root) {
    const { fiber } = this.tree.store[this.mainRow.id] ?? {};
    if (fiber?.uid && fiber.state !== ACTIVE) {
      const activationPromise = new Promise((resolve) =>
        root.on('internal/status', () => fiber.state === ACTIVE && resolve()),
      );
      await Promise.race([this.failure.promise, activationPromise]);
    }
    await this.waitUntilSettled();
    await this.childFailureCheck;
    this.isActive = true;
  }

  fail(error) {
    this.error ??= error;
    this.failure.reject(error);
  }

  trackFiber(fiber) {
    const { entry } = fiber;
    const isRowFiber = fiber.uid && entry && fiber.parent.fiber.entry !== entry;
    if (isRowFiber && this.rows.length > 0 && this.entries.includes(entry)) this.fibers.push(fiber);
  }

  checkFiber(fiber) {
    if (fiber.state !== FAILED || !isWithin(fiber, this.fibers)) return;
    const error = fiber._error;
    if (this.fibers.includes(fiber) && !this.isActive) return this.fail(error);
    // A plugin that disposes of the failed fiber has handled the error. If it rethrows the error, its row fails.
    this.childFailureCheck = new Promise(setImmediate).then(() => {
      if (fiber.uid !== null && fiber.state === FAILED && this.error === undefined)
        link.postMessage('fiberFailed', this.index, fiber.name, error?.stack ?? inspect(error));
    });
  }

  listSettingsRowIds() {
    const fibers = this.fibers.filter(({ state, runtime }) => state === ACTIVE && hasVolatileField(runtime.Config));
    return fibers.map(({ entry }) => entry.options.id);
  }

  findMissingServices(root) {
    const fibers = [...root.registry.values()].flatMap((runtime) => [...runtime.fibers]);
    const pendingFibers = fibers.filter((fiber) => fiber.state === PENDING && isWithin(fiber, this.fibers));
    const isMissing = (fiber, name) => fiber.ctx.get(name) === undefined;
    return [
      ...new Set(pendingFibers.flatMap((fiber) => Object.keys(fiber.inject).filter((name) => isMissing(fiber, name)))),
    ];
  }

  async unmount() {
    if (this.rows.length === 0) return;
    for (const entry of this.entries.toReversed()) {
      // Otherwise the loader treats the disposal as initiated by the plugin, and persists it in the profile.
      Object.assign(entry.options, { disabled: true, group: false });
      await entry.fiber?.dispose();
      await entry.parent.remove(entry.options.id);
    }
    this.rows = [];
  }
}

module.exports = { Bundle, isWithin };
