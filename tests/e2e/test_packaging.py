"""Tests of dshsim installed from a wheel or a git URL, outside the checkout.

pip needs access to a package index to download hatchling.
"""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import JS_BRIDGE_DIRECTORY, REPOSITORY_ROOT

PACKAGE_PREFIXES_BY_SOURCE = {"simulator/dshsim/": "", "features/": "features/", "scenarios/": "scenarios/"}
SINGLE_CASE_OPTIONS = "--jobs=1", "-k", "a-plain-reply-arrives.1[api-proxy-telegram]"
FEATURE_TEXT = """
Feature: 问候
  Scenario: 回复 一次
    Given the agent will say "你好。"
    When Ann sends a request
    Then Ann sees "再见。"
"""
GBK_CHARMAP = """<code_set_name> GBK
<escape_char> /
<mb_cur_min> 1
<mb_cur_max> 2
CHARMAP
<U0000>..<U007F> /x00
END CHARMAP
"""
"""A minimal charmap, because a machine may have no locale sources. glibc selects the converter by name only."""


def run_command(*command, **options):
    """Run `command`, raise if it fails, and return its stdout."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", **options).stdout


@dataclass
class Installation:
    """A virtual environment at `prefix` in which dshsim is installed."""

    prefix: Path

    @classmethod
    def create(cls, source, prefix):
        """Install `source` into `prefix`. Reuse this environment's dependencies, which take a minute to install."""
        venv.create(prefix, symlinks=True)
        pip_command = sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"
        run_command(*pip_command, "install", "--quiet", "--no-deps", "--no-compile", source)
        installation = cls(prefix)
        (installation.site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        return installation

    @property
    def site_packages(self):
        return Path(sysconfig.get_path("purelib", vars={"base": self.prefix}))

    @property
    def files(self):
        package_directory = self.site_packages / "dshsim"
        paths = (path for path in package_directory.rglob("*") if path.is_file() and path.parent.name != "__pycache__")
        return {path.relative_to(package_directory).as_posix() for path in paths}

    def run_dshsim(self, directory, *arguments, exit_code=0, **env):
        """Run the installed command in `directory`, assert `exit_code` and an empty stderr, and return stdout."""
        inherited_env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        command = [self.prefix / "bin" / "dshsim", *arguments]
        process = subprocess.run(command, cwd=directory, env=inherited_env | env, capture_output=True, timeout=300)
        assert (process.returncode, process.stderr) == (exit_code, b""), process.stdout
        return process.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Return a new repository with the working tree as one commit, which excludes the files that git ignores."""
    directory = tmp_path_factory.mktemp("repository")
    git_command = (
        "git",
        "-C",
        directory,
        "-c",
        "user.name=Ann",
        "-c",
        "user.email=ann@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    run_command(*git_command, "init", "--quiet")
    run_command(*git_command, f"--work-tree={REPOSITORY_ROOT}", "add", "--all")
    run_command(*git_command, "commit", "--quiet", "--no-verify", "--message=All")
    return directory


@pytest.fixture(scope="module")
def wheel_installation(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(
        sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"--wheel-dir={directory}", REPOSITORY_ROOT
    )
    return Installation.create(next(directory.glob("*.whl")), directory / "安装 位置")


@pytest.fixture(scope="module")
def gbk_env(tmp_path_factory):
    """Compile a GBK locale, and return the environment variables that select it."""
    directory = tmp_path_factory.mktemp("locales")
    (directory / "charmap").write_text(GBK_CHARMAP)
    (directory / "source").write_text("LC_CTYPE\nEND LC_CTYPE\n")
    command = "localedef", "--quiet", "--charmap=./charmap", "--inputfile=./source", "./C.GBK"
    # Exit code 1 means warnings, here about the locale categories that the source omits.
    assert subprocess.run(command, cwd=directory).returncode in (0, 1)
    return {"LOCPATH": str(directory), "LC_ALL": "C.GBK"}


@pytest.mark.node
def test_git_and_wheel_installations_contain_every_file_and_run(repository, wheel_installation, tmp_path):
    git_installation = Installation.create(f"git+{repository.as_uri()}", tmp_path / "venv")
    tracked_file_paths = run_command("git", "-C", repository, "ls-files", "-z").split("\0")
    expected_files = {
        package_prefix + name.removeprefix(source_prefix)
        for name in tracked_file_paths
        for source_prefix, package_prefix in PACKAGE_PREFIXES_BY_SOURCE.items()
        if name.startswith(source_prefix)
    }
    assert git_installation.files == wheel_installation.files == expected_files
    assert b"1 passed" in git_installation.run_dshsim(tmp_path, "run", *SINGLE_CASE_OPTIONS)


@pytest.mark.node
def test_wheel_supports_chinese_paths_in_an_ascii_locale(wheel_installation, write_plugin, tmp_path):
    (tmp_path / "临时 文件").mkdir()
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    env |= {"DSHSIM_CACHE": str(tmp_path / "缓存 目录"), "TMPDIR": str(tmp_path / "临时 文件")}

    def run_installed_command(*arguments, exit_code=0):
        return wheel_installation.run_dshsim(tmp_path, *arguments, exit_code=exit_code, **env).decode()

    shutil.copytree(JS_BRIDGE_DIRECTORY, tmp_path / "我的 插件")
    assert "我的 插件/index.js" in run_installed_command("run", "我的 插件", *SINGLE_CASE_OPTIONS, "--out=结果 目录")
    assert "结果 目录/report.zh.html" in run_installed_command("report", "结果 目录")
    assert run_installed_command("repro", "dsh-im-70", "--lang=zh").endswith("\nreproduced\n")
    plugin = write_plugin("export function apply() {}")
    run_installed_command("init", plugin)
    generated_files = "dshsim.toml", "features/first.feature", ".github/workflows/dshsim.yml"
    assert [name for name in generated_files if not (plugin / name).exists()] == []


@pytest.mark.node
def test_output_is_encoded_as_gbk_in_a_gbk_locale(wheel_installation, gbk_env, tmp_path):
    (tmp_path / "我的 场景.feature").write_text(FEATURE_TEXT)
    arguments = "run", "--features=我的 场景.feature", "--host=remote", "--channel=telegram", "--jobs=1"
    output = wheel_installation.run_dshsim(tmp_path, *arguments, exit_code=1, **gbk_env)
    assert '我的 场景.feature:6: Then Ann sees "再见。"' in output.decode("gbk")


def test_gbk_file_name_is_rejected(dshsim, tmp_path):
    (tmp_path / os.fsdecode("场景.feature".encode("gbk"))).write_text(FEATURE_TEXT)
    run = dshsim("run", "--features=.", "--jobs=1")
    assert run.exit_code == 2
    assert r"\xbe\xb0.feature: the path is not UTF-8. Rename it" in run.output


def test_legacy_locale_is_rejected_without_utf8_mode(dshsim, gbk_env):
    run = dshsim("list", "steps", env=gbk_env | {"PYTHONUTF8": "0"})
    assert run.exit_code == 2
    assert "its default encoding is gbk. Unset PYTHONUTF8." in run.output


def test_declared_dependencies_match_the_imports():
    imported_names = set()
    for path in REPOSITORY_ROOT.glob("simulator/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported_names |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported_names.add(node.module.partition(".")[0])
    distributions_by_module = packages_distributions()
    used_distributions = {
        canonicalize_name(distributions_by_module[name][0])
        for name in imported_names - {"dshsim", *sys.stdlib_module_names}
    }
    # Not imported directly: pip installs real hosts, pytest loads xdist, zoneinfo needs tzdata on Windows,
    # and Faker is loaded by name.
    used_distributions |= {"faker", "pip", "pytest-xdist", "tzdata"}
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    assert {canonicalize_name(Requirement(line).name) for line in project["dependencies"]} == used_distributions
