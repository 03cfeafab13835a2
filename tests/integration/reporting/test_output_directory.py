"""Tests that an output directory preserves the user's files and never presents stale outputs as current."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest

from dshsim.cli import main
from dshsim.host.shapes import SHAPES
from dshsim.reporting.output.directory import INCOMPLETE_MARKER, OutputDirectory
from dshsim.reporting.output.file_ownership import FileAuthor, identify_author
from dshsim.results.model import MAX_BYTES, FailureEvidence, Results
from tests.support.gate import TYPED_OPTION_CHECK, build_case, build_results
from tests.support.paths import TESTS_DIRECTORY

REPORTS_DIRECTORY = Path("reports")
RELEASED_REPORTS_DIRECTORY = TESTS_DIRECTORY / "released" / "0.5.0" / "reports"
TRACE_FILE_NAME = "own-case-0a1b2c.txt"
PASSING_RESULTS = build_results(build_case(verdict="passed"))


def read_visible_files(directory=REPORTS_DIRECTORY):
    """Return the content of each file that is not hidden, by relative path."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path.as_posix(): (directory / path).read_bytes() for path in paths if not path.parts[0].startswith(".")}


def write_failed_run(directory):
    with OutputDirectory(directory) as output_directory:
        output_directory.begin_run()
        trace_path = output_directory.write_trace(TRACE_FILE_NAME, b"  0:00.000  step  When Ann sends a request\n")
        output_directory.finish_run(build_results(build_case(evidence=FailureEvidence(trace_file=str(trace_path)))))


@pytest.fixture(scope="module")
def rendered_files(tmp_path_factory):
    """Return the content of each output and report of a passing run, by relative path."""
    directory = tmp_path_factory.mktemp("green")
    with OutputDirectory(directory) as output_directory:
        output_directory.finish_run(PASSING_RESULTS)
    assert main(["report", str(directory)]) == 0
    return read_visible_files(directory)


@pytest.fixture
def passing_outputs(gate, rendered_files):
    """Copy `rendered_files` into the default output directory, and return them."""
    for name, content in rendered_files.items():
        REPORTS_DIRECTORY.mkdir(exist_ok=True)
        (REPORTS_DIRECTORY / name).write_bytes(content)
    return rendered_files


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *((["run"], name) for name in ("results.json", "junit.xml", "summary.md")),
        (["merge", "input"], "junit.xml"),
        (["repro", "dsh-im-70"], "bug-report.md"),
        (["repro", "dsh-im-70"], "fixed/summary.md"),
        (["compare", "--host=events", "--host=remote"], "new/run.txt"),
        (["compare", "--host=events", "--host=remote"], "old/junit.xml"),
    ],
)
def test_user_file_with_an_output_name_is_rejected_before_the_run(gate, capsys, arguments, name):
    write_failed_run(Path("input"))
    (REPORTS_DIRECTORY / name).parent.mkdir(parents=True)
    (REPORTS_DIRECTORY / name).write_text("mine")
    assert main(arguments) == 2
    assert re.fullmatch(
        f"dshsim: reports/{name}: dshsim did not write .* Move or delete it.*\n", capsys.readouterr().err
    )
    assert (REPORTS_DIRECTORY / name).read_text() == "mine"


def test_edited_output_is_attributed_to_the_user(passing_outputs):
    for name, content in passing_outputs.items():
        for edited_content in content + b"\n", b" " + content, content.replace(b"e", b"E", 1):
            (REPORTS_DIRECTORY / name).write_bytes(edited_content)
            assert identify_author(REPORTS_DIRECTORY / name) is FileAuthor.USER


@pytest.mark.parametrize(("name", "merge_exit_code"), [("results.json", 2), ("report.zh.md", 0)])
def test_edited_output_is_not_overwritten(passing_outputs, gate, name, merge_exit_code):
    edited_content = passing_outputs[name] + b"\n"
    (REPORTS_DIRECTORY / name).write_bytes(edited_content)
    assert [gate.merge(PASSING_RESULTS), main(["report", "reports"])] == [merge_exit_code, 2]
    assert (REPORTS_DIRECTORY / name).read_bytes() == edited_content


