// Records the config and the injected service names that the loader passes to this row.
export function apply(ctx, config) {
  if (config.provide) ctx.provide(config.provide, {});
  (globalThis.probeRows ??= {})[ctx.fiber.entry.id] = { config, inject: Object.keys(ctx.fiber.inject) };
}
