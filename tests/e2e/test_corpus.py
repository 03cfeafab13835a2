"""Tests of the corpus data, its generated docs page, and its runner on fixture plugins."""

import json
import shutil

import pytest
from packaging.specifiers import SpecifierSet

from dshsim.profile.layers import list_built_in_profiles
from dshsim.utils.text_files import read_toml
from scripts.corpus import page
from scripts.corpus.__main__ import main
from scripts.corpus.jobs import build_jobs
from scripts.corpus.outcomes import find_mismatches
from scripts.corpus.records import read_record
from scripts.corpus.schema import CORPUS_DIRECTORY, read_corpus

pytestmark = pytest.mark.node

JOBS = list(build_jobs(read_corpus()))

# 1.0.0 resumes a turn after any error; 1.1.0 excludes status 401. Both ignore a user message in the grace period.
FIXTURE_SOURCE = """
export const inject = ['agents'];
export function apply(ctx) {
  ctx.on('session/event', ({ id }, { type, data }) => {
    if (type !== 'turn/end' || data.reason?.kind !== 'error' || PERMANENT.includes(data.reason.error.status)) return;
    const message = { role: 'user', content: [{ type: 'text', text: 'Go on' }], source: { kind: 'user' } };
    setTimeout(() => ctx.agents.get(id).followup({ id: `${id}-${Date.now()}`, ...message }), 5000);
  });
}
"""
PERMANENT_ERROR_CHECK = "when-to-resume/a-permanent-error-is-left-alone"
GRACE_PERIOD_CHECK = "when-to-resume/the-user-s-own-message-during-the-grace-takes-its-place"
FIXTURE_CORPUS_TOML = f"""
repository = "https://example.test/nudge"
packages = ["nudge"]
revisions = {{ "1.0.0" = "{"a" * 40}", "1.1.0" = "{"b" * 40}" }}

[causes.timer-not-cleared]
symptom = "It resumes | after the user"
source = "`apply` in `index.mjs`"
message = "send nothing more"

[runs.current]
revision = "1.1.0"
hosts = ["api-proxy"]
features = ["features/resume"]
select = "permanent-error or own-message or before-a-reload"
passed = 1
not_applicable = 1
failures.timer-not-cleared = ["{GRACE_PERIOD_CHECK}"]

[pairs.permanent]
bug = "It resumes after 401"
buggy = "1.0.0"
fixed = "1.1.0"
hosts = ["api-proxy"]
features = ["features/resume"]
cases = ["{PERMANENT_ERROR_CHECK}"]
message = "401"
"""


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_job_references_existing_cases_and_matches_record(job):
    check_ids = {name for check, scenario in job.scenarios.items() for name in (check, scenario.id)}
    assert {expectation.check for expectation in job.expectations} <= check_ids
    outcome = read_record(CORPUS_DIRECTORY, job)
    assert outcome, "run the entry with --record"
    assert [key for key in outcome.simulated if not job.selects(key)] == []
    assert list(find_mismatches(job, outcome)) == []


def test_corpus_page_is_up_to_date():
    assert page.PAGE_PATH.read_text() == page.render_page(), "run python -m scripts.corpus.page"


def test_corpus_covers_every_built_in_profile():
    headers = {name: read_toml(path)["plugin"] for name, path in list_built_in_profiles().items()}
    covered_profiles = set()
    for job in JOBS:
        version = job.package_version.partition("-")[0]
        for name, header in headers.items():
            is_in_range = "versions" in header and version in SpecifierSet(header["versions"])
            if is_in_range and header["package"] in job.packages:
                while name:
                    covered_profiles.add(name)
                    name = headers[name].get("extends")
    assert headers.keys() - covered_profiles == set()
    assert [name for name, header in headers.items() if header.get("untested")] == []


@pytest.fixture(scope="module")
def fixture_run_directory(tmp_path_factory):
    """A directory with `plugins/`, a `corpus/` with records, and the `results/` of a passing run."""
    root = tmp_path_factory.mktemp("corpus")
    for version, permanent_statuses in ("1.0.0", []), ("1.1.0", [401]):
        checkout = root / "plugins" / f"nudge@{version}"
        checkout.mkdir(parents=True)
        (checkout / "package.json").write_text(json.dumps({"name": "nudge", "version": version, "main": "index.mjs"}))
        (checkout / "index.mjs").write_text(FIXTURE_SOURCE.replace("PERMANENT", str(permanent_statuses)))
        (checkout / "dshsim.toml").write_text("resume = { text = 'Go on', grace_seconds = 5, permanent = [401] }")
    (root / "corpus").mkdir()
    (root / "corpus" / "nudge.toml").write_text(FIXTURE_CORPUS_TOML)
    options = [f"--corpus={root / 'corpus'}", f"--plugins={root / 'plugins'}", f"--out={root / 'results'}", "--record"]
    assert main([*options, "nudge/permanent"]) == 0
    assert main([*options, "nudge/current", "--real=real:0.1.0-rc.8"]) == 0
    return root


@pytest.fixture
def run_corpus(tmp_path, capsys):
    """A function that runs the fixture corpus after a text replacement, and returns the exit code and the output."""

    def run_with_replacement(*arguments, old_text="", new_text=""):
        (tmp_path / "nudge.toml").write_text(FIXTURE_CORPUS_TOML.replace(old_text, new_text))
        exit_code = main([f"--corpus={tmp_path}", f"--out={tmp_path / 'out'}", *map(str, arguments)])
        return exit_code, "".join(capsys.readouterr())

    return run_with_replacement


