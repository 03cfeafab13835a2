"""Tests that the Python API in the manual keeps its names, parameter names and defaults.

Users' tests, steps and profiles depend on every name in this module, so renaming one is a breaking change.
"""

import inspect
from annotationlib import Format
from operator import attrgetter

import pytest

import dshsim
from dshsim import session_files
from dshsim.roles.registry import ROLES
from tests.support.session_logs import build_turn_events, write_log

# An entry is an attribute's path, or a callable's path and its signature without annotations.
PACKAGE_API = [
    "ChatUser",
    "Request",
    "SubjectFault",
    "Turn",
    "WebUser",
    "World",
    "step(*phrases)",
    "Ask(question, options=(), *, id='q1', header=None, descriptions=<factory>, multi_select=False, also=())",
    "Fail(status=502, *, times=None, message='upstream refused', seconds=0.3)",
    "NeedApproval(command, *, description='Run a command', justification='The task needs it.', output='ok\\n')",
    "Say(text, *, seconds=0.2)",
    "Think(text, *, seconds=0)",
    "Tool(name='read', arguments=<factory>, *, result='ok', seconds=0.5, fails=False)",
    "Use(tokens, *, growth=0, output=10)",
    "Work(seconds, *, every=60)",
]
WORLD_API = [
    "add_stranger(name)",
    "gather(*names)",
    "now",
    "reload()",
    "restart_host()",
    "text(language='English', *, length=40, with_emoji=False)",
    "turns",
    "user(name)",
    "vary(member, variation)",
    "wait(seconds=5)",
    "wait_until(condition, expected, *, within=None, instead=None, unless=None)",
    "faults.aim_at_final_send(mishap)",
    "faults.aim_at_send(mishap, number=1)",
    "faults.break_connections(*, silently=False)",
    "faults.cut_off(seconds)",
    "faults.deliver_next_message_twice()",
    "faults.expect_refusal_noticed()",
    "faults.expire_token()",
    "faults.vary_channel(variant)",
    "host.declare_model(model, window)",
    "web.approve()",
    "web.cancel()",
    "web.choose(option)",
    "web.reject()",
    "web.send(*script, text=None, in_session_of=None)",
]
CHAT_USER_API = [
    "approve()",
    "cancel()",
    "choose(option, *, by=None)",
    "choose_several(*options)",
    "decide(*, allow, by=None)",
    "expect(*texts)",
    "expect_approval(*, with_command=True)",
    "expect_failure_notice()",
    "expect_no_failure_notice()",
    "expect_not(*texts)",
    "expect_nothing_of(request)",
    "expect_question()",
    "expect_reply(*requests)",
    "expect_reply_below_questions()",
    "expect_streaming()",
    "messages",
    "reject()",
    "repeat_click()",
    "say(text)",
    "send(*script, text=None)",
    "send_sticker()",
    "steer(text)",
]
REQUEST_API = [
    "expect_answer(answer)",
    "expect_answers(*answers)",
    "expect_decision(*, allowed)",
    "expect_ending(ending='completed', *, within=None)",
    "expect_start()",
    "expect_still_waiting()",
    "expect_waiting()",
    "turn.calls",
    "turn.ending",
    "turn.prompts",
    "turn.session_id",
    "turn.texts",
]
STORE_API = [
    "fill(*, v4=0, v3=0, legacy=0, projects=1)",
    "fix(bug)",
    "log_reads",
    "make_unmigratable(sessions=1)",
    "plant(phrase, sessions=1)",
    "plant_boilerplate(phrase, sessions)",
    "stat_calls",
    "tear(sessions=1)",
    "turn_on_search()",
    "probe.calls.slow_down_disk()",
    "probe.expect_bulk_listing(seconds, operations)",
    "probe.expect_located_paths()",
    "probe.expect_operations(most)",
    "probe.expect_search(phrase)",
    "probe.expect_steady_stat(factor)",
    "probe.measure_stat()",
    "probe.start_counting()",
    "probe.start_projects(count)",
]
STORED_SESSION_API = [
    "boilerplate",
    "created_ms",
    "cwd",
    "format",
    "id",
    "is_torn",
    "is_unmigratable",
    "modified_ms",
    "path",
    "planted",
    "title",
]
HAND_OVER_API = [
    "script_new_sessions(*script)",
    "script_ritual(*script)",
    "cards.decide(*, agree)",
    "cards.expect(label)",
    "cards.expect_advisory(given)",
    "cards.expect_after_restart(label)",
    "cards.expect_level(label, ratio)",
    "cards.expect_none(*, so_far=False)",
    "cards.expect_rejection_kept()",
    "cards.offered_at",
    "latest.ended_at",
    "latest.expect()",
    "latest.expect_case(round, click)",
    "latest.expect_claimed_material()",
    "latest.expect_configured_timeout()",
    "latest.expect_countdown(*, is_deferred)",
    "latest.expect_delay(least, most)",
    "latest.expect_inheritance()",
    "latest.expect_interruption()",
    "latest.expect_log_lines()",
    "latest.expect_material(*, with_notes)",
    "latest.expect_other_untouched()",
    "latest.expect_pass(*, at_least_half=False)",
    "latest.expect_pass_without_ritual()",
    "latest.expect_ritual_at_once()",
    "latest.expect_ritual_retries(count)",
    "latest.expect_ritual_timeout(least, most)",
    "latest.expect_title()",
    "latest.expect_unanswered_ritual()",
    "lineage.expect_chain(least, most=None, *, seconds_apart=0)",
    "lineage.expect_chain_after(seconds, min_count, max_count=None, *, seconds_apart=0)",
    "notes.calls()",
    "notes.expect_written()",
    "notes.plant()",
    "offers.get_all()",
    "panel.configure(**settings)",
    "panel.expect_enabled(enabled)",
    "panel.get_ritual_timeout_range()",
    "panel.reload()",
    "sessions.fill(label, tokens)",
    "sessions.fill_to_level(label, level)",
    "sessions.open_old(workspace, model, permission)",
    "sessions.send(label, *script, text=None)",
]
RESUME_API = [
    "expect_held_back()",
    "expect_resumed()",
    "fail(*statuses)",
    "fail_again(sender)",
    "fail_near_ceiling(*, early)",
    "fail_near_end_of_back_off(number, *, early)",
    "fail_near_end_of_cooldown(*, early)",
    "fail_permanently()",
    "fail_unseen(until)",
    "keep_failing()",
    "repeat(repeated, *, enough=True)",
    "require_grace()",
    "use_up(*, last_succeeds=False)",
    "loop.expect_restart()",
    "loop.fail_cancel(fault)",
    "rules.text",
    "rules.transient",
    "watch.expect_silence(hint='')",
]
MCP_API = [
    "at_once()",
    "call(tool, arguments=None, *, timeout=None)",
    "calls",
    "configure(setting, value)",
    "schemas()",
    "send(tool, arguments=None, *, timeout=None)",
    "timeout",
    "token",
    "use(purpose, *, timeout=None, **arguments)",
    "tasks.expect_reply()",
    "tasks.queue(*script, **arguments)",
    "tasks.run(*script, **arguments)",
]
CALL_API = [
    "expect_error()",
    "expect_refusal()",
    "expect_success()",
    "field(path)",
    "outcome",
    "seconds",
    "text",
    "value",
    "wait()",
]
CHANNEL_API = {
    "discord": ["gateway.ask_to_reconnect()"],
    "qq": ["gateway.ask_to_reconnect()"],
    "telegram": ["block(person)", "unblock(person)"],
    "whatsapp": ["unlink()"],
}
BOT_KEYS = {
    "dingtalk": ["client_id", "client_secret", "corp_id", "name"],
    "discord": ["id", "name", "token"],
    "feishu": ["app_id", "app_secret", "name", "open_id"],
    "qq": ["app_id", "id", "name", "secret"],
    "slack": ["app_id", "app_token", "bot_id", "id", "name", "team_id", "token"],
    "telegram": ["id", "name", "token", "username"],
    "wecom": ["id", "name", "secret"],
    "weixin": ["base_url", "id", "token"],
    "whatsapp": ["creds", "jid", "lid", "name", "phone"],
}
TEMPLATE_EXPRESSIONS = ["channel", "dsh_home", "workspace", "user_id('Ann')", "'7' | number", "channel | sha256"]


