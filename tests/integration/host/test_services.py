"""Tests of the in-process services that a simulated host provides to a JavaScript plugin."""

import pytest

from dshsim import Ask, CouldNotRun, NeedApproval, Say, SubjectFault, Tool
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node


def test_only_injected_services_can_be_read_as_properties(run_js):
    body = "report([await failure(() => ctx.apiProxy), typeof ctx.get('apiProxy'), ctx.webServer.port]);"
    expected_error = 'cannot get property "apiProxy" without inject'
    assert run_js(body, inject=["webServer"]) == [[expected_error, "object", 3080]]
    assert run_js(body, inject=["webServer"], host="remote") == [[expected_error, "undefined", 3080]]


def test_timer_and_home_path_services_are_provided(run_js):
    body = """
        await ctx.timeout(30_000);
        report([elapsed(), ctx.dshHomePath('a') === require('node:path').join(process.env.DSH_HOME, 'a')]);
    """
    assert run_js(body, inject=["timer", "dshHomePath"]) == [[30_000, True]]


def test_injecting_a_missing_service_blocks_activation(run_js):
    with pytest.raises(SubjectFault, match="waits for ever on apiProxy"):
        run_js("", inject=["apiProxy", "agents"], host="remote")


@pytest.mark.parametrize(
    ("expression", "expected_name"),
    [
        ("ctx.get('agents').create({ sessionId: 's', seed: [] })", "agents.create with a seed"),
        ("ctx.get('llm').stream()", "llm.stream"),
        ("ctx.get('apiProxy').goals", "apiProxy.goals"),
        (
            "ctx.get('typertGateway').invoke({ namespace: 'pluginInventory', method: 'list', args: {} })",
            "Inventory/list",
        ),
        ("ctx.on('session/flush', () => {})", "session/flush"),
    ],
)
def test_unsimulated_api_raises_could_not_run(js_world, expression, expected_name):
    world = js_world(f"await sleep(100); {expression};")
    world.start()
    with pytest.raises(CouldNotRun, match=expected_name):
        world.web.send(Tool()).expect_ending()


def test_followup_starts_its_turn_synchronously(js_world):
    world = js_world(
        """
        await sleep(5000);
        const [agent] = ctx.agents.list(), previousEvents = agent.session.events;
        agent.followup({ id: 'm1', role: 'user', content: [{ type: 'text', text: 'more' }], source: { kind: 'user' } });
        report([agent.status, agent.session.events.slice(previousEvents.length).map((event) => event.type)]);
        report([agent.session === ctx.get('sessions').get(agent.id), 'snapshotEvents' in agent.session]);
        report(await failure(() => agent.runMaintenance(() => {})));
        await agent.whenIdle();
        report([agent.status, await agent.runMaintenance(async (signal) => signal.aborted)]);
        """,
        inject=["agents"],
    )
    session_id = world.web.send().expect_ending().session_id
    world.wait(10)
    assert get_reports(world) == [
        ["running", ["agent/inbox/spliced", "turn/start", "agent/inbox/spliced"]],
        [True, False],
        f'agent "{session_id}" already has active work',
        ["idle", False],
    ]


@pytest.mark.parametrize(
    ("listener", "decision"),
    [
        ("async () => 'rejected', { prepend: true }", "rejected"),
        ("async () => { throw new Error(); }, { prepend: true }", "unavailable"),
        ("async () => 'sure', { prepend: true }", "unavailable"),
        ("(_, next) => next().then((outcome) => outcome), { prepend: true }", "allowed-once"),
        ("async () => 'rejected'", "allowed-once"),
    ],
)
def test_only_a_prepended_approval_listener_precedes_the_web_page(js_world, listener, decision):
    world = js_world(f"ctx.on('approval/request', {listener});")
    request = world.web.send(NeedApproval("ls"))
    if decision == "allowed-once":
        world.web.approve()
    assert request.expect_ending().calls[0].decision == decision


