"""Runs every `dshsim`, `pytest` and `make` command in the shell blocks of the manual.

Each command runs on a few cases, in a plugin directory with a small fixture at each path that the command names.
That directory and the temporary directory have Chinese names and the locale is ASCII, to test path encoding too.

`make` and commands that install a real host take minutes, so they are only parsed. The tutorial's commands depend on
each other, so `test_docs.py` runs them in order.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from dshsim.cli.accept_parser import insert_default_action
from dshsim.cli.parser import build_parser
from tests.support.command import run_dshsim
from tests.support.hand_over_logs import DIAGNOSTIC_LOG
from tests.support.manual import PAGES, extract_example, find_commands
from tests.support.paths import JS_BRIDGE_DIRECTORY, REPOSITORY_ROOT
from tests.support.session_logs import build_turn_events, write_log

pytestmark = pytest.mark.node

SINGLE_CASE_ID = "a-plain-reply-arrives.1[api-proxy-telegram]"
ASCII_LOCALE_ENV = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
PLUGIN_PLACEHOLDER_PATTERN = re.compile(r"PATH/TO/.*|插件目录")
DOCUMENTED_COMMANDS = sorted(
    {
        tuple("PLUGIN" if PLUGIN_PLACEHOLDER_PATTERN.fullmatch(argument) else argument for argument in command)
        for page in PAGES
        if not page.name.startswith("tutorial")
        for command in find_commands(page.read_text())
    }
)


def list_command_parameters(program):
    return [
        pytest.param(arguments, id=shlex.join(arguments)) for name, *arguments in DOCUMENTED_COMMANDS if name == program
    ]


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def create_plugin(path, source=JS_BRIDGE_DIRECTORY):
    if path.suffix == ".tgz":
        with tarfile.open(path, "w:gz") as tarball:
            tarball.add(source, "package")
    else:
        shutil.copytree(source, path)


def create_companion(path):
    source = Path(f"{path.name}-source")
    write_file(source / "package.json", json.dumps({"name": path.stem, "version": "1.0.0", "main": "index.mjs"}))
    write_file(source / "index.mjs", "export function apply() {}")
    create_plugin(path, source)


def create_features(path):
    write_file(path if path.suffix else path / "我的 场景.feature", extract_example("README.md", "gherkin"))


def create_ledger(path):
    """Copy the example ledger to `path`, and remove the plugin: such a command is run in dshsim's repository."""
    if (REPOSITORY_ROOT / path).exists():
        shutil.copytree(REPOSITORY_ROOT / path, path)
        Path("package.json").unlink()
        Path("dshsim.toml").unlink()


