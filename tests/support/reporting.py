"""Helpers for report tests: synthetic results and ledgers, and strings that resemble markup."""

import json

from dshsim.cli import main
from tests.support.paths import REPOSITORY_ROOT

EXAMPLE_LEDGER = REPOSITORY_ROOT / "reports" / "example-ledger"
DSH_IM = {"name": "@xmanrui/dsh-im", "version": "4.9.0+unreleased"}
TOKEN = "xoxb-" + "1234567890-fake-test-credential"
UNTRUSTED_TEXTS = [
    "</script><script>window.broken = 1</script>",
    "<img src=x onerror='window.broken = 1'> &amp; <!--",
    "a | b \\| c `d` ``e`` **f** _g_ ~~h~~",
    "[link](javascript:alert(1)) ![image](picture.png) www.example.invalid @everyone #70 :smile:",
    "=SUM(A1:A9) $x^2$ {{ 7 * 7 }} {count}",
    "# heading",
    "1. item",
]


def build_case_json(check="questions/asks", host="snapshot", channel="feishu", verdict="passed", **fields):
    """Return the JSON object of a case, with only the fields that the first release wrote, plus `fields`."""
    return {
        "id": f"{check}[{host}-{channel}]" if channel else f"{check}[{host}]",
        "title": check.partition("/")[2],
        "requirements": [],
        "host": host,
        "channel": channel,
        "verdict": verdict,
        "message": "",
        "virtual_seconds": 6,
        "wall_seconds": 0.1,
        "trace_digest": "0",
        **fields,
    }


def write_results(directory, cases, subject=None, **fields):
    """Write a results.json with `cases` to `directory`. `subject` and `fields` override the defaults."""
    subject = {"name": "my-plugin", "version": "1.0.0", "entry": "index.js", "defect": None, **(subject or {})}
    default_results = {"format": 1, "dshsim_version": "0.2.0", "subject": subject, "seed": 0, "complete": True}
    (directory / "results.json").write_text(json.dumps(default_results | fields | {"cases": cases}))


def write_ledger(directory, *entries):
    """Write a ledger under `directory`, with each of `entries` merged over a default entry."""
    default_entry = {"plugin": "my-plugin", "plugin_version": "1.0.0", "dsh_version": "0.1.5rc1", "tester": "Ann"}
    default_entry |= {"time": "2026-09-04T10:00+08:00", "channel": "qq", "check": "question", "verdict": "failed"}
    toml_tables = [
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in (default_entry | entry).items()) for entry in entries
    ]
    (directory / "acceptance").mkdir()
    (directory / "acceptance" / "a.toml").write_text("\n[[entry]]\n".join(["format = 1", *toml_tables]))


def render_reports(directory, *options):
    """Run `dshsim report` on `directory`, and return the text of each report by file name."""
    assert main(["report", str(directory), *map(str, options)]) == 0
    return {path.name: path.read_text() for path in directory.glob("report.*")}
