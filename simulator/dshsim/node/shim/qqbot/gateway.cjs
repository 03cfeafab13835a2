// Maintains a connection to QQ's gateway, and resumes the session after a disconnect.
const WebSocket = require('../packages.cjs')('ws');

const [DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, HELLO, ACK] = [0, 1, 2, 6, 7, 9, 10, 11];
const INTENTS = (1 << 25) | (1 << 26);
const RECONNECT_DELAY_SECONDS = [1, 2, 5, 10, 30, 60];
const HELLO_TIMEOUT_MS = 30_000;

const buildHandshake = (token, { id, seq }) =>
  id ? [RESUME, { token, session_id: id, seq }] : [IDENTIFY, { token, intents: INTENTS, shard: [0, 1] }];

/** Connects to `url` and passes each dispatched event to `onEvent`. Settles when the connection closes. */
function runConnection(url, token, session, signal, onEvent) {
  const socket = new WebSocket(url, { perMessageDeflate: false });
  const sendFrame = (op, d) => socket.send(JSON.stringify({ op, d }));
  const terminateSocket = () => socket.terminate();
  let timer = setTimeout(terminateSocket, HELLO_TIMEOUT_MS);
  let isHeartbeatAcknowledged = true;

  function sendHeartbeat() {
    if (!isHeartbeatAcknowledged) return terminateSocket();
    isHeartbeatAcknowledged = false;
    sendFrame(HEARTBEAT, session.seq);
  }

  socket.on('message', (data) => {
    const { op, d, s, t } = JSON.parse(data);
    if (op === HELLO) {
      clearTimeout(timer);
      timer = setInterval(sendHeartbeat, d.heartbeat_interval);
      sendFrame(...buildHandshake(token, session));
    }
    if (op === ACK) isHeartbeatAcknowledged = true;
    if (op === INVALID_SESSION) session.id = undefined;
    if (op === INVALID_SESSION || op === RECONNECT) terminateSocket();
    if (op !== DISPATCH) return;
    Object.assign(session, { seq: s, failures: 0 }, t === 'READY' && { id: d.session_id });
    onEvent(t, d);
  });
  signal.addEventListener('abort', terminateSocket);
  return new Promise((resolve, reject) => {
    socket.on('error', reject);
    socket.on('close', (code) => {
      clearInterval(timer);
      signal.removeEventListener('abort', terminateSocket);
      if (code === 4006 || code === 4007) session.id = undefined;
      resolve();
    });
  });
}

function sleep(seconds, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(stopWaiting, seconds * 1000);
    signal.addEventListener('abort', stopWaiting);
    function stopWaiting() {
      clearTimeout(timer);
      signal.removeEventListener('abort', stopWaiting);
      resolve();
    }
  });
}

exports.maintainConnection = async (api, signal, onEvent, onError) => {
  const session = { failures: 0 };
  while (!signal.aborted) {
    try {
      const { url } = await api.call('GET', '/gateway');
      const token = await api.getAuthorization();
      if (!signal.aborted) await runConnection(url, token, session, signal, onEvent);
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
    if (!signal.aborted)
      await sleep(RECONNECT_DELAY_SECONDS[session.failures++] ?? RECONNECT_DELAY_SECONDS.at(-1), signal);
  }
};
