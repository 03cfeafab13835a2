"""Subprocess wrappers for `dshsim serve` and its clients."""

import contextlib
import os
import re
import subprocess
import sys
import time

import httpx
import psutil

TIMEOUT_SECONDS = 120


class PythonProcess:
    """A Python subprocess with `arguments`, whose stdout and stderr are written to the file at `log_path`."""

    def __init__(self, log_path, *arguments, env=None):
        self._log_path = log_path
        # Bypass any configured proxy for loopback connections.
        inherited_env = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
        client_env = {"no_proxy": "127.0.0.1,localhost", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
        with log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                # -P prevents a script that has the name of its SDK from importing itself.
                [sys.executable, "-P", *map(str, arguments)],
                cwd=log_path.parent,
                env=inherited_env | client_env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
            )

    @property
    def output(self):
        return self._log_path.read_text(encoding="utf-8", errors="replace")

    def wait_until(self, predicate, expected_state, timeout_seconds=TIMEOUT_SECONDS):
        """Return the first truthy result of `predicate()`. Fail with `expected_state` on timeout or process exit."""
        deadline = time.monotonic() + timeout_seconds
        while not (predicate_result := predicate()):
            assert self.process.poll() is None, f"expected {expected_state}, but {self._log_path.stem} has ended"
            assert time.monotonic() < deadline, f"expected {expected_state} within {timeout_seconds} s"
            time.sleep(0.05)
        return predicate_result

    def close(self):
        """Terminate the process and its children, and print its output, which pytest shows for a failed test."""
        if self.process.poll() is None:
            for child_process in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child_process.kill()
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.process.kill()
        self.process.wait()
        print(f"--- {self._log_path.stem} printed:\n{self.output}")


class ServerProcess(PythonProcess):
    """A `dshsim serve` process with an HTTP client for its control API."""

    http: httpx.Client

    def describe(self):
        """Return the control API's description of the host and the channels."""
        return self.http.get("/").raise_for_status().json()

    def post(self, path, **body):
        """POST `body` as JSON to `path`, assert status 200, and return the decoded response."""
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()


@contextlib.contextmanager
def start_server(directory, *options):
    """Start `dshsim serve` with `options` in `directory`, and yield the `ServerProcess` when it is ready."""
    with contextlib.closing(ServerProcess(directory / "server.log", "-m", "dshsim", "serve", *options)) as server:
        server.wait_until(lambda: "Ctrl-C" in server.output, "the server to start")
        control_url = re.search(r"Control API: (\S+)", server.output)[1]
        with httpx.Client(base_url=control_url, trust_env=False, timeout=TIMEOUT_SECONDS) as server.http:
            yield server
