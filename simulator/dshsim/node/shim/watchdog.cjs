// Reports the cause of a hang before Python's watchdog kills this process, and exits if the Python process has exited.
const { writeSync } = require('node:fs');
const { Worker, isMainThread, workerData } = require('node:worker_threads');

const [BEAT_COUNT_INDEX, IS_WAITING_INDEX] = [0, 1];
const POLL_INTERVAL_MS = 100;

/** Reports the real handles that keep the event loop alive while it runs but never becomes idle. */
function watchHandles() {
  const link = require('./link.cjs');
  const workerData = { ...link.settings, heartbeat: link.heartbeat };
  new Worker(__filename, { workerData, env: {}, execArgv: [], stdout: true, stderr: true }).unref();
  let lastBeatCount;
  setInterval(() => {
    if (link.heartbeat[BEAT_COUNT_INDEX] === lastBeatCount)
      link.sendNotification('reportOpenHandles', process.getActiveResourcesInfo());
    lastBeatCount = link.incrementHeartbeat() + 1;
  }, POLL_INTERVAL_MS).unref();
}

/** Reports the stack of the main thread when its event loop is blocked. Runs in a worker thread. */
function watchMainThread({ heartbeat, frameMarker, parentPid, watchdogSeconds }) {
  const initialParentPid = process.ppid;
  let [lastBeatCount, stalledTickCount] = [0, 0];
  setInterval(() => {
    if (process.ppid !== initialParentPid || !isProcessAlive(parentPid)) process.kill(process.pid, 'SIGKILL');
    stalledTickCount =
      heartbeat[IS_WAITING_INDEX] || heartbeat[BEAT_COUNT_INDEX] !== lastBeatCount ? 0 : stalledTickCount + 1;
    lastBeatCount = heartbeat[BEAT_COUNT_INDEX];
    if (stalledTickCount === Math.ceil((watchdogSeconds * 1000) / 2 / POLL_INTERVAL_MS)) {
      readMainStack((stack) =>
        writeSync(1, `${frameMarker}${JSON.stringify([0, [], 'notify', ['reportStall', stack]])}\n`),
      );
    }
  }, POLL_INTERVAL_MS);
}

function isProcessAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function readMainStack(onStack) {
  const session = new (require('node:inspector').Session)();
  const urlsByScriptId = new Map();
  session.connectToMainThread();
  session.on('Debugger.scriptParsed', ({ params }) => urlsByScriptId.set(params.scriptId, params.url));
  session.on('Debugger.paused', ({ params }) => {
    const formatFrame = ({ functionName, location }) =>
      `    at ${functionName || '<anonymous>'} (${urlsByScriptId.get(location.scriptId)}:${location.lineNumber + 1})`;
    onStack(params.callFrames.map(formatFrame).join('\n'));
    session.disconnect();
  });
  session.post('Debugger.enable');
  session.post('Debugger.pause');
}

if (isMainThread) watchHandles();
else watchMainThread(workerData);
