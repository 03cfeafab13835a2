// Connects real `net` sockets and servers to Python's in-memory network.
const net = require('node:net');
const { constants } = require('node:os');
const { Duplex } = require('node:stream');
const tls = require('node:tls');
const link = require('./link.cjs');
const { reportUnsimulatedUse } = require('./sandbox.cjs');
const { queueNetworkEvent } = require('./lockstep.cjs');

const SOCKET_ID = Symbol('id');
const IDLE_TIMER = Symbol('idle timer');
const sockets = new Map();
const servers = new Map();
let lastId = 0;

function createSystemError(code, syscall, { host, port } = {}) {
  if (code === 'ENOTFOUND') {
    const error = new Error(`getaddrinfo ENOTFOUND ${host}`);
    return Object.assign(error, { code, errno: -3008, syscall: 'getaddrinfo', hostname: host });
  }
  const error = new Error(`${syscall} ${code}${host ? ` ${host}:${port}` : ''}`);
  return Object.assign(error, { code, errno: -constants.errno[code], syscall }, host && { address: host, port });
}

function returnThis() {
  return this;
}

function runWhenConnected(socket, action) {
  if (socket.connecting) socket.once('connect', action);
  else action();
}

const IN_MEMORY_SOCKET_METHODS = {
  read: Duplex.prototype.read,
  write: Duplex.prototype.write,
  ref: returnThis,
  unref: returnThis,
  _read() {},
  _write(chunk, encoding, callback) {
    this._writev([{ chunk, encoding }], callback);
  },
  _writev(chunks, callback) {
    runWhenConnected(this, () => {
      const bytes = Buffer.concat(
        chunks.map(({ chunk, encoding }) => (typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk)),
      );
      this.bytesWritten += bytes.length;
      link.postMessage('write', this[SOCKET_ID], bytes.toString('base64'));
      this[IDLE_TIMER]?.refresh();
      callback();
    });
  },
  _final(callback) {
    runWhenConnected(this, () => (link.postMessage('end', this[SOCKET_ID]), callback()));
  },
  _destroy(error, callback) {
    this.connecting = false;
    this.setTimeout(0);
    if (sockets.delete(this[SOCKET_ID])) link.postMessage('close', this[SOCKET_ID], this.resetAndClosing);
    callback(error);
    process.nextTick(() => this.emit('close', Boolean(error)));
  },
  resetAndDestroy() {
    this.resetAndClosing = true;
    return this.destroy();
  },
  setTimeout(delayMs, listener) {
    clearTimeout(this[IDLE_TIMER]);
    this.timeout = delayMs;
    this[IDLE_TIMER] = delayMs > 0 && !this.destroyed ? setTimeout(() => this.emit('timeout'), delayMs) : undefined;
    if (listener) delayMs > 0 ? this.once('timeout', listener) : this.off('timeout', listener);
    return this;
  },
};

const TLS_SOCKET_MEMBERS = {
  encrypted: true,
  authorized: true,
  alpnProtocol: false,
  getProtocol: () => 'TLSv1.3',
  getPeerCertificate: () => ({}),
  getSession() {},
  isSessionReused: () => false,
};

function virtualizeSocket(socket, id) {
  // A timeout set before connecting is a real timer, and must become a virtual one.
  const { timeout } = socket;
  if (timeout) net.Socket.prototype.setTimeout.call(socket, 0);
  sockets.set(id, Object.assign(socket, IN_MEMORY_SOCKET_METHODS, { [SOCKET_ID]: id }));
  Object.defineProperty(socket, 'pending', { configurable: true, get: () => socket.connecting });
  for (const name of ['bytesRead', 'bytesWritten']) Object.defineProperty(socket, name, { value: 0, writable: true });
  if (timeout) socket.setTimeout(timeout);
  return socket;
}

function setAddresses(socket, ...endpoints) {
  const [localAddress, remoteAddress] = endpoints.map(([address, port]) => ({ address, family: 'IPv4', port }));
  Object.assign(socket, { _getsockname: () => localAddress, _getpeername: () => remoteAddress });
}

/** Parses `args` of connect() or listen(), ([port or path][, host][, options][, callback]), to [options, callback]. */
function parseArguments(args) {
  const [firstArgument, secondArgument] = args;
  const options = { ...args.find((arg) => arg && typeof arg === 'object') };
  if (typeof firstArgument === 'string' && Number.isNaN(Number(firstArgument))) options.path = firstArgument;
  else if (['number', 'string'].includes(typeof firstArgument))
    Object.assign(options, { port: firstArgument }, typeof secondArgument === 'string' && { host: secondArgument });
  return [options, args.find((arg) => typeof arg === 'function')];
}

