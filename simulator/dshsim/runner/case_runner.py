"""The pytest plugin that creates the `World` of each test case, runs the case, and attaches its verdict."""

from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from dshsim.errors import NotApplicable
from dshsim.roles.registry import ROLES
from dshsim.runner.case_record import (
    RECORD_ATTRIBUTE,
    attach_case_record,
    decode_case_record,
    encode_case_record,
    get_case_record,
)
from dshsim.runner.cost_model import estimate_case
from dshsim.runner.items import (
    CURRENT_STEP_KEY,
    ESTIMATE_KEY,
    format_case_id,
    get_check_name,
    get_matrix_entry,
    get_scenario,
    get_tags,
)
from dshsim.runner.selection import list_case_keywords
from dshsim.settings import ONLY_VERDICTS_INI_KEY, Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext, WorkerContextRegistry, parse_seed_tag
from dshsim.simulation.world import World
from dshsim.steps.custom import add_result_check
from dshsim.utils.text import escape_control_characters

_WORLD_KEY = pytest.StashKey[World]()


class CaseRunner:
    """A pytest plugin that runs each case, and attaches a `CaseRecord` to the report with its verdict."""

    def __init__(self, settings: Settings) -> None:
        self.worker_contexts = WorkerContextRegistry(ROLES, settings)

    def get_worker_context(self, test: object) -> WorkerContext:
        return self.worker_contexts.get_context_for_tags(get_tags(test)) or self.worker_contexts.main_context

    def describe_subject(self, item: pytest.Item) -> str:
        """Return the name and entry file of the subject that `item` tests, for pytest's summary."""
        worker_context = self.get_worker_context(item)
        plugin_source, display_name = worker_context.source, worker_context.source.display_name
        if not worker_context.settings.plugin:
            return (
                f"no plugin of yours, but the reference subject {display_name} ({plugin_source.defect or 'no defect'})"
            )
        return escape_control_characters(
            "; ".join(
                [
                    f"{display_name} ({plugin_source.entry})",
                    *plugin_source.bundle.describe_stale_builds(plugin_source.directory),
                ]
            )
        )

    def parametrize_test(self, metafunc: pytest.Metafunc) -> None:
        """Parametrize the test of `metafunc` over its hosts and channels."""
        worker_context, tags = self.get_worker_context(metafunc), get_tags(metafunc)
        matrix_entries = (
            [MatrixEntry(worker_context.hosts[0], None)]
            if self.worker_contexts.find_unclaimed_tag(tags)
            else worker_context.list_matrix_entries(tags)
        )
        metafunc.parametrize("dshsim_matrix_entry", matrix_entries, ids=str)

    def open_world(self, item: pytest.Item, matrix_entry: MatrixEntry) -> World:
        """Create the `World` of `item`. Raise `NotApplicable` if the profile does not claim one of its tags."""
        if reason := self.worker_contexts.find_unclaimed_tag(get_tags(item)):
            raise NotApplicable(reason)
        item.stash[_WORLD_KEY] = World(
            self.get_worker_context(item), matrix_entry, get_check_name(item), parse_seed_tag(get_tags(item))
        )
        return item.stash[_WORLD_KEY]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if not (matrix_entry := get_matrix_entry(item)):
            return
        scenario, check_id = get_scenario(item), get_check_name(item)
        item.stash[ESTIMATE_KEY] = estimate_case(self.get_worker_context(item), matrix_entry, scenario, check_id)
        if scenario:
            item.extra_keyword_matches |= list_case_keywords(scenario, format_case_id(check_id, matrix_entry))
        elif isinstance(item, pytest.Function):
            item.obj = add_result_check(item.obj)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not get_matrix_entry(item):
            return None
        if item.config.getini(ONLY_VERDICTS_INI_KEY):
            for report in self._run_case(item, nextitem):
                if get_case_record(report):
                    item.ihook.pytest_runtest_logreport(report=report)
        else:
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in self._run_case(item, nextitem):
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        """Encode the `CaseRecord` as one JSON string. xdist's own encoding would take a tenth of a case's run time."""
        serialized_report = yield
        if serialized_report and RECORD_ATTRIBUTE in serialized_report:
            serialized_report[RECORD_ATTRIBUTE] = encode_case_record(serialized_report[RECORD_ATTRIBUTE])
        return serialized_report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_from_serializable(self, data: dict[str, Any]) -> None:
        if RECORD_ATTRIBUTE in data:
            data[RECORD_ATTRIBUTE] = decode_case_record(data[RECORD_ATTRIBUTE])

    def _run_case(self, item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        subject = self.get_worker_context(item).subject
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not get_matrix_entry(nextitem) or self.get_worker_context(nextitem).subject is not subject:
            subject.restore_patches()
        return reports

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        yield
        if _WORLD_KEY in item.stash:
            item.stash[CURRENT_STEP_KEY] = ""
            item.stash[_WORLD_KEY].finish_case()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        matrix_entry, world = get_matrix_entry(item), item.stash.get(_WORLD_KEY, None)
        if matrix_entry and (call.when == "call" or error):
            attach_case_record(item, report, self.get_worker_context(item), matrix_entry, world, error)
        if call.when == "teardown" and world:
            del item.stash[_WORLD_KEY]
        return report
