// Redirects the subject's standard streams to the trace, because the real descriptors are the pipe to Python.
const { Readable, Writable } = require('node:stream');
const link = require('./link.cjs');

const streams = { stdin: new Readable({ read() {} }) };
for (const [name, fd] of [
  ['stdout', 1],
  ['stderr', 2],
]) {
  streams[name] = new Writable({
    write(chunk, _encoding, callback) {
      link.sendNotification('recordLog', name, chunk.toString());
      callback();
    },
  });
  streams[name].fd = fd;
}
for (const [name, stream] of Object.entries(streams)) {
  Object.defineProperty(process, name, { configurable: true, enumerable: true, get: () => stream });
}
