"""Tests of a Python subject's sandbox: temporary home, filtered environment, in-memory network and file overlay."""

import ast
import contextlib
import importlib
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from aiohttp import web

from dshsim.errors import CouldNotRun
from dshsim.kernel.http_server import serve_http
from tests.support.file_trees import snapshot_tree, write_tree
from tests.support.paths import TESTS_DIRECTORY

OPERATIONS_PATH = TESTS_DIRECTORY / "plugins" / "file-operations" / "operations.py"


def get_logged_reports(world):
    """Return the values that the Python subject in `world` has passed to `report()`."""
    lines = (entry.text.partition(" report ") for entry in world.kernel.trace.entries if entry.category == "log")
    return [ast.literal_eval(value) for _, marker, value in lines if marker]


@pytest.fixture
def write_subject(write_plugin):
    """Return a function that writes a Python subject whose `apply()` runs `body`, and returns its directory."""

    def write_module(body, profile=None):
        source = "import asyncio, os, subprocess, tempfile\nfrom pathlib import Path\n"
        source += "async def apply(ctx, config):\n    report = lambda value: ctx.log('info', f'report {value!r}')\n"
        return write_plugin(source + textwrap.indent(textwrap.dedent(body), "    "), profile, name="plugin.py")

    return write_module


@pytest.fixture
def listening_socket():
    """Return a real listening socket. Teardown fails if the socket has received a connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server
        with pytest.raises(BlockingIOError):
            server.accept()


def test_subject_environment_is_isolated_from_the_test_process(write_subject, open_world, tmp_path, monkeypatch):
    home_directory = write_tree(tmp_path / "home", {".dsh/state.json": "real"})
    for name, value in ("HOME", home_directory), ("XDG_CONFIG_HOME", home_directory), ("MY_TOKEN", "secret"):
        monkeypatch.setenv(name, str(value))
    body = """
        (Path.home() / ".dsh/state.json").write_text("simulated")
        report([os.path.expanduser("~"), os.getcwd(), str(Path(tempfile.mkdtemp()).parent), os.environ["DSH_HOME"]])
        report([os.environ.get(name) for name in ("MY_TOKEN", "XDG_CONFIG_HOME", "FROM_PROFILE")])
        os.environ["MY_TOKEN"] = "changed"
        os.chdir(Path.home())
    """

    def get_process_state():
        return Path.home(), os.environ["MY_TOKEN"], Path.cwd(), tempfile.gettempdir()

    expected_state = get_process_state()
    world = open_world(write_subject(body, 'setup.env.FROM_PROFILE = "yes"'), watchdog=60)
    assert world.wait_until(lambda: get_process_state() == expected_state, "the real environment in a condition")

    temporary_directories = world.temporary_directories
    expected_directories = [
        str(path)
        for path in (
            temporary_directories.home,
            temporary_directories.workspace,
            temporary_directories.root / "tmp",
            temporary_directories.dsh_home,
        )
    ]
    assert get_logged_reports(world) == [expected_directories, [None, None, "yes"]]
    assert get_process_state() == expected_state
    assert subprocess.check_output(["printenv", "MY_TOKEN"]) == b"secret\n"
    assert (home_directory / ".dsh/state.json").read_text() == "real"


@pytest.mark.parametrize(
    "statement",
    [
        "import urllib.request; urllib.request.urlopen('http://127.0.0.1:PORT/')",
        "import urllib.request; await asyncio.to_thread(urllib.request.urlopen, 'http://127.0.0.1:PORT/')",
        pytest.param(
            "import urllib3; urllib3.request('GET', 'http://127.0.0.1:PORT/')", marks=pytest.mark.dev_dependency
        ),
        "import httpx; httpx.get('http://127.0.0.1:PORT/')",
        "sock.connect(('127.0.0.1', PORT))",
        "await asyncio.get_running_loop().sock_connect(sock, ('127.0.0.1', PORT))",
        "import socket; socket.getaddrinfo('127.0.0.1', PORT)",
    ],
    ids=["urllib", "to_thread", "urllib3", "httpx", "raw", "sock_connect", "getaddrinfo"],
)
def test_real_socket_raises_could_not_run_even_if_the_subject_catches_it(
    write_subject, open_world, listening_socket, statement
):
    port = str(listening_socket.getsockname()[1])
    body = f"""
        import _socket, contextlib
        with contextlib.closing(_socket.socket()) as sock, contextlib.suppress(Exception):
            {statement.replace("PORT", port)}
    """
    with pytest.raises(CouldNotRun, match=rf"a blocking or raw socket, for 127.0.0.1:{port}\. Use asyncio"):
        open_world(write_subject(body)).start()


def test_asynchronous_clients_use_the_in_memory_network(write_subject, open_world, listening_socket):
    port = listening_socket.getsockname()[1]
    body = f"""
        import aiohttp, httpx, httpx2
        async with aiohttp.ClientSession() as session, session.get("http://127.0.0.1:{port}/") as response:
            report(await response.text())
        for library in httpx, httpx2:
            report((await library.AsyncClient().get("http://127.0.0.1:{port}/")).text)
        report((await asyncio.get_running_loop().getaddrinfo("localhost", 80))[0][4])
    """
    world = open_world(write_subject(body), watchdog=60)

    async def handle_request(request):
        return web.Response(text="from memory")

    world.kernel.call_on_loop(lambda: serve_http(world.kernel, "127.0.0.1", port, handle_request))
    world.start()
    assert get_logged_reports(world) == [*["from memory"] * 3, ("127.0.0.1", 80)]


def test_custom_httpx_transport_of_the_subject_runs(write_subject, open_world):
    body = """
        import httpx
        transport = httpx.MockTransport(lambda request: httpx.Response(200, text="from the transport"))
        report((await httpx.AsyncClient(transport=transport).get("http://api.example/")).text)
    """
    world = open_world(write_subject(body), watchdog=60)
    world.start()
    assert get_logged_reports(world) == ["from the transport"]


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("subprocess.run(['touch', PATH])", 'starts the program "touch"'),
        ("os.system('printenv 2>&1 | touch ' + PATH)", 'starts the program "touch"'),
        ("await asyncio.create_subprocess_exec('printenv')", "an asyncio subprocess"),
        ("import threading; threading.Thread(target=Path(PATH).touch).start()", "a thread"),
        ("import io; io.FileIO(PATH, 'w')", "bypasses open"),
    ],
    ids=["subprocess", "shell", "asyncio", "thread", "FileIO"],
)
def test_unsandboxed_operation_raises_could_not_run(write_subject, open_world, tmp_path, statement, expected_message):
    plugin = write_subject(statement.replace("PATH", repr(str(tmp_path / "file"))), 'plugin.programs = ["printenv"]')
    with pytest.raises(CouldNotRun, match=rf"(?s){expected_message}.*\nat apply \(.*plugin.py:5\)"):
        open_world(plugin).start()
    assert not (tmp_path / "file").exists()


def test_sqlite_cannot_attach_a_real_file(write_subject, open_world, tmp_path):
    body = f"""
        import contextlib, sqlite3
        with contextlib.closing(sqlite3.connect("first.db")) as database:
            database.executescript("VACUUM; ATTACH 'second.db' AS second")
            report("attached")
            database.execute("VACUUM INTO '{tmp_path}/real.db'")
    """
    world = open_world(write_subject(body))
    with pytest.raises(CouldNotRun, match="ATTACH or VACUUM INTO"):
        world.start()
    assert (get_logged_reports(world), (tmp_path / "real.db").exists()) == (["attached"], False)


def test_allowed_program_gets_the_filtered_environment(write_subject, open_world, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "secret")
    body = "report(subprocess.run(['printenv', 'MY_TOKEN', 'HOME'], capture_output=True, text=True).stdout)"
    world = open_world(write_subject(body, 'plugin.programs = ["printenv"]'))
    world.start()
    assert get_logged_reports(world) == [f"{world.temporary_directories.home}\n"]


def test_file_operations_match_plain_python_and_leave_the_originals_unchanged(write_subject, open_world, tmp_path):
    files = {"state.json": "old", "data/a.txt": "a", "data/nested/b.txt": "b", "alias": Path("state.json")}
    plugin = write_subject(
        "import operations\nfor result in operations.run_operations(Path(__file__).parent / 'files'): report(result)"
    )
    (plugin / "operations.py").write_text(OPERATIONS_PATH.read_text())
    write_tree(plugin / "files", files)
    original_snapshot, namespace = snapshot_tree(plugin), {}
    exec(OPERATIONS_PATH.read_text(), namespace)
    with contextlib.chdir(tmp_path):
        expected_results = namespace["run_operations"](write_tree(tmp_path / "real", files))

    for _ in range(2):
        world = open_world(plugin)
        world.start()
        assert get_logged_reports(world) == expected_results
    assert snapshot_tree(plugin) == original_snapshot


def test_only_files_persist_across_a_restart_and_nothing_across_cases(write_subject, open_world, tmp_path, monkeypatch):
    body = """
        import logging, sandbox_dependency, sandbox_sibling.state
        with Path(__file__).with_name("state.txt").open("a") as file:
            file_size = file.tell() + file.write("x")
        sandbox_dependency.count += 1
        sandbox_sibling.state.count += 1
        os.environ["COUNT"] = os.environ.get("COUNT", "") + "x"
        logging.getLogger("sandbox").addHandler(logging.StreamHandler())
        counts = [sandbox_dependency.count, sandbox_sibling.state.count, len(os.environ["COUNT"])]
        report((file_size, [*counts, len(logging.getLogger("sandbox").handlers)]))
        async def report_later():
            await asyncio.sleep(3600)
            report("late")
        asyncio.create_task(report_later())
    """
    plugin = write_tree(write_subject(body), {"sandbox_sibling/state.py": "count = 0"})
    monkeypatch.syspath_prepend(write_tree(tmp_path / "site-packages", {"sandbox_dependency.py": "count = 0"}))
    monkeypatch.syspath_prepend(plugin)
    test_process_module = importlib.import_module("sandbox_sibling.state")

    for _ in range(2):
        world = open_world(plugin)
        world.restart_host()
        world.wait(7200)
        assert get_logged_reports(world) == [(1, [1, 1, 1, 1]), (2, [1, 1, 1, 1]), "late"]
    assert (sys.modules["sandbox_sibling.state"], test_process_module.count) == (test_process_module, 0)


def test_subject_exit_handler_is_not_registered(write_subject, open_world):
    body = "import atexit\ncount = atexit._ncallbacks()\natexit.register(print)\nreport(atexit._ncallbacks() - count)"
    world = open_world(write_subject(body))
    world.start()
    assert get_logged_reports(world) == [0]


@pytest.fixture
def china_time_zone():
    """Set the process's time zone to UTC+8. Request it before `open_world`, so that its teardown runs later."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        yield
    time.tzset()


def test_subject_local_time_is_utc_in_any_time_zone(china_time_zone, write_subject, open_world):
    body = """
        import datetime, time
        report([time.gmtime().tm_hour, time.localtime().tm_hour, datetime.datetime.now().hour])
        report(datetime.datetime.now().astimezone().utcoffset().total_seconds())
    """
    world = open_world(write_subject(body))
    world.start()
    hours, utc_offset_seconds = get_logged_reports(world)
    assert len(set(hours)) == 1
    assert utc_offset_seconds == 0
