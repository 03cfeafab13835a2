"""Tests of `dshsim accept config` and `dshsim accept restore`, which edit and restore a plugin's JSON config."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.acceptance import SECRET, create_accept_runner
from tests.support.polling import wait_until

CONFIG_TEXT = '\ufeff{\r\n\t"a" : 0.750,  "on": false,\r\n\t"名": "\\u00e9",\r\n\t"in": {"on": false}\r\n}'


@pytest.fixture
def run_accept(tmp_path, monkeypatch, capsys):
    return create_accept_runner(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_config_changes_only_the_given_keys_and_restore_reverts_all(run_accept, tmp_path, encoding):
    path, original_bytes = tmp_path / "c.json", CONFIG_TEXT.encode(encoding)
    path.write_bytes(original_bytes)
    path.chmod(0o640)
    (tmp_path / "c.json.bak-dshsim-1").write_text("earlier")
    output = run_accept("config", path, "--keep", "--set=on=True", "--set=名=5", f"--set=token={SECRET}")[1]
    round_a_config = (
        CONFIG_TEXT.replace("false,", "true,").replace("\\u00e9", "5").replace("e}", f'e}},\r\n\t"token": "{SECRET}"')
    )
    assert (path.read_bytes(), SECRET in output) == (round_a_config.encode(encoding), False)
    run_accept("config", path, "--keep", "--set=in.on=true")
    assert run_accept("restore", path)[0] == 0
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original_bytes, 0o640)
    assert [backup.read_bytes() for backup in sorted(tmp_path.glob("*.bak-*"))] == [
        *(
            b"earlier",
            original_bytes,
            round_a_config.encode(encoding),
            round_a_config.replace("false", "true").encode(encoding),
        )
    ]
    assert "nothing to restore" in run_accept("restore", path)[1]


@pytest.mark.parametrize(
    ("text", "setting", "message"),
    [
        (CONFIG_TEXT, "on=yes", "true or false"),
        (CONFIG_TEXT, "a=0,05", "a number"),
        (CONFIG_TEXT, "on", "KEY=VALUE"),
        ("{\n,}", "a=1", "line 2"),
    ],
    ids=range(4),
)
def test_invalid_setting_modifies_no_file(run_accept, tmp_path, text, setting, message):
    (tmp_path / "c.json").write_bytes(text.encode())
    exit_code, output = run_accept("config", "c.json", "--keep", "--set=new=1", f"--set={setting}")
    assert (exit_code, message in output, (tmp_path / "c.json").read_bytes()) == (2, True, text.encode())
    assert not list(tmp_path.glob("*.bak-*"))


def test_restore_keeps_later_edits_and_reports_a_conflicting_key(run_accept, tmp_path):
    path = tmp_path / "c.json"
    path.write_text('{"apiKey": "old", "on": false, "limit": 1, "in": {"ratio": 0.75}}')
    (tmp_path / "link.json").symlink_to(path)
    run_accept("config", "link.json", "--keep", "--set=on=true", "--set=limit=2", "--set=in.ratio=1.0", "--set=added=1")
    assert (tmp_path / "c.json.dshsim-restore").stat().st_mode & 0o777 == 0o600
    edited_config = {"added": 1, "apiKey": "rotated", "on": True, "limit": 3, "in": {"ratio": 1}, "mine": []}
    path.write_text(json.dumps(edited_config, indent=4))

    exit_code, output = run_accept("restore", "link.json")
    expected_config = {"apiKey": "rotated", "on": False, "limit": 3, "in": {"ratio": 0.75}, "mine": []}
    assert (exit_code, path.read_text()) == (0, json.dumps(expected_config, indent=4))
    assert (tmp_path / "link.json").is_symlink()
    assert [line.strip() for line in output.splitlines() if line.startswith("  ")] == [
        "on: reverted",
        "in.ratio: reverted",
        "added: reverted",
        "limit: not reverted, because it was changed again. Its original value is in c.json.bak-dshsim-1",
    ]


def test_restore_keeps_an_edit_between_two_changes_of_one_key(run_accept, tmp_path):
    path = tmp_path / "c.json"
    path.write_text('{"limit": 1}')
    run_accept("config", path, "--keep", "--set=limit=2")
    path.write_text('{"limit": 3}')
    run_accept("config", path, "--keep", "--set=limit=4")
    assert "limit: not reverted" in run_accept("restore", path)[1]
    assert path.read_text() == '{"limit": 3}'


def test_restore_record_without_changes_reverts_a_single_nested_difference(run_accept, tmp_path):
    path, restore_record_path = tmp_path / "c.json", tmp_path / "c.json.dshsim-restore"
    path.write_text('{"in": {"on": false, "limit": 1}}')
    run_accept("config", path, "--keep", "--set=in.on=true")
    restore_record_path.write_text(
        json.dumps(
            {key: value for key, value in json.loads(restore_record_path.read_text()).items() if key != "changes"}
        )
    )
    path.write_text('{"in": {"on": true, "limit": 2}}')
    exit_code, output = run_accept("restore", path)
    assert (exit_code, "in.on, in.limit" in output) == (2, True)
    path.write_text('{"in": {"on": true, "limit": 1}}')
    assert "in.on: reverted" in run_accept("restore", path)[1]
    assert path.read_text() == '{"in": {"on": false, "limit": 1}}'


def test_restore_does_not_modify_a_config_with_invalid_json(run_accept, tmp_path):
    path = tmp_path / "c.json"
    path.write_text("{}")
    run_accept("config", path, "--keep", "--set=a=1")
    path.write_text('{"a": 1, "unfinished')
    exit_code, output = run_accept("restore", path)
    assert (exit_code, "not valid JSON" in output, path.read_text()) == (2, True, '{"a": 1, "unfinished')


def test_config_with_a_hard_link_is_rejected(run_accept, tmp_path):
    (tmp_path / "c.json").write_text("{}")
    (tmp_path / "link.json").hardlink_to(tmp_path / "c.json")
    exit_code, output = run_accept("config", "c.json", "--keep", "--set=a=1")
    assert (exit_code, "hard links" in output, (tmp_path / "c.json").read_text()) == (2, True, "{}")


def test_backup_with_a_changed_hash_is_not_restored(run_accept, tmp_path):
    (tmp_path / "c.json").write_text("{}")
    run_accept("config", "c.json", "--keep", "--set=a=1")
    (tmp_path / "c.json.bak-dshsim-1").write_text("{ }")
    exit_code, output = run_accept("restore", "c.json")
    assert (exit_code, "hash has changed" in output, (tmp_path / "c.json").read_text()) == (2, True, '{"a": 1}')


@pytest.mark.parametrize("termination", ["Enter", "SIGINT", "SIGTERM", "SIGKILL"])
def test_config_is_restored_after_any_termination(run_accept, tmp_path, termination):
    path = tmp_path / "c.json"
    path.write_bytes(CONFIG_TEXT.encode())
    arguments = [sys.executable, "-m", "dshsim", "accept", "config", path, "--set=a=0.05"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdout.readline()
        assert path.read_bytes() == CONFIG_TEXT.replace("0.750", "0.05").encode()
        # Python defers a signal that arrives just before a blocking read until the read returns.
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        process.stdin.write(b"\n") if termination == "Enter" else process.send_signal(getattr(signal, termination))
        process.wait(30)
    if termination == "SIGKILL":
        run_accept("restore", path)
    assert path.read_bytes() == CONFIG_TEXT.encode()
