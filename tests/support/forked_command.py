"""Runs `dshsim` in a fork of a server process with preloaded modules, because imports dominate a short run's time."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 600
_PRELOADED_MODULES = [
    "aiohttp.web",
    "anyio._backends._asyncio",
    "dshsim.__main__",
    "dshsim.channels.telegram",
    "dshsim.cli.commands.run",
    "dshsim.host.simulated.host",
    "dshsim.host.simulated.legacy.api_frontend",
    "dshsim.loader.discovery",
    "dshsim.loader.javascript_subject",
    "dshsim.loader.python_subject",
    "dshsim.pytest_plugin",
    "dshsim.roles.chat.reference.defects",
    "dshsim.roles.chat.steps",
    "dshsim.roles.hand_over.steps",
    "dshsim.roles.mcp.steps",
    "dshsim.roles.resume.steps",
    "dshsim.runner.case_runner",
    "dshsim.runner.collection",
    "dshsim.steps.shared",
    "faker.providers.lorem.en_US",
    "faker.providers.lorem.zh_CN",
    "faker.providers.person.en_US",
    "faker.providers.person.zh_CN",
    "jinja2.sandbox",
    "pdb",
    "pytest_bdd.plugin",
]
_FORKSERVER_CONTEXT = multiprocessing.get_context("forkserver")
_FORKSERVER_CONTEXT.set_forkserver_preload(_PRELOADED_MODULES)


def run_forked(working_directory, arguments):
    """Run `dshsim` with `arguments`, and return its exit code and its combined standard output and error."""
    with tempfile.NamedTemporaryFile() as output_file:
        process = _FORKSERVER_CONTEXT.Process(
            target=_run_main, args=(working_directory, arguments, dict(os.environ), output_file.name)
        )
        process.start()
        try:
            process.join(TIMEOUT_SECONDS)
            assert process.exitcode is not None, f"dshsim {arguments} has not exited after {TIMEOUT_SECONDS} s"
        finally:
            process.kill()
        return process.exitcode, Path(output_file.name).read_text()


def _run_main(working_directory, arguments, environment, output_path):
    # The fork server ignores `ImportError`, so an invalid name in `_PRELOADED_MODULES` would silently slow down runs.
    missing_modules = set(_PRELOADED_MODULES) - sys.modules.keys()
    assert not missing_modules, f"the fork server could not import {missing_modules}"
    from dshsim.__main__ import main

    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    output_descriptor = os.open(output_path, os.O_WRONLY | os.O_APPEND)
    for stream in sys.stdout, sys.stderr:
        os.dup2(output_descriptor, stream.fileno())
    sys.argv = ["dshsim", *arguments]
    sys.exit(main())
