"""Tests of `RunPlan`: the selected feature files and the worker count."""

import pytest

from dshsim.runner import plan
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from dshsim.settings import Settings
from tests.support.paths import JS_BRIDGE_DIRECTORY


def test_long_run_uses_every_core_and_short_run_uses_one(monkeypatch):
    monkeypatch.setattr(plan, "compute_max_worker_count", lambda: 4)
    scenarios = find_scenarios([BUILT_IN_FEATURES_DIRECTORY])

    def count_workers(keyword_expression, shard_count=1, **settings):
        return plan.RunPlan(scenarios, Settings(**settings), keyword_expression).compute_worker_count(shard_count)

    assert (
        count_workers(None)
        == count_workers("plain-reply", host=["real:0.1.2rc1"])
        == count_workers(None, plugin=JS_BRIDGE_DIRECTORY)
        == 4
    )
    assert count_workers("plain-reply") == count_workers(None, shard_count=64) == count_workers("(") == 1


@pytest.mark.slow
def test_plan_selects_the_same_feature_files_as_pytest(pytester):
    def collect_feature_files(keyword_expression):
        output_lines = pytester.runpytest_subprocess(
            "--dshsim", "--collect-only", "-q", "-k", keyword_expression
        ).outlines
        return {line.partition("::")[0].rpartition("/")[2] for line in output_lines if ".feature::" in line}

    for keyword_expression in (
        "telegram-2] or BR-06",
        "not (chat or for:mcp or cooldown or dshsim)",
        "RULES.feature and fix",
    ):
        planned_files = plan.RunPlan(
            find_scenarios([BUILT_IN_FEATURES_DIRECTORY]), Settings(), keyword_expression
        ).files
        assert {path.name for path in planned_files} == collect_feature_files(keyword_expression) != set()


@pytest.mark.parametrize(("limit", "expected_count"), [("max", 2), (str(900 * 2**20), 1)])
def test_worker_count_respects_the_cgroup_memory_limit(monkeypatch, tmp_path, limit, expected_count):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(plan, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    assert plan.compute_max_worker_count() == expected_count


@pytest.mark.parametrize(
    ("cgroup_files", "expected_count"),
    [
        ({"cpu.max": "max 100000"}, 4),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_worker_count_respects_the_cgroup_cpu_quota(monkeypatch, tmp_path, cgroup_files, expected_count):
    (tmp_path / "cpu").mkdir()
    for name, text in cgroup_files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(plan, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(plan, "_WORKER_MEMORY_BYTES", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 4)
    assert plan.compute_max_worker_count() == expected_count
