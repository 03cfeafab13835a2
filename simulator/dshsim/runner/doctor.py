"""The check of `dshsim doctor`: whether a plugin loads, activates and connects on one host and channel."""

import contextlib
from dataclasses import dataclass

from dshsim.errors import CouldNotRun, SubjectFault
from dshsim.host.registry import append_real_host_hint
from dshsim.results.model import FailureEvidence, Verdict, compute_verdict
from dshsim.runner.transcript_builder import TranscriptBuilder
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from dshsim.utils.text import sanitize_text

_OBSERVATION_SECONDS = 60


@dataclass(frozen=True)
class Diagnosis:
    matrix_entry: MatrixEntry
    host_version: str | None
    verdict: Verdict
    error_message: str
    """Empty if the verdict is "passed"."""
    evidence: FailureEvidence


def diagnose_plugin(worker_context: WorkerContext, matrix_entry: MatrixEntry) -> Diagnosis:
    """Run the plugin of `worker_context` for a virtual minute on `matrix_entry`."""
    with contextlib.closing(World(worker_context, matrix_entry)) as world:
        error = _observe_plugin(world, worker_context)
        secrets = world.secrets
        error_message = sanitize_text(append_real_host_hint(error, matrix_entry.host), secrets) if error else ""
        evidence = TranscriptBuilder(world, secrets).build_evidence()
        return Diagnosis(matrix_entry, world.host.real_version, compute_verdict(error), error_message, evidence)


def _observe_plugin(world: World, worker_context: WorkerContext) -> SubjectFault | CouldNotRun | None:
    try:
        world.wait(_OBSERVATION_SECONDS)
        if missing_services := worker_context.subject.list_missing_services():
            world.kernel.trace.add_note(
                f"A part of the plugin waits on {', '.join(missing_services)}, which this host lacks."
            )
        world.finish_case()
    except (SubjectFault, CouldNotRun) as error:
        return error
    return None
