"""The typed record of a finished case, which a pytest report carries from a worker to the controller."""

import functools
import json
import traceback
from pathlib import Path

import msgspec
import pytest

from dshsim.baseline.symptoms import compute_symptom
from dshsim.baseline.update import format_relative_path
from dshsim.errors import DshsimError, SubjectFault, UsageError
from dshsim.host.registry import append_real_host_hint
from dshsim.reporting.gate_messages import explain_case
from dshsim.results.model import CaseResult, FailureSignature, classify_finding, compute_verdict
from dshsim.roles.registry import ROLES
from dshsim.runner.items import (
    CURRENT_STEP_KEY,
    ESTIMATE_KEY,
    format_rerun_command,
    get_case_id,
    get_scenario,
    get_tags,
)
from dshsim.runner.transcript_builder import TranscriptBuilder
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.outcome import CaseOutcome, ChainLink, Criterion
from dshsim.simulation.worker_context import WorkerContext, parse_role_tag
from dshsim.simulation.world import World
from dshsim.utils.compact_json import encode_compact_json
from dshsim.utils.redaction import redact_text
from dshsim.utils.text import escape_control_characters, sanitize_text

RECORD_ATTRIBUTE = "dshsim_record"
"""The attribute of a `pytest.TestReport` that holds the `CaseRecord`."""


class CaseRecord(msgspec.Struct, kw_only=True):
    """The result of a case, with the data that the controller needs and results.json does not store."""

    result: CaseResult
    group_key: str
    """A key that is equal for the cases that differ only in their host."""
    accessed_members: list[str]
    estimated_seconds: float
    full_trace: str | None = None
    """The content of the trace file of a failed case, until the controller has written it."""


def get_case_record(report: pytest.TestReport) -> CaseRecord | None:
    """Return the record of `report`, or None if `report` does not have the verdict of a case."""
    return getattr(report, RECORD_ATTRIBUTE, None)


def encode_case_record(record: CaseRecord) -> str:
    """Return `record` as ASCII JSON, which unlike msgspec's UTF-8 can hold a lone surrogate."""
    return encode_compact_json(msgspec.to_builtins(record))


def decode_case_record(text: str) -> CaseRecord:
    return msgspec.convert(json.loads(text), CaseRecord)


def attach_case_record(
    item: pytest.Item,
    report: pytest.TestReport,
    worker_context: WorkerContext,
    matrix_entry: MatrixEntry,
    world: World | None,
    error: BaseException | None,
) -> None:
    """Attach the `CaseRecord` of `item` to `report`, and replace pytest's failure text with dshsim's explanation."""
    secrets = world.secrets if world else frozenset()
    case = _build_case_result(item, report, worker_context, matrix_entry, world, error, secrets)
    record = CaseRecord(
        result=case,
        group_key=f"{matrix_entry.channel}:{case.id.replace(str(matrix_entry), '')}",
        accessed_members=list(world.kernel.trace.accessed_names) if world else [],
        estimated_seconds=item.stash[ESTIMATE_KEY].apply_isolation(worker_context.settings.isolate).seconds,
    )
    step_text = item.stash.get(CURRENT_STEP_KEY, "")
    rerun_command = escape_control_characters(format_rerun_command(item, matrix_entry, worker_context.settings))
    if world and item.config.option.dshsim_out:
        case.story = TranscriptBuilder(world, secrets).build_transcript(has_failed=case.has_failed, step=step_text)
        case.story.repeat = rerun_command
    if case.verdict == "not-applicable":
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, f"not applicable: {case.message}")
    elif error and world and not report.skipped:
        transcript_builder = TranscriptBuilder(world, secrets)
        case.evidence = transcript_builder.build_evidence()
        case.evidence.step, case.evidence.repeat = sanitize_text(step_text, secrets), rerun_command
        if item.config.option.dshsim_out:
            record.full_trace = transcript_builder.format_full_trace()
        _add_explanation(report, case, error, secrets)
    report.sections = [(title, redact_text(content, secrets)) for title, content in report.sections]
    if error and case.has_failed:
        case.failure = _build_failure_signature(item, world, error, case.host, secrets)
        if item.config.option.dshsim_baseline and world and report.when == "call" and case.verdict == "failed":
            case.failure.violated_checks = world.find_violated_checks()
    setattr(report, RECORD_ATTRIBUTE, record)


def _add_explanation(
    report: pytest.TestReport, case: CaseResult, error: BaseException, secrets: frozenset[str]
) -> None:
    if isinstance(error, DshsimError):
        report.longrepr = f"{case.verdict}: {explain_case(case)}"
        return
    if (redacted_text := redact_text(report.longreprtext, secrets)) != report.longreprtext:
        report.longrepr = redacted_text
    report.sections.append(("dshsim", explain_case(case)))


