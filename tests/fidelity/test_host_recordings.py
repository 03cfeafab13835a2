"""Comparison of the simulated host's session log and event order with recordings of real DSH 0.1.0-rc.8."""

import json
import re

import pytest

from dshsim import Ask, Fail, NeedApproval, Say, Think, Tool
from tests.support.paths import TESTS_DIRECTORY
from tests.support.plugin_output import get_reports

RECORDINGS_DIRECTORY = TESTS_DIRECTORY / "recordings" / "0.1.0-rc.8"
SAY_HELLO = Say("Hello world.")
SAY_DONE = Say("Done.")
MODEL_SCRIPTS = {
    "CASE:plain": [SAY_HELLO],
    "CASE:think": [Think("Let me see."), SAY_HELLO],
    "CASE:slow": [Say("Hello world.", seconds=1.6)],
    "CASE:tool": [Tool("probe_echo", {"text": "hi"}, result="echo: hi"), SAY_DONE],
    "CASE:e502": [Fail(502)],
    "CASE:ask": [
        Ask(
            "Which environment?",
            ["staging", "production"],
            id="env",
            header="Target",
            descriptions={"staging": "Safe to break"},
        ),
        SAY_DONE,
    ],
    "CASE:approve": [
        NeedApproval(
            "echo approved",
            description="Print a word",
            justification="The test needs an approval.",
            output="approved\n",
        ),
        SAY_DONE,
    ],
}

# The recording plugin's actions in each case. The model's first chunk arrives at 300 ms; CASE:slow's second at 700 ms.
CASE_ACTIONS = {
    "plain": "await prompt('CASE:plain hello'); await sleep(5000); await prompt('CASE:think again');",
    "tool-call": "await prompt('CASE:tool');",
    "llm-502": "await prompt('CASE:e502');",
    "question-answered": """await prompt('CASE:ask');
        await respond({ answer: { answers: [{ id: 'env', selected: ['staging'] }] } });""",
    "question-cancelled": "await prompt('CASE:ask'); await interactionRequest; await cancel();",
    "approval-allowed": "await prompt('CASE:approve'); await respond({ outcome: 'allowed-once' });",
    "approval-rejected": "await prompt('CASE:approve'); await respond({ outcome: 'rejected' });",
    "approval-cancelled": "await prompt('CASE:approve'); await interactionRequest; await cancel();",
    "cancel-mid-turn": "await prompt('CASE:slow'); await sleep(800); await cancel(); await sleep(200); await cancel();",
    "queue-while-busy": """await prompt('CASE:slow'); await sleep(500);
        await prompt('CASE:plain second'); await prompt('CASE:plain third');""",
    "queue-then-cancel": """await prompt('CASE:slow'); await sleep(500); await prompt('CASE:plain second');
        await cancel(); await sleep(2000); await prompt('CASE:plain third');""",
    "cancel-then-queue": """await prompt('CASE:slow'); await sleep(500);
        await cancel(); await prompt('CASE:plain second');""",
}
CONTEXT_EVENTS = [
    "session/created",
    *(f"agent/{name}" for name in ("created", "session-start", "status", "inbox/inserted", "inbox/claimed", "error")),
    *(f"agent/{name}" for name in ("pre-step", "request", "request-error", "turn-stopping")),
]
PROBE_TEMPLATE = """
    const api = ctx.apiProxy, eventNames = [], buildRequest = (payload) => ({ rpcId: crypto.randomUUID(), payload });
    for (const name of CONTEXT_EVENTS) ctx.on(name, (_, next) => (eventNames.push(name), next?.()), { prepend: true });
    ctx.on('session/event', (_, event) => eventNames.push(event.type));
    const { sessionId } = (await api.sessions.create(buildRequest({}))).result.value;
    const prompt = (text) =>
        api.sessions.prompt(buildRequest({ sessionId, mode: 'queue', content: [{ type: 'text', text }] }));
    const cancel = () => api.sessions.cancel(buildRequest({ sessionId }));
    const interactionRequest = (async () => {
        for await (const frame of api.events.mux(buildRequest({})))
            if (frame.payload.type.endsWith('/requested')) return frame;
    })();
    async function respond(value) {
        const { rpcId, payload: { approvalId } } = await interactionRequest;
        const result = { ok: true, value: { sessionId, approvalId, ...value } };
        await api.respond({ type: 'client-response', rpcId, result });
    }
    CASE_ACTIONS
    await sleep(30_000);
    report(eventNames);
    for (const event of ctx.sessions.get(sessionId).events) report(event);
"""


def read_recorded_lines(name):
    return [json.loads(line) for line in (RECORDINGS_DIRECTORY / f"{name}.jsonl").read_text().splitlines()]


