"""End-to-end tests of `dshsim compare`."""

import shutil
import tarfile

import pytest

from dshsim.cli import main
from dshsim.results.model import Results
from tests.support.paths import JS_BRIDGE_DIRECTORY


def copy_edited_bridge(directory, *edits):
    """Copy the JavaScript bridge to `directory`, and apply each (old text, new text) pair of `edits`."""
    shutil.copytree(JS_BRIDGE_DIRECTORY, directory)
    source = (directory / "index.js").read_text()
    for old_text, new_text in edits:
        assert old_text in source
        source = source.replace(old_text, new_text)
    (directory / "index.js").write_text(source)
    return directory


def get_section(output, title):
    return output.partition(f"\n{title}\n")[2].partition("Repeat ")[0]


def find_divergence_lines(output):
    return [" ".join(line.split()) for line in output.splitlines() if line.startswith("    > ")]


@pytest.mark.node
def test_version_comparison_reports_fix_and_regression_despite_an_extra_message(dshsim, tmp_path):
    old_plugin = copy_edited_bridge(tmp_path / "old", ("payload.type === 'question/requested'", "false"))
    prompt_statement = "chat.prompts.add(rpcId);"
    new_plugin = copy_edited_bridge(
        tmp_path / "package",
        (prompt_statement, f"{prompt_statement} await send(chat, `On it: ${{text}}`);"),
        ("decide('Deny', 'rejected')", "decide('Deny', 'allowed-once')"),
        ("async function onClick({ id, data }) {", "async function onClick({ id, data }) { LOG"),
        ("LOG", r"if (data === [...choices.keys()].at(-1)) console.error(`\x1b[2J\n::error::${token}`);"),
    )
    (new_plugin / "dshsim.toml").write_text(
        (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text() + "[checks]\noff = ['credentials']\n"
    )
    with tarfile.open(tmp_path / "new.tgz", "w:gz") as tarball:
        tarball.add(new_plugin, "package")
    keyword_expression = "a-rejected-command-does-not-run or an-approved-command-runs or the-chosen-option-resumes"
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    run = dshsim(
        "compare", old_plugin, "new.tgz", "--host=api-proxy", "-k", keyword_expression, "--watchdog=60", env=env
    )

    assert run.exit_code == 1, run.output
    assert "A regression: 1 broke, 1 fixed, 1 passed on both" in run.output
    assert "the-chosen-option-resumes-the-turn [api-proxy: telegram]" in get_section(run.output, "fixed: 1 case")
    fixed_line, regression_line = find_divergence_lines(run.output)
    assert "bot → Ann" in fixed_line
    assert "On it" not in fixed_line
    assert regression_line.endswith("- host session 1: the approval is decided: rejected")
    assert "the approval is decided: allowed-once" in get_section(run.output, "broke: 1 case")
    assert r"\x1b[2J ⏎ ::error::[redacted]" in run.output
    assert not (tmp_path / "summary").exists()
    for side in "old", "new":
        assert Results.read(tmp_path / "reports" / side).verdict_counts == {"passed": 2, "failed": 1}


@pytest.mark.real_host
def test_host_comparison_diverges_at_the_plugin_defect(dshsim):
    selection_options = (
        "--channel=telegram",
        "-k",
        "an-approved-command-runs or an-approval-shows-what",
        "--watchdog=60",
    )
    run = dshsim(
        "compare", "--defect=events-only-claim", "--host=api-proxy", "--host=real:0.1.2rc1", *selection_options
    )
    assert run.exit_code == 1, run.output
    assert "it reads session.events, which is missing here" in get_section(run.output, "broke: 2 cases")
    [divergence_line] = find_divergence_lines(run.output)
    assert "- chat bot → Ann: Allow bash" in divergence_line
    assert "wire  apiProxy" not in run.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "two sides"),
        ([JS_BRIDGE_DIRECTORY, "--host=events"], "two sides"),
        (["--host=events", "--host=EVENTS"], "two different hosts"),
        ([JS_BRIDGE_DIRECTORY] * 3, "two sides"),
        (["--host=events", "--host=snapshop"], 'Did you mean "snapshot"'),
        ([JS_BRIDGE_DIRECTORY, "nowhere"], "nowhere: no such plugin"),
        ([JS_BRIDGE_DIRECTORY, JS_BRIDGE_DIRECTORY, "--jobs=0"], "--jobs must be"),
    ],
)
def test_usage_error_exits_with_code_2_before_any_run(arguments, message, tmp_path, capsys):
    assert main(["compare", *map(str, arguments), f"--out={tmp_path}"]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
