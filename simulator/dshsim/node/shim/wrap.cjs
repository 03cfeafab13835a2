/** Intercepts the methods `names` of `owner` with `apply(original, self, args)`. Skips absent methods. */
exports.wrapMethods = (owner, names, apply) => {
  for (const name of names) {
    if (typeof owner[name] === 'function') owner[name] = new Proxy(owner[name], { apply });
  }
};