def normalize_events(events):
    """Mask ids, times and the host's prompt text in `events`. Sort the model's title last, as its position varies."""
    events = sorted(events, key=lambda event: event["data"].get("source", {}).get("kind") == "provider")
    indexes_by_seq = {event["seq"]: index for index, event in enumerate(events)}
    id_placeholders = {}

    def normalize_value(value, key=None, is_in_host_text=False):
        if isinstance(value, dict):
            is_in_host_text |= value.get("source", {}).get("kind") == "plugin"
            if value.get("source", {}).get("kind") == "provider":
                value = value | {"title": "<cut>"}
            return {name: normalize_value(item, name, is_in_host_text) for name, item in sorted(value.items())}
        if key in ("time", "delayMs", "system", "tools") or (key == "text" and is_in_host_text):
            return "<cut>"
        if isinstance(value, list):
            return [normalize_value(item, key, is_in_host_text) for item in value]
        if key in ("seq", "sourceEventSeqs", "messageSeqs"):
            return indexes_by_seq[value]
        if isinstance(value, str) and re.fullmatch(r"[0-9a-f-]{36}", value):
            return id_placeholders.setdefault(value, f"id-{len(id_placeholders)}")
        return value

    return [normalize_value(event) for event in events]


def merge_text_chunks(events):
    """Merge the text chunks of "Done." in `events`: the recorded model sent one chunk, a script sends at least four."""
    chunks = [event for event in events if event["data"].get("chunk", {}).get("type") == "text-delta"]
    final_chunks = [event for event in chunks if event["data"]["step"] > 1]
    assert "".join(event["data"]["chunk"]["text"] for event in final_chunks) in ("", SAY_DONE.text)
    dropped_seqs = {event["seq"] for event in final_chunks[1:]}
    for event in events:
        if "sourceEventSeqs" in event:
            event["sourceEventSeqs"] = [seq for seq in event["sourceEventSeqs"] if seq not in dropped_seqs]
    for first_chunk in final_chunks[:1]:
        first_chunk["data"]["chunk"]["text"] = SAY_DONE.text
    return [event for event in events if event["seq"] not in dropped_seqs]


def test_every_recording_has_a_test_case():
    assert {path.stem for path in RECORDINGS_DIRECTORY.iterdir()} == {*CASE_ACTIONS, "timeline", "calls"}


@pytest.mark.node
@pytest.mark.parametrize("case", CASE_ACTIONS)
def test_log_and_event_order_match_recording(js_world, case):
    body = PROBE_TEMPLATE.replace("CONTEXT_EVENTS", json.dumps(CONTEXT_EVENTS)).replace(
        "CASE_ACTIONS", CASE_ACTIONS[case]
    )
    world = js_world(body, inject=["apiProxy", "sessions"])
    for marker, script in MODEL_SCRIPTS.items():
        world.host.model.add_script(marker, script)
    world.wait(60)
    event_names, *log = get_reports(world)

    assert normalize_events(merge_text_chunks(log)) == normalize_events(read_recorded_lines(case))

    steps = next(timeline["steps"] for timeline in read_recorded_lines("timeline") if timeline["case"] == case)
    recorded_names = [name for _, kind, name, *_ in steps if kind == "event" or name in CONTEXT_EVENTS]
    unordered_names = ("assistant/chunk", "session/title")
    assert [name for name in event_names if name not in unordered_names] == [
        name for name in recorded_names if name not in unordered_names
    ]


@pytest.mark.node
def test_retry_backoff_matches_recording(js_world):
    world = js_world(
        PROBE_TEMPLATE.replace("CONTEXT_EVENTS", "[]").replace("CASE_ACTIONS", CASE_ACTIONS["llm-502"]),
        inject=["apiProxy", "sessions"],
    )
    world.host.model.add_script("CASE:e502", MODEL_SCRIPTS["CASE:e502"])
    world.wait(60)
    for log in get_reports(world)[1:], read_recorded_lines("llm-502"):
        retries = [event for event in log if event["type"] == "llm/retry"]
        retry_start_events = [event for event in log if event["type"] == "llm/retry-started"]
        for base_delay_ms, retry, start in zip((500, 1000, 2000, 4000, 8000), retries, retry_start_events, strict=True):
            assert retry["data"]["delayMs"] == pytest.approx(base_delay_ms, rel=0.1)
            assert start["time"] - retry["time"] == pytest.approx(retry["data"]["delayMs"], abs=10)


@pytest.mark.node
@pytest.mark.parametrize(
    "recorded_call",
    [
        call
        for call in read_recorded_lines("calls")
        if "session-missing" in json.dumps(call.get("args")) or call.get("args") == ["PROBE_TOKEN", ""]
    ],
    ids=lambda call: call["call"],
)
def test_call_errors_match_recording(run_js, recorded_call):
    arguments = recorded_call["args"] if isinstance(recorded_call["args"], list) else [recorded_call["args"]]
    body = f"report(await ctx.{recorded_call['call']}(...{json.dumps(arguments)}).catch((error) => error.message));"
    assert run_js(body, inject=["apiProxy", "credentials"]) == [
        recorded_call.get("result") or recorded_call["error"]["message"]
    ]
