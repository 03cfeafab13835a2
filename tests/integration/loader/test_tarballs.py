"""Tests of loading a plugin from an npm tarball."""

import io
import tarfile
from pathlib import Path

import pytest

from dshsim import UsageError
from dshsim.loader import tarball
from tests.support.paths import JS_BRIDGE_DIRECTORY
from tests.support.plugin_sources import find_source, serialize_content


@pytest.fixture
def write_tarball(tmp_path):
    """Return a function that packs `files` and returns the tarball path. A `Path` value becomes a symbolic link."""

    def write_archive(files, top_directory="package/"):
        with tarfile.open(tmp_path / "plugin-1.0.0.tgz", "w:gz") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(top_directory + name)
                if isinstance(content, Path):
                    member.type, member.linkname, content = tarfile.SYMTYPE, str(content), ""
                member.size = len(content_bytes := serialize_content(content).encode())
                archive.addfile(member, io.BytesIO(content_bytes))
        return tmp_path / "plugin-1.0.0.tgz"

    return write_archive


@pytest.fixture
def empty_cache_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("DSHSIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.node
def test_dependencies_are_installed_once_without_running_scripts(
    write_tarball, empty_cache_directory, tmp_path, monkeypatch
):
    missing_dependencies = {"never-installed": "file:absent"}
    scripts = dict.fromkeys(["prepare", "install"], f"node -e \"fs.mkdirSync('{tmp_path.as_posix()}/ran')\"")
    dependencies = {"local": "file:vendor/local", "bundled": "9.9.9"}
    tarball_path = write_tarball(
        {
            "package.json": {
                "dependencies": dependencies,
                "devDependencies": missing_dependencies,
                "peerDependencies": missing_dependencies,
                "scripts": scripts,
            },
            "index.js": "",
            "vendor/local/package.json": {"name": "local", "scripts": scripts, "devDependencies": missing_dependencies},
            "node_modules/bundled/index.js": "",
        }
    )
    source = find_source(tarball_path)
    assert source.blocking_reason is None
    assert [path.parent.name for path in empty_cache_directory.glob("*/node_modules/*/package.json")] == ["local"]
    assert not (tmp_path / "ran").exists()
    monkeypatch.setenv("DSHSIM_NODE", "nonexistent-node")
    assert find_source(tarball_path.rename(tmp_path / "renamed.tgz")) == source


@pytest.mark.node
def test_tarball_runs_with_a_profile_and_is_named_in_the_repeat_command(write_tarball, dshsim, tmp_path):
    index_source = "import 'local';\n" + (JS_BRIDGE_DIRECTORY / "index.js").read_text()
    package = {"type": "module", "dependencies": {"local": "file:local"}}
    write_tarball({"package.json": package, "index.js": index_source, "local/package.json": {}, "local/index.js": ""})
    (tmp_path / "wrong.toml").write_text((JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text().replace("/stop", "/halt"))
    run = dshsim("run", "plugin-1.0.0.tgz", "--profile=wrong.toml", "--host=remote", "-k", "plain-reply or cancel")
    assert {"passed", "failed"} <= set(run.get_case_values("verdict").values())
    assert "dshsim run plugin-1.0.0.tgz --profile=wrong.toml" in run.output


def test_built_in_profile_is_selected_for_a_tarball(write_tarball, empty_cache_directory):
    files = {"package.json": {"name": "@xmanrui/dsh-im", "version": "1.0.2"}, "lib/index.js": ""}
    tarball_path = write_tarball(files, top_directory="other/")
    assert find_source(tarball_path).profile.words.reject == "拒绝"


@pytest.mark.node
@pytest.mark.parametrize("command", [["doctor"], ["run", "-k", "plain-reply"]], ids=lambda command: command[0])
def test_failed_install_exits_with_code_3_and_is_not_cached(
    write_tarball, dshsim, empty_cache_directory, tmp_path, command
):
    profile = (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text()
    tarball_path = write_tarball(
        {"package.json": {"dependencies": {"ms": "2.1.3"}}, "index.js": "", "dshsim.toml": profile}
    )
    offline_env = {"npm_config_offline": "true", "npm_config_cache": str(tmp_path / "empty")}
    run = dshsim(*command, tarball_path, "--host=remote", env=offline_env)
    assert run.exit_code == 3
    assert f"could not install the dependencies of {tarball_path}" in run.output
    assert "ENOTCACHED" in run.output
    assert [path for path in empty_cache_directory.iterdir() if path.is_dir()] == []


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"index.js": ""}, "contains no package/package.json"),
        ({"package.json": "{"}, "its package.json: not valid JSON"),
        ({"package.json": {"dependencies": ["a"]}}, '"dependencies" must be an object'),
        ({"package.json": {"main": "lib/a.js"}, "src/a.ts": ""}, "lacks the plugin's entry file, lib/a.js"),
        ({"package.json": {}, "index.js": JS_BRIDGE_DIRECTORY / "index.js"}, "lacks the plugin's entry file, index.js"),
        ({"package.json": {"dependencies": {"a": "file:.."}}}, "not in the tarball"),
        ({"package.json": {"dsh": {"bundle": {"patch": "a.yml"}}}, "index.js": ""}, "lacks the bundle patch a.yml"),
        ({"../../../escaped": ""}, "outside its directory"),
        ({"..\\..\\..\\escaped": ""}, "outside its directory"),
        ({"a": "", "a/b": ""}, "a file and a directory of the same name"),
        ({"长" * 100: ""}, "too long"),
        ({"large": "0" * 2001}, "exceed the limit"),
        (dict.fromkeys("abcdef", ""), "exceed the limit"),
    ],
)
def test_invalid_tarball_error_names_the_file_and_the_cause(
    write_tarball, empty_cache_directory, monkeypatch, files, expected_message
):
    monkeypatch.setattr(tarball, "MAX_UNPACKED_BYTES", 2000)
    monkeypatch.setattr(tarball, "MAX_FILE_COUNT", 5)
    with pytest.raises(UsageError, match=r"plugin-1\.0\.0\.tgz: ") as exc_info:
        find_source(write_tarball(files))
    assert expected_message in str(exc_info.value)
    assert list(empty_cache_directory.parent.rglob("escaped")) == []


@pytest.mark.parametrize("size_fraction", [0, 0.5], ids=["empty", "truncated"])
def test_corrupt_tarball_exits_with_code_2(write_tarball, dshsim, empty_cache_directory, size_fraction):
    tarball_path = write_tarball({"package.json": {}, "index.js": (JS_BRIDGE_DIRECTORY / "index.js").read_text()})
    tarball_path.write_bytes(tarball_path.read_bytes()[: int(tarball_path.stat().st_size * size_fraction)])
    run = dshsim("run", tarball_path)
    assert (run.exit_code, "not a tarball, or a truncated one" in run.output) == (2, True)
