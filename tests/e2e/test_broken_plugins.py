"""A broken plugin gets a verdict that names the cause, the other cases still run, and no process is leaked."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from dshsim import CouldNotRun, SubjectFault
from tests.support.paths import JS_BRIDGE_DIRECTORY
from tests.support.polling import wait_until

pytestmark = pytest.mark.node

PROFILE_TEXT = (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text()
INFINITE_LOOP_SOURCE = "function spin() {\n  for (;;);\n}\n"


@pytest.fixture
def list_plugin_processes(tmp_path, monkeypatch):
    """Set TMPDIR to a directory in `tmp_path`, and yield a function that lists the processes that run there."""
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    for variable in "TMPDIR", "TEMP", "TMP":
        monkeypatch.setenv(variable, str(temporary_directory))

    def list_processes():
        return [
            process
            for process in psutil.process_iter(["cwd", "status"])
            if str(temporary_directory) in (process.info["cwd"] or "") and process.info["status"] != "zombie"
        ]

    yield list_processes
    for process in list_processes():
        process.kill()


@pytest.mark.parametrize(
    ("source", "expected_cause"),
    [
        ("export function apply( {", "fails to import: SyntaxError"),
        ("import 'left-pad-9';", "fails to import: Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'left-pad-9'"),
        ("await new Promise(() => {});", "importing the plugin has not finished"),
        ("export const name = 'no apply';", 'expect function or object with an "apply" method'),
        ("export const inject = ['nosuch']; export function apply() {}", "waits for ever on nosuch"),
        ("export function apply(ctx) { ctx.inject(['nosuch'], () => {}); }", "still waits on nosuch"),
        ("export function apply() { throw new Error('bad config'); }", "fails to activate: Error: bad config"),
        ("export const apply = () => new Promise(() => {});", "apply() has not returned"),
        ("export function apply() {}", "expected the plugin's bot to connect to telegram"),
        ("export function apply() { setTimeout(() => null.x, 9000); }", "threw an uncaught error"),
        ("export function apply() { Promise.reject(new Error('lost')); }", "rejection unhandled"),
        ("export function apply() { process.exit(0); }", "called process.exit(0)"),
        ("export function apply() { process.kill(process.pid, 'SIGKILL'); }", "Node died"),
        (INFINITE_LOOP_SOURCE + "export function apply() { spin(); }", "index.mjs:2"),
        (INFINITE_LOOP_SOURCE + "spin();", "spins or blocks"),
        ("export async function apply() { for (;;) await null; }", "spins or blocks"),
        (
            "export function apply() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }",
            "spins or blocks",
        ),
        # Uses connect(), because fetch() yields through setImmediate, which lets the virtual clock advance.
        (
            "import { connect } from 'node:net'; import { once } from 'node:events';"
            " export async function apply() { for (;;) await once(connect(3080).end(), 'connect'); }",
            "spins or blocks",
        ),
    ],
)
def test_start_up_failure_fails_every_case_with_its_cause(
    dshsim, write_plugin, list_plugin_processes, source, expected_cause
):
    # On a busy machine, starting Node can exceed a short watchdog timeout, so use it only for plugins that hang.
    watchdog_timeout_seconds = 2 if "for (;;)" in source or "Atomics.wait" in source else 60
    selection_options = "--host=remote", "-k", "an-approved-command-runs or a-rejected-command"
    run = dshsim(
        "run", write_plugin(source, PROFILE_TEXT), f"--watchdog={watchdog_timeout_seconds}", *selection_options
    )
    assert run.exit_code == 1
    assert list(run.get_case_values("verdict").values()) == ["failed"] * 2
    assert all(expected_cause in message for message in run.get_case_values("message").values())
    assert expected_cause in run.output
    assert list_plugin_processes() == []


@pytest.mark.parametrize(
    ("statement", "expected_cause"),
    [
        ("setTimeout(() => { throw new Error('later'); }, 500)", "Error: later"),
        ("process.exit(3)", "process.exit(3)"),
        ("for (;;);", "spins or blocks"),
    ],
)
def test_crash_in_one_case_does_not_fail_other_cases(
    dshsim, tmp_path, list_plugin_processes, statement, expected_cause
):
    plugin = copy_patched_bridge(tmp_path, "if (!text) return;", f"if (!text) {{ {statement}; return; }}")
    run = dshsim("run", plugin, "--watchdog=3", "-k", "questions/ and remote and not typed")
    failures = {case_id: message for case_id, message in run.get_case_values("message").items() if message}
    assert list(failures) == ["questions/a-message-without-text-is-no-answer[remote-telegram]"]
    assert expected_cause in next(iter(failures.values()))
    assert (run.exit_code, list(run.get_case_values("verdict").values()).count("passed")) == (1, 4)
    assert list_plugin_processes() == []


def copy_patched_bridge(tmp_path, old_source, new_source):
    plugin = shutil.copytree(JS_BRIDGE_DIRECTORY, tmp_path / "plugin")
    entry_path = plugin / "index.js"
    entry_path.write_text(entry_path.read_text().replace(old_source, new_source))
    return plugin


def test_plugin_with_global_start_guard_passes_across_cases_and_restart(dshsim, tmp_path):
    guarded_apply_source = "function apply(ctx) { if (globalThis.applied) return; globalThis.applied = true;"
    plugin = copy_patched_bridge(tmp_path, "function apply(ctx) {", guarded_apply_source)
    run = dshsim("run", plugin, "-k", "(a-plain or after-a-restart) and remote")
    assert (run.exit_code, set(run.get_case_values("message").values())) == (0, {""})


def test_non_terminating_child_process_raises_could_not_run_and_is_killed(js_world):
    body = "report(require('node:child_process').spawn(process.execPath, ['-e', 'setInterval(() => {}, 9)']).pid);"
    world = js_world(body, profile='plugin.programs = ["node"]', watchdog=3)
    with pytest.raises(CouldNotRun, match="ProcessWrap"):
        world.wait(1)
    pid = int(next(entry.text for entry in world.kernel.trace.entries if entry.category == "log").split()[-1])
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", timeout_seconds=30)


@pytest.mark.parametrize(
    ("interrupt_process", "job_count", "expected_exit_code"),
    [
        (lambda process: os.killpg(process.pid, signal.SIGINT), 1, 130),
        (lambda process: os.killpg(process.pid, signal.SIGINT), 2, 130),
        (lambda process: process.kill(), 1, -signal.SIGKILL),
    ],
    ids=["sigint", "sigint-with-workers", "sigkill"],
)
def test_interrupted_run_leaks_no_process(
    write_plugin, list_plugin_processes, tmp_path, interrupt_process, job_count, expected_exit_code
):
    source = """
        import { writeFileSync } from 'node:fs';
        export function apply() { process.on('SIGINT', () => {}); writeFileSync('spinning', ''); for (;;); }
    """
    plugin = write_plugin(source, PROFILE_TEXT)
    command = [sys.executable, "-m", "dshsim", "run", plugin, "--watchdog=600", f"--jobs={job_count}"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        start_new_session=True,
        # A background job ignores SIGINT, and the child process would inherit that disposition.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        wait_until(lambda: any(tmp_path.glob("temporary/*/workspace/spinning")), timeout_seconds=30)
        assert list_plugin_processes()
        interrupt_process(process)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == expected_exit_code
    assert b"Traceback" not in output
    wait_until(lambda: not list_plugin_processes(), timeout_seconds=30)


@pytest.mark.parametrize(
    ("source", "expected_cause"),
    [
        ("import no_such_module", "fails to import: ModuleNotFoundError"),
        ("inject = ['nosuch']", "waits for ever on nosuch"),
        ("def apply(ctx, config):\n    while True: pass", "spins or blocks"),
        (
            "import asyncio\ndef apply(ctx, config):\n    asyncio.get_running_loop().call_later(9, lambda: 1 / 0)",
            "ZeroDivisionError",
        ),
    ],
)
def test_broken_python_subject_raises_subject_fault(write_plugin, open_world, source, expected_cause):
    with pytest.raises(SubjectFault, match=expected_cause):
        open_world(write_plugin(source, name="plugin.py"), watchdog=0.5).wait(60)


def test_reload_waits_for_unload_to_finish(write_plugin, open_world):
    source = """
        const unloadDelays = [59_000, 3_600_000];
        export function apply(ctx) {
            console.log('applied');
            ctx.effect(() => () => new Promise((resolve) => setTimeout(resolve, unloadDelays.shift())));
        }
    """
    world = open_world(write_plugin(source))
    world.reload()
    with pytest.raises(SubjectFault, match="after 60 s it was still unloading"):
        world.reload()
    entries = world.kernel.trace.entries
    assert [entry.timestamp_ms for entry in entries if entry.text.endswith("stdout: applied")] == [0, 59_000]
