"""Injected faults affect only their targets, and the invariants report real violations without false positives."""

import contextlib

import pytest

from dshsim import CouldNotRun, NeedApproval, NotApplicable, Say, SubjectFault, UsageError, Work
from tests.support.paths import JS_BRIDGE_DIRECTORY


def test_fault_that_never_triggers_raises_could_not_run(open_world):
    world = open_world()
    world.faults.aim_at_send("refused", 2)
    world.user("Ann").send(Say("One send is all."))
    world.user("Ann").expect_reply()
    with pytest.raises(CouldNotRun, match="never fired: send 2 is refused"):
        world.finish_case()


def test_final_send_fault_does_not_affect_earlier_sends(open_world):
    world = open_world()
    world.faults.aim_at_final_send("acknowledged and dropped")
    ann = world.user("Ann")
    ann.send(NeedApproval("ls"), Say("This is lost."))
    ann.expect_approval()
    ann.approve()
    ann.expect_not("This is lost.")
    world.finish_case()


def test_each_unanswered_send_tolerates_exactly_one_duplicate(open_world):
    for fault_count in 1, 2:
        world = open_world()
        for _ in range(fault_count):
            world.faults.aim_at_final_send("applied but unanswered")
        ann = world.user("Ann")
        ann.send(Say(world.text()))
        world.wait(120)
        assert len(ann.messages) == 1 + fault_count
        assert not ann.find_duplicate(ann.request.reply_texts[0])
        ann.chat.post_message(None, ann.request.reply_texts[0])
        assert ann.find_duplicate(ann.request.reply_texts[0])


def test_reply_check_fails_for_a_lost_reply_that_no_step_expects(open_world, tmp_path):
    def run_with_lost_reply(text, **settings):
        world = open_world(defect="no-retry", **settings)
        world.faults.aim_at_final_send("refused")
        world.user("Ann").send(Say(text)).expect_ending()
        world.finish_case()

    for text in "Plain text.", "Text that a plugin may **render**.":
        with pytest.raises(SubjectFault, match='the check "reply"'):
            run_with_lost_reply(text)
    (tmp_path / "a.toml").write_text('checks.off = ["reply"]')
    run_with_lost_reply("Plain text.", profile=tmp_path / "a.toml")


def test_dropped_send_does_not_tolerate_a_loss_in_another_chat(open_world):
    world = open_world(defect="no-retry")
    for name, fault_kind in ("Ann", "acknowledged and dropped"), ("Bo", "refused"):
        world.faults.aim_at_send(fault_kind)
        world.user(name).send(Say(f"For {name}.")).expect_ending()
    with pytest.raises(SubjectFault, match="expected Bo to get the final reply"):
        world.finish_case()


def test_excessive_retries_of_refused_calls_fail_the_case(open_world, tmp_path):
    (tmp_path / "a.toml").write_text('checks.off = ["reply"]')
    world = open_world(defect="retries-without-pause", channel=("qq",), profile=tmp_path / "a.toml")
    world.faults.vary_channel("no-proactive")
    world.user("Ann").send(Work(3700), Say("Too late for a reply.")).expect_ending()
    world.wait(60)
    with pytest.raises(SubjectFault, match="QQ refused over 40 of its calls"):
        world.finish_case()


@pytest.mark.node
def test_reconnecting_ten_times_per_second_fails_the_case(open_world, write_plugin):
    source = (JS_BRIDGE_DIRECTORY / "index.js").read_text().replace("1000 + Math.random() * 1000", "100")
    world = open_world(write_plugin(source, (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text()))
    world.faults.cut_off(30)
    with pytest.raises(SubjectFault, match="failed to connect over 150 times"):
        world.finish_case()


def test_decision_by_another_user_fails_the_case(open_world):
    world = open_world(defect="bystander-approves")
    world.gather("Ann", "Bo")
    world.user("Ann").send(NeedApproval("ls"))
    world.user("Ann").expect_approval()
    world.user("Bo").approve()
    with pytest.raises(SubjectFault, match='only Ann to settle "ls"\nbut Bo did'):
        world.finish_case()


@pytest.mark.node
@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("setInterval(() => 'tick', 3_600_000);", "a timer still ran: every 3600000 ms, () => 'tick'"),
        ("const tick = () => setTimeout(tick, 5000); tick();", "a timer still ran: every 5000 ms"),
        ("(await import('node:net')).createServer().listen(8123);", "it still listened on port 8123"),
        ("const tick = () => setTimeout(tick, 300_000); tick();", "a timer still ran: every 300000 ms"),
        ("new WebSocket('ws://127.0.0.1:3080/api/events.mux');", "a WebSocket was still open"),
        ("const tick = () => setTimeout(tick, 900_000); tick();", "a timer still ran: every 900000 ms"),
        ("setInterval(() => {}, 900_000);", "a timer still ran: every 900000 ms"),
        ("setInterval(() => ctx.logger.info('tick'), 5000).unref();", "and it wrote to the log"),
        ("setInterval(() => console.log('tick'), 3_600_000).unref();", "and it wrote to the log"),
        ("const tick = () => setTimeout(() => tick(report()), 900_000).unref(); tick();", "it wrote to the log"),
        ("setInterval(() => require('fs').appendFileSync('state', '.'), 5000).unref();", "and it wrote to a file"),
        (
            "setInterval(() => fetch('http://127.0.0.1:3080/api/a', { method: 'POST' }), 900_000).unref();",
            "and it called the host or a service",
        ),
        ("setInterval(() => {}, 5000).unref();", None),
        ("setTimeout(() => report(), 3_600_000);", None),
        ("setTimeout(() => {}, 600_000); AbortSignal.timeout(600_000);", None),
        ("ctx.effect(() => () => void setTimeout(() => AbortSignal.timeout(30_000), 40_000));", None),
        ("const tick = () => (AbortSignal.timeout(5000).onabort = () => tick(report())); tick();", "wrote to the log"),
        ("const timer = setInterval(() => {}, 5000); ctx.effect(() => () => clearInterval(timer));", None),
        ("ctx.webServer.register({ kind: 'exact', path: '/a', handler() {} });", None),
    ],
)
def test_leaked_resource_is_named_in_the_fault(js_world, body, expected_message):
    world = js_world(body, inject=["webServer"])
    world.wait()
    if expected_message is None:
        world.finish_case()
        return
    with pytest.raises(SubjectFault) as exc_info:
        world.finish_case()
    assert expected_message in str(exc_info.value)


