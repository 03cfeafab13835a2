"""Estimates the run time of a case, for shards, scheduling, the worker count and the time left.

An estimate depends only on the scenario, the profile and the kinds of host and subject, so that every machine computes
the same shards. The constants describe a large plugin. Only their ratios matter, except for the worker count.
"""

import functools
import re
from typing import NamedTuple

from dshsim.host.registry import is_real_host
from dshsim.kernel.kernel import DEADLINE_DAYS
from dshsim.runner.features import SCRIPT_STEP_PREFIXES, Scenario
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.steps.fields import FIELDS, QUOTED_PATTERN
from dshsim.steps.phrases import is_chinese
lazy from dshsim.steps.chinese.fields import FIELDS as CHINESE_FIELDS


class _CostRates(NamedTuple):
    """The real seconds for each unit of work."""

    case: float
    process_start: float
    chat_turn_second: float
    """One virtual second of a turn that a bot follows, typically by polling."""
    other_second: float
    """Any other virtual second."""


_PYTHON_RATES = _CostRates(case=0.025, process_start=0.05, chat_turn_second=0.0001, other_second=0.00001)
_NODE_RATES = _CostRates(case=0.2, process_start=1.0, chat_turn_second=0.001, other_second=0.00004)
_REAL_HOST_RATES = _CostRates(case=3.0, process_start=4.5, chat_turn_second=0.005, other_second=0.0002)
_MAX_VIRTUAL_SECONDS = DEADLINE_DAYS * 86_400
_RESTART_PATTERN = re.compile("host restarts|宿主重启")


class CaseEstimate(NamedTuple):
    seconds: float
    """The run time in a process that has already run a case with the same `process_key`."""
    process_key: str
    """A key that is equal for the cases that can share a process."""
    process_start_seconds: float
    """The additional time after a case with another `process_key`."""

    def apply_isolation(self, is_isolated: bool) -> CaseEstimate:
        """Return the estimate for a run in which, if `is_isolated` is true, each case starts its own process."""
        return CaseEstimate(self.seconds + self.process_start_seconds, "", 0) if is_isolated else self


class _Workload(NamedTuple):
    virtual_seconds: float = 0
    restart_count: int = 0
    has_script: bool = False


def estimate_case(
    worker_context: WorkerContext, matrix_entry: MatrixEntry, scenario: Scenario | None, check_id: str
) -> CaseEstimate:
    """Estimate the check `check_id` of `scenario` on `matrix_entry`. `scenario` is None for a Python test."""
    source, (host, channel) = worker_context.source, matrix_entry
    rates = _REAL_HOST_RATES if is_real_host(host) else _PYTHON_RATES if source.entry.suffix == ".py" else _NODE_RATES
    workload = _analyze_steps(scenario.step_texts_by_check_id[check_id]) if scenario else _Workload()
    second_rate = rates.chat_turn_second if channel and workload.has_script else rates.other_second
    # A Node process is replaced when the environment variables change.
    has_host_env = any(section.env for section in source.profile.hosts.values())
    has_channel_env = channel in source.profile.channels and source.profile.channels[channel].env
    return CaseEstimate(
        rates.case + workload.virtual_seconds * second_rate + workload.restart_count * rates.process_start,
        f"{source.name} {host if is_real_host(host) or has_host_env else ''} {channel if has_channel_env else ''}",
        rates.process_start,
    )


@functools.cache
def _analyze_steps(step_texts: tuple[str, ...]) -> _Workload:
    """Return the workload of `step_texts`. The durations of the model's script overlap those of the other steps."""
    script_texts = [text for text in step_texts if text.startswith(SCRIPT_STEP_PREFIXES)]
    other_texts = [text for text in step_texts if not text.startswith(SCRIPT_STEP_PREFIXES)]
    return _Workload(
        max(_sum_durations(script_texts), _sum_durations(other_texts)),
        sum(bool(_RESTART_PATTERN.search(text)) for text in other_texts),
        bool(script_texts),
    )


def _sum_durations(step_texts: list[str]) -> float:
    """Return the sum of the durations in `step_texts`, except those in quotes."""
    text = re.sub(f'"{QUOTED_PATTERN}"', "", "\n".join(step_texts)).lower()
    duration_fields = [FIELDS["duration"], CHINESE_FIELDS["duration"]] if is_chinese(text) else [FIELDS["duration"]]
    durations = (field.parse(match[0]) for field in duration_fields for match in re.finditer(field.pattern, text))
    return min(sum(duration for duration in durations if isinstance(duration, float)), _MAX_VIRTUAL_SECONDS)
