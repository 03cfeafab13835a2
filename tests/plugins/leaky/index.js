// Reports the kinds of state that leaked from an earlier `apply`, and then leaks the kinds listed in `config.kinds`.
import { LEAKS_BY_KIND } from './kinds.js';

export async function apply(ctx, { kinds = [] }) {
  const leakedKinds = [];
  for (const [name, { isPresent }] of Object.entries(LEAKS_BY_KIND)) if (await isPresent(ctx)) leakedKinds.push(name);
  console.log('report', JSON.stringify({ found: leakedKinds, pid: process.pid }));
  // The trace digest excludes log lines but includes the port, so the port encodes the number of leaks.
  const { createServer } = await import('node:net');
  createServer()
    .listen(20_000 + leakedKinds.length * 100 + Math.floor(Math.random() * 100))
    .close();
  for (const name of kinds) await LEAKS_BY_KIND[name].leakState(ctx);
}