def test_results_option_needs_no_checkout(fixture_run_directory, run_corpus):
    exit_code, output = run_corpus("--results", fixture_run_directory / "results")
    assert (exit_code, output.splitlines()[-1]) == (0, "3 as expected, 0 unexpected, 0 not run")


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_output"),
    [
        (f'["{GRACE_PERIOD_CHECK}"]', f'["{PERMANENT_ERROR_CHECK}"]', "expected failed, got passed"),
        (f'["{GRACE_PERIOD_CHECK}"]', f'["{PERMANENT_ERROR_CHECK}"]', "expected passed, got failed"),
        (f'["{GRACE_PERIOD_CHECK}"]', f'["{GRACE_PERIOD_CHECK}", "gone/scenario"]', "no such case ran on api-proxy"),
        (f'["{GRACE_PERIOD_CHECK}"]', f'["{GRACE_PERIOD_CHECK}[api-proxy, remote]"]', "no such case ran on remote"),
        ("passed = 1\nnot_applicable = 1", "passed = 2", "expected 2 cases to be passed, got 1"),
        ('message = "401"', 'message = "403"', "failed, but '403' does not match"),
        ('buggy = "1.0.0"\nfixed = "1.1.0"', 'buggy = "1.1.0"\nfixed = "1.0.0"', "expected failed, got passed"),
        ('message = "401"', f'message = "401"\nunfixed = ["{PERMANENT_ERROR_CHECK}"]', "expected failed, got passed"),
    ],
)
def test_runner_exits_1_on_unexpected_verdict(fixture_run_directory, run_corpus, old_text, new_text, expected_output):
    exit_code, output = run_corpus("--results", fixture_run_directory / "results", old_text=old_text, new_text=new_text)
    assert exit_code == 1
    assert expected_output in output


def test_runner_exits_1_without_recording_when_real_host_differs_from_shape(
    fixture_run_directory, run_corpus, tmp_path
):
    results_directory = shutil.copytree(fixture_run_directory / "results", tmp_path / "results")
    [path] = results_directory.glob("nudge/current*/real-1/results.json")
    path.write_text(path.read_text().replace('"verdict": "failed"', '"verdict": "passed"'))
    exit_code, output = run_corpus("--results", results_directory, "--record", "*/current")
    assert exit_code == 1
    assert "on real:0.1.0-rc.8: the shape has failed, the real host passed" in output
    assert not (tmp_path / "recorded").exists()


def test_runner_exits_3_on_missing_checkout(run_corpus, tmp_path):
    exit_code, output = run_corpus("--plugins", tmp_path)
    assert (exit_code, output.splitlines()[-1]) == (3, "0 as expected, 0 unexpected, 3 not run")
    assert f"there is no checkout at {tmp_path / 'nudge@1.0.0'}" in output


def test_runner_exits_3_on_results_of_other_revision(fixture_run_directory, run_corpus):
    exit_code, output = run_corpus(
        "--results", fixture_run_directory / "results" / "nudge" / "permanent@1.1.0", "*/permanent"
    )
    assert (exit_code, output.splitlines()[-1]) == (3, "1 as expected, 0 unexpected, 1 not run")


@pytest.mark.parametrize(
    ("old_text", "new_text", "argument", "expected_output"),
    [
        ("", "", "nudge/other", "no corpus entry matches 'nudge/other'"),
        ("", "", "--real=format-v4", "--real takes real:PATH"),
        ('revision = "1.1.0"', 'revision = "2"', "nudge", "nudge.toml: '2' is not defined in [revisions]"),
        ("failures.", "#", "nudge", "no entry uses 'timer-not-cleared' of [causes]"),
        ('message = "401"', 'message = "("', "nudge", "not a regular expression"),
        ('select = "', 'select = "and ', "nudge", "the select of 'current' is not a -k expression"),
        ("passed =", "pased =", "nudge", "unknown field `pased`"),
        ('hosts = ["', 'hosts = ["no-', "nudge", 'nudge.toml: unknown shape "no-'),
        ("passed =", 'channels = ["telegam"]\npassed =', "nudge", 'Did you mean "telegram"?'),
        ("", "", "--corpus=no-such-directory", "no-such-directory: no *.toml file"),
    ],
)
def test_runner_reports_usage_error_for_invalid_input(
    run_corpus, tmp_path, old_text, new_text, argument, expected_output
):
    exit_code, output = run_corpus("--plugins", tmp_path, argument, old_text=old_text, new_text=new_text)
    assert exit_code == 2
    assert expected_output in output


def test_render_corpus_uses_recorded_verdicts(fixture_run_directory, tmp_path):
    page_text = page.render_corpus(fixture_run_directory / "corpus")
    assert "| 1 passed, 1 failed, 1 not-applicable | 2 of 2 on `real:0.1.0-rc.8` |" in page_text
    assert r"| 1 | It resumes \| after the user | `apply` in `index.mjs` |" in page_text
    assert f"{'a' * 40}): 1 failed | [1.1.0]" in page_text
    (tmp_path / "nudge.toml").write_text(FIXTURE_CORPUS_TOML)
    assert page.render_corpus(tmp_path).count("Not run") == 3
