"""Each hand-written fault in the fixture bridge fails a built-in case. No mutator generates these faults."""

import functools
from typing import NamedTuple

import pytest

from scripts.mutation.bridge import FIXTURE_ENTRY_PATH, open_bridge

pytestmark = pytest.mark.node

BRIDGE_SOURCE = FIXTURE_ENTRY_PATH.read_text()
SEND_MARKER = "const characters = [...text];"
PROMPT_MARKER = "await host.call('prompt', {"
RESPOND_MARKER = "await host.respond(choices.get(data));"
START_MARKER = "const life = "
PLAIN_REPLY_ID = "replies/a-plain-reply-arrives.1"
RESTART_ID = "faults/after-a-restart-the-bot-answers-and-does-nothing-again"


class Fault(NamedTuple):
    """A text replacement in the bridge's source, with the scenario and the message that detect it."""

    original: str
    replacement: str
    scenario_id: str
    expected_message: str

    def build_patched_source(self):
        assert BRIDGE_SOURCE.count(self.original) == 1
        return BRIDGE_SOURCE.replace(self.original, self.replacement)


def insert_code(code, marker, scenario_id, expected_message):
    """Return a `Fault` that inserts `code` before the source fragment `marker`."""
    return Fault(marker, f"{code}\n{marker}", scenario_id, expected_message)


FAULTS = {
    "no-html-escape": Fault(
        ".replaceAll('&', '&amp;').replaceAll('<', '&lt;')",
        "",
        "content/special-characters-and-links-in-a-reply-arrive",
        'to see "Issue #12: a < b',
    ),
    "drop-code-blocks": insert_code(
        r"text = text.replace(/```[\s\S]*?```/g, '');",
        SEND_MARKER,
        "content/a-code-block-longer-than-a-message-arrives",
        "```python",
    ),
    "strip-underscores": insert_code(
        "text = text.replace(/[_*]/g, '');",
        SEND_MARKER,
        "content/special-characters-and-links-in-a-reply-arrive",
        'to see "Issue #12: a < b',
    ),
    "strip-spaces": insert_code(
        r"text = text.replace(/\s+/g, '');", SEND_MARKER, PLAIN_REPLY_ID, "it was not in the chat"
    ),
    "stale-thinking": insert_code(
        "if (!steering) await send(chat, 'Thinking…');", PROMPT_MARKER, PLAIN_REPLY_ID, 'it was left on "Thinking…"'
    ),
    "invert-second-approval": insert_code(
        """
        const value = choices.get(data)?.result.value;
        if (value?.outcome) {
          const chat = sessions.get(value.sessionId);
          chat.firstApprovalId ??= value.approvalId;
          if (chat.firstApprovalId !== value.approvalId) value.outcome = 'allowed-once';
        }
        """,
        RESPOND_MARKER,
        "consecutive/a-rejection-straight-after-an-approval-stands",
        "its approval was allowed-once",
    ),
    "truncate-command": Fault(
        "send(chat, command,",
        "send(chat, command.slice(0, 20),",
        "content/an-approval-shows-a-script-up-to-its-last-line",
        "git diff --stat",
    ),
    "token-in-prompt": insert_code(
        "content.push({ type: 'text', text: `Files: https://api.telegram.org/file/bot${token}/` });",
        PROMPT_MARKER,
        PLAIN_REPLY_ID,
        'the check "credentials"',
    ),
    "append-undefined": insert_code(
        r"text = `${text}\n${undefined} ${{}}`;", SEND_MARKER, PLAIN_REPLY_ID, 'the check "artifacts"'
    ),
    "global-guard": insert_code(
        "if (globalThis.isBridgeStarted) return; globalThis.isBridgeStarted = true;",
        START_MARKER,
        "faults/a-reloaded-plugin-answers-once",
        "expected the plugin's bot to connect",
    ),
    "drop-first-message": insert_code(
        "if (!globalThis.isBridgeInitialized) return void (globalThis.isBridgeInitialized = true);",
        "if (text === '/stop')",
        "replies/a-chat-keeps-its-session",
        "the message had not reached the agent",
    ),
    "unconfirmed-updates": Fault(
        "{ offset, timeout", "{ timeout", PLAIN_REPLY_ID, "fetched the same event over 100 times"
    ),
    "missing-import": insert_code(
        "import 'grammy';", "import { randomUUID }", PLAIN_REPLY_ID, "Cannot find package 'grammy'"
    ),
    "unref-interval": insert_code(
        "setInterval(() => ctx.logger.info('tick'), 5000).unref();",
        START_MARKER,
        PLAIN_REPLY_ID,
        "a timer still ran: every 5000 ms",
    ),
    "slow-interval": insert_code(
        "setInterval(() => {}, 900000);", START_MARKER, PLAIN_REPLY_ID, "a timer still ran: every 900000 ms"
    ),
}


@pytest.fixture(scope="module")
def run_scenario():
    with open_bridge() as bridge:
        yield functools.cache(lambda scenario_id, source: bridge.run_case(f"{scenario_id}[api-proxy-telegram]", source))


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_fault_fails_a_built_in_case_that_otherwise_passes(run_scenario, fault):
    assert run_scenario(fault.scenario_id, BRIDGE_SOURCE).verdict == "passed"
    case_result = run_scenario(fault.scenario_id, fault.build_patched_source())
    assert case_result.verdict == "failed", case_result.error
    assert fault.expected_message in str(case_result.error)


def test_global_guard_passes_the_restart_case(run_scenario):
    # Real DSH restarts in a new process, which resets `globalThis`.
    assert run_scenario(RESTART_ID, FAULTS["global-guard"].build_patched_source()).verdict == "passed"
