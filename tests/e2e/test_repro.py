"""`dshsim repro`, its bug reports, and upstream bugs. test_drift.py runs each reproduction on its default hosts."""

import re
import shutil
import tempfile
from pathlib import Path

import msgspec
import pytest
from markdown_it import MarkdownIt

from dshsim.cli import main
from dshsim.errors import NotApplicable, UpstreamBugError, UsageError
from dshsim.reproduce.attempt import ReproductionAttempt
from dshsim.reproduce.bug_report import render_bug_report
from dshsim.reproduce.reproductions import REPRODUCTIONS_DIRECTORY, find_reproductions
from dshsim.results.model import CaseResult, Results, SubjectInfo
from dshsim.runner.features import find_scenarios
from tests.support.scenarios import run_steps

REPRODUCTIONS = find_reproductions()
UPSTREAM_REPRODUCTION_NAMES = [name for name, reproduction in REPRODUCTIONS.items() if reproduction.is_in_dsh]
SIMULATED_AND_REAL_HOST_OPTIONS = "--host=format-v4", "--host=real:0.2.1rc2"
STORE_STEP = "the store holds 14 v4, 137 v3 and 49 legacy sessions in 30 projects"
LIST_STEP = "one call lists every stored session within 0.6 seconds, or on a real host 2,000 file operations"
SYMPTOM_MESSAGE = "expected every path to exist\nbut only 14 of 200 located paths exist"


def get_conclusion(run):
    """Return the exit code and the last output line of `run`."""
    return run.exit_code, run.output.splitlines()[-1]


def read_report(run, name="bug-report.md"):
    """Return the bug report of `run` without its checksum, and assert that it contains no local path."""
    report_text = (run.working_directory / "reports" / name).read_text().rpartition("<!-- dshsim-sha256:")[0]
    assert [
        path for path in (tempfile.gettempdir(), "dshsim-", str(REPRODUCTIONS_DIRECTORY)) if path in report_text
    ] == []
    return report_text


def get_observations(run, host):
    return re.search(rf"Observed on {host}.*\n((?:  .*\n)+)", run.output)[1]


def build_case(
    verdict="failed", message=SYMPTOM_MESSAGE, host="format-v4", title="Every located path exists", **fields
):
    fields |= {"virtual_seconds": 0, "wall_seconds": 0, "trace_digest": ""}
    fields |= {"id": f"{title}[{host}]", "title": title, "requirements": [], "host": host, "channel": None}
    return CaseResult(**fields, verdict=verdict, message="" if verdict == "passed" else message)


def build_results(cases):
    subject = SubjectInfo(name="", version="", entry="", defect=None)
    return Results(dshsim_version="1", subject=subject, seed=0, complete=True, cases=list(cases))


def build_attempt(*cases, fixed_cases=None, name="locate-wrong-version", requested_hosts=()):
    fixed_results = fixed_cases and build_results(fixed_cases)
    return ReproductionAttempt(
        name, REPRODUCTIONS[name], list(requested_hosts), build_results(cases), fixed_results=fixed_results
    )


