"""Tests of real DSH as the host: lookup, installation, boot and reporting."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from dshsim import Ask, CouldNotRun, Fail, NeedApproval, Say, Tool, Work
from dshsim.cli import main
from dshsim.compare import surfaces
from dshsim.host import shapes
from dshsim.host.real import host as real_host
from dshsim.host.real import patch, surface_recorder
from dshsim.host.real.build import find_build
from dshsim.host.releases import INSTALLABLE_VERSIONS
from dshsim.host.shapes import find_nearest_shape
from dshsim.host.surface import get_surface_path, load_surface
from dshsim.node.installation import install_shim
from tests.support.host_parameters import create_host_parameters
from tests.support.paths import JS_BRIDGE_DIRECTORY

SINGLE_CASE_OPTIONS = ["--channel=telegram", "-k", "a-plain-reply-arrives.1"]


@pytest.fixture
def cache_directory(tmp_path):
    """Return a cache directory that contains the shim's packages and no DSH."""
    packages_directory = install_shim().packages_directory
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / packages_directory.name).symlink_to(packages_directory)
    return tmp_path / "cache"


def list_installed_hosts(cache_directory):
    return [path.name for path in cache_directory.glob("dsh-*") if path.is_dir()]


@pytest.mark.real_host
@pytest.mark.parametrize("release", INSTALLABLE_VERSIONS)
def test_python_subject_completes_a_67_minute_turn_and_no_tool_executes(open_world, release, tmp_path):
    world = open_world(host=f"real:{release}")
    ann, touch_command = world.user("Ann"), f"touch {tmp_path / 'ran'}"
    shell_call = Tool("bash", {"command": touch_command, "description": "Touch"})
    request = ann.send(
        Ask("Which?", ["a", "b"]), NeedApproval(touch_command), shell_call, Work(67 * 60), Say("Finished at last.")
    )
    ann.expect_question()
    ann.choose("b")
    request.expect_answer("b")
    ann.expect_approval()
    assert [interaction.kind for interaction in world.host.web.pending_interactions] == ["approval"]
    world.web.approve()
    ann.expect_reply()
    assert request.turn.ended_at > 67 * 60
    assert not any(call.has_failed for call in request.turn.calls)
    assert not (tmp_path / "ran").exists()


@pytest.mark.real_host
@pytest.mark.parametrize("release", INSTALLABLE_VERSIONS)
def test_recorded_surface_matches_the_release(dshsim, tmp_path, release):
    run = dshsim("surface", f"real:{release}", "--out=surface.json")
    assert "Nothing has changed." in run.output
    assert (tmp_path / "surface.json").read_text() == get_surface_path(release).read_text()


