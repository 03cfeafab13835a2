// Gives Cordis 4.2 the behaviour of 4.1 or 4.3, which are not installed. Python selects the emulations for each case.
const ROOT_SYMBOL = Symbol.for('cordis.root');
const TIMER_METHODS = ['timeout', 'interval', 'throttle', 'debounce', 'setTimeout', 'setInterval'];

const defineConfigurable = (owner, key, descriptor) =>
  Object.defineProperty(owner, key, { configurable: true, ...descriptor });

/** Replaces the method `owner[key]` with a Proxy whose `apply` trap is `apply`. */
const interceptMethod = (owner, key, apply) =>
  defineConfigurable(owner, key, { value: new Proxy(owner[key], { apply }) });

const mapArgument = (owner, key, index, mapValue) =>
  interceptMethod(owner, key, (method, self, args) =>
    method.apply(self, args.toSpliced(index, 1, mapValue(args[index]))),
  );

const normalizeName = (name) => (typeof name === 'string' && name.includes('.') ? name.replaceAll('.', ':') : name);

/** The class `ReflectService` of each `Context` class. Cordis does not export it. */
const reflectClasses = new WeakMap();

const EMULATIONS = {
  exposeRoot({ Context }) {
    defineConfigurable(Context.prototype, 'root', {
      get() {
        return this[ROOT_SYMBOL];
      },
    });
  },

  /** Makes `emit` propagate a listener's error unchanged, and leave a listener's rejection unhandled. */
  stopEmitAtFirstError({ EventsService }) {
    interceptMethod(EventsService.prototype, 'emit', (_, events, args) => {
      for (const listener of events.dispatch('emit', args)) listener(...args);
    });
  },

  /** Makes a dispatch call all listeners that were registered when it began. */
  callRemovedListeners({ EventsService }) {
    interceptMethod(EventsService.prototype, '_resolve', (resolve, events, args) => {
      const resolution = resolve.apply(events, args);
      return resolution.with(
        1,
        resolution[1].map((hook) => ({ ...hook })),
      );
    });
  },

  ignoreBooleanPrepend({ EventsService }) {
    mapArgument(EventsService.prototype, 'on', 2, (options) => (typeof options === 'object' ? options : {}));
  },

  /** Makes the service name `a.b` an alias of `a:b`, and `ctx.std.x` read the service `std:x`. */
  addServiceNamespaces({ Context, Inject }, rootInitializers) {
    const { prototype, handler } = reflectClasses.getOrInsertComputed(Context, () => new Context().reflect.constructor);
    for (const key of ['_getImpl', 'set', 'provide', 'accessor']) mapArgument(prototype, key, 0, normalizeName);
    for (const key of ['isolate', 'intercept']) mapArgument(Context.prototype, key, 0, normalizeName);
    for (const [name, trap] of Object.entries(handler)) {
      // These run on every property access of a context, where a Proxy would double the cost.
      handler[name] = (target, key, ...args) => trap(target, normalizeName(key), ...args);
    }
    mapArgument(prototype, 'notify', 0, (names) => names.map(normalizeName));
    interceptMethod(Inject, 'resolve', (resolve, self, args) => {
      const inject = resolve.apply(self, args);
      for (const [name, config] of Object.entries(inject)) {
        delete inject[name];
        inject[normalizeName(name)] = config;
      }
      return inject;
    });
    defineConfigurable(prototype, 'namespace', {
      value(prefix) {
        const toKey = (name) => `${prefix}:${name}`;
        const isServiceName = (name) => typeof name === 'string' && !/^(_|then$|prototype$|\d+$)/.test(name);
        return this.accessor(prefix, {
          get() {
            return new Proxy(Object.create(null), {
              get: (_, name) => (isServiceName(name) ? this[toKey(name)] : undefined),
              set: (_, name, value) => isServiceName(name) && Reflect.set(this, toKey(name), value),
              has: (_, name) => isServiceName(name) && toKey(name) in this,
            });
          },
        });
      },
    });
    rootInitializers.push(({ reflect }) => {
      // Cordis looks up `a.b` in this table when a plugin reads `ctx.a.b`.
      reflect.props = new Proxy(reflect.props, { get: (props, name) => props[normalizeName(name)] });
      reflect.namespace('std');
    });
  },

  /** Adds `fiber.signal`, which aborts when unloading begins, and `fiber.task()`, which delays disposal of effects. */
  addFiberTasks({ CordisError, Fiber }) {
    const [LOADING, ACTIVE] = [1, 2];
    const activations = new WeakMap();
    const findActivation = ({ ctx: { fiber } }) =>
      fiber.uid !== null && [LOADING, ACTIVE].includes(fiber.state)
        ? activations.getOrInsertComputed(fiber, () => ({ controller: new AbortController(), tasks: new Set() }))
        : undefined;
    defineConfigurable(Fiber.prototype, 'signal', {
      get() {
        return findActivation(this)?.controller.signal ?? AbortSignal.abort();
      },
    });
    defineConfigurable(Fiber.prototype, 'task', {
      value(callback) {
        const tasks = findActivation(this)?.tasks;
        if (!tasks) throw new CordisError('INACTIVE_EFFECT');
        const task = Promise.resolve(callback()).finally(() => tasks.delete(task));
        tasks.add(task);
        return task;
      },
    });
    interceptMethod(Fiber.prototype, '_unload', (unload, fiber) => {
      const activation = activations.get(fiber);
      if (!activation) return unload.call(fiber);
      return Promise.resolve().then(async () => {
        activations.delete(fiber);
        activation.controller.abort();
        await Promise.allSettled(activation.tasks);
        await unload.call(fiber);
      });
    });
  },
};

/** Applies the emulations in `names` to `cordis`, and returns a new root context. isolation.cjs reverts them. */
exports.createRootContext = (cordis, names) => {
  const rootInitializers = [];
  for (const name of names) EMULATIONS[name](cordis, rootInitializers);
  const root = new cordis.Context();
  for (const initialize of rootInitializers) initialize(root);
  return root;
};

/** Returns a plugin that provides `TimerService` as the service `name`. The class hard-codes the name `timer`. */
exports.createTimerPlugin = ({ Service }, TimerService, name) => ({
  name: TimerService.name,
  apply(ctx) {
    Reflect.construct(Service, [ctx, name], TimerService);
    ctx.mixin(name, TIMER_METHODS);
  },
});
