"""Backward compatibility with stored files. Each file in released/ was written by the version in its path."""

import json
import re
import shutil
import tomllib

import jsonschema
import msgspec
import pytest

from dshsim.acceptance.ledger import read_ledger, summarize_ledger
from dshsim.cli import main
from dshsim.results.model import Results
from scripts.results_schema import build_json_schema
from tests.support.paths import TESTS_DIRECTORY
from tests.support.reporting import render_reports

RELEASED_DIRECTORY = TESTS_DIRECTORY / "released"
BASELINE_PATHS = sorted(RELEASED_DIRECTORY.glob("*/baselines/*.txt"))
# These baselines quote the plugin's log, which releases after 0.4.0 do not use to evaluate hand-over criteria.
OUTDATED_BASELINE_NAMES = "old-turn-not-stopped", "ritual-timeout-aborts"
# The hand-over run exits with code 3 because none of its cases passed.
EXIT_CODE_BY_ROLE = {"chat": 0, "hand-over": 3, "mcp": 0, "resume": 0}


@pytest.fixture
def stored_directory(request, tmp_path, monkeypatch):
    """The working directory, which holds a copy of the files of version `request.param`."""
    shutil.copytree(RELEASED_DIRECTORY / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    return tmp_path


def parametrize_versions(*versions):
    return pytest.mark.parametrize("stored_directory", versions, indirect=True)


def parse_baseline_entries(baseline_path):
    """Return `(check, host, channel)` for each `on:` line in `baseline_path`, without using the reader under test."""
    return [
        (block.partition("\n")[0], host, channel)
        for block in baseline_path.read_text().split("\ncheck: ")[1:]
        for host, channel in re.findall(r"^  on: (\S+)(?: (?!only$)(\S+))?(?: only)?$", block, re.MULTILINE)
    ]


def assert_failures_accepted(command_result, known_failure_count):
    """Assert that `command_result` has only known failures. Otherwise an upgrade would fail a user's gate."""
    results = Results.read(command_result.working_directory / "reports")
    assert (results.verdict_counts, results.gate.stale) == ({"known-failure": known_failure_count}, []), (
        command_result.output
    )
    # Only the baseline's cases were selected.
    assert (command_result.exit_code, "nothing passed" in command_result.output) == (3, True), command_result.output


def is_subset(old_value, new_value):
    if isinstance(old_value, dict):
        return all(is_subset(value, new_value[key]) for key, value in old_value.items())
    return (
        len(old_value) == len(new_value) and all(map(is_subset, old_value, new_value, strict=False))
        if isinstance(old_value, list)
        else old_value == new_value
    )


@pytest.mark.parametrize(
    ("relative_path", "exit_code"),
    [
        ("results-0.2.0.json", 1),
        ("results-0.3.0-gate.json", 1),
        ("results-0.3.0-hand-over.json", 0),
        *((f"results-0.4.0-{role}.json", exit_code) for role, exit_code in EXIT_CODE_BY_ROLE.items()),
        ("0.5.0/reports/results.json", 0),
        ("0.6.0/reports/results.json", 3),
        ("0.7.0/reports/results.json", 3),
    ],
)
def test_results_round_trip_without_loss(tmp_path, relative_path, exit_code):
    results_path = RELEASED_DIRECTORY / relative_path
    Results.read(results_path).write(tmp_path)
    old_json, new_json = (json.loads(json_path.read_bytes()) for json_path in (results_path, tmp_path / "results.json"))
    jsonschema.Draft202012Validator(build_json_schema()).validate(old_json)
    old_json.get("gate", {}).pop("exit_status", None)
    assert is_subset(old_json, new_json)
    assert new_json["gate"]["exit_status"] == exit_code


@parametrize_versions("0.3.0")
def test_baseline_gives_the_stored_verdicts(stored_directory):
    results_path = RELEASED_DIRECTORY / "results-0.3.0-gate.json"
    assert main(["merge", str(results_path), "--baseline=baseline.txt"]) == 1
    old_results, new_results = Results.read(results_path), Results.read(stored_directory / "reports")
    assert new_results.verdict_counts == {"known-failure": 1, "passed": 1}
    assert ([case.known for case in new_results.cases], new_results.gate.stale) == (
        [case.known for case in old_results.cases],
        old_results.gate.stale,
    )


@parametrize_versions("0.7.0")
def test_shards_merge_into_a_complete_run(stored_directory):
    assert main(["merge", "shards/1", "shards/2"]) == 0
    assert Results.read(stored_directory / "reports").verdict_counts == {"passed": 4}
    assert main(["merge", "shards/1", "--out=partial"]) == 3


@parametrize_versions("0.4.0")
@pytest.mark.parametrize("role", EXIT_CODE_BY_ROLE)
def test_baseline_accepts_the_stored_failures_of_its_run(stored_directory, role):
    results_path = RELEASED_DIRECTORY / f"results-0.4.0-{role}.json"
    old_results = Results.read(results_path)
    assert (
        main(["merge", str(results_path), f"--baseline=baselines/{old_results.subject.defect}.txt"])
        == EXIT_CODE_BY_ROLE[role]
    )
    assert Results.read(stored_directory / "reports").verdict_counts == old_results.verdict_counts
    assert {case.role for case in old_results.cases} == {role}
    assert all(old_results.subject.defect in text for text in render_reports(stored_directory / "reports").values())


@pytest.mark.parametrize("baseline", BASELINE_PATHS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_baseline_accepts_its_failures_in_a_new_run(dshsim, baseline):
    """The stem of `baseline` is the name of the defect for which it was written."""
    baseline_entries = parse_baseline_entries(baseline)
    case_ids = [f"{check}[{host}{channel and f'-{channel}'}]" for check, host, channel in baseline_entries]
    matrix_options = {f"--host={host}" for _, host, _ in baseline_entries} | {
        f"--channel={channel}" for *_, channel in baseline_entries if channel
    }
    command_result = dshsim(
        "run", f"--defect={baseline.stem}", *sorted(matrix_options), "-k", " or ".join(case_ids), "--baseline", baseline
    )
    if baseline.stem in OUTDATED_BASELINE_NAMES:
        assert (command_result.exit_code, len(command_result.results["cases"])) == (1, len(baseline_entries))
        assert "This case is in the baseline, but its entry accepts" in command_result.output
        assert "run again with --update-baseline" in command_result.output
    else:
        assert_failures_accepted(command_result, len(baseline_entries))


def test_baseline_of_one_host_scenarios_accepts_them_on_the_default_hosts(dshsim):
    """Version 0.4.0 ran the single-host scenarios on `api-proxy`, which is no longer the first default host."""
    baseline_path = RELEASED_DIRECTORY / "0.4.0" / "baselines" / "no-retry.txt"
    check_ids = [check_id for check_id, _, _ in parse_baseline_entries(baseline_path)]
    command_result = dshsim(
        "run", "--defect=no-retry", "--channel=telegram", "-k", " or ".join(check_ids), "--baseline", baseline_path
    )
    assert_failures_accepted(command_result, len(check_ids))


@parametrize_versions("0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0")
def test_ledger_keeps_every_key_and_renders(stored_directory):
    ledger_directory = stored_directory / "acceptance"
    entry_tables = [
        entry_table
        for ledger_path in sorted(ledger_directory.glob("*.toml"))
        for entry_table in tomllib.loads(ledger_path.read_text())["entry"]
    ]
    entry_tables.sort(key=lambda entry_table: entry_table["time"])
    ledger = read_ledger(ledger_directory)
    assert len(entry_tables) >= 3
    assert msgspec.to_builtins(ledger.entries) == msgspec.to_builtins(entry_tables)
    assert summarize_ledger(ledger).channels["feishu"]["approval"].state == "accepted"
    attachment_paths = {ledger_directory / name for entry in ledger.entries for name in entry.attachments}
    assert attachment_paths == set(ledger_directory.glob("attachments/*/*")) != set()
    assert all("批准按钮" in text and "ritual timed out" in text for text in render_reports(stored_directory).values())


@parametrize_versions("0.3.0")
def test_explore_finding_still_fails_with_its_defect(stored_directory, dshsim):
    command_result = dshsim("run", "--defect=no-splitting", "--features=finding.feature")
    assert list(command_result.get_case_values("verdict").values()) == ["failed"]


@parametrize_versions("0.3.0", "0.4.0")
def test_restore_reverts_a_pending_config_change(stored_directory):
    assert main(["accept", "restore", "config/plugin.json"]) == 0
    restored_bytes = (stored_directory / "config/plugin.json").read_bytes()
    assert restored_bytes == (stored_directory / "config/plugin.json.bak-dshsim-1").read_bytes()
    assert json.loads(restored_bytes)["enabled"] is False


@parametrize_versions("0.4.0")
def test_restore_record_without_keys_keeps_a_later_edit(stored_directory, capsys):
    config_path = stored_directory / "config/plugin.json"
    config_path.write_text(edited_text := config_path.read_text().replace("测试", "rotated"))
    assert main(["accept", "restore", str(config_path)]) == 2
    assert "these keys differ from plugin.json.bak-dshsim-1: enabled, 名称." in capsys.readouterr().err
    assert config_path.read_text() == edited_text