net.Socket.prototype.connect = function (...args) {
  const [{ host, port, path }, onConnect] = parseArguments(args.flat());
  if (this.destroyed) this._undestroy();
  if (onConnect) this.once('connect', onConnect);
  virtualizeSocket(this, ++lastId).connecting = true;
  this.connectTarget = { host: host || 'localhost', port: Number(port) };
  if (!port && path) process.nextTick(() => this.destroy(createSystemError('ENOENT', 'connect')));
  else link.postMessage('connect', lastId, this.connectTarget.host, this.connectTarget.port, Boolean(this.encrypted));
  return this;
};

tls.connect = (...args) => {
  const [{ socket: existingSocket, host, port, path, timeout, signal, allowHalfOpen, servername }, onSecure] =
    parseArguments(args);
  const socket = Object.assign(existingSocket ?? new net.Socket({ signal, allowHalfOpen }), TLS_SOCKET_MEMBERS, {
    servername,
  });
  if (onSecure) socket.once('secureConnect', onSecure);
  if (!existingSocket) socket.connect({ host, port, path });
  if (timeout) socket.setTimeout(timeout);
  runWhenConnected(socket, () => process.nextTick(() => socket.emit('secureConnect')));
  return socket;
};

net.Server.prototype.listen = function (...args) {
  const [{ port, host, path }, onListening] = parseArguments(args);
  if (path) reportUnsimulatedUse('a server on a Unix socket or named pipe');
  if (onListening) this.once('listening', onListening);
  const binding = link.sendRequest('listen', Number(port ?? 0), this instanceof tls.Server);
  if (binding.error) {
    process.nextTick(() =>
      this.emit('error', createSystemError(binding.error, 'listen', { host: host ?? '::', port })),
    );
    return this;
  }
  servers.set(binding.port, this);
  this._handle = {
    getsockname: (addressInfo) =>
      void Object.assign(addressInfo, { address: '127.0.0.1', family: 'IPv4', port: binding.port }),
    close: () => servers.delete(binding.port) && link.postMessage('unlisten', binding.port),
    ref() {},
    unref() {},
  };
  process.nextTick(() => this.emit('listening'));
  return this;
};

function acceptConnection(id, localEndpoint, remoteEndpoint) {
  const server = servers.get(localEndpoint[1]);
  if (!server) return link.postMessage('close', id, true);
  const socket = virtualizeSocket(new net.Socket({ allowHalfOpen: server.allowHalfOpen }), id);
  setAddresses(socket, localEndpoint, remoteEndpoint);
  socket.server = server;
  server._connections++;
  socket.once('close', () => (server._connections--, server._emitCloseIfDrained()));
  if (server instanceof tls.Server) server.emit('secureConnection', Object.assign(socket, TLS_SOCKET_MEMBERS));
  else server.emit('connection', socket);
}

const createSocketHandler =
  (action) =>
  (id, ...args) =>
    queueNetworkEvent(() => sockets.has(id) && action(sockets.get(id), ...args));

Object.assign(link.handlers, {
  accept: (...args) => queueNetworkEvent(() => acceptConnection(...args)),
  connected: createSocketHandler((socket, localEndpoint, remoteEndpoint) => {
    setAddresses(socket, localEndpoint, remoteEndpoint);
    socket.connecting = false;
    socket.emit('connect');
    socket.emit('ready');
  }),
  data: createSocketHandler((socket, base64) => {
    socket[IDLE_TIMER]?.refresh();
    const bytes = Buffer.from(base64, 'base64');
    socket.bytesRead += bytes.length;
    socket.push(bytes);
  }),
  eof: createSocketHandler((socket) => (socket.push(null), socket.read(0))),
  socketError: createSocketHandler((socket, code) =>
    socket.destroy(
      socket.connecting ? createSystemError(code, 'connect', socket.connectTarget) : createSystemError(code, 'read'),
    ),
  ),
});

module.exports = {
  createSystemError,
  hasOpenSockets: () => sockets.size + servers.size > 0,
  closeAll() {
    for (const socket of sockets.values()) socket.destroy();
    for (const server of servers.values()) server.close();
  },
};
