"""A pytest plugin that saves the trace of every case. `Results` has too little detail to compare passing cases."""

import hashlib
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest

from dshsim.kernel.trace import TraceCategory
from dshsim.runner.case_record import get_case_record
from dshsim.simulation.world import World
from dshsim.utils.text import sanitize_line

_MAX_TEXT_LENGTH = 400
_STEP_END_INDEXES_KEY = pytest.StashKey[list[int]]()


class TraceEvent(NamedTuple):
    timestamp_ms: int
    lane: TraceCategory
    text: str
    original_length: int
    """The original length of `text` if it is truncated, otherwise 0."""
    step_index: int
    """The number of steps that had passed before the event."""


class CaseTrace(msgspec.Struct, kw_only=True):
    """The sanitized trace of a case, without routine events."""

    events: list[TraceEvent] = []
    passed_step_count: int = 0
    generated_texts: list[str] = []
    """The texts that dshsim generated for this case, longest first."""
    accessed_members: list[str] = []


def build_trace_capture_arguments(directory: Path) -> list[str]:
    return ["-p", __name__, f"--dshsim-trace-directory={directory}"]


def read_case_trace(directory: Path, case_id: str) -> CaseTrace:
    """Return the trace of `case_id` from `directory`, or an empty trace if the case never created a world."""
    path = get_trace_path(directory, case_id)
    return msgspec.json.decode(path.read_bytes(), type=CaseTrace) if path.exists() else CaseTrace()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--dshsim-trace-directory", type=Path)


def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[_STEP_END_INDEXES_KEY] = []


def pytest_bdd_after_step(request: pytest.FixtureRequest) -> None:
    request.node.stash[_STEP_END_INDEXES_KEY].append(len(request.getfixturevalue("world").kernel.trace.entries))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    world = (getattr(item, "funcargs", None) or {}).get("world")
    if isinstance(world, World) and (record := get_case_record(report)):
        case_trace = _build_case_trace(world, item.stash[_STEP_END_INDEXES_KEY])
        get_trace_path(item.config.option.dshsim_trace_directory, record.result.id).write_bytes(
            msgspec.json.encode(case_trace)
        )
    return report


def _build_case_trace(world: World, step_end_indexes: list[int]) -> CaseTrace:
    trace, secrets = world.kernel.trace, world.secrets
    events = [
        TraceEvent(
            timestamp_ms,
            lane,
            sanitize_line(text, _MAX_TEXT_LENGTH, secrets),
            len(text) if len(text) > _MAX_TEXT_LENGTH else 0,
            step_index,
        )
        for step_index, (start_index, end_index) in enumerate(
            zip([0, *step_end_indexes], [*step_end_indexes, None], strict=True)
        )
        for timestamp_ms, lane, text, _, is_routine in trace.entries[start_index:end_index]
        if not is_routine
    ]
    generated_texts = {
        sanitize_line(text, _MAX_TEXT_LENGTH, secrets)
        for request in world.requests
        for text in (
            request.text,
            *request.reply_texts,
            *(
                question_text
                for question in request.questions
                for question_text in (question.question, *question.options)
            ),
        )
    }
    return CaseTrace(
        events=events,
        passed_step_count=len(step_end_indexes),
        generated_texts=sorted(filter(None, generated_texts), key=lambda text: (-len(text), text)),
        accessed_members=[
            sanitize_line(member_name, _MAX_TEXT_LENGTH, secrets) for member_name in trace.accessed_names
        ],
    )


def get_trace_path(directory: Path, case_id: str) -> Path:
    return directory / hashlib.sha256(case_id.encode()).hexdigest()