def test_line_ending_conversion_does_not_count_as_an_edit(passing_outputs):
    for name, content in passing_outputs.items():
        (REPORTS_DIRECTORY / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert {identify_author(REPORTS_DIRECTORY / name) for name in passing_outputs} == {FileAuthor.DSHSIM}


def test_symlink_in_the_output_directory_is_not_followed(gate):
    REPORTS_DIRECTORY.mkdir()
    (REPORTS_DIRECTORY / "summary.md").symlink_to(Path("missing.md").absolute())
    assert gate.merge(PASSING_RESULTS) == 2
    assert not Path("missing.md").exists()


def test_user_files_are_preserved_across_runs(gate):
    write_failed_run(REPORTS_DIRECTORY)
    user_files = dict.fromkeys(("notes.md", "report.md", "traces/notes.txt", f"traces/{TRACE_FILE_NAME}"), b"mine")
    for name, content in user_files.items():
        (REPORTS_DIRECTORY / name).write_bytes(content)
    for _ in range(3):
        write_failed_run(REPORTS_DIRECTORY)
    assert user_files.items() <= read_visible_files().items()
    assert Path(gate.results.cases[0].evidence.trace_file).name == "own-case-0a1b2c-2.txt"


def test_outputs_of_an_earlier_release_are_replaced_and_backed_up(gate):
    shutil.copytree(RELEASED_REPORTS_DIRECTORY, REPORTS_DIRECTORY)
    assert {identify_author(REPORTS_DIRECTORY / name) for name in read_visible_files()} == {FileAuthor.PROBABLY_DSHSIM}
    # Without a checksum, this edit cannot be detected.
    edited_content = (REPORTS_DIRECTORY / "report.md").read_bytes() + b"My remark.\n"
    (REPORTS_DIRECTORY / "report.md").write_bytes(edited_content)
    assert [
        main(["report", "reports"]),
        gate.merge(PASSING_RESULTS),
        gate.merge(PASSING_RESULTS),
        gate.merge(PASSING_RESULTS),
    ] == [0] * 4
    assert set(read_visible_files()) == {"results.json", "junit.xml", "summary.md"}
    assert edited_content in read_visible_files(REPORTS_DIRECTORY / ".previous").values()


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "no-such-plugin"],
        ["run", "--features=no-such.feature"],
        ["run", "--hots=remote"],
        ["run", "--shard=3/2", "--out", "reports"],
        ["merge", "no-such-directory"],
        ["merge", "shards", "--basline=x"],
        ["repro", "no-such-incident"],
    ],
)
def test_usage_error_invalidates_outputs_and_backs_up_the_results(passing_outputs, capsys, arguments):
    for _ in range(2):
        try:
            assert main(arguments) == 2
        except SystemExit as error:
            assert error.code == 2  # noqa: PT017 Only argparse errors raise SystemExit.
    assert set(read_visible_files()) == {INCOMPLETE_MARKER}
    capsys.readouterr()
    assert [main(["report", "reports"]), main(["merge", "reports", "--out=merged"])] == [2, 2]
    assert capsys.readouterr().err.count("The results before it are in reports/.previous") == 2
    assert main(["merge", "reports/.previous"]) == 0
    assert Results.read(REPORTS_DIRECTORY).cases == PASSING_RESULTS.cases


@pytest.mark.parametrize(
    "arguments",
    [["run", "--help"], ["merge", "reports", "--basline=x"], ["merge", "reports", "--baseline=missing"], ["repro"]],
)
def test_help_and_rejected_in_place_merge_change_no_file(passing_outputs, arguments):
    with contextlib.suppress(SystemExit):
        main(arguments)
    assert read_visible_files() == passing_outputs


def test_rejected_user_file_still_invalidates_passing_results(passing_outputs):
    (REPORTS_DIRECTORY / "junit.xml").write_text("mine")
    assert [main(["run"]), main(["report", "reports"])] == [2, 2]


def test_new_run_removes_earlier_reports_and_traces(gate):
    write_failed_run(REPORTS_DIRECTORY)
    assert [main(["report", "reports"]), gate.merge(PASSING_RESULTS)] == [0, 0]
    assert set(read_visible_files()) == {"results.json", "junit.xml", "summary.md"}
    assert set(read_visible_files(REPORTS_DIRECTORY / ".previous")) == {"results.json", f"traces/{TRACE_FILE_NAME}"}


