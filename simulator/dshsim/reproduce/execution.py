"""Runs the cases of a reproduction with its defect, and again without it."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.host.registry import is_real_host
from dshsim.reporting.output.directory import RUN_FILE_NAMES, OutputDirectory, invalidate_earlier_results
from dshsim.reproduce.attempt import ReproductionAttempt
from dshsim.reproduce.bug_report import get_bug_report_name
from dshsim.reproduce.reproductions import (
    REAL_WATCHDOG_TIMEOUT_SECONDS,
    REPRODUCTIONS_DIRECTORY,
    Reproduction,
    build_pytest_selection,
    find_reproductions,
)
from dshsim.runner.launcher import run_features
from dshsim.settings import Settings

_FIXED_RUN_DIRECTORY = "fixed"
"""The subdirectory for the run without the defect."""


@dataclass(frozen=True)
class ReproductionRequest:
    name: str
    hosts: list[str]
    """The hosts to run on, or empty for the hosts that the reproduction lists."""
    plugin: Path | None
    """A real plugin to run in place of the reference subject."""
    is_fixed: bool
    language: str
    output_directory: Path


def run_reproduction(request: ReproductionRequest, stream: TextIO) -> ReproductionAttempt:
    """Run the reproduction that `request` names, and print its summary and verdicts to `stream`."""
    reproductions_by_name = find_reproductions()
    for directory in request.output_directory, request.output_directory / _FIXED_RUN_DIRECTORY:
        invalidate_earlier_results(directory)
    if request.name not in reproductions_by_name:
        raise create_unknown_name_error("reproduction", request.name, reproductions_by_name)
    with OutputDirectory(request.output_directory) as output:
        file_names = [get_bug_report_name(request.language)]
        if not (request.is_fixed or request.plugin):
            file_names += [f"{_FIXED_RUN_DIRECTORY}/{file_name}" for file_name in RUN_FILE_NAMES]
        output.begin_run(file_names)
    run_attempt = _run_with_plugin if request.plugin else _run_with_defect
    return run_attempt(reproductions_by_name[request.name], request, stream)


def _run_with_defect(reproduction: Reproduction, request: ReproductionRequest, stream: TextIO) -> ReproductionAttempt:
    name, requested_hosts, directory = request.name, request.hosts, REPRODUCTIONS_DIRECTORY / request.name
    hosts = requested_hosts or [*reproduction.passes_on, *reproduction.fails_on]
    fixable_hosts = [host for host in hosts if not (reproduction.is_in_dsh and is_real_host(host))]
    if request.is_fixed and fixable_hosts != hosts:
        raise UsageError(
            f"{name} is a bug of DSH, and --fixed cannot change a real host. Leave out --fixed or that --host."
        )
    print(reproduction.summary, end="\n\n", file=stream, flush=True)
    settings, pytest_options = (
        reproduction.build_settings(directory, hosts, is_fixed=request.is_fixed),
        build_pytest_selection(directory),
    )
    results = run_features([directory], settings, request.output_directory, stream, pytest_options, is_gate=False)
    if request.is_fixed or not fixable_hosts:
        return ReproductionAttempt(name, reproduction, requested_hosts, results, is_fixed=request.is_fixed)
    settings = reproduction.build_settings(directory, fixable_hosts, is_fixed=True)
    fixed_results = run_features(
        [directory],
        settings,
        request.output_directory / _FIXED_RUN_DIRECTORY,
        io.StringIO(),
        pytest_options,
        is_gate=False,
    )
    return ReproductionAttempt(name, reproduction, requested_hosts, results, fixed_results=fixed_results)


def _run_with_plugin(reproduction: Reproduction, request: ReproductionRequest, stream: TextIO) -> ReproductionAttempt:
    """Run `request.plugin` once and unmodified, by default on the first host in `reproduction.fails_on`."""
    if reproduction.is_in_dsh:
        raise UsageError(f"{request.name} is a bug of DSH, so it takes no plugin. Leave out {request.plugin}.")
    if request.is_fixed:
        raise UsageError("--fixed cannot change a real plugin. Leave it out, and pass the plugin's fixed revision.")
    directory, hosts = REPRODUCTIONS_DIRECTORY / request.name, request.hosts or reproduction.fails_on[:1]
    print(reproduction.summary, end="\n\n", file=stream, flush=True)
    settings = Settings(plugin=request.plugin, host=hosts, watchdog=REAL_WATCHDOG_TIMEOUT_SECONDS)
    results = run_features(
        [directory], settings, request.output_directory, stream, build_pytest_selection(directory), is_gate=False
    )
    return ReproductionAttempt(request.name, reproduction, hosts, results, has_real_plugin=True)