@pytest.mark.real_host
def test_locate_reproduces_equally_on_simulated_and_real_host(dshsim, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    run = dshsim("repro", "locate-wrong-version", *SIMULATED_AND_REAL_HOST_OPTIONS)
    assert get_conclusion(run) == (0, "reproduced")
    assert set(run.get_case_values("finding").values()) == {"upstream-limit"}
    assert "failed (upstream-limit): " in run.output
    assert not (tmp_path / "summary").exists()
    assert "Expected:\n  For each stored session" in run.output
    assert get_observations(run, "format-v4") == get_observations(run, "real:0.2.1rc2")
    assert "14 of 200 located paths exist" in get_observations(run, "format-v4")
    assert "session.v3.jsonl.zstd × 137, session.jsonl.zstd × 49" in get_observations(run, "format-v4")
    report_text = read_report(run)
    assert re.findall("(?m)^## (.*)", report_text) == [
        "Environment",
        "Expected",
        "Observed",
        "Cause",
        "Workaround",
        "Steps",
    ]
    assert "`format-v4`: **simulated**" in report_text
    assert "`real:0.2.1rc2`: **real DSH 0.2.1rc2**" in report_text
    assert report_text.count("- 14 of 200 located paths exist.") == 2


@pytest.mark.real_host
def test_stat_cost_grows_with_project_count(dshsim):
    run = dshsim("repro", "stat-scans-projects", *SIMULATED_AND_REAL_HOST_OPTIONS, "--lang=ZH")
    assert get_conclusion(run) == (0, "reproduced")
    assert re.findall(r"takes (\d+) virtual ms", get_observations(run, "format-v4")) == ["3", "16", "47"]
    assert re.findall(r"takes (\d+) file operations", get_observations(run, "real:0.2.1rc2")) == ["6", "33", "93"]
    assert "200 headers and 200 sizes" in get_observations(run, "real:0.2.1rc2")
    assert "有 30 个项目目录时，一次 `stat()` 执行 93 次文件操作。" in read_report(run, "bug-report.zh.md")


@pytest.mark.real_host
def test_search_failure_has_two_causes_independent_of_locate(dshsim):
    run = dshsim("repro", "search-persistence-failed", *SIMULATED_AND_REAL_HOST_OPTIONS)
    assert get_conclusion(run) == (0, "reproduced")
    for host in "format-v4", "real:0.2.1rc2":
        for symptom in (
            "(observation failed)",
            "(did not stabilize)",
            "24 of 24 sessions although the located path of 22",
        ):
            assert symptom in get_observations(run, host)
    case_id = "search-persistence-failed/a-right-locate-does-not-save-the-search[format-v4]"
    assert run.get_case_values("verdict")[case_id] == "failed"
    assert "(raw log: …/session.jsonl.zstd)" in read_report(run)


@pytest.mark.node
@pytest.mark.parametrize(("revision", "expected"), [("broken", (0, "reproduced")), ("fixed", (1, "did not reproduce"))])
def test_repro_runs_on_plugin_argument(dshsim, tmp_path, revision, expected):
    checkout = shutil.copytree(REPRODUCTIONS_DIRECTORY / "removed-export" / revision, tmp_path / "checkout")
    run = dshsim("repro", "removed-export", checkout)
    assert get_conclusion(run) == expected
    assert Path(run.results["subject"]["entry"]).is_relative_to(checkout)
    assert not (tmp_path / "reports" / "fixed").exists()
    report_text = read_report(run)
    assert "not the plugin in which the incident occurred" not in report_text
    assert "dshsim repro removed-export PLUGIN --host " in report_text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["locate-wrong-version", "."], "is a bug of DSH, so it takes no plugin"),
        (["dsh-im-70", ".", "--fixed"], "pass the plugin's fixed revision"),
    ],
)
def test_unsupported_plugin_argument_exits_with_code_2(capsys, arguments, expected):
    assert main(["repro", *arguments]) == 2
    assert expected in capsys.readouterr().err


@pytest.mark.node
def test_fixed_host_does_not_reproduce(dshsim):
    run = dshsim("repro", "locate-wrong-version", "--fixed", "--host=format-v4")
    assert get_conclusion(run) == (1, "did not reproduce")
    assert set(run.get_case_values("verdict").values()) == {"passed"}
    assert read_report(run).startswith("# Not reproduced: ")


@pytest.mark.node
def test_single_format_release_does_not_reproduce_and_report_has_command(dshsim):
    run = dshsim("repro", "locate-wrong-version", "--host=snapshot", "--lang=zh")
    assert get_conclusion(run) == (1, "did not reproduce")
    report_text = read_report(run, "bug-report.zh.md")
    assert report_text.startswith("# 【未复现】")
    assert "49 个路径中，有 49 个真实存在" in report_text
    assert "**真实的" not in report_text
    assert report_text.splitlines()[-2] == "dshsim repro locate-wrong-version --host snapshot --lang zh"


def test_fixed_option_with_real_host_exits_with_code_2(capsys):
    assert main(["repro", "stat-scans-projects", "--fixed", *SIMULATED_AND_REAL_HOST_OPTIONS]) == 2
    assert "Leave out --fixed" in capsys.readouterr().err


@pytest.mark.node
def test_build_that_fails_to_boot_is_reported_as_not_verified(dshsim, tmp_path):
    (build_path := tmp_path / "my build.js").touch()
    run = dshsim("repro", "locate-wrong-version", f"--host=real:{build_path}")
    assert get_conclusion(run) == (3, "could not run")
    report_text = read_report(run)
    assert report_text.startswith("# Not verified: ")
    assert "--host real:PATH\n" in report_text
    assert [fragment for fragment in ("**real DSH", "(real DSH)", tmp_path.name) if fragment in report_text] == []


@pytest.mark.real_host
def test_slow_list_file_operations_are_counted_on_real_host(dshsim):
    run = dshsim("repro", "session-list-slow", "--host=real:0.1.5rc1")
    assert get_conclusion(run) == (0, "reproduced")
    assert int(re.search(r"makes (\d+) file operations", get_observations(run, "real:0.1.5rc1"))[1]) > 183 * 90