def _build_case_result(
    item: pytest.Item,
    report: pytest.TestReport,
    worker_context: WorkerContext,
    matrix_entry: MatrixEntry,
    world: World | None,
    error: BaseException | None,
    secrets: frozenset[str],
) -> CaseResult:
    scenario, tags = get_scenario(item), get_tags(item)
    outcome = world.outcome if world else CaseOutcome()
    half_pass_reason = error is None and outcome.half_pass_reason
    sanitize_case_text = functools.partial(sanitize_text, secrets=secrets)
    case_id, is_representative = get_case_id(item), worker_context.is_host_representative(tags, matrix_entry)
    return CaseResult(
        id=escape_control_characters(case_id),
        title=escape_control_characters(scenario.template.name if scenario else item.name),
        feature=escape_control_characters(scenario.template.feature.name or "") if scenario else "",
        requirements=scenario.requirements if scenario else [],
        role=parse_role_tag(ROLES, tags),
        host=matrix_entry.host,
        host_version=world.host.real_version if world else None,
        host_is_representative=is_representative,
        host_is_explicit=is_representative != worker_context.is_single_host_by_default(tags, matrix_entry),
        channel=matrix_entry.channel,
        verdict="half-passed" if half_pass_reason else compute_verdict(error),
        message=sanitize_case_text(half_pass_reason or _format_error_message(error, matrix_entry.host)),
        finding=classify_finding(error, tags),
        measured=list(map(sanitize_case_text, outcome.measurements)),
        criteria=[
            Criterion(
                criterion.name,
                criterion.status,
                sanitize_case_text(criterion.reason),
                list(map(sanitize_case_text, criterion.evidence)),
            )
            for criterion in outcome.criteria
        ],
        chain=[
            ChainLink(
                sanitize_case_text(link.old_session), sanitize_case_text(link.new_session), float(link.at_seconds)
            )
            for link in outcome.chain
        ],
        virtual_seconds=float(world.now) if world else 0.0,
        wall_seconds=round(float(report.duration), 4),
        trace_digest=world.kernel.trace.compute_digest(worker_context.temporary_directories.root) if world else "",
        stand_ins=list(worker_context.subject.stubbed_modules),
        bad_input=isinstance(error, UsageError),
        plugin_started=_has_plugin_started(world),
        request_reached_agent=_has_request_reached_agent(world),
        source=None
        if scenario and scenario.is_built_in
        else format_relative_path(item.path, item.config.invocation_params.dir),
    )


def _build_failure_signature(
    item: pytest.Item, world: World | None, error: BaseException, host: str, secrets: frozenset[str]
) -> FailureSignature:
    frames = [] if get_scenario(item) and isinstance(error, DshsimError) else traceback.extract_tb(error.__traceback__)
    if get_scenario(item):
        # Omit the file and line number, which change when another scenario is edited.
        step_text = item.stash.get(CURRENT_STEP_KEY, "").partition(f"{item.path.name}:")[2].partition(": ")[2]
        execution_count = (
            sum(entry.category == "step" and entry.text == step_text for entry in world.kernel.trace.entries)
            if world
            else 1
        )
        step_text += f" (time {execution_count})" * (execution_count > 1)
    else:
        step_text = next((frame.line or "" for frame in frames if Path(frame.filename) == item.path), "")
    if isinstance(error, DshsimError):
        # Do not use the case's message: its redaction may alter quoted text that only resembles a credential.
        symptom = compute_symptom(append_real_host_hint(error, host), world.requests if world else (), secrets)
    else:
        # The values in a test's own assertion may be randomly generated, but its source line is stable.
        symptom = f"{type(error).__name__} at: {frames[-1].line}"
    step_text, symptom = (" ".join(sanitize_text(text, secrets).split()) for text in (step_text, symptom))
    return FailureSignature(step=step_text, symptom=symptom or type(error).__name__)


def _has_plugin_started(world: World | None) -> bool | None:
    """Return whether the plugin in `world` started, or None if no start was attempted.

    A bot that crashes or hangs before the first request counts as not started.
    """
    if not (world and world.lifecycle.is_started):
        return None
    has_crashed = world.has_bot and isinstance(world.kernel.halt_error, SubjectFault)
    return False if has_crashed and not (world.requests or world.turns) else world.has_plugin_started


def _has_request_reached_agent(world: World | None) -> bool | None:
    requests = [request for user in world.users.values() for request in user.requests] if world else []
    return any(request.turn for request in requests) if requests else None


def _format_error_message(error: BaseException | None, host: str) -> str:
    if error is None or isinstance(error, DshsimError):
        return append_real_host_hint(error, host) if error else ""
    # The error was raised by the user's own test or step.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, AssertionError):
        text = str(error) or frame.line or text
    return f"{text}\n    at {frame.name} ({frame.filename}:{frame.lineno})"
