"""Tests that results record the plugin, its revision, the start time and the case selection."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dshsim.cli import main
from dshsim.results.model import CaseSelection, Results, Revision
from dshsim.results.revision import has_code_changed, read_revision
from dshsim.roles.registry import ROLES
from tests.support.gate import TYPED_OPTION_CHECK, build_case, build_results

PLUGIN_FILES = {
    "package.json": json.dumps({"name": "fixture", "main": "lib/index.js"}),
    "lib/index.js": """
        import './static.js';
        const data = require('./data.json'), directory = require('../directory');
        const state = new URL('./state.json', import.meta.url), load = (name) => import(`./bots/${name}.mjs`);
    """,
    "lib/static.js": 'export * from "./typed.js";',
    "lib/typed.ts": "",
    "lib/data.json": "{}",
    "lib/bots/slack.mjs": "",
    "directory/index.cjs": "",
    "lib/state.json": "{}",
    "lib/unused.js": "",
    "README.md": "",
}
NON_CODE_FILES = "lib/state.json", "lib/unused.js", "README.md"


def get_revision(directory):
    return read_revision(ROLES.find_subject(directory, entry=None, profile=None, defect=None).source)


def run_git(directory, *arguments):
    identity_options = "-c", "user.name=Ann", "-c", "user.email=ann@example.com", "-c", "commit.gpgsign=false"
    return subprocess.check_output(["git", *identity_options, *arguments], cwd=directory, text=True).strip()


def commit_all_files(directory):
    for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "Add the plugin"]:
        run_git(directory, *arguments)
    return run_git(directory, "rev-parse", "HEAD")


@pytest.fixture
def plugin(tmp_path):
    for name, text in PLUGIN_FILES.items():
        (tmp_path / "plugin" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "plugin" / name).write_text(text)
    return tmp_path / "plugin"


@pytest.mark.parametrize("name", PLUGIN_FILES)
def test_digest_changes_only_with_the_code(plugin, name):
    original_revision = get_revision(plugin)
    (plugin / name).write_text(PLUGIN_FILES[name] + " ")
    assert (get_revision(plugin) == original_revision) == (name in NON_CODE_FILES)


def test_old_file_is_read_once_and_its_change_is_detected(plugin, monkeypatch):
    source = ROLES.find_subject(plugin, entry=None, profile=None, defect=None).source
    monkeypatch.setattr("dshsim.results.revision._TIMESTAMP_RESOLUTION_SECONDS", -60)
    revision, read_paths, read_bytes = read_revision(source), [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_paths.append(path) or read_bytes(path))
    assert (has_code_changed(source, revision), read_paths) == (False, [])
    # The replacement has the same size and modification time.
    original_path = plugin / "lib/data.json"
    (plugin / "new.json").write_text("[]")
    shutil.copystat(original_path, plugin / "new.json")
    (plugin / "new.json").replace(original_path)
    assert has_code_changed(source, revision)


def test_digest_is_independent_of_location_and_line_endings(plugin, tmp_path):
    plugin_copy = shutil.copytree(plugin, tmp_path / "copy")
    (plugin_copy / "lib/index.js").write_text(PLUGIN_FILES["lib/index.js"], newline="\r\n")
    assert get_revision(plugin_copy) == get_revision(plugin) == Revision(digest=get_revision(plugin).digest)


def test_companion_has_its_own_digest(plugin, tmp_path):
    companion = shutil.copytree(plugin, tmp_path / "companion")
    (companion / "package.json").write_text(PLUGIN_FILES["package.json"].replace("fixture", "helper"))
    source = ROLES.find_subject(plugin, entry=None, profile=None, defect=None, companions=[companion]).source
    revision = read_revision(source)
    assert revision.digest == get_revision(plugin).digest
    assert revision.companion_digests == {"helper": get_revision(companion).digest}
    assert not has_code_changed(source, revision)
    (companion / "lib/static.js").write_text("")
    assert has_code_changed(source, revision)


def test_revision_is_dirty_if_the_plugin_differs_from_the_commit(plugin):
    def get_commit_state():
        revision = get_revision(plugin)
        return revision.commit, revision.dirty

    commit = commit_all_files(plugin)
    (plugin / "untracked-output.txt").touch()
    assert get_commit_state() == (commit, False)
    (plugin / "lib/bots/untracked.mjs").touch()
    assert get_commit_state() == (commit, True)
    (plugin / "lib/bots/untracked.mjs").unlink()
    (plugin / "README.md").write_text("edited")
    assert get_commit_state() == (commit, True)


def test_enclosing_repository_is_ignored_unless_it_tracks_the_plugin(plugin, tmp_path):
    (tmp_path / ".gitignore").write_text("plugin")
    commit_all_files(tmp_path)
    assert get_revision(plugin).commit is None


def build_partial_results(check, started_at="2027-01-09T10:00:00Z", selection=None, **revision_fields):
    partial_results = build_results(
        build_case(check, "passed"), started_at=started_at, selections=[selection or CaseSelection()]
    )
    partial_results.subject.revision = Revision(**{"commit": "c" * 40, "digest": "d" * 16} | revision_fields)
    return partial_results


@pytest.mark.parametrize(
    ("fields", "exit_code", "expected_text"),
    [
        ({"commit": "e" * 40}, 2, "its plugin's commit is eeee"),
        ({"digest": "f" * 16}, 2, "its plugin's digest is ffff"),
        ({"commit": None}, 0, "Revision: commit cccccccccccc, digest dddddddddddddddd"),
        ({"dirty": True}, 0, "Revision: commit cccccccccccc (dirty), digest"),
        ({"started_at": "2027-01-08T10:00:00Z"}, 0, "Started: 2027-01-08T10:00:00Z"),
    ],
)
def test_merge_requires_the_same_revision(gate, fields, exit_code, expected_text):
    assert gate.merge(build_partial_results("a/a"), build_partial_results("b/b", **fields)) == exit_code
    assert expected_text in gate.output


@pytest.mark.parametrize(
    ("digests", "exit_code", "expected_text"),
    [({"a": "2"}, 2, "its digest of the companion a is 2"), ({}, 0, "with a 1"), ({"b": "2"}, 0, "with a 1, with b 2")],
)
def test_merge_requires_the_same_companion_digest(gate, digests, exit_code, expected_text):
    parts = (
        build_partial_results("a/a", companion_digests={"a": "1"}),
        build_partial_results("b/b", companion_digests=digests),
    )
    assert gate.merge(*parts) == exit_code
    assert expected_text in gate.output


@pytest.mark.parametrize(
    ("selections", "expected_text", "is_partial"),
    [
        ([CaseSelection()], "all built-in scenarios", False),
        ([CaseSelection(), CaseSelection(features=["own"])], "all built-in scenarios + --features own", False),
        ([CaseSelection(keywords="approvals")], "-k approvals", True),
        ([CaseSelection(channels=["qq"])], "--channel qq", True),
        ([CaseSelection(pytest_filters=["--last-failed"])], "--last-failed", True),
        ([CaseSelection(hosts=["remote"]), CaseSelection(hosts=["events"])], "--host remote + --host events", True),
    ],
)
def test_every_output_shows_the_subject_revision_time_and_selection(gate, selections, expected_text, is_partial):
    parts = [build_partial_results(f"f/{index}", selection=selection) for index, selection in enumerate(selections)]
    assert [gate.merge(*parts), main(["report", "reports"])] == [0, 0]
    names = "summary.md", "junit.xml", "report.md", "report.html"
    outputs = {name: Path("reports", name).read_text() for name in names} | {"terminal": gate.output}
    for text in outputs.values():
        expected_fragments = (
            "bridge",
            "commit cccccccccccc, digest dddddddddddddddd",
            "2027-01-09T10:00:00Z",
            expected_text,
        )
        assert [fragment for fragment in expected_fragments if fragment not in text] == []
    for name in "summary.md", "report.md", "report.html":
        assert ("gate holds for the selected cases only" in outputs[name]) == is_partial
    assert ("仅对所选用例" in Path("reports/report.zh.md").read_text()) == is_partial
    assert gate.output.splitlines()[-2].startswith(f"bridge 1.0: {len(parts)} passed in simulation")


def test_report_notes_that_older_results_have_no_provenance(gate):
    assert [gate.merge(build_results(build_case(TYPED_OPTION_CHECK, "passed"))), main(["report", "reports"])] == [0, 0]
    assert "do not record when they were made" in Path("reports/report.md").read_text()


def test_run_records_provenance_and_detects_a_concurrent_plugin_edit(write_plugin, dshsim, tmp_path):
    plugin = write_plugin("def apply(ctx, config): pass", '[plugin]\nentry = "plugin.py"', name="plugin.py")
    commit, digest = commit_all_files(plugin), get_revision(plugin).digest
    (tmp_path / "own.feature").write_text("Feature: F\n  Scenario: Idle\n    Then the agent has run 0 turns\n")
    edit_statement = f"open({str(plugin / 'plugin.py')!r}, 'a').write('#')"
    (tmp_path / "conftest.py").write_text(f"def pytest_collection_finish():\n    {edit_statement}\n")
    earliest_start = datetime.now(UTC).replace(microsecond=0)
    run = dshsim("run", plugin, "--features=own.feature", "--host=remote", "-k", "not long")
    assert "The plugin's code changed during the run" in run.output
    results = Results.read(tmp_path / "reports")
    assert results.subject.revision == Revision(commit=commit, digest=digest)
    assert results.selections == [CaseSelection(keywords="not long", hosts=["remote"], features=["own.feature"])]
    assert earliest_start <= datetime.fromisoformat(results.started_at) <= datetime.now(UTC)
    assert (results.verdict_counts, run.exit_code) == ({"passed": 1}, 3)