def test_question_is_routed_to_a_replaced_ask_method(js_world):
    body = "ctx.userQuestions.ask = async ({ questions }) => ({ answers: [{ id: questions[0].id, selected: ['b'] }] });"
    js_world(body, inject=["userQuestions"]).web.send(Ask("Which?", ["a", "b"])).expect_answer("b")


def test_provider_that_ignores_the_abort_signal_keeps_the_turn_running(js_world):
    body = """
        const provider = { ask: () => sleep(100_000).then(() => ({ answers: [] })) };
        report(await failure(() => ctx.userQuestions.registerProvider(provider)));
        ctx.userQuestions.provider = undefined;
        ctx.userQuestions.registerProvider(provider);
    """
    world = js_world(body, inject=["userQuestions"])
    request = world.web.send(Ask("Which?"))
    world.web.cancel()
    request.expect_still_waiting()
    request.expect_ending("aborted", within=100)
    assert get_reports(world) == ["DUPLICATE_PROVIDER"]


@pytest.mark.parametrize(
    ("listener", "ending"),
    [
        ("'agent/pre-step', async () => ({ kind: 'reject' })", "blocked"),
        ("'agent/pre-step', async () => {}", "error"),
        ("'agent/turn-stopping', () => { throw new Error('no'); }", "error"),
        ("'session/event', (session) => session.append('own/event', {})", "completed"),
    ],
)
def test_listeners_affect_a_turn_as_on_real_dsh(js_world, listener, ending):
    world = js_world(f"ctx.on({listener});")
    world.web.send(Say("hi"))
    world.wait(5)
    assert [turn.ending for turn in world.turns] == [ending]


def test_compaction_summary_is_not_counted_as_a_prompt(js_world):
    body = """
        ctx.on('agent/pre-step', ({ agent: { session }, step }, next) => {
            if (step === 2) {
                const { seq, data } = session.events.find((event) => event.type === 'user/message');
                const surfaceOp = { op: 'replace', start: seq, end: seq };
                session.append('user/message', { ...data, id: 'summary' }, { surfaceOp, sourceEventSeqs: [seq] });
            }
            return next();
        });
    """
    turn = js_world(body).web.send(Tool(), Say("Read.")).expect_ending()
    assert (len(turn.prompts), len(turn.calls), turn.texts) == (1, 1, ["Read."])


def test_event_with_an_undefined_field_is_rejected(run_js):
    body = """
        const api = ctx.apiProxy.sessions, content = [{ type: 'text', text: 'hi' }];
        const { sessionId } = (await api.create({ rpcId: 'r', payload: { cwd: undefined } })).result.value;
        report((await api.prompt({ payload: { sessionId, mode: 'queue', content } })).result.error.code);
        const source = { kind: 'user', lastName: undefined };
        report(await failure(() => ctx.agents.get(sessionId).followup({ id: 'm', role: 'user', content, source })));
    """
    expected_error = 'session event "agent/inbox/spliced" carries non-JSON-serializable data'
    assert run_js(body, inject=["apiProxy", "agents"]) == ["agent-busy", expected_error]


def test_credentials_prefer_the_environment_and_emit_update_events(run_js):
    body = """
        ctx.on('credentials/updated', report);
        report(await ctx.credentials.resolve('A'));
        report(await ctx.credentials.describe('A'));
        await ctx.credentials.set('B', 'stored');
    """
    assert run_js(body, inject=["credentials"], profile='setup = { env.A = "env", credentials.A = "file" }') == [
        {"value": "env", "source": "env"},
        {"configured": True, "source": "env", "writable": False},
        "B",
    ]


@pytest.mark.parametrize("event", ["session/created", "agent/created"])
def test_throwing_listener_fails_session_creation(js_world, event):
    with pytest.raises(SubjectFault, match=r"failed to create session.*no way"):
        js_world(f"ctx.on('{event}', () => {{ throw new Error('no way'); }});").web.send()


def test_call_with_invalid_arguments_is_named_in_the_error(run_js):
    with pytest.raises(CouldNotRun, match=r"plugin's call agents.get\(\{'id': 1\}\)"):
        run_js("ctx.agents.get({ id: 1 });", inject=["agents"])
