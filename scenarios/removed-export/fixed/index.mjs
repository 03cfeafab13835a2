// A settings namespace is a plain string on every DSH release, so `settingsNamespace` need not be imported.
export const apply = (ctx) => ctx.logger.info('example');