@pytest.mark.real_host
def test_surface_is_not_written_if_the_sample_turn_is_incomplete(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(surface_recorder, "_SAMPLE_SCRIPT", (Fail(times=1), Tool(), Say("Well.")))
    exit_code = main(["surface", "real:0.1.2rc1", f"--out={tmp_path / 'surface.json'}"])
    assert (exit_code, (tmp_path / "surface.json").exists()) == (3, False)
    assert "no approval/asked, approval/decided was logged" in capsys.readouterr().err


@pytest.mark.real_host
@pytest.mark.parametrize(
    ("profile", "expected_message"),
    [("plugin.web_app = false", "its real tools .*read"), (None, "the real tools of its presets minimal")],
)
def test_enabled_real_tool_raises_could_not_run(js_world, monkeypatch, profile, expected_message):
    monkeypatch.setattr(real_host, "_boot_failures", {})
    monkeypatch.setattr(patch, "_SIDE_EFFECT_ROW_IDS", patch._SIDE_EFFECT_ROW_IDS.replace(" tool-fs ", " "))
    for module in patch, real_host:
        monkeypatch.setattr(
            module, "get_preset_names_by_id", lambda shape: dict.fromkeys(("standard", "ptc", "cordis"), "")
        )
    with pytest.raises(CouldNotRun, match=f"a script could run {expected_message}"):
        js_world("", host="real:0.2.1rc2", profile=profile).start()


@pytest.mark.real_host
def test_failed_boot_in_a_reused_process_does_not_affect_the_next_case(open_world, monkeypatch):
    open_world(host="real:0.1.0-rc.8").start()
    with monkeypatch.context() as boot_patch:
        boot_patch.setattr(real_host, "_READY_LOG_PREFIX", "never printed")
        with pytest.raises(CouldNotRun, match="did not report readiness"):
            open_world(host="real:0.1.0-rc.8").start()
    open_world(host="real:0.1.0-rc.8").web.send(Say("Hello.")).expect_ending()


@pytest.mark.parametrize(
    ("version", "expected_release"),
    [
        ("0.0.1", "0.1.0-rc.8"),
        ("0.1.2a4", "0.1.2a3"),
        ("0.2.3-alpha.4", "0.2.2-rc.5"),
        ("0.3.0-rc.1", "0.3.0-rc.5"),
        ("0.4.1-alpha.2", "0.4.0-rc.2"),
    ],
)
def test_unrecorded_release_maps_to_the_nearest_shape(version, expected_release):
    assert find_nearest_shape(version).release == expected_release


@pytest.mark.real_host
def test_release_newer_than_every_shape_is_reported(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(shapes, "RELEASE_VERSIONS", INSTALLABLE_VERSIONS[:2])
    monkeypatch.chdir(tmp_path)
    options = ["--defect=events-only-claim", "--host=events", "--host=real:0.1.2rc1", "--jobs=1"]
    assert main(["run", "--channel=telegram", "-k", "the-chosen-option", *options]) == 1
    output = capsys.readouterr().out
    assert "on real DSH 0.1.2rc1 (newer than any shape)" in output
    assert "DSH 0.1.2rc1 is newer than any shape, and was set up like 0.1.2a3" in output
    assert "- DSH 0.1.2rc1 is newer than any shape: what it changed" in output


def test_surface_command_prints_the_differences_between_releases(monkeypatch, capsys):
    # Use the stored surface instead of booting DSH. test_recorded_surface_matches_the_release checks their equality.
    recording = load_surface("0.1.2rc1"), SimpleNamespace(real_version="0.1.2rc1")
    monkeypatch.setattr(surfaces, "_record_host_surface", lambda host_name: recording)
    assert main(["surface", "real:0.1.2rc1", "--against=events"]) == 0
    output = capsys.readouterr().out
    assert "Removed members:\n  session.events\n" in output
    assert "  session.snapshotEvents\n" in output.partition("Added members:")[2]


@pytest.mark.real_host
def test_results_name_the_host_and_its_version(dshsim):
    run = dshsim("run", JS_BRIDGE_DIRECTORY, *SINGLE_CASE_OPTIONS, "--host=REAL:0.1.0rc8", "--host=api-proxy")
    assert {case["host"]: case["host_version"] for case in run.results["cases"]} == {
        "api-proxy": None,
        "real:0.1.0-rc.8": "0.1.0-rc.8",
    }
    assert (run.exit_code, run.results["kind"]) == (0, "mixed")
    assert "2 passed in simulation and on real DSH 0.1.0-rc.8, with simulated chats" in run.output


@pytest.mark.real_host
def test_case_on_real_dsh_is_deterministic(dshsim):
    runs = [
        dshsim("run", "-k", "the-chosen-option and telegram", "--host=real:0.1.5rc1", "--host=real:0.2.1rc2")
        for _ in range(2)
    ]
    assert runs[0].get_case_values("trace_digest") == runs[1].get_case_values("trace_digest")
    assert (runs[0].exit_code, runs[0].results["kind"]) == (0, "real-host")


@pytest.mark.real_host
def test_local_build_is_selected_by_its_path(dshsim, tmp_path):
    (tmp_path / "My 构建").symlink_to(find_build("real:0.1.0-rc.8").command[1].partition("/node_modules/")[0])
    executable = find_build("real:0.1.2rc1").command[0]
    run = dshsim(
        "run", *SINGLE_CASE_OPTIONS, "--defect=reply-sent-twice", "--host=real:My 构建", f"--host=real:{executable}"
    )
    assert sorted(run.get_case_values("host_version").values()) == ["0.1.0-rc.8", "0.1.2-rc.1"]
    assert set(run.get_case_values("verdict").values()) == {"failed"}
    assert any("'--host=real:My 构建'" in evidence["repeat"] for evidence in run.get_case_values("evidence").values())


def test_real_host_claimed_by_the_profile_is_not_run_by_default(dshsim, tmp_path):
    (tmp_path / "a.toml").write_text('claims.hosts = ["snapshot", "real:0.1.2rc1"]')
    assert list(dshsim("run", *SINGLE_CASE_OPTIONS, "--profile=a.toml").get_case_values("host").values()) == [
        "snapshot"
    ]


@pytest.mark.parametrize(
    ("host", "expected_message"),
    [
        ("snapshoot", 'Did you mean "snapshot"'),
        ("real:", "neither a version nor a path"),
        ("real:latest", "one of: 0.1.0-rc.8, 0.1.2a3"),
        ("real:~nobody9/dsh", "neither a version nor a path"),
        ("real:" + "x" * 300, "neither a version nor a path"),
        ("real:.", "contains no build of DSH"),
    ],
)
def test_unknown_host_exits_with_code_2(dshsim, host, expected_message):
    run = dshsim("run", f"--host={host}")
    assert (run.exit_code, expected_message in run.output) == (2, True), run.output


@pytest.mark.node
@pytest.mark.parametrize(
    ("host", "installer_name", "env"),
    [
        ("real:0.1.2rc1", "pip", {"PIP_NO_INDEX": "1"}),
        ("real:0.1.0-rc.8", "npm", {"npm_config_offline": "true", "npm_config_cache": "empty"}),
    ],
)
def test_failed_install_is_not_retried_or_cached(dshsim, cache_directory, host, installer_name, env):
    run = dshsim(
        "run", "-k", "replies/ and telegram", f"--host={host}", env={"DSHSIM_CACHE": str(cache_directory), **env}
    )
    assert (run.exit_code, set(run.get_case_values("verdict").values())) == (3, {"could-not-run"})
    assert run.output.count("Installing DSH") == run.output.count(f"Check {installer_name}'s registry setting") == 1
    assert list_installed_hosts(cache_directory) == []


@pytest.mark.real_host
def test_install_removes_the_partial_directory_of_a_killed_install(dshsim, cache_directory):
    (cache_directory / "dsh-0.1.2a3.partial-x" / "content").mkdir(parents=True)
    run = dshsim("run", *SINGLE_CASE_OPTIONS, "--host=real:0.1.2a3", env={"DSHSIM_CACHE": str(cache_directory)})
    assert (run.exit_code, list_installed_hosts(cache_directory)) == (0, ["dsh-0.1.2a3"])
    assert "Installed in" in run.output
    shutil.rmtree(cache_directory / "dsh-0.1.2a3")


@pytest.mark.node
@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("throw new Error('no such module')", "no such module"),
        ("console.error('plugin tree failed to load'); setInterval(() => {}, 1000)", "plugin tree failed to load"),
        ("process.exit(4)", "process.exit(4)"),
    ],
)
def test_host_boot_failure_gives_the_verdict_could_not_run(dshsim, tmp_path, source, expected_message):
    program_source = f"if (process.argv.includes('--version')) console.log('0.3.0'); else {{ {source}; }}"
    (tmp_path / "bin.js").write_text(program_source)
    run = dshsim("run", JS_BRIDGE_DIRECTORY, "-k", "replies", "--host=real:bin.js")
    assert (run.exit_code, set(run.get_case_values("verdict").values())) == (3, {"could-not-run"})
    assert "real:bin.js did not boot" in run.output
    assert expected_message in run.output
    assert "in simulation" not in run.output


