"""Tests that the built-in scenarios kill the recorded mutants of the fixture bridge, and that the record is current."""

import random
import subprocess

import pytest
from msgspec.structs import replace

from dshsim.node.installation import find_node
from scripts.mutation.bridge import FIXTURE_ENTRY_PATH, open_bridge
from scripts.mutation.mutants import instrument_module
from scripts.mutation.page import PAGE_PATH, render_page
from scripts.mutation.record import Labels, find_record_errors, list_mutant_ids, read_labels, read_record
from scripts.mutation.runner import MutantRunner
from tests.support.paths import JS_BRIDGE_DIRECTORY

pytestmark = pytest.mark.node

RECORDED_RESULTS = read_record()
# Mutants killed by the watchdog are excluded, because each takes 10 seconds.
KILLED_IDS = sorted(
    mutant_id for mutant_id, result in RECORDED_RESULTS.items() if result.status in ("failed", "load-failure")
)
SAMPLE_IDS = random.Random(0).sample(KILLED_IDS, 40)


@pytest.fixture(scope="module")
def instrumentation():
    return instrument_module(FIXTURE_ENTRY_PATH.read_text())


@pytest.fixture(scope="module")
def bridge():
    with open_bridge() as bridge:
        yield bridge


@pytest.fixture(scope="module")
def runner(bridge, instrumentation):
    return MutantRunner(bridge, instrumentation, RECORDED_RESULTS)


def get_mutant(instrumentation, mutant_id):
    return {mutant.id: mutant for mutant in instrumentation.mutants}[mutant_id]


def test_record_is_up_to_date_and_labels_every_survivor(instrumentation):
    assert list(find_record_errors(instrumentation, RECORDED_RESULTS, read_labels())) == []


def test_mutation_score_is_at_least_90_percent_of_at_least_200_mutants():
    total_count = len(RECORDED_RESULTS) - len(list_mutant_ids(read_labels().equivalent))
    assert total_count >= 200
    assert sum(bool(result.killed_by) for result in RECORDED_RESULTS.values()) / total_count >= 0.9


def test_mutation_page_is_up_to_date():
    assert PAGE_PATH.read_text() == render_page()


@pytest.mark.parametrize("mutant_id", SAMPLE_IDS)
def test_run_mutant_reproduces_recorded_kill(runner, instrumentation, mutant_id):
    assert runner.run_mutant(get_mutant(instrumentation, mutant_id)).killed_by, RECORDED_RESULTS[mutant_id]


def test_record_references_only_cases_of_default_run(bridge):
    assert {result.killed_by for result in RECORDED_RESULTS.values()} - {""} <= bridge.cases.keys()


def test_bridge_cases_match_default_run(bridge, dshsim):
    run = dshsim("run", JS_BRIDGE_DIRECTORY, "-k", "sessions/ or blocks-the-bot", "--jobs=1")
    case_ids = [case_id for case_id in bridge.cases if "sessions/" in case_id or "blocks-the-bot" in case_id]
    assert run.get_case_values("verdict") == dict.fromkeys(case_ids, "passed")


def test_find_record_errors_reports_stale_results_and_missing_or_obsolete_labels(instrumentation):
    stale_results = RECORDED_RESULTS | {KILLED_IDS[0]: replace(RECORDED_RESULTS[KILLED_IDS[0]], source_hash="00000000")}
    [error] = find_record_errors(instrumentation, stale_results, read_labels())
    assert "1 results are missing or stale" in error
    errors = list(find_record_errors(instrumentation, RECORDED_RESULTS, Labels()))
    assert len(errors) == sum(not result.killed_by for result in RECORDED_RESULTS.values())
    obsolete_label = replace(read_labels().survivor[0], mutants=[KILLED_IDS[0]])
    *_, error = find_record_errors(instrumentation, RECORDED_RESULTS, Labels(survivor=[obsolete_label]))
    assert f"{KILLED_IDS[0]} is killed or no longer exists" in error


def test_instrument_module_generates_distinct_valid_javascript(instrumentation):
    sources = [instrumentation.source, *(mutant.source for mutant in instrumentation.mutants)]
    assert len(set(sources)) == len(sources)
    script = "for (const source of fs.readFileSync(0, 'utf8').split('\\0')) new vm.SourceTextModule(source)"
    subprocess.run(
        [find_node(), "--experimental-vm-modules", "-e", script], input="\0".join(sources).encode(), check=True
    )


def test_instrument_module_preserves_mutant_ids_and_operator_precedence():
    source = "export const all = (a, b, c) => a && b && c;\n"
    original_instrumentation, edited_instrumentation = (
        instrument_module(source),
        instrument_module(f"// A comment.\n{source}"),
    )
    assert [mutant.id for mutant in original_instrumentation.mutants] == [
        mutant.id for mutant in edited_instrumentation.mutants
    ]
    assert source.replace("a && b", "(a || b)") in [mutant.source for mutant in original_instrumentation.mutants]
