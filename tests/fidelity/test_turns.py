"""Fidelity of the session log and events of turns that are started through the host API."""

from random import Random

import pytest

from dshsim import Ask, Fail, NeedApproval, Say, Think, Tool

pytestmark = pytest.mark.node

SAY_DONE = Say("Done.")
MODEL_SCRIPTS = {
    "CASE:plain": [Say("Hello world.")],
    "CASE:think": [Think("Let me see."), Say("Hello world.")],
    "CASE:slow": [Say("Hello world.", seconds=1.6)],
    "CASE:tool": [Tool(seconds=1), SAY_DONE],
    "CASE:ask": [Ask("Which environment?", ["staging", "production"], id="env", header="Target"), SAY_DONE],
    "CASE:approve": [Say("One moment."), NeedApproval("echo approved"), SAY_DONE],
    "CASE:e502": [Fail(502)],
    "CASE:flaky": [Fail(502, times=2), SAY_DONE],
    "CASE:e401": [Fail(401)],
}

# The oldest release emits no event for questions, so `onQuestion` replaces `ask` with the listener there.
PROBE_PRELUDE = """
    const id = await newSession(), agent = ctx.agents.get(id), { ask } = ctx.userQuestions;
    const sendPrompt = (name, mode) => prompt(id, `CASE:${name}`, mode), cancelTurn = () => cancel(id);
    const stagingAnswer = { answers: [{ id: 'env', selected: ['staging'] }] };
    const onApproval = (listener) => ctx.on('approval/request', listener, { prepend: true });
    function onQuestion(listener) {
        if (!ctx.get('apiProxy')) return ctx.on('user-questions/request', listener, { prepend: true });
        ctx.userQuestions.ask = async (request) => listener(request);
        ctx.effect(() => () => void (ctx.userQuestions.ask = ask));
    }
    const waitForAbort = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    const throwQuestionError = (code) => { throw Object.assign(new Error('no'), { name: 'UserQuestionError', code }); };
"""
PROBE_EPILOGUE = "await sleep(30_000); see('status', agent.status); await cancelTurn(); await sleep(1000);"

RECORDED_CASES = {
    "plain": "await sendPrompt('plain'); await sleep(5000); await sendPrompt('think');",
    "tool-call": "await sendPrompt('tool');",
    "question-answered": "onQuestion(() => sleep(325).then(() => stagingAnswer)); await sendPrompt('ask');",
    "question-custom": "onQuestion(() => ({ answers: [{ id: 'env', selected: [], custom: 'qa' }] })); await sendPrompt('ask');",
    "question-invalid-answer": "onQuestion(() => ({ answers: [{ id: 'other', selected: ['no'] }] })); await sendPrompt('ask');",
    "question-listener-throws": "onQuestion(() => throwQuestionError('ASK_CANCELLED')); await sendPrompt('ask');",
    "question-cancelled": """onQuestion((request) => waitForAbort(request).then(() => throwQuestionError('ASK_ABORTED')));
        await sendPrompt('ask'); await sleep(525); await cancelTurn();""",
    "question-unclaimed": "await sendPrompt('ask'); await sleep(3025); await cancelTurn();",
    "question-ignores-abort": """onQuestion(() => sleep(3425).then(() => stagingAnswer));
        await sendPrompt('ask'); await sleep(725); await cancelTurn(); await sleep(2000); see('status', agent.status);""",
    "approval-allowed": "onApproval(() => 'allowed-once'); await sendPrompt('approve');",
    "approval-rejected": "onApproval(() => 'rejected'); await sendPrompt('approve');",
    "approval-cancelled": """onApproval((request) => waitForAbort(request).then(() => 'cancelled'));
        await sendPrompt('approve'); await sleep(825); await cancelTurn();""",
    "approval-listener-cancels": "onApproval(() => 'cancelled'); await sendPrompt('approve');",
    "approval-listener-throws": "onApproval(() => throwQuestionError()); await sendPrompt('approve');",
    "approval-unclaimed": "await sendPrompt('approve'); await sleep(3025); await cancelTurn();",
    "cancel-mid-turn": "await sendPrompt('slow'); await sleep(825); await cancelTurn(); await sleep(200); await cancelTurn();",
    "cancel-in-tool": "await sendPrompt('tool'); await sleep(525); await cancelTurn();",
    "queue-while-busy": "await sendPrompt('slow'); await sleep(525); await sendPrompt('plain'); await sendPrompt('think');",
    "steer-while-busy": "await sendPrompt('slow'); await sleep(525); await sendPrompt('plain', 'steer');",
    "queue-then-cancel": """await sendPrompt('slow'); await sleep(525); await sendPrompt('plain'); await cancelTurn();
        await sleep(2000); see('status', agent.status); await sendPrompt('think');""",
    "cancel-then-queue": "await sendPrompt('slow'); await sleep(525); await cancelTurn(); await sendPrompt('plain');",
    "llm-502": "await sendPrompt('e502');",
    "llm-502-recovers": "await sendPrompt('flaky');",
    "llm-401": "await sendPrompt('e401');",
}


def compare_turns(pair, actions, listeners=""):
    rows = pair.compare(f"{PROBE_PRELUDE} {listeners} watch(); {actions} {PROBE_EPILOGUE}", MODEL_SCRIPTS)
    return [value[1] for label, value in rows if label == "session/event"]


@pytest.mark.parametrize("case", RECORDED_CASES)
def test_recorded_case_matches_release(pair, case):
    assert "turn/end" in [event["type"] for event in compare_turns(pair, RECORDED_CASES[case])]


DEFERRING_LISTENERS = """
    const pendingRequests = [], deferRequest = (kind, onAbort) => (request) => new Promise((resolve, reject) => {
        pendingRequests.push({ kind, resolve, reject });
        waitForAbort(request).then(onAbort).then(resolve, reject);
    });
    onQuestion(deferRequest('question', () => throwQuestionError('ASK_ABORTED'))); onApproval(deferRequest('approval', () => 'cancelled'));
    const resolvePending = (decision) => { for (const pendingRequest of pendingRequests.splice(0)) pendingRequest.resolve(pendingRequest.kind === 'question' ? stagingAnswer : decision); };
    const rejectPending = () => { for (const pendingRequest of pendingRequests.splice(0)) pendingRequest.reject(new Error('no')); };
"""
SCRIPT_NAMES = [name.removeprefix("CASE:") for name in MODEL_SCRIPTS]
ACTION_GROUPS = [
    [f"await sendPrompt('{name}');" for name in SCRIPT_NAMES],
    [f"await sendPrompt('{name}', 'steer');" for name in SCRIPT_NAMES],
    ["await cancelTurn();", "resolvePending('allowed-once');", "resolvePending('rejected');", "rejectPending();"],
]
# Model events occur at multiples of 50 ms after an action, so with these delays no two events are simultaneous.
DELAYS_MS = [103, 353, 603, 1203, 4003]


@pytest.mark.parametrize("seed", range(25))
def test_random_action_sequence_matches_release(pair, seed):
    rng = Random(seed)
    body = rng.choice(ACTION_GROUPS[0])
    for _ in range(rng.randint(2, 8)):
        body += f"await sleep({rng.choice(DELAYS_MS)}); {rng.choice(rng.choice(ACTION_GROUPS))}"
    compare_turns(pair, body, DEFERRING_LISTENERS)
