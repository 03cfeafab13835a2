"""Tests of the outputs for CI: JUnit XML, the GitHub job summary and the terminal log."""

import re
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from dshsim.reporting.ci.github_summary import MAX_BYTES
from dshsim.results.model import FailureEvidence
from tests.support.gate import TYPED_OPTION_CHECK, build_case, build_results

TOKEN = "xoxb-123456789012-abcdefghijkl"


UNTRUSTED_TEXT = (
    f"</details><img src=x> ]]> ``` | [a](b) $x$ @me \x1b[2J\x00\uffff {TOKEN}\n```\n# Big\n::error::x ##[error]x"
)


def test_ci_outputs_escape_untrusted_text_and_redact_credentials(gate):
    evidence = FailureEvidence(step=UNTRUSTED_TEXT, chats={"Ann": [UNTRUSTED_TEXT]}, timeline=[UNTRUSTED_TEXT])
    gate.update_baseline(
        build_case(TYPED_OPTION_CHECK),
        build_case(channel="qq"),
        options=[f"--reason={UNTRUSTED_TEXT.replace(chr(0), '')}"],
    )
    new_case = build_case(host="real:a|b`<i>", message=UNTRUSTED_TEXT, evidence=evidence)
    assert (
        gate.evaluate(
            build_case(TYPED_OPTION_CHECK),
            build_case(verdict="passed", channel="qq"),
            new_case,
            add_pass=False,
            version=UNTRUSTED_TEXT,
        )
        == 1
    )
    junit_xml, summary_markdown = (
        Path("reports", file_name).read_text("utf-8") for file_name in ("junit.xml", "summary.md")
    )
    for output_text in junit_xml, summary_markdown, gate.output:
        assert not re.search(f"[\x00\x1b]|{TOKEN}", output_text)
    assert not re.search(r"(?m)^\s*::|##\[", gate.output)
    junit_root = ElementTree.fromstring(junit_xml)
    assert [junit_root.get(attribute) for attribute in ("tests", "failures", "errors")] == ["4", "2", "0"]
    assert "</details><img src=x> ]]>" in junit_root.find(".//skipped").get("message")
    summary_html = MarkdownIt("commonmark").enable("table").render(summary_markdown)
    assert "<td><code>real:a|b`&lt;i&gt;</code></td>" in summary_html
    assert "&lt;img src=x&gt;" in summary_html
    assert not re.search(r"<img|<a |<i>|<h1|\$x|@me", re.sub(r"(?s)<code.*?</code>", "", summary_html))


def test_job_summary_is_truncated_to_the_remaining_size(gate, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    Path("step.md").write_bytes(b"x" * (MAX_BYTES - 20_000))
    gate.merge(build_results(*(build_case(f"f/{number}", message="错" * 200) for number in range(100))))
    summary_bytes = Path("step.md").read_bytes()
    assert MAX_BYTES - 1000 < len(summary_bytes) <= MAX_BYTES
    assert re.fullmatch(r"(?s)x+\n## .*100 failed.*This is a simulation.*does not fit here.*", summary_bytes.decode())