def create_session(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_log(path, build_turn_events())


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    assert run_dshsim(directory, "run", JS_BRIDGE_DIRECTORY, "-k", SINGLE_CASE_ID).exit_code == 0
    return directory / "reports"


@pytest.fixture
def input_factories(results_directory):
    """Return the function that creates the input at an option's path, keyed by the option's `dest`."""
    return {
        "plugin": create_plugin,
        "plugins": create_plugin,
        "with": create_companion,
        "features": create_features,
        "from_session": create_session,
        "results": lambda path: shutil.copytree(results_directory, path),
        "directory": lambda path: shutil.copytree(results_directory, path),
        "ledger": create_ledger,
        "baseline": lambda path: write_file(path, "format: 1\nplugin: telegram-bridge-fixture\n"),
        "attach": lambda path: shutil.copy(REPOSITORY_ROOT / "docs" / "report.png", path),
        "file": lambda path: write_file(path, '{"autoContinueEnabled": false, "autoContinueThreshold": 0.75}'),
        "home": lambda path: write_file(path / "dsh-auto-memory-pre-diagnose.log", DIAGNOSTIC_LOG),
    }


@pytest.fixture
def home_directory(tmp_path, monkeypatch):
    home_directory = tmp_path / "主 目录"
    monkeypatch.chdir(shutil.copytree(JS_BRIDGE_DIRECTORY, home_directory / "我的 插件"))
    return home_directory


@contextlib.contextmanager
def start_process(home_directory, program, arguments):
    """Start the Python module `program` with `arguments`, and kill the process on exit."""
    (home_directory / "临时 文件").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", program, *arguments],
        env=os.environ | ASCII_LOCALE_ENV | {"TMPDIR": str(home_directory / "临时 文件")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def get_limiting_arguments(options):
    """Return the arguments that limit the command in `options` to a few seconds and one core."""
    match options.module:
        case "run" if options.keywords:
            return ["--jobs=1"] + ["--shard=1/64"] * (not options.shard)
        case "run" | "compare" if not (options.keywords or options.features):
            return ["--jobs=1", "-k", SINGLE_CASE_ID]
        case "run" | "compare":
            return ["--jobs=1"]
        case "doctor" if not options.host:
            return ["--host=api-proxy"]
        case "repro" if options.plugin:
            return ["--host=api-proxy"]
        case "explore":
            return ["--jobs=1", "--seconds=1"]
        case "serve":
            return ["--port=0"]
    return []


def get_expected_exit_codes(options):
    """Return the exit codes that the command in `options` may have with the fixtures."""
    option_values = vars(options)
    if options.module == "explore":
        return {0, 1, 3}  # Depends on how many cases run within one second.
    if option_values.get("defect") or option_values.get("shard"):
        return {0, 1 if option_values.get("defect") else 3}  # Depends on which cases the shard selects.
    if option_values.get("fixed") or option_values.get("action") == "judge":
        return {1}  # `--fixed` does not reproduce; the log that `judge` reads has a ritual timeout.
    if options.module == "repro" and options.plugin:
        return {1}  # The fixture plugin does not have the bug.
    if option_values.get("action") in {"channels", "status"} and not option_values.get("verdict"):
        return {3}  # Channels are pending.
    return {0}


def convert_to_list(value):
    return value if isinstance(value, list) else [value] if value else []


@pytest.mark.parametrize("arguments", list_command_parameters("dshsim"))
def test_dshsim_command_works(arguments, input_factories, home_directory, monkeypatch):
    arguments = [re.sub("^~", str(home_directory), argument) for argument in arguments]
    options = build_parser().parse_args(insert_default_action(arguments))
    if any(host.startswith("real:") for host in convert_to_list(vars(options).get("host"))):
        return
    for name, create_input in input_factories.items():
        for path in convert_to_list(vars(options).get(name)):
            if not path.exists():
                create_input(path)
    if "for:hand-over" in arguments:
        monkeypatch.chdir(home_directory)

    with start_process(home_directory, "dshsim", [*arguments, *get_limiting_arguments(options)]) as process:
        if options.module == "serve":
            assert any("Ctrl-C" in line for line in process.stdout)
            process.send_signal(signal.SIGINT)
        # The acceptance wizard prompts for a DSH version and a tester, and `accept config` waits for Enter.
        output, _ = process.communicate("0.1.2-rc.1\nAnn\n", timeout=120)
    assert process.returncode in get_expected_exit_codes(options), output
    assert not re.search(r"Traceback|\\udc", output), output


@pytest.mark.parametrize("arguments", list_command_parameters("pytest"))
def test_pytest_command_passes(arguments, pytester, home_directory):
    options = pytester.parseconfig(*arguments).option
    for path in map(Path, options.file_or_dir):
        create_features(path)
        write_file(path / "test_example.py", extract_example("docs/guides/pytest.md", "python"))
    if options.dshsim_plugin and not options.dshsim_plugin.exists():
        create_plugin(options.dshsim_plugin)
    selection_arguments = ["-k", "api-proxy and telegram" if options.file_or_dir else SINGLE_CASE_ID]
    with start_process(home_directory, "pytest", [*arguments, *selection_arguments]) as process:
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output


@pytest.mark.parametrize("arguments", list_command_parameters("make"))
def test_make_target_exists(arguments):
    subprocess.run(["make", "--dry-run", *arguments], cwd=REPOSITORY_ROOT, check=True, stdout=subprocess.DEVNULL)


def test_the_demo_reproduces_a_bug_before_the_default_run():
    recipe = subprocess.check_output(["make", "--dry-run", "demo"], cwd=REPOSITORY_ROOT, text=True)
    assert recipe.index("dshsim repro") < recipe.index("dshsim run")


def test_find_commands_parses_shell_syntax():
    page = """
```sh
pip install dshsim.whl  # then dshsim run
.venv/bin/dshsim run 'my plugin' \\
  -k "a or b" && make test > log
for i in 1 2; do A=b python -m pytest --dshsim; done
```
```console
$ dshsim serve
dshsim isn't a command here
```
```text
dshsim neither
```
"""
    assert list(find_commands(page)) == [
        ("dshsim", "run", "my plugin", "-k", "a or b"),
        ("make", "test"),
        ("pytest", "--dshsim"),
        ("dshsim", "serve"),
    ]
    assert {program for program, *_ in DOCUMENTED_COMMANDS} == {"dshsim", "pytest", "make"}