def test_run_without_cases_does_not_replace_the_backup(gate):
    assert [gate.merge(PASSING_RESULTS), gate.merge(build_results()), gate.merge(build_results())] == [0, 3, 3]
    assert Results.read(REPORTS_DIRECTORY / ".previous").verdict_counts == {"passed": 1}


def test_in_place_merge_preserves_its_input_and_traces(gate):
    write_failed_run(REPORTS_DIRECTORY)
    original_files = read_visible_files()
    assert main(["merge", "reports", "--baseline=baseline.txt", "--update-baseline"]) == 3
    assert read_visible_files()[f"traces/{TRACE_FILE_NAME}"] == original_files[f"traces/{TRACE_FILE_NAME}"]
    assert (REPORTS_DIRECTORY / ".previous/results.json").read_bytes() == original_files["results.json"]
    assert main(["merge", "reports/.previous"]) == 2


def test_merge_exits_with_code_3_if_a_run_left_no_results(gate, capsys):
    Path("runs/built-in").mkdir(parents=True)
    build_results(build_case(TYPED_OPTION_CHECK, "passed")).write(Path("runs/built-in"))
    assert main(["run", "--features=no-such.feature", "--out=runs/own"]) == 2
    assert main(["merge", "runs"]) == 3
    assert "The run in runs/own has no results" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["run"], ["merge", "reports"], ["report", "reports"]])
def test_concurrent_writer_is_rejected(passing_outputs, capsys, arguments):
    with OutputDirectory(REPORTS_DIRECTORY):
        assert main(arguments) == 2
    assert "another dshsim command is writing to this directory" in capsys.readouterr().err
    assert read_visible_files() == passing_outputs


def test_pytest_keeps_the_outputs_on_a_dry_run_and_invalidates_them_on_an_error(pytester, monkeypatch):
    def run_pytest(*options):
        plugin_options = "--disable-plugin-autoload", "-pdshsim.pytest_plugin", "-pno:cacheprovider", "--assert=plain"
        return pytester.runpytest_subprocess(*plugin_options, "--dshsim-out=reports", *options).ret

    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    write_failed_run(REPORTS_DIRECTORY)
    original_files = read_visible_files()
    assert (run_pytest("--collect-only"), read_visible_files()) == (pytest.ExitCode.NO_TESTS_COLLECTED, original_files)
    for option in "--no-such-option", "--dshsim-shard=5/4":
        write_failed_run(REPORTS_DIRECTORY)
        assert (run_pytest(option), set(read_visible_files())) == (pytest.ExitCode.USAGE_ERROR, {INCOMPLETE_MARKER})


def test_surface_replaces_only_an_unedited_recording(gate, capsys):
    recording = SHAPES["remote"].surface.to_json_text()
    for text, is_rejected in ("mine", True), (recording + "\n", True), (recording, False):
        Path("surface.json").write_text(text)
        assert main(["surface", "real:./no-such-build", "--out=surface.json"]) == 2
        assert ("is not overwritten" in capsys.readouterr().err) == is_rejected
        assert Path("surface.json").read_text() == text


@pytest.mark.parametrize(
    ("name", "arguments", "limit"),
    [
        ("big/results.json", ["report", "big"], f"{MAX_BYTES >> 20} MiB"),
        ("big/results.json", ["merge", "big"], f"{MAX_BYTES >> 20} MiB"),
        ("big/baseline.txt", ["merge", "input", "--baseline=big/baseline.txt"], "8 MiB"),
        ("big/entry.toml", ["report", "input", "--ledger=big"], "1 MiB"),
    ],
)
def test_oversized_file_is_rejected(gate, capsys, name, arguments, limit):
    write_failed_run(Path("input"))
    Path("big").mkdir()
    with Path(name).open("wb") as file:
        file.truncate(900 * 2**20)
    assert main(arguments) == 2
    assert capsys.readouterr().err == f"dshsim: {name}: larger than the limit of {limit}. Is it the right file?\n"
