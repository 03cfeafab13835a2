"""DSH's version check, and the hosts that a run selects from the profile's claims and the declared DSH range."""

import contextlib
import json
import re
import tomllib

import pytest

from dshsim import SubjectFault
from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE, SHAPES
from dshsim.loader.compatibility import DshRequirements
from dshsim.reporting.terminal.heading import format_heading
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.worker_context import WorkerContext
from tests.support.paths import JS_BRIDGE_DIRECTORY

LLM_PACKAGE = "@deepseek-ai/dsh-llm"


@pytest.fixture
def write_package(tmp_path):
    def write_files(fields, profile=None, name="ranged"):
        directory = tmp_path / name
        directory.mkdir()
        (directory / "package.json").write_text(json.dumps({"name": name, "version": "1.0.0", **fields}))
        (directory / "index.mjs").write_text("export function apply() {}")
        if profile:
            (directory / "dshsim.toml").write_text(profile)
        return directory

    return write_files


def open_worker_context(plugin, **settings):
    return contextlib.closing(WorkerContext(ROLES, Settings(plugin=plugin, **settings)))


@pytest.mark.node
@pytest.mark.parametrize(
    ("package", "version", "expected"),
    [
        ({"engines": {"dsh": "<0.1.0"}}, "0.2.1rc2", 'dsh 0.2.1-rc.2: requirements {"engines.dsh":"<0.1.0"}'),
        ({"engines": {"dsh": "<0.1.0"}}, "0.2.1a3", None),
        ({"engines": {"dsh": "^0.2.0"}}, "0.2.2-rc.5", None),
        ({"engines": {"dsh": "^0.2.0"}}, "0.3.0-rc.5", "^0.2.0"),
        ({"engines": {"dsh": ">=0.4.0"}}, "0.4.0-rc.2", ">=0.4.0"),
        ({"engines": {"dsh": ">=0.4.0-0"}}, "0.4.0-rc.2", None),
        ({"engines": {"dsh": " "}}, "0.4.0-rc.2", "requirements"),
        ({"engines": {"dsh": "workspace:*"}}, "0.4.0-rc.2", "workspace:*"),
        ({"engines": {"dsh": 1}}, "0.4.0-rc.2", "cannot be validated: engines.dsh must be a string"),
        ({"engines": ["node"]}, "0.4.0-rc.2", "cannot be validated: engines must be an object"),
        ({"engines": {"dsh": "*"}, "peerDependencies": {LLM_PACKAGE: "9"}}, "0.2.1rc2", None),
        (
            {"engines": {"dsh": "*"}, "peerDependencies": {LLM_PACKAGE: "9"}},
            "0.2.0rc2",
            f'peerDependencies {{"{LLM_PACKAGE}":"9"}}',
        ),
        ({"peerDependencies": {LLM_PACKAGE: "9"}}, "0.1.5rc1", None),
        ({"dsh": {"bundle": {"platforms": ["windows"]}}}, "0.4.0-rc.2", "dsh.bundle.platforms must be"),
        ({"dsh": {"bundle": {"platforms": ["windows"]}}}, "0.2.1rc2", None),
        ({"dsh": {"bundle": {"platforms": ["win32", "wsl"]}}}, "0.4.0-rc.2", None),
        ({"peerDependencies": {LLM_PACKAGE: "workspace:^", "@deepseek-ai/dshx": "9", "react": "9"}}, "0.2.1rc2", None),
        ({"peerDependencies": {LLM_PACKAGE: "*", "@deepseek-ai/dsh": "9"}}, "0.2.1rc2", 's {"@deepseek-ai/dsh":"9"}'),
    ],
)
def test_version_check_follows_the_rule_of_each_release(package, version, expected):
    rejection_reason = DshRequirements.parse(package).find_rejection_reason("a@1.0.0", version)
    assert expected in rejection_reason if expected else rejection_reason is None


@pytest.mark.node
@pytest.mark.parametrize("host", ["format-v4", pytest.param("real:0.2.1rc2", marks=pytest.mark.real_host)])
def test_refused_plugin_fails_with_the_reason_and_the_range(write_package, open_world, host):
    plugin = write_package({"engines": {"dsh": "<0.1.0"}})
    with pytest.raises(SubjectFault) as exc_info:
        open_world(plugin, host).start()
    assert str(exc_info.value) == (
        "DSH refuses to load the plugin: Plugin ranged@1.0.0 is incompatible with dsh 0.2.1-rc.2:"
        ' requirements {"engines.dsh":"<0.1.0"}'
    )
    open_world(plugin, "format-v3").start()