@pytest.mark.node
@pytest.mark.parametrize("file_name", ["index.cjs", "index.mjs"])
@pytest.mark.parametrize(("callback", "is_leak"), [("() => {}", False), ("() => console.log('tick')", True)])
def test_import_time_timer_of_a_dependency_is_a_leak_only_with_a_side_effect(
    open_world, write_plugin, file_name, callback, is_leak
):
    plugin = write_plugin(f"import 'cache/{file_name}'; export function apply() {{}}")
    (plugin / "node_modules" / "cache").mkdir(parents=True)
    (plugin / "node_modules" / "cache" / file_name).write_text(f"setInterval({callback}, 5000);")
    with pytest.raises(SubjectFault, match="wrote to the log") if is_leak else contextlib.nullcontext():
        open_world(plugin).finish_case()


@pytest.mark.node
@pytest.mark.parametrize(
    ("body", "is_leak"),
    [
        ("process.on('SIGTERM', () => 'stop');", True),
        ("globalThis.isListening ??= process.on('SIGTERM', () => 'stop');", False),
        ("const stop = () => {}; process.on('exit', stop); ctx.effect(() => () => process.off('exit', stop));", False),
    ],
)
def test_process_listeners_must_not_accumulate_across_reloads(js_world, body, is_leak):
    world = js_world(body)
    world.reload()
    with pytest.raises(SubjectFault, match='listener of "SIGTERM"') if is_leak else contextlib.nullcontext():
        world.finish_case()


@pytest.mark.parametrize(
    "host",
    [
        "remote",
        "format-v4",
        pytest.param("real:0.1.0-rc.8", marks=pytest.mark.real_host),
        pytest.param("real:0.2.1rc2", marks=pytest.mark.real_host),
    ],
)
def test_restart_ends_the_running_turn_and_keeps_its_session(open_world, host):
    world = open_world(host=host)
    ann = world.user("Ann")
    first_turn = ann.send(Work(600), Say("Never said.")).expect_start()
    world.restart_host()
    ann.send(Say("Back again."))
    ann.expect_reply()
    assert (ann.request.turn.session_id, ann.request.turn.number) == (first_turn.session_id, 2)
    world.wait(600)
    assert not ann.has_seen("Never said.")
    world.finish_case()


@pytest.mark.node
def test_unsupported_or_unclaimed_capability_raises_not_applicable(open_world):
    with pytest.raises(NotApplicable, match="does not expire"):
        open_world().faults.expire_token()
    with pytest.raises(NotApplicable, match="WeChat has no groups"):
        open_world(channel=("weixin",)).gather("Ann", "Bo")
    with pytest.raises(NotApplicable, match="does not claim groups"):
        open_world(JS_BRIDGE_DIRECTORY).gather("Ann", "Bo")


def test_invalid_fault_injection_raises_usage_error(open_world):
    with pytest.raises(UsageError, match='Did you mean "cards-refused"'):
        open_world(channel=("dingtalk",)).faults.vary_channel("card-refused")
    with pytest.raises(UsageError, match='Did you mean "rate-limited"'):
        open_world().faults.aim_at_send("rate limited")
    world = open_world(channel=("dingtalk",))
    world.wait()
    with pytest.raises(UsageError, match="after the host has started"):
        world.faults.vary_channel("cards-refused")
