// Lets Python serve HTTP with handlers that need Node's request and response objects.
const { createServer } = require('node:http');
const { Readable } = require('node:stream');
const { buffer } = require('node:stream/consumers');
const { pipeline } = require('node:stream/promises');

/** Starts a server for `listener` on the in-memory network, and returns its port. */
const serveHttp = (listener) => createServer(listener).listen(0).address().port;

/** Returns an HTTP request listener that calls `fetch`, a function from a Request to a Response. */
const createFetchListener = (fetch, origin) => async (request, serverResponse) => {
  const abortController = new AbortController();
  serverResponse.on('close', () => serverResponse.writableEnded || abortController.abort());
  const { method, headers, url } = request;
  const body = await buffer(request);
  const options = { method, headers, signal: abortController.signal, ...(body.length && { body }) };
  const response = await fetch(new Request(new URL(url, origin), options));
  serverResponse.writeHead(response.status, Object.fromEntries(response.headers));
  await pipeline(Readable.from(response.body ?? []), serverResponse);
};

module.exports = { serveHttp, createFetchListener };
