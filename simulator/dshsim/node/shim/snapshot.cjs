// Records every object that is reachable from a set of roots, and reverts later changes to those objects.
// `restore` runs while the plugin's patches to built-ins are active, so it uses captured functions and indexed loops.
const { isMap, isSet } = require('node:util').types;

const { apply, defineProperty, deleteProperty, getOwnPropertyDescriptor, getPrototypeOf } = Reflect;
const { isExtensible, ownKeys, set, setPrototypeOf } = Reflect;
const { hasOwn, is } = Object;

const isPrototype = (object) => getOwnPropertyDescriptor(object, 'constructor')?.value?.prototype === object;

const hasSameAttributes = (left, right) =>
  left.writable === right.writable &&
  left.configurable === right.configurable &&
  left.enumerable === right.enumerable &&
  left.get === right.get &&
  left.set === right.set;

/** Whether `restore` compares a property. It skips constants and, for speed, a function's `name` and `length`. */
const shouldCompare = (object, key, { configurable, writable }) =>
  writable || (configurable && !(typeof object === 'function' && (key === 'name' || key === 'length')));

function tryGet(object, key) {
  try {
    return object[key];
  } catch {
    return undefined;
  }
}

/** Reverts `object` to its recorded state. Returns the description of an irreversible change, if there is one. */
function restoreObject({ object, path, prototype, wasExtensible, keys, descriptors }) {
  if (wasExtensible && !isExtensible(object)) return `${path} is no longer extensible`;
  if (getPrototypeOf(object) !== prototype && !setPrototypeOf(object, prototype)) return `${path} has a new prototype`;
  for (let index = 0; index < descriptors.length; index++) {
    const expectedDescriptor = descriptors[index];
    if (!expectedDescriptor) continue;
    const key = keys[index];
    const actualDescriptor = getOwnPropertyDescriptor(object, key);
    const isOnlyAssigned = actualDescriptor !== undefined && hasSameAttributes(actualDescriptor, expectedDescriptor);
    if (isOnlyAssigned && is(actualDescriptor.value, expectedDescriptor.value)) continue;
    // An assignment also calls the native setter of a property such as `process.title`.
    const isRestored =
      isOnlyAssigned && expectedDescriptor.writable
        ? set(object, key, expectedDescriptor.value)
        : defineProperty(object, key, expectedDescriptor);
    if (!isRestored) return `${path}.${String(key)} is no longer configurable`;
  }
  const actualKeys = ownKeys(object);
  if (actualKeys.length === keys.length) return;
  const expectedKeys = { __proto__: null };
  for (let index = 0; index < keys.length; index++) expectedKeys[keys[index]] = true;
  for (let index = 0; index < actualKeys.length; index++) {
    const key = actualKeys[index];
    if (!hasOwn(expectedKeys, key) && !deleteProperty(object, key)) return `${path}.${String(key)} is not configurable`;
  }
}

class Snapshot {
  #visited;
  #skippedGetters;
  #records = [];
  #collections = [];
  #accessors = [];

  /** `excludedObjects` are neither recorded nor traversed. `skippedGetters` are the paths of getters never to call. */
  constructor(excludedObjects, skippedGetters) {
    this.#visited = new Set(excludedObjects);
    this.#skippedGetters = new Set(skippedGetters);
  }

  /** Records the objects that are reachable from the values of `rootsByPath` and are not recorded yet. */
  add(rootsByPath) {
    const queue = [];
    const enqueue = (value, path, key) => {
      if (Object(value) !== value || this.#visited.has(value) || ArrayBuffer.isView(value)) return;
      this.#visited.add(value);
      queue.push([value, key === undefined ? path : `${path}.${String(key)}`]);
    };
    for (const [path, root] of Object.entries(rootsByPath)) enqueue(root, path);
    for (const [object, path] of queue) this.#record(object, path, enqueue);
  }

  /** Records `object`, but not the objects that are reachable from it. */
  addShallow(object, path) {
    if (Object(object) !== object || this.#visited.has(object)) return;
    this.#visited.add(object);
    this.#record(object, path, () => {});
  }

  #record(object, path, enqueue) {
    const keys = ownKeys(object);
    const hasReadableGetters = object !== RegExp && !isPrototype(object);
    const descriptors = keys.map((key) => {
      let descriptor = getOwnPropertyDescriptor(object, key);
      if (descriptor.get && hasReadableGetters && !this.#skippedGetters.has(`${path}.${String(key)}`)) {
        const value = tryGet(object, key);
        enqueue(value, path, key);
        // Read the descriptor again, because a lazy getter replaces itself when called.
        descriptor = getOwnPropertyDescriptor(object, key);
        if (descriptor.set && is(value, tryGet(object, key))) this.#accessors.push({ object, key, value });
      }
      enqueue(descriptor.value, path, key);
      return shouldCompare(object, key, descriptor) ? descriptor : undefined;
    });
    const prototype = getPrototypeOf(object);
    enqueue(prototype, path, '__proto__');
    const wasExtensible = isExtensible(object);
    if (wasExtensible || descriptors.some(Boolean))
      this.#records.push({ object, path, prototype, wasExtensible, keys, descriptors });
    if (isMap(object) || isSet(object)) this.#collections.push({ object, entries: [...object.entries()] });
  }

  /** Reverts all changes. Returns the description of one that cannot be reverted, if there is one. */
  restore() {
    const records = this.#records;
    let firstFailureReason;
    for (let index = 0; index < records.length; index++) {
      const failureReason = restoreObject(records[index]);
      firstFailureReason ??= failureReason;
    }
    if (firstFailureReason) return firstFailureReason;
    for (const { object, key, value } of this.#accessors) if (!is(tryGet(object, key), value)) set(object, key, value);
    for (const { object, entries } of this.#collections) {
      object.clear();
      for (const entry of entries) apply(object.set ?? object.add, object, entry);
    }
  }
}

module.exports = { Snapshot };
