"""Tests of the results schema, shard assignment and the merging of results."""

import json
from collections import Counter
from pathlib import Path

import jsonschema
import msgspec
import pytest

from dshsim.channels import CHANNELS
from dshsim.cli import main
from dshsim.errors import UsageError
from dshsim.results.model import Results, Shard
from dshsim.results.shards import PlannedCase, assign_shards
from scripts.results_schema import build_json_schema
from tests.support.gate import TYPED_OPTION_CHECK, build_case, build_results
from tests.support.paths import REPOSITORY_ROOT


def test_published_schema_matches_the_model():
    published_schema = json.loads((REPOSITORY_ROOT / "docs/results.schema.json").read_bytes())
    assert published_schema == build_json_schema(), "Run: python -m scripts.results_schema > docs/results.schema.json"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(msgspec.to_builtins(build_results(build_case(verdict="fine"))), published_schema)


@pytest.mark.parametrize(
    ("results_json", "expected_message"),
    [('{"format": 2, "cases": 0}', "Upgrade dshsim"), ('{"format": 1, "ca', "not the results")],
)
def test_unreadable_results_raise_usage_error(tmp_path, results_json, expected_message):
    (tmp_path / "results.json").write_text(results_json)
    with pytest.raises(UsageError, match=expected_message):
        Results.read(tmp_path)


@pytest.mark.parametrize("shard_count", [2, 3, 9])
def test_shards_are_stable_and_balanced_and_keep_hosts_together(shard_count):
    planned_cases = [
        PlannedCase(f"{index}[{host}-{channel}]", str(index), channel, 0.1)
        for index in range(60)
        for channel in CHANNELS
        for host in "ab"
    ]
    shard_by_case_id = assign_shards(planned_cases, shard_count)
    assert shard_by_case_id == assign_shards(reversed(planned_cases), shard_count)
    assert set(Counter(shard_by_case_id.values()).values()) == {len(planned_cases) // shard_count}
    assert all(shard_by_case_id[case.id] == shard_by_case_id[case.id.replace("[a-", "[b-")] for case in planned_cases)
    assert len({shard_by_case_id[case.id] for case in planned_cases if case.channel == "whatsapp"}) == shard_count


@pytest.mark.parametrize("shard_count", [2, 3, 5])
def test_shards_are_balanced_by_estimated_time(shard_count):
    case_seconds = [27, 5.7, *[4.2] * 18, *[0.2] * 700]
    planned_cases = [PlannedCase(str(index), str(index), None, seconds) for index, seconds in enumerate(case_seconds)]
    shard_by_case_id, seconds_by_shard = assign_shards(planned_cases, shard_count), Counter()
    assert shard_by_case_id == assign_shards(reversed(planned_cases), shard_count)
    for case in planned_cases:
        seconds_by_shard[shard_by_case_id[case.id]] += case.estimated_seconds
    assert len(seconds_by_shard) == shard_count
    assert max(seconds_by_shard.values()) - min(seconds_by_shard.values()) < 0.21


def build_shard(shard_index, plan="p", total=2, **fields):
    case = build_case(verdict="passed", channel=CHANNELS[shard_index])
    return build_results(case, shard=Shard(index=shard_index, count=2, total=total, plan=plan), **fields)


@pytest.mark.parametrize(
    ("partial_results", "exit_code", "expected_message"),
    [
        ([build_shard(1), build_shard(2)], 0, "2 passed"),
        ([build_shard(1), build_shard(2), build_results(build_case(TYPED_OPTION_CHECK, "passed"))], 0, "3 passed"),
        ([build_shard(1)], 3, "shard 2/2"),
        ([build_shard(1), build_shard(2, plan="q")], 3, "different options"),
        ([build_shard(1), build_shard(2, complete=False)], 3, "was interrupted"),
        ([build_shard(1, total=3), build_shard(2, total=3)], 3, "2 of their 3 cases"),
        ([build_shard(1), build_shard(1)], 2, "Specify each shard or run once"),
        ([build_shard(1), build_shard(2, name="other")], 2, "its plugin is other"),
        ([build_shard(1), build_shard(2, version="1.1")], 2, "version is 1.1"),
        ([build_shard(1), build_shard(2, dshsim_version="2")], 2, "version of dshsim is 2"),
        ([build_shard(1), build_shard(2, seed=1)], 2, "its seed is 1"),
    ],
)
def test_merge_passes_only_for_a_complete_consistent_run(gate, partial_results, exit_code, expected_message):
    assert gate.merge(*partial_results) == exit_code
    assert expected_message in gate.output
    if exit_code != 2:
        assert gate.merge(gate.results) == gate.results.exit_status == exit_code
        assert ("<error" in Path("reports/junit.xml").read_text("utf-8")) == bool(exit_code)


def test_merge_rejects_results_in_both_a_directory_and_its_subdirectories(gate, capsys):
    Path("reports/1").mkdir(parents=True)
    build_results(build_case()).write(Path("reports/1"))
    assert gate.merge(build_results(build_case(verdict="passed"))) == 0
    assert main(["merge", "reports"]) == 2
    assert "both in itself and in its subdirectories" in capsys.readouterr().err


@pytest.mark.parametrize("shard_option", ["0/2", "3/2", "2", "1/999"])
def test_invalid_shard_option_is_rejected(shard_option, capsys):
    with pytest.raises(SystemExit):
        main(["run", f"--shard={shard_option}"])
    assert "is not I/N" in capsys.readouterr().err
