// Child processes run outside the simulation, so only the programs that the profile allows may be started.
const childProcess = require('node:child_process');
const path = require('node:path');
const link = require('./link.cjs');
const { nativeTimers } = require('./clock.cjs');
const { notifyAndExit } = require('./sandbox.cjs');
const { redirectProgram } = require('./file-redirects.cjs');
const readCache = require('./read-cache.cjs');
const { threadPoolJobs } = require('./lockstep.cjs');

const childProcesses = new Set();

/** Returns the first word of each command in the shell's `commandLine`. */
function parseProgramNames(commandLine) {
  const words = commandLine.replaceAll(/\d?>&\d/g, '').match(/"[^"]*"|'[^']*'|[;&|(`\n]+|[^\s;&|(`"']+/g) ?? [];
  const isSeparator = (word) => /^[;&|(`\n]/.test(word);
  const commandWords = words.filter(
    (word, index) => !isSeparator(word) && (index === 0 || isSeparator(words[index - 1])),
  );
  return commandWords.map((word) => word.replaceAll(/^["']|["']$/g, ''));
}

function checkProgramAllowed(file, args) {
  const isShell = /^(sh|bash|cmd)$/i.test(path.parse(file).name) && /^[-/]c$/i.test(args.at(-2));
  // For cmd.exe, Node quotes the whole command line.
  const getCommandLine = () => (args.at(-2) === '/c' ? args.at(-1).replace(/^"(.*)"$/s, '$1') : args.at(-1));
  for (const { name } of (isShell ? parseProgramNames(getCommandLine()) : [file]).map((program) =>
    path.parse(program),
  )) {
    if (!link.settings.programs.includes(name)) notifyAndExit('reportDisallowedProgram', name, new Error().stack);
    link.sendNotification(
      'addNote',
      `The plugin ran ${name}, which is outside the simulation and takes no virtual time.`,
    );
  }
}

/** Replaces inherited descriptors in `stdio` with 'ignore', because they are the pipe to Python. */
const replaceInheritedStdio = (stdio) =>
  Array.isArray(stdio)
    ? stdio.map(replaceInheritedStdio)
    : ['inherit', 0, 1, 2].includes(stdio?.fd ?? stdio)
      ? 'ignore'
      : stdio;

const spawn = childProcess.ChildProcess.prototype.spawn;
childProcess.ChildProcess.prototype.spawn = function (options) {
  checkProgramAllowed(options.file, options.args);
  const redirectedProgram = redirectProgram(options.args, options.cwd);
  const spawnResult = spawn.call(this, {
    ...options,
    ...redirectedProgram,
    stdio: replaceInheritedStdio(options.stdio),
  });
  if (this.pid) {
    link.sendNotification('trackChildProcess', this.pid);
    this.once('exit', readCache.invalidate);
    // The child may depend on a queued thread-pool job, and Node does not become idle while the child runs.
    const jobTimer = nativeTimers.setInterval(() => threadPoolJobs.shift()?.(), 20).unref();
    childProcesses.add(this.once('exit', () => (childProcesses.delete(this), nativeTimers.clearInterval(jobTimer))));
  }
  return spawnResult;
};

for (const name of ['spawnSync', 'execFileSync', 'execSync']) {
  const originalFunction = childProcess[name];
  childProcess[name] = (command, ...trailingArgs) => {
    const [args, options] = Array.isArray(trailingArgs[0]) ? trailingArgs : [[], trailingArgs[0] ?? trailingArgs[1]];
    if (name === 'execSync' || options?.shell) checkProgramAllowed('sh', ['-c', command]);
    else checkProgramAllowed(command, args);
    const redirectedProgram = redirectProgram(args, options?.cwd);
    const redirectedOptions = { ...options, cwd: redirectedProgram.cwd, stdio: replaceInheritedStdio(options?.stdio) };
    return name === 'execSync'
      ? originalFunction(command, redirectedOptions)
      : originalFunction(command, redirectedProgram.args, redirectedOptions);
  };
}

/** Keeps Node from becoming idle until every child has exited, so that no 'exit' listener runs in a later case. */
exports.refAll = () => childProcesses.forEach((child) => child.ref());
