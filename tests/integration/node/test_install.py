"""Discovery of the Node executable, and installation of the shim's npm packages."""

import json
import subprocess
import sys

import pytest

from dshsim.node.installation import SHIM_DIRECTORY, find_node, install_shim
from tests.support.paths import JS_BRIDGE_DIRECTORY


@pytest.fixture
def outdated_node_path(tmp_path):
    path = tmp_path / "node"
    path.write_text(f"#!{sys.executable}\nprint('24.22.3', __file__)\n")
    path.chmod(0o755)
    return path


@pytest.mark.slow
def test_missing_or_outdated_node_exits_with_code_3_and_reports_cause(dshsim, outdated_node_path, tmp_path):
    for node_path, expected_cause in (
        (tmp_path / "absent", "was not found"),
        (outdated_node_path, "is Node 24.22.3"),
        (sys.executable, "does not run as Node"),
    ):
        run = dshsim("run", JS_BRIDGE_DIRECTORY, "-k", "approvals", env={"DSHSIM_NODE": str(node_path)})
        assert run.exit_code == 3
        assert set(run.get_case_values("verdict").values()) == {"could-not-run"}
        assert run.output.count("need Node 26.13.1 or later") == 1
        assert expected_cause in run.output


def test_reference_subjects_run_without_node(dshsim):
    assert dshsim("run", "-k", "plain-reply", env={"PATH": "", "DSHSIM_NODE": ""}).exit_code == 0


@pytest.mark.node
def test_concurrent_workers_install_shim_once(monkeypatch, tmp_path):
    monkeypatch.setenv("DSHSIM_CACHE", str(tmp_path / "缓存 directory"))
    command = [sys.executable, "-c", "from dshsim.node.installation import install_shim; install_shim()"]
    workers = [subprocess.Popen(command) for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    packages_directory = install_shim().packages_directory
    assert [path for path in packages_directory.parent.iterdir() if path.is_dir()] == [packages_directory]
    package = json.loads((SHIM_DIRECTORY / "package.json").read_bytes())
    pinned_versions = {pin for pins in (package["dependencies"], *package["variants"].values()) for pin in pins.items()}
    manifest_paths = [
        *packages_directory.glob("**/node_modules/[!@]*/package.json"),
        *packages_directory.glob("**/node_modules/@*/*/package.json"),
    ]
    installed_packages = [json.loads(path.read_bytes()) for path in manifest_paths]
    assert {(manifest["name"], manifest["version"]) for manifest in installed_packages} == pinned_versions


@pytest.mark.node
def test_failed_install_reports_error_and_leaves_no_partial_cache(dshsim, tmp_path):
    cache_directory = tmp_path / "cache"
    offline_environment = {"npm_config_offline": "true", "npm_config_cache": str(tmp_path / "empty")}
    run = dshsim(
        "doctor",
        JS_BRIDGE_DIRECTORY,
        env={"DSHSIM_CACHE": str(cache_directory), "DSHSIM_NODE": str(find_node()), **offline_environment},
    )
    assert run.exit_code == 3
    assert "could not install the npm packages" in run.output
    assert [path for path in cache_directory.iterdir() if path.is_dir()] == []