@pytest.mark.node
@pytest.mark.parametrize(
    ("lines", "error", "expected_message"),
    [
        (["the store holds 300 v4 sessions in 3 projects", LIST_STEP], UpstreamBugError, "but it took 750 virtual ms"),
        ([STORE_STEP, "sessionPersistence.list returns no array", LIST_STEP], UpstreamBugError, "it left out 200"),
        (["every path that the host locates exists"], NotApplicable, "holds no session"),
        (["the host's file operations are counted"], NotApplicable, "simulated host"),
        (["the host has made at most 1 file operations"], UsageError, "not being counted"),
        (["the cost of stat has grown at most 2 times"], UsageError, "needs 2 measurements"),
        (["sessions are started in 1,001 more projects"], UsageError, "at most 1,000"),
        (
            [STORE_STEP, 'the host\'s search finds every stored session that mentions "x"'],
            UsageError,
            "1 to 100 stored",
        ),
    ],
)
def test_unsatisfiable_store_step_raises_with_reason(open_world, lines, error, expected_message):
    world = open_world(REPRODUCTIONS_DIRECTORY / "bystander", host="format-v4")
    if "sessionPersistence.list returns no array" in lines:
        world.vary("sessionPersistence.list", "returns no array")
    with pytest.raises(error, match=expected_message):
        run_steps(world, *(line for line in lines if not line.startswith("sessionPersistence")))


def test_only_failures_that_match_the_incident_reproduce_it():
    passed_case, older_host_case = build_case("passed"), build_case("passed", host="snapshot")
    matching_attempt = build_attempt(build_case(), older_host_case, fixed_cases=[passed_case, older_host_case])
    assert matching_attempt.conclusion == "reproduced"
    for mismatching_attempt in (
        build_attempt(build_case(message="the plugin threw an uncaught error"), requested_hosts=["format-v4"]),
        build_attempt(build_case(), build_case(host="snapshot")),
        build_attempt(build_case(), fixed_cases=[build_case()]),
        build_attempt(build_case(), fixed_cases=[build_case("not-applicable")]),
        build_attempt(build_case("not-applicable"), requested_hosts=["format-v4"]),
    ):
        assert mismatching_attempt.conclusion == "did not reproduce"
    assert build_attempt(build_case(), fixed_cases=[build_case("could-not-run")]).conclusion == "could not run"


def test_failed_control_case_invalidates_reproduction():
    message = "to find the 3 sessions\nbut it threw SESSION_QUERY_PERSISTENCE_FAILED: did not stabilize"
    failed_case = build_case(message=message, title="Any")
    control_case = build_case(message=message, title="Wrong located paths do not fail a search")
    options = {"name": "search-persistence-failed", "requested_hosts": ["format-v4"]}
    assert build_attempt(failed_case, **options).conclusion == "reproduced"
    assert build_attempt(failed_case, control_case, **options).conclusion == "did not reproduce"


@pytest.mark.parametrize("language", ["en", "zh"])
def test_bug_report_escapes_markup_and_redacts_paths_and_credentials(language):
    markup = "``` <img src=x> [a](http://a.test) @someone \x1b[31m"
    private_text = (
        f"sk-{'a1' * 12} /srv/alice/a.js C:\\Users\\alice\\b.js file:///srv/alice/c.js {Path.home()}/alice/d.js"
    )
    message = f"{SYMPTOM_MESSAGE}\n\n# {markup}\r# {private_text}"
    case = build_case(message=message, measured=[f"on disk: {markup} {private_text}"])
    report_text = render_bug_report(build_attempt(case), language)
    assert [fragment for fragment in ("alice", "sk-a1", "\x1b", "\r") if fragment in report_text] == []
    assert "…/a.js …/b.js …/c.js …/d.js" in report_text
    html = MarkdownIt().render(report_text)
    assert html.count("@someone") == 3
    assert not re.search("@someone|<img|<a ", re.sub(r"(?s)<code.*?</code>", "", html))
    assert html.count("<h1>") == 1


@pytest.mark.parametrize("name", REPRODUCTIONS)
def test_translations_have_same_steps_and_placeholders(name):
    reproduction = REPRODUCTIONS[name]
    assert len(reproduction.en.steps) == len(reproduction.zh.steps)
    assert all(re.search("[一-鿿]", str(text)) for text in msgspec.structs.astuple(reproduction.zh))
    for symptom in reproduction.observed:
        group_names = set(re.compile(symptom.pattern).groupindex)
        assert set(re.findall(r"\{(\w+)\}", symptom.en)) == set(re.findall(r"\{(\w+)\}", symptom.zh)) == group_names


def test_upstream_reproductions_cover_requirements_br_01_to_br_05():
    scenarios = find_scenarios([REPRODUCTIONS_DIRECTORY / name for name in UPSTREAM_REPRODUCTION_NAMES])
    assert {tag for scenario in scenarios for tag in scenario.requirements} == {f"BR-0{row}" for row in range(1, 6)}


def test_manual_lists_every_reproduction():
    page = (REPRODUCTIONS_DIRECTORY.parent / "docs/guides/reproductions.md").read_text()
    assert sorted(re.findall(r"(?m)^\| `(\w+(?:-\w+)+)` \|", page)) == sorted(REPRODUCTIONS)
