"""Tests that a build that is older than its source is not loaded."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from dshsim.errors import UsageError
from dshsim.reporting.terminal.heading import format_heading
from tests.support.plugin_sources import find_source

DAY_SECONDS = 86_400
BUILD_SCRIPT_FIELDS = {"scripts": {"build": "bundler"}}


@pytest.fixture
def write_aged_package(tmp_path):
    """Return a function that writes a package whose files have the modification times given by `ages_in_days`."""

    def write_files(main, ages_in_days, **fields):
        (tmp_path / "package.json").write_text(json.dumps({"name": "fixture", "main": main, **fields}))
        now = time.time()
        for name, age_in_days in ages_in_days.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("export function apply() {}\n")
            os.utime(tmp_path / name, (now - age_in_days * DAY_SECONDS,) * 2)
        return tmp_path

    return write_files


def get_entry_name(directory):
    return find_source(directory).entry.relative_to(directory).as_posix()


@pytest.mark.parametrize(
    ("ages_in_days", "fields", "expected"),
    [
        ({"dist/index.js": 30, "src/index.ts": 1}, {}, "src/index.ts"),
        ({"dist/index.js": 30, "src/index.ts": 40, "src/a/b.ts": 1}, {}, "src/index.ts"),
        ({"dist/index.js": 30, "dist/client.js": 0, "src/index.ts": 1}, {}, "src/index.ts"),
        ({"index.js": 30, "index.ts": 1}, {}, "index.ts"),
        ({"lib/index.js": 30, "src/index.js": 1}, BUILD_SCRIPT_FIELDS, "src/index.js"),
        ({"dist/index.js": 1, "src/index.ts": 30}, {}, "dist/index.js"),
        ({"dist/index.js": 1, "src/index.ts": 1 - 1 / DAY_SECONDS}, {}, "dist/index.js"),
        # An incremental build has rewritten only the changed module.
        ({"dist/index.js": 30, "dist/b.js": 1, "src/index.ts": 40, "src/b.ts": 2}, {}, "dist/index.js"),
        ({"dist/index.js": 30, "src/index.ts": 40, "src/a.test.ts": 1, "src/a.d.ts": 1}, {}, "dist/index.js"),
        # These entry files are not build output.
        ({"index.js": 30, "src/index.js": 1}, BUILD_SCRIPT_FIELDS, "index.js"),
        ({"lib/index.js": 30, "src/client.js": 1}, BUILD_SCRIPT_FIELDS, "lib/index.js"),
    ],
)
def test_source_is_loaded_instead_of_a_stale_build(write_aged_package, ages_in_days, fields, expected):
    assert get_entry_name(write_aged_package(next(iter(ages_in_days)), ages_in_days, **fields)) == expected


def test_next_profile_entry_is_loaded_instead_of_a_stale_build(write_aged_package):
    directory = write_aged_package("lib/index.js", {"lib/index.js": 30, "host/main.mjs": 40, "src/a.mjs": 1})
    (directory / "dshsim.toml").write_text('plugin.entry = ["lib/index.js", "host/main.mjs"]')
    assert "Build:   lib/index.js is older than src/a.mjs; the source is loaded instead" in format_heading(
        find_source(directory)
    )
    assert get_entry_name(directory) == "host/main.mjs"


def test_stale_build_without_a_source_entry_requires_the_entry_option(write_aged_package):
    directory = write_aged_package("dist/bot.js", {"dist/bot.js": 30, "src/main.js": 1}, **BUILD_SCRIPT_FIELDS)
    with pytest.raises(UsageError, match=r"dist/bot\.js is older than src/main\.js\. Build the plugin"):
        find_source(directory)
    assert "older than src/main.js; --entry selects it" in format_heading(find_source(directory, Path("dist/bot.js")))


def test_committed_build_is_dated_by_git_history_until_it_is_rebuilt(write_aged_package):
    directory = write_aged_package("lib/index.js", {"lib/index.js": 1, "src/index.ts": 0})

    def run_git(*arguments):
        identity_options = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        subprocess.run(["git", *identity_options, *arguments], cwd=directory, check=True, capture_output=True)

    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "Release")
    assert get_entry_name(directory) == "lib/index.js"

    (directory / "src/index.ts").write_text("// A comment.\nexport function apply() {}\n")
    run_git("commit", "-am", "Change the source")
    checkout_time = time.time() - 60
    for name in "lib/index.js", "src/index.ts":
        os.utime(directory / name, (checkout_time, checkout_time))
    assert get_entry_name(directory) == "src/index.ts"

    (directory / "lib/index.js").touch()
    assert get_entry_name(directory) == "lib/index.js"


@pytest.mark.node
def test_source_error_is_reported_despite_a_working_stale_build(write_aged_package, dshsim):
    directory = write_aged_package("dist/index.js", {"dist/index.js": 30, "src/index.ts": 1})
    (directory / "src/index.ts").write_text("throw new Error('broken source');")
    run = dshsim("doctor", directory, "--host=api-proxy")
    assert (run.exit_code, "broken source" in run.output) == (1, True)