def format_signature(function):
    """Return the parameter list of `function` in parentheses, without annotations."""
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def assert_api(owner, entries):
    """Assert that `owner` has each of `entries`, with the entry's signature if it has one."""
    for entry in entries:
        path, parenthesis, _ = entry.partition("(")
        member = attrgetter(path)(owner)
        if parenthesis:
            assert path + format_signature(member) == entry


@pytest.fixture
def open_reference_world(open_world):
    """Return a function that opens a world with the reference plugin of a role."""
    return lambda role: open_world(ROLES.get_role(role).reference_directory, host="format-v3")


def test_package_api():
    assert_api(dshsim, PACKAGE_API)


def test_world_and_chat_api(open_world):
    world = open_world()
    user = world.user("Ann")
    request = user.send(dshsim.Say("Done."))
    user.expect_reply()
    assert_api(world, WORLD_API)
    assert_api(user, CHAT_USER_API)
    assert_api(user.messages[-1], ["buttons", "text"])
    assert_api(request, REQUEST_API)


def test_store_api(open_world):
    store = open_world(host="format-v3").store
    store.fill(v3=1)
    assert_api(store, STORE_API)
    assert_api(store.sessions[0], STORED_SESSION_API)


def test_log_reader_api(tmp_path):
    write_log(path := tmp_path / "session.jsonl", build_turn_events())
    assert_api(session_files, ["LogReader(path, *, max_bytes=1073741824)", "UnreadableLog"])
    reader = session_files.LogReader(path)
    assert sum(event["type"] == "turn/end" for event in reader) == 1
    assert_api(reader, ["header", "warning"])


def test_hand_over_api(open_reference_world):
    hand_over = open_reference_world("hand-over").hand_over
    hand_over.panel.configure(enabled=True)
    hand_over.sessions.fill_to_level("old", 0.9)
    hand_over.cards.expect("old")
    assert_api(hand_over.latest.expect(), ["new_session", "old_session"])
    assert_api(hand_over, HAND_OVER_API)


def test_resume_api(open_reference_world):
    resume = open_reference_world("resume").resume
    resume.repeat("calls")
    assert_api(resume, RESUME_API)


def test_mcp_api(open_reference_world):
    world = open_reference_world("mcp")
    task = world.mcp.tasks.queue(dshsim.Say("Done."), callback={"url": world.mcp.callbacks.url})
    deliveries = world.wait_until(lambda: world.mcp.callbacks.receiver.deliveries, "a callback")
    assert_api(world.mcp, MCP_API)
    assert_api(task, ["request.turn"])
    assert_api(task.call, CALL_API)
    assert_api(deliveries[0], ["body", "headers", "method", "value"])


@pytest.mark.parametrize("channel", BOT_KEYS)
def test_channel_api_and_template_names(open_world, channel):
    world = open_world(channel=(channel,))
    assert_api(world.channel, CHANNEL_API.get(channel, []))
    for expression in *TEMPLATE_EXPRESSIONS, *(f"bot.{key}" for key in BOT_KEYS[channel]):
        assert world.render_template(f"{{{{ {expression} }}}}"), expression
