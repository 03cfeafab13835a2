"""A pytest plugin that selects a shard or the last failed cases, and marks the failures in the baseline as expected."""

from collections.abc import Generator

import msgspec
import pytest

from dshsim.baseline.evaluation import evaluate_case
from dshsim.reporting.gate import open_baseline
from dshsim.results.last_failed import read_failed_ids
from dshsim.results.model import Shard, SubjectInfo, extract_check_id
from dshsim.results.shards import PlannedCase, assign_shards, compute_plan_digest
from dshsim.runner.case_record import get_case_record
from dshsim.runner.items import ESTIMATE_KEY, get_case_id, get_matrix_entry
from dshsim.settings import LAST_FAILED_INI_KEY, GateSettings
from dshsim.utils.text import escape_control_characters

_SHARD_OUTPUT_KEY = "dshsim_shard"


class GatePlugin:
    def __init__(self, settings: GateSettings, subject: SubjectInfo) -> None:
        self.settings = settings
        self.baseline = open_baseline(settings, subject)
        self.shard: Shard | None = None
        self._subject_name = subject.name

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if config.getini(LAST_FAILED_INI_KEY) and config.option.dshsim_out:
            failed_ids = read_failed_ids(config.option.dshsim_out, self._subject_name)
            items[:] = [item for item in items if escape_control_characters(get_case_id(item)) in failed_ids]
        if self.settings.shard:
            self._select_shard(config, items, *self.settings.shard)

    def _select_shard(
        self, config: pytest.Config, items: list[pytest.Item], shard_index: int, shard_count: int
    ) -> None:
        planned_cases = {
            item: PlannedCase(
                case_id := get_case_id(item),
                extract_check_id(case_id, *matrix_entry),
                matrix_entry.channel,
                item.stash[ESTIMATE_KEY].seconds,
            )
            for item in items
            if (matrix_entry := get_matrix_entry(item))
        }
        shard_indices_by_case_id = assign_shards(planned_cases.values(), shard_count)
        deselected_items = {
            item for item, case in planned_cases.items() if shard_indices_by_case_id[case.id] != shard_index
        }
        config.hook.pytest_deselected(items=list(deselected_items))
        items[:] = [item for item in items if item not in deselected_items]
        self.shard = Shard(
            index=shard_index,
            count=shard_count,
            total=len(planned_cases),
            plan=compute_plan_digest(planned_cases.values()),
        )
        getattr(config, "workeroutput", {})[_SHARD_OUTPUT_KEY] = msgspec.to_builtins(self.shard)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        """Read the shard from the worker output of `node`, because under xdist only the workers collect."""
        if serialized_shard := getattr(node, "workeroutput", {}).get(_SHARD_OUTPUT_KEY):
            self.shard = msgspec.convert(serialized_shard, Shard)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """Mark `report` as xfail if its case is a known failure."""
        record = get_case_record(report)
        if self.baseline and record and record.result.failure:
            case = record.result
            evaluate_case(case, self.baseline)
            if case.known and not case.known.differs:
                _mark_expected_failure(report, case.known.reason)
            elif self.settings.update_baseline and not case.bad_input:
                _mark_expected_failure(report, "to be written into the baseline")
        return (yield)


def _mark_expected_failure(report: pytest.TestReport, reason: str) -> None:
    if report.failed:
        report.outcome, report.wasxfail = "skipped", reason
