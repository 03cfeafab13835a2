// Reads a module from standard input, and prints Stryker's mutants and instrumented source as JSON.
import { text } from 'node:stream/consumers';
import { Instrumenter } from '@stryker-mutator/instrumenter';

const logger = { debug() {}, info() {}, warn: console.error, isDebugEnabled: () => false };
const { files, mutants } = await new Instrumenter(logger).instrument(
  [{ name: 'index.js', mutate: true, content: await text(process.stdin) }],
  { plugins: null, excludedMutations: [], ignorers: [] },
);
console.log(JSON.stringify({ source: files[0].content, mutants }));