@pytest.mark.real_host
def test_real_host_section_is_merged_over_the_section_of_its_shape(dshsim, write_plugin, tmp_path):
    plugin = write_plugin("export function apply(ctx, config) { throw new Error(JSON.stringify(config)); }")
    sections = "hosts.Snapshot.config = { a = 1, b = 1 }", "hosts.events.config.c = 3"
    (tmp_path / "a.toml").write_text("\n".join(['hosts."real:0.1.2-rc.1".config.b = 2', *sections]))
    assert '{"a":1,"b":2}' in dshsim("doctor", plugin, "--profile=a.toml", "--host=real:0.1.2rc1").output


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("snapshot", "real:0.1.2rc1"))
def test_built_in_preset_command_raises_could_not_run(js_world, host):
    plugin_source = """ctx.on('agent/turn-stopping', ({ agent }) =>
        ctx.commands.execute(agent, '/compact', [], new AbortController().signal).catch(() => {}));"""
    world = js_world(plugin_source, inject=["commands"], host=host)
    with pytest.raises(CouldNotRun, match="/compact, which dshsim leaves out"):
        world.web.send(Say("Hello.")).expect_ending()


@pytest.mark.real_host
def test_malformed_message_in_a_real_log_is_tolerated(js_world):
    plugin_source = """ctx.on('agent/created', ({ agent }) =>
        agent.inject({ id: 'a', role: 'user', source: 'me', content: [] }));"""
    world = js_world(plugin_source, host="real:0.1.2rc1")
    world.web.send(Say("Hello.")).expect_ending()
    assert "" in world.turns[0].prompts


@pytest.mark.node
def test_executable_that_is_not_dsh_exits_with_code_3(dshsim):
    run = dshsim("doctor", JS_BRIDGE_DIRECTORY, f"--host=real:{sys.executable}")
    assert (run.exit_code, "does not run as DSH" in run.output) == (3, True)


@pytest.mark.real_host
def test_real_dsh_has_telemetry_disabled_and_connects_only_to_the_model(js_world):
    world = js_world("console.log(JSON.stringify(process.env));", host="real:0.2.1rc2")
    world.web.send(Say("Hello.")).expect_ending()
    world.wait(3600)
    trace_texts = [entry.text for entry in world.kernel.trace.entries]
    env = json.loads(next(text for text in trace_texts if text.startswith("stdout: {")).removeprefix("stdout: "))
    assert env["DSH_TELEMETRY_DISABLED"] == "1"
    assert {text for text in trace_texts if text.startswith("connect ")} == {"connect model.dshsim.test:80"}
