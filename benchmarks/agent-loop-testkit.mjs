// Prints the mean seconds of one test with DSH's agent-loop-testkit: a new context, an agent, a text turn and disposal.
// The working directory is a built checkout of DSH. The test has no plugin, chat service or session file.
import assert from 'node:assert';
import { createRequire } from 'node:module';

const [caseCount, warmUpCount] = process.argv.slice(2).map(Number);
const requireFromDsh = createRequire(`${process.cwd()}/packages/core/agent-loop/`);
const { Context } = requireFromDsh('@deepseek-ai/cordis');
const { LlmAdapter, createUserMessage } = requireFromDsh('@deepseek-ai/dsh-llm');
const testkit = requireFromDsh('@deepseek-ai/dsh-agent-loop-testkit');
const REPLY_TEXT = 'Done.';

class ReplyAdapter extends LlmAdapter {
  async *stream() {
    yield { type: 'block-start', index: 0, blockType: 'text' };
    yield { type: 'text-delta', index: 0, text: REPLY_TEXT };
    yield { type: 'block-end', index: 0, block: { type: 'text', text: REPLY_TEXT } };
    yield { type: 'finish', reason: { kind: 'stop' } };
  }
}

async function runCase() {
  const ctx = new Context();
  await testkit.mountAgentLoopTestDependencies(ctx);
  ctx.llm.registerAdapter(['scripted'], new ReplyAdapter());
  const harness = await testkit.mountAgentLoopTestHarness(ctx);
  const agent = await harness.create('benchmark', { provider: 'scripted', model: 'scripted' });
  const events = [];
  ctx.on('session/event', (_, event) => events.push(event));
  agent.followup(createUserMessage({ source: { kind: 'user' }, content: [{ type: 'text', text: 'Hello' }] }));
  await agent.whenIdle();
  assert.equal(events.findLast(({ type }) => type === 'assistant/message').data.message.content[0].text, REPLY_TEXT);
  await ctx.fiber.dispose();
}

for (let caseIndex = 0; caseIndex < warmUpCount; caseIndex++) await runCase();
const startedAt = performance.now();
for (let caseIndex = 0; caseIndex < caseCount; caseIndex++) await runCase();
console.log((performance.now() - startedAt) / 1000 / caseCount);
