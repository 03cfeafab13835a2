import { settingsNamespace } from '@deepseek-ai/dsh-settings';

export const apply = (ctx) => ctx.logger.info(settingsNamespace('example'));
