"""Tests of the acceptance ledger (reading, merging, validation, writing) and of the wizard that fills it."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dshsim.acceptance.ledger import read_ledger, summarize_ledger
from dshsim.cli import main
from dshsim.errors import UsageError
from tests.support.acceptance import SECRET, create_accept_runner
from tests.support.paths import REPOSITORY_ROOT

EXAMPLE_LEDGER_DIRECTORY = REPOSITORY_ROOT / "reports" / "example-ledger"
IDENTITY_OPTIONS = "--plugin-name=@xmanrui/dsh-im", "--plugin-version=4.9.1", "--dsh-version=0.1.2-rc.1", "--tester=Ann"
PASS_OPTIONS = "--verdict=passed", "--reply-method=typed 1"
LEDGER_TEXT = """\
format = 1
plugin = "p"
plugin_version = "1.0.0"
dsh_version = "0.1.2-rc.1"
tester = "张三"

[[entry]]
channel = "slack"
check = "question"
verdict = "passed"
reply_method = "回复 1"
time = 2026-09-04T02:59:00+08:00
"""
ENTRY_TIMESTAMP = "2026-09-04T02:59:00+08:00"


@pytest.fixture
def run_accept(tmp_path, monkeypatch, capsys):
    return create_accept_runner(tmp_path, monkeypatch, capsys)


@pytest.fixture
def ledger_directory(tmp_path):
    return tmp_path / "acceptance"


def write_ledger_file(ledger_directory, content):
    ledger_directory.mkdir(exist_ok=True)
    (ledger_directory / "a.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return ledger_directory


def get_cell_states(ledger_directory, channel, *versions):
    return [
        cell.state for cell in summarize_ledger(read_ledger(ledger_directory), *versions).channels[channel].values()
    ]


def test_example_ledger_summary_has_the_expected_channel_and_host_states():
    summary = summarize_ledger(read_ledger(EXAMPLE_LEDGER_DIRECTORY))
    channels_by_state = {
        state: {name for name in summary.channels if summary.get_channel_state(name) == state}
        for state in ("accepted", "pending")
    }
    assert channels_by_state == {
        "accepted": {"wecom", "dingtalk", "feishu", "telegram"},
        "pending": {"weixin", "qq", "slack", "discord", "whatsapp"},
    }
    entry = summary.channels["feishu"]["approval"].entry
    assert (entry.display_time, entry.reply_method, entry.tester) == (
        "2026-09-04 02:59–03:06 Asia/Taipei",
        "批准按钮",
        "",
    )
    assert {row.name: {cell.state for cell in row.cells.values()} for row in summary.hosts} == {
        "0.1.2-rc.1": {"accepted"},
        "session.events only": {"automated"},
        "ctx.apiProxy": {"automated"},
    }


@pytest.mark.parametrize(
    ("plugin", "dsh", "state"),
    [
        (None, "dsh-v0.1.2-rc.1", "accepted"),
        (None, "0.1.2rc1", "accepted"),
        ("4.9.0", None, "stale"),
        (None, "0.1.5rc1", "stale"),
    ],
)
def test_entry_is_stale_for_another_version_but_not_another_spelling(plugin, dsh, state):
    assert get_cell_states(EXAMPLE_LEDGER_DIRECTORY, "wecom", plugin, dsh) == [state] * 3


def test_latest_verdict_takes_precedence_and_older_dsh_has_its_own_row(run_accept, ledger_directory):
    time_option = f"--time={ENTRY_TIMESTAMP}"
    run_accept(*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq", time_option)
    run_accept(*IDENTITY_OPTIONS, "--channel=qq", "--check=approval", "--verdict=failed", time_option)
    run_accept(*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=slack", "--dsh-version=0.1.0-rc.8")
    assert get_cell_states(ledger_directory, "qq") == ["accepted", "failed", "accepted"]
    assert get_cell_states(ledger_directory, "slack") == ["stale"] * 3
    assert [row.cells["approval"].state for row in summarize_ledger(read_ledger(ledger_directory)).hosts] == [
        "failed",
        "accepted",
    ]
    assert run_accept("status")[0] == 1


def test_manual_example_is_valid_and_a_txt_suffix_is_rejected(ledger_directory):
    manual_text = (EXAMPLE_LEDGER_DIRECTORY.parents[1] / "docs/guides/acceptance.md").read_text()
    write_ledger_file(ledger_directory, manual_text.split("```toml")[1].split("```")[0])
    assert get_cell_states(ledger_directory, "slack") == ["accepted", "failed", "pending"]
    (ledger_directory / "a.toml").rename(ledger_directory / "a.toml.txt")
    with pytest.raises(UsageError, match="an editor has added"):
        read_ledger(ledger_directory)


def test_unclaimed_checks_are_neither_prompted_nor_pending(run_accept, tmp_path):
    (tmp_path / "a.toml").write_text("[claims]\nquestions = false\napprovals = false\n[channels.wecom]\n")
    identity_options = *IDENTITY_OPTIONS, "--plugin-name=mine", "--profile=a.toml"
    assert "1 check(s)" in run_accept(*identity_options, "--lang=en", stdin="q\n")[1]
    run_accept(*identity_options, *PASS_OPTIONS, "--channel=wecom", "--check=final-reply")
    exit_code, output = run_accept("status", "--profile=a.toml")
    assert (exit_code, "slack" in output) == (0, False)
    assert ["wecom", "-", "-", "accepted"] in map(str.split, output.splitlines())


def test_automated_entries_do_not_accept_a_channel(run_accept, ledger_directory):
    assert run_accept(*IDENTITY_OPTIONS, "--automated-host=ctx.apiProxy", "--verdict=passed")[0] == 0
    exit_code, output = run_accept("status")
    assert (exit_code, output.count("pending"), output.count("automated"), output.count("accepted")) == (3, 27, 2, 0)


@pytest.mark.parametrize(
    "content",
    [
        *(LEDGER_TEXT.replace("\n", "\r\n").encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32")),
        f"\ufeff{LEDGER_TEXT}".encode("utf-16-be"),
        LEDGER_TEXT.replace('"slack"', '"Slack "'),
        LEDGER_TEXT.replace(ENTRY_TIMESTAMP, '"2026/9/4 2:59 AM +0800"'),
        LEDGER_TEXT.replace(ENTRY_TIMESTAMP, '"2026年9月4日 02:59"\nzone = "UTC+8"'),
        LEDGER_TEXT.replace(ENTRY_TIMESTAMP, '2026-09-04 02:59:00\nzone = "Asia/Taipei"'),
        LEDGER_TEXT.replace(ENTRY_TIMESTAMP, '"2026-09-03T18:59:00.0000000Z"'),
        LEDGER_TEXT.replace(":00+08", "+08"),
    ],
    ids=range(10),
)
def test_encoding_and_spelling_variants_yield_the_same_entry(ledger_directory, content):
    (entry,) = read_ledger(write_ledger_file(ledger_directory, content)).entries
    assert (entry.channel, entry.tester, entry.timestamp.timestamp()) == ("slack", "张三", 1788461940)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LEDGER_TEXT.encode("gbk"), "not UTF-8 text, in line 5"),
        (LEDGER_TEXT.encode() + 'notes = "x"\r\n'.encode("utf-16-le"), "zero byte in line 13"),
        (LEDGER_TEXT.replace("format = 1", "format = 2"), "line 1: it has format 2"),
        (LEDGER_TEXT.replace("[[entry]]", "<<<<<<< HEAD"), "line 7: .*merge conflict"),
        (LEDGER_TEXT[:-30], "line 12: not valid TOML"),
        ("", "line 1: .*format = 1"),
        (LEDGER_TEXT.replace("+08:00", ""), "line 12: .*no time zone"),
        (LEDGER_TEXT.replace(ENTRY_TIMESTAMP, '"9/4/2026 2:59 +08:00"'), "line 12: .*year first"),
        (LEDGER_TEXT.replace('"slack"', '"slak"'), 'line 8: .*Did you mean "slack"'),
        (LEDGER_TEXT.replace('"1.0.0"', "1.10"), "line 3: .*in quotes"),
        (LEDGER_TEXT.replace("tester", "testr"), 'line 5: .*Did you mean "tester"'),
        (LEDGER_TEXT.replace("format", "Format"), 'line 1: .*Did you mean "format"'),
        (LEDGER_TEXT + "[[entries]]", 'line 13: .*Did you mean "entry"'),
        (LEDGER_TEXT.replace('"slack"', '"ｓｌａｃｋ"'), 'line 8: .*Did you mean "slack"'),
        (LEDGER_TEXT.replace('"slack"', "“slack”"), "line 8: .*plain quotes"),
        (LEDGER_TEXT.replace("check =", "check:"), "line 9: .*key = value"),
        (LEDGER_TEXT.replace(ENTRY_TIMESTAMP, "2026/9/4 02:59"), "line 12: .*time in quotes"),
        (LEDGER_TEXT.replace('tester = "张三"', ""), "line 7: .*no tester"),
        (LEDGER_TEXT + LEDGER_TEXT[LEDGER_TEXT.index("[[") :].replace("passed", "ok"), 'line 16: verdict is "ok"'),
        (LEDGER_TEXT + LEDGER_TEXT[LEDGER_TEXT.index("[[") :] + 'plugin = "q"', "line 19: this is about q"),
        (LEDGER_TEXT + "attachments = ['..\\key.pem']", "line 13: .*outside the ledger"),
    ],
    ids=range(21),
)
def test_invalid_ledger_error_names_file_and_line_and_writes_nothing(run_accept, ledger_directory, content, message):
    original_content = (write_ledger_file(ledger_directory, content) / "a.toml").read_bytes()
    with pytest.raises(UsageError, match=f"a.toml: .*{message}"):
        read_ledger(ledger_directory)
    assert run_accept(*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq", "--plugin-name=p")[0] == 2
    assert [path.read_bytes() for path in ledger_directory.iterdir()] == [original_content]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*PASS_OPTIONS, "--channel=qq"), "--tester"),
        ((*IDENTITY_OPTIONS, "--verdict=passed", "--channel=qq"), "--reply-method"),
        ((*IDENTITY_OPTIONS, "--verdict=failed", "--channel=qq"), "--check"),
        ((*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq", "--time=2026-09-04 02:59"), "no time zone"),
        ((*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq", "--time=2999-09-04 02:59Z"), "future"),
        ((*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq", "--attach=gone.png"), "gone.png"),
        ((*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq", "--plugin-name=other"), "about @xmanrui/dsh-im"),
    ],
)
def test_incomplete_or_inconsistent_entry_is_rejected(run_accept, ledger_directory, arguments, message):
    shutil.copytree(EXAMPLE_LEDGER_DIRECTORY, ledger_directory)
    exit_code, output = run_accept(*arguments)
    assert (exit_code, message in output, len(list(ledger_directory.iterdir()))) == (2, True, 2)


def test_notes_are_escaped_and_attachments_are_copied_redacted(run_accept, ledger_directory, tmp_path):
    image_bytes, notes = b"\x89PNG\0\xff" + SECRET.encode(), f'"""\n[[entry]]\n<b>|=1+1 \x1b[2J {SECRET}'
    (tmp_path / "a shot.png").write_bytes(image_bytes)
    (tmp_path / "out.log").write_bytes(f"登录 {SECRET}\r\n".encode("utf-16"))
    run_accept(
        *IDENTITY_OPTIONS,
        *PASS_OPTIONS,
        "--channel=qq",
        "--check=question",
        f"--notes={notes}",
        "--attach=a shot.png",
        "--attach=out.log",
    )
    (entry,) = read_ledger(ledger_directory).entries
    assert entry.notes == '"""\n[[entry]]\n<b>|=1+1 \\x1b[2J [redacted]'
    assert [(ledger_directory / name).read_bytes() for name in entry.attachments] == [
        image_bytes,
        "登录 [redacted]\r\n".encode("utf-16"),
    ]


def test_git_merges_entries_from_two_branches(run_accept, ledger_directory):
    def run_git(*arguments):
        identity_options = "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"
        subprocess.run(["git", *identity_options, *arguments], check=True, capture_output=True)

    run_git("init", "--initial-branch=main")
    run_git("commit", "--allow-empty", "--message=start")
    for branch in "qq", "slack":
        run_git("switch", "--create", branch, "main")
        run_accept(
            *IDENTITY_OPTIONS, *PASS_OPTIONS, f"--channel={branch}", "--channel=discord", f"--time={ENTRY_TIMESTAMP}"
        )
        run_git("add", ".")
        run_git("commit", "--message=accept")
    run_git("merge", "qq", "--no-edit")
    assert len(read_ledger(ledger_directory).entries) == 12
    assert get_cell_states(ledger_directory, "qq") == get_cell_states(ledger_directory, "slack") == ["accepted"] * 3


def test_writes_are_atomic_under_concurrency_and_a_crash(run_accept, ledger_directory, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(main, [["accept", *IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=qq"]] * 16)) == {0}
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", sys.exit)
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        with pytest.raises(SystemExit):
            run_accept(*IDENTITY_OPTIONS, *PASS_OPTIONS, "--channel=slack")
    assert (len(list(ledger_directory.iterdir())), len(read_ledger(ledger_directory).entries)) == (17, 48)


def test_wizard_resumes_at_pending_checks_with_the_profile_commands(run_accept, ledger_directory, tmp_path):
    shutil.copytree(EXAMPLE_LEDGER_DIRECTORY, ledger_directory)
    (tmp_path / "shot.png").write_bytes(b"\0")
    exit_code, output = run_accept(stdin="\n\nAnn\nwhat\nb\nslow\ngone.png\n'shot.png'\n\nn\n")
    assert (exit_code, "15 check(s)" in output, 'Type "批准" or "拒绝"' in output, "gone.png" in output) == (
        3,
        True,
        True,
        True,
    )
    question_entry, approval_entry = read_ledger(ledger_directory).entries[-2:]
    assert (question_entry.channel, question_entry.reply_method, question_entry.notes, question_entry.tester) == (
        "weixin",
        "a button",
        "slow",
        "Ann",
    )
    assert ((ledger_directory / question_entry.attachments[0]).read_bytes(), approval_entry.verdict) == (
        b"\0",
        "failed",
    )

    exit_code, output = run_accept("--lang=zh", stdin="\n\n\ny\n\n\nc\ns\nr\n\n\nq\n")
    assert [line for line in output.splitlines() if line.startswith("==")] == [
        *(
            "== weixin: 交互后最终回复 ==",
            "== qq: 提问 ==",
            "== slack: 提问 ==",
            "== slack: 审批 ==",
            "== slack: 交互后最终回复 ==",
        )
    ]
    assert "dshsim-accept-slack.tmp" in output
    assert get_cell_states(ledger_directory, "weixin") == ["accepted", "failed", "accepted"]
    assert read_ledger(ledger_directory).entries[-1].reply_method == "回复“拒绝”"
    assert run_accept("--channel=weixin", "--check=approval", "--again", stdin="\n\n\ny\n\n\n")[0] == 0


def test_wizard_reads_version_and_commands_of_an_unbuilt_plugin(run_accept, ledger_directory, tmp_path):
    (tmp_path / "package.json").write_text('{"name": "mine", "version": "2.0.0", "main": "lib/gone.js"}')
    (tmp_path / "dshsim.toml").write_text(
        'opening.commands = ["/bind"]\nchannels.qq.words.choose = "/pick {{ label }}"'
    )
    output = run_accept("--dsh-version=0.1.5rc1", "--tester=Ann", stdin="y\n")[1]
    assert ("3 check(s)" in output, "First send: /bind" in output) == (True, True)
    (entry,) = read_ledger(ledger_directory).entries
    assert (entry.plugin, entry.plugin_version, entry.reply_method) == ("mine", "2.0.0", 'typed "/pick Red"')


def test_sigint_preserves_the_last_saved_verdict(ledger_directory, tmp_path):
    command = [sys.executable, "-X", "utf8", "-m", "dshsim", "accept", *IDENTITY_OPTIONS, "--lang=en"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"y\n")
        next(line for line in process.stdout if line.startswith(b"Saved"))
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), b"Stopped" in process.stdout.read()) == (130, True)
    assert get_cell_states(ledger_directory, "weixin") == ["accepted", "pending", "pending"]
