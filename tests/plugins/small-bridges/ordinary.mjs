// A bridge that creates agents and subscribes to their events in process, as most public plugins do.
import { installModelSelection } from '@deepseek-ai/dsh-agent';
import { createUserMessage } from '@deepseek-ai/dsh-llm';
import { SessionId } from '@deepseek-ai/dsh-session';
import { defineTool } from '@deepseek-ai/dsh-tools';
import z from '@deepseek-ai/schemastery';
import { openBot, extractAssistantText } from './chat.mjs';

export const inject = ['agents', 'agentDefaultModel', 'agentPresets'];
export const Config = z.object({ token: z.string().required() });

export function apply(ctx, { token }) {
  const createSetupHook = (chatId) => async (agentCtx) => {
    const events = [];
    await ctx.agentPresets.mount(agentCtx, (await ctx.agentPresets.resolve()).id);
    installModelSelection(agentCtx, { current: ctx.agentDefaultModel.currentSelection() });
    agentCtx.on('session/event', (_, event) => {
      events.push(event);
      if (event.type === 'turn/end') bot.sendText(chatId, extractAssistantText(events.splice(0)));
    });
    const getLastCommand = () => events.findLast(({ type }) => type === 'tool/call').data.arguments;
    agentCtx.on('approval/request', () => bot.requestApproval(chatId, getLastCommand()), { prepend: true });
    agentCtx.tools.register(
      defineTool({
        name: 'ask_user_question',
        description: 'Ask in the chat.',
        parameters: { questions: { type: 'array', required: true } },
        output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
        execute: async (request) => JSON.stringify(await bot.askQuestion(chatId, request)),
      }),
    );
  };

  const bot = openBot(ctx, token, async (chatId, text) => {
    const sessionId = SessionId(`telegram-${chatId}`);
    const { provider, model } = ctx.agentDefaultModel.currentSelection();
    const options = { agentOptions: { provider, model }, setup: createSetupHook(chatId) };
    const createAgent = () => ctx.agents.create({ sessionId, meta: { cwd: process.cwd() }, ...options });
    const resumeAgent = () => ctx.agents.resume({ resumeSessionId: sessionId, ...options });
    const agent = ctx.agents.get(sessionId) ?? (await resumeAgent().catch(createAgent)).agent;
    agent.followup(createUserMessage({ source: { kind: 'user' }, content: [{ type: 'text', text }] }));
  });
}