@pytest.mark.node
def test_default_hosts_are_claimed_and_in_range_newest_first(write_package):
    claims = 'claims.hosts = ["api-proxy", "events", "format-v3", "format-v4"]'
    plugin = write_package({"peerDependencies": {LLM_PACKAGE: ">=0.1.2-0"}}, claims)
    companion = write_package({"engines": {"dsh": "<0.2.0"}}, name="other")
    with open_worker_context(plugin, companions=[companion]) as worker_context:
        assert worker_context.hosts == ["format-v3", "events"]
        heading = format_heading(worker_context.source, worker_context.default_hosts)
    assert 'Omitted: format-v4 (the companion other requires {"engines.dsh":"<0.2.0"})' in heading
    assert "snapshot, both, neither, remote (not in the profile's claims.hosts)" in heading
    assert f'Omitted: api-proxy (package.json requires {{"{LLM_PACKAGE}":">=0.1.2-0"}})' in heading
    with open_worker_context(plugin, host=["remote", "format-v4"]) as worker_context:
        assert worker_context.hosts == ["remote", "format-v4"]


@pytest.mark.node
def test_hosts_out_of_range_are_in_the_results_and_the_job_summary(write_package, dshsim, tmp_path, monkeypatch):
    profile = 'claims.hosts = ["format-v3", "format-v4"]\n[channels.telegram]'
    plugin = write_package({"engines": {"dsh": "<0.2.0"}}, profile)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    run = dshsim("run", plugin, "-k=a-plain-reply-arrives.1")
    assert run.results["subject"]["hosts_out_of_range"] == ["format-v4"]
    assert re.search("DSH range excludes them: `+ ?format-v4", (tmp_path / "summary.md").read_text())


@pytest.mark.node
def test_range_that_admits_no_host_fails_instead_of_running_nothing(write_package, dshsim):
    plugin = write_package({"engines": {"dsh": ">=9.0.0"}}, 'claims.hosts = ["format-v3", "format-v4"]')
    run = dshsim("doctor", plugin)
    assert run.exit_code == 1
    assert "none is in the declared DSH range" in run.output
    assert "format-v4: failed\n    DSH refuses to load the plugin" in run.output


@pytest.mark.node
def test_init_claims_no_host_outside_the_range(write_package, dshsim):
    plugin = write_package({"engines": {"dsh": "0.1.5-rc.1 || 0.2.1-rc.2"}})
    run = dshsim("init", plugin)
    assert run.exit_code == 0
    assert [line.split(":")[0].strip() for line in run.output.splitlines() if line.endswith(": activates")] == [
        "format-v4",
        "format-v3",
    ]
    assert tomllib.loads((plugin / "dshsim.toml").read_text())["claims"] == {}


@pytest.mark.parametrize(
    ("tags", "expected_channels"),
    [
        ([], set()),
        (["long"], {"telegram"}),
        (["long", "each-host"], set()),
        (["long", "host:remote"], set()),
        (["one-host"], {"telegram"}),
        (["sparse"], set()),
    ],
)
def test_host_is_representative_only_if_tags_select_the_first_default_host(tags, expected_channels):
    with open_worker_context(JS_BRIDGE_DIRECTORY) as worker_context:
        assert {
            entry.channel
            for entry in worker_context.list_matrix_entries(tags)
            if worker_context.is_host_representative(tags, entry)
        } == expected_channels
    with open_worker_context(JS_BRIDGE_DIRECTORY, host=["remote"]) as worker_context:
        assert not any(
            worker_context.is_host_representative(tags, entry) for entry in worker_context.list_matrix_entries(tags)
        )


def test_sparse_scenario_runs_other_channels_on_the_newest_host():
    with open_worker_context(None, channel=["slack", "qq"]) as worker_context:
        entries = worker_context.list_matrix_entries(["sparse"])
        representative_entries = [
            entry for entry in entries if worker_context.is_host_representative(["sparse"], entry)
        ]
    assert representative_entries == [(SHAPE_NAME_BY_RELEASE[RELEASE_VERSIONS[-1]], "qq")]
    assert len(entries) == len(SHAPES) + 1
