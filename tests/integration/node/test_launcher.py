"""Repeated boots of a program in one Node process, with a small program in place of real DSH."""

import contextlib
import dataclasses
import json

import pytest

from dshsim.kernel import Kernel
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.node.cordis_bridge import CordisBridge
from dshsim.node.installation import install_shim
from dshsim.node.link import NodeLink
from dshsim.node.process import ProcessOptions
from dshsim.node.process_pool import ProcessPool

pytestmark = pytest.mark.node

PROGRAM_HEADER = """
    import fs from 'node:fs';
    const report = (value) => console.log(JSON.stringify(value));
    const afterBoot = (callback) => setTimeout(callback, 1000);
"""
YAML_PARSER_SOURCE = """export let parseCount = 0;
function parseEntryYaml(content) {
  parseCount++;
  return content.startsWith('class') ? new (class Row {})() : { rows: [content.length] };
}
export { parseEntryYaml };
"""


class Launcher:
    def __init__(self, directory):
        self.directories, self.pool = TemporaryDirectories(), ProcessPool()
        self.entry_path = directory / "bin.mjs"
        self.process_ids = []
        installation = install_shim()
        command = (str(installation.node_executable), str(self.entry_path))
        self._options = ProcessOptions(installation, self.directories.workspace, self.directories.env, (), 60, command)

    def write_program(self, body):
        self.entry_path.write_text(PROGRAM_HEADER + body)

    def boot(self, *arguments, files=None, env=None):
        """Run the program as `RealHost` does, and return the values that it reports."""
        self.directories.reset(files or {})
        options = self._options
        process = self.pool.acquire(
            dataclasses.replace(options, command=(*options.command, *arguments), env=options.env | (env or {}))
        )
        self.process_ids.append(process.pid)
        with contextlib.closing(Kernel()) as kernel:
            link, is_reused = NodeLink(kernel, process), process.is_handshake_complete
            kernel.call_on_loop(lambda: (CordisBridge(link), is_reused and link.send_request("boot")))
            link.post_message("endBoot")
            kernel.advance_time(2)
            self.pool.release(link)
            log_lines = [entry.text for entry in kernel.trace.entries if entry.category == "log"]
            return [json.loads(line.removeprefix("stdout: ")) for line in log_lines]

    def close(self):
        self.pool.close()
        self.directories.close()


@pytest.fixture
def launcher(tmp_path):
    with contextlib.closing(Launcher(tmp_path)) as launcher:
        yield launcher


def test_each_boot_evaluates_the_main_module_with_the_same_arguments(launcher):
    launcher.write_program("report([import.meta.main, process.argv.splice(2), process.execArgv]);")
    assert launcher.boot("--option") == launcher.boot("--option") == [[True, ["--option"], []]]
    assert len(set(launcher.process_ids)) == 1


def test_pool_keeps_the_processes_of_the_last_two_commands(launcher):
    launcher.write_program("")
    for argument in "ababca":
        launcher.boot(argument)
    assert [launcher.process_ids.index(pid) for pid in launcher.process_ids] == [0, 1, 0, 1, 4, 5]


def test_process_with_another_environment_is_not_reused(launcher):
    launcher.write_program("report(process.env.NAME);")
    assert [launcher.boot(env={"NAME": name}) for name in "ab"] == [["a"], ["b"]]


def test_only_installed_files_are_cached_and_only_during_a_boot(launcher, tmp_path):
    launcher.write_program("""
        const files = [`${import.meta.dirname}/installed.txt`, `${process.env.DSH_HOME}/temporary.txt`];
        const reportFiles = () => report(files.map((file) => fs.readFileSync(file, 'utf8')));
        reportFiles();
        afterBoot(reportFiles);
    """)
    for text in "first", "second":
        (tmp_path / "installed.txt").write_text(text)
        reports = launcher.boot(files={"temporary.txt": text})
    assert reports == [["first", "second"], ["second", "second"]]


def test_parsed_yaml_is_cached_only_as_a_copy_of_plain_data(launcher, tmp_path):
    (parser_path := tmp_path / "include/lib/index.js").parent.mkdir(parents=True)
    parser_path.write_text(YAML_PARSER_SOURCE)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    launcher.write_program("""
        import { parseCount, parseEntryYaml } from './include/lib/index.js';
        const lengths = [2000, 2000, 2000, 2001].map((length) => parseEntryYaml('a'.repeat(length)).rows.pop());
        report([lengths, parseEntryYaml('class'.repeat(400)).constructor.name, parseCount]);
    """)
    expected_values = [[2000, 2000, 2000, 2001], "Row"]
    assert [launcher.boot(), launcher.boot()] == [[[*expected_values, 3]], [[*expected_values, 1]]]


@pytest.mark.parametrize(
    "retaining_statement",
    [
        "AbortSignal.any([source.signal]).addEventListener('abort', () => [source, data])",
        "new AsyncLocalStorage().run(data, () => fetch(`http://127.0.0.1:${createServer().listen(0).address().port}`)"
        ".catch(() => {}))",
    ],
)
def test_node_retains_no_object_of_an_earlier_boot(launcher, retaining_statement):
    launcher.write_program(f"""
        import {{ AsyncLocalStorage }} from 'node:async_hooks';
        import {{ createServer }} from 'node:net';
        report(process.memoryUsage().heapUsed >> 20);
        const [source, data] = [new AbortController(), new Array(12e6).fill(0.5)];
        {retaining_statement};
    """)
    (first_heap_megabytes,), (second_heap_megabytes,) = launcher.boot(), launcher.boot()
    assert len(set(launcher.process_ids)) == 1
    assert second_heap_megabytes < first_heap_megabytes + 40
