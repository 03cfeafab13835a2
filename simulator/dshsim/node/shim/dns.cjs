// Fakes the network interfaces, resolves host names against the in-memory network, and fails all UDP operations.
const dgram = require('node:dgram');
const dns = require('node:dns');
const { isIP } = require('node:net');
const os = require('node:os');
const { promisify } = require('node:util');
const link = require('./link.cjs');
const { createSystemError } = require('./network.cjs');

const describeAddress = (address, netmask, prefixLength, mac, internal) => [
  { address, netmask, family: 'IPv4', mac, internal, cidr: `${address}/${prefixLength}` },
];
os.networkInterfaces = () => ({
  lo: describeAddress('127.0.0.1', '255.0.0.0', 8, '00:00:00:00:00:00', true),
  eth0: describeAddress('192.0.2.10', '255.255.255.0', 24, '02:00:00:00:00:01', false),
});

async function lookup(host, options) {
  const address = isIP(host) ? host : link.sendRequest('resolve', String(host));
  if (!address) throw createSystemError('ENOTFOUND', 'getaddrinfo', { host });
  const addressInfo = { address, family: isIP(address) };
  return options?.all ? [addressInfo] : addressInfo;
}

async function queryDns(name, host, type = 'A') {
  const { address } = await lookup(host);
  if (name === 'resolve4' || (name === 'resolve' && type === 'A')) return [address];
  throw Object.assign(new Error(`${name} ENODATA ${host}`), { code: 'ENODATA', hostname: host });
}

const toCallbackStyle =
  (asyncFunction, toCallbackArgs = (result) => [result]) =>
  (...args) => {
    const callback = args.pop();
    asyncFunction(...args).then(
      (resolvedValue) => process.nextTick(callback, null, ...toCallbackArgs(resolvedValue)),
      (error) => process.nextTick(callback, error),
    );
  };

dns.promises.lookup = lookup;
dns.lookup = toCallbackStyle(lookup, (addressInfo) =>
  Array.isArray(addressInfo) ? [addressInfo] : [addressInfo.address, addressInfo.family],
);
dns.lookup[promisify.custom] = lookup;
for (const name of Object.keys(dns).filter((key) => /^(resolve|reverse|lookupService)/.test(key))) {
  const resolveRecords = (...args) => queryDns(name, ...args);
  dns.promises[name] = dns.promises.Resolver.prototype[name] = resolveRecords;
  dns[name] = dns.Resolver.prototype[name] = toCallbackStyle(resolveRecords);
}

for (const name of ['bind', 'connect', 'send']) {
  dgram.Socket.prototype[name] = function (...args) {
    link.sendNotification('addNote', 'The plugin used UDP, which the simulation refuses with ENETUNREACH.');
    const reportError =
      name !== 'bind' && typeof args.at(-1) === 'function' ? args.at(-1) : (error) => this.emit('error', error);
    process.nextTick(reportError, createSystemError('ENETUNREACH', name));
    return this;
  };
}
