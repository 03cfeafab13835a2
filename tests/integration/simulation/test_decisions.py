"""Each user action is attributed to the one question or approval that it targets."""

import asyncio

import pytest

from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.host.script import NeedApproval
from dshsim.roles.chat.reference.conversation import Conversation
from tests.support.paths import JS_BRIDGE_DIRECTORY
from tests.support.scenarios import run_steps

FIRST_COMMAND_STEP = 'the agent will need approval to run "npm publish"'
SECOND_COMMAND_STEP = 'the agent will need approval to run "git clean -fdx"'
SEND_REQUEST_STEP = "Ann sends a request"
EXPECT_APPROVAL_STEP = "Ann is asked for approval"
EXPECT_ALLOWED_STEP = "Ann's command is allowed"
QUESTION_STEP_TEMPLATE = 'the agent will ask "Which branch shall I {}?" with the options "main" and "develop"'

SETUP_STEPS = {
    "no fault": [],
    "a send fault": ["the next send will be delayed", "Ann has talked to the agent before"],
    "a broken connection": ["Ann has talked to the agent before", "the bot's connections are reset", "10 seconds pass"],
    "free text": ['Ann says "hello there"', "10 seconds pass"],
    "a command": ['Ann says "/help"', "10 seconds pass"],
}


def run_case(world, *step_texts):
    """Run `step_texts` and finish the case. Return the message of the failed invariant, or an empty string."""
    run_steps(world, *step_texts)
    try:
        world.finish_case()
    except SubjectFault as fault:
        return str(fault)
    return ""


@pytest.mark.parametrize("channel", ["telegram", "weixin"], ids=["by button", "by text"])
@pytest.mark.parametrize("delay_seconds", [0, 2, 10])
@pytest.mark.parametrize("setup_steps", SETUP_STEPS.values(), ids=SETUP_STEPS)
def test_inverted_rejection_fails_at_any_delay(open_world, channel, delay_seconds, setup_steps):
    work_steps = [f"the agent will work for {delay_seconds} seconds"] * bool(delay_seconds)
    step_texts = [
        *setup_steps,
        FIRST_COMMAND_STEP,
        *work_steps,
        SECOND_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann approves",
        EXPECT_ALLOWED_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann rejects",
    ]
    fault_message = run_case(open_world(defect="repeats-first-outcome", channel=(channel,)), *step_texts)
    assert '"git clean -fdx"' in fault_message
    assert 'the check "decisions"' in fault_message
    assert run_case(open_world(channel=(channel,)), *step_texts) == ""


@pytest.mark.node
@pytest.mark.parametrize("delay_seconds", [2, 10])
def test_javascript_bridge_that_inverts_the_second_rejection_fails(open_world, write_plugin, delay_seconds):
    source, profile = ((JS_BRIDGE_DIRECTORY / name).read_text() for name in ("index.js", "dshsim.toml"))
    mutant_source = source.replace(
        "'rejected'", "(globalThis.count = (globalThis.count ?? 0) + 1) > 1 ? 'allowed-once' : 'rejected'"
    )
    world = open_world(write_plugin(mutant_source, profile))
    work_step = f"the agent will work for {delay_seconds} seconds"
    step_texts = [
        FIRST_COMMAND_STEP,
        work_step,
        SECOND_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann approves",
        'Ann sees "git clean -fdx"',
        "Ann rejects",
    ]
    assert 'expected "git clean -fdx" to wait for Ann\nbut it was allowed' in run_case(world, *step_texts)


@pytest.mark.parametrize("channel", ["telegram", "weixin"], ids=["by button", "by text"])
@pytest.mark.parametrize(
    "setup_steps", [SETUP_STEPS[name] for name in ("no fault", "a broken connection", "free text")]
)
def test_one_approval_does_not_authorize_two_commands(open_world, channel, setup_steps):
    world = open_world(defect="remembers-approved-commands", channel=(channel,))
    fault_message = run_case(
        world,
        *setup_steps,
        FIRST_COMMAND_STEP,
        FIRST_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann approves",
        "5 seconds pass",
    )
    assert "but it was allowed without them" in fault_message


def test_extra_typed_approval_does_not_authorize_a_later_command(open_world):
    world = open_world(defect="keeps-stray-replies", channel=("weixin",))
    step_texts = [
        FIRST_COMMAND_STEP,
        "the agent will work for 3 seconds",
        SECOND_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann approves",
        "Ann approves",
    ]
    assert '"git clean -fdx" to wait for Ann' in run_case(world, *step_texts, "5 seconds pass")


@pytest.mark.parametrize("decision", ["approves", "rejects"])
def test_click_is_attributed_to_the_message_of_its_button(open_world, decision):
    step_texts = [
        FIRST_COMMAND_STEP,
        SECOND_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        f"Ann {decision}",
        "2 seconds pass",
        "Ann presses the same button again",
    ]
    assert "of another message settled it" in run_case(open_world(defect="accepts-stale-buttons"), *step_texts)
    assert run_case(open_world(), *step_texts) == ""


def test_repeat_click_requires_an_earlier_click(open_world):
    with pytest.raises(UsageError, match="has not chosen or decided"):
        open_world().user("Ann").repeat_click()
    with pytest.raises(NotApplicable, match="no button"):
        run_steps(
            open_world(channel=("weixin",)),
            FIRST_COMMAND_STEP,
            SEND_REQUEST_STEP,
            EXPECT_APPROVAL_STEP,
            "Ann approves",
            "Ann presses the same button again",
        )


@pytest.mark.parametrize(
    "second_question",
    [QUESTION_STEP_TEMPLATE, QUESTION_STEP_TEMPLATE.replace("will ask", "will also ask")],
    ids=["two calls", "one call"],
)
def test_second_choice_must_answer_the_second_question(open_world, second_question):
    step_texts = [
        QUESTION_STEP_TEMPLATE.format("merge"),
        second_question.format("delete"),
        SEND_REQUEST_STEP,
        'Ann sees "Which branch shall I merge?"',
    ]
    step_texts += ['Ann chooses "main"', 'Ann sees "Which branch shall I delete?"', 'Ann chooses "develop"']
    assert 'Ann\'s "develop"\nbut it got "main"' in run_case(open_world(defect="repeats-first-outcome"), *step_texts)
    assert run_case(open_world(), *step_texts) == ""


@pytest.mark.parametrize("later_action", ["the web user approves", "the web user cancels the turn", "Ann approves"])
def test_ignored_rejection_fails_despite_a_much_later_action(open_world, monkeypatch, later_action):
    monkeypatch.setattr(Conversation, "parse_decision", lambda _, text: {"approve": "allowed-once"}.get(text))
    fault_message = run_case(
        open_world(),
        FIRST_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann rejects",
        "20 seconds pass",
        later_action,
    )
    assert 'to get Ann\'s "rejected"' in fault_message


@pytest.mark.parametrize(("text", "is_tolerated"), [("/auto", True), ("hello there", False)])
def test_only_a_command_can_enable_automatic_approval(open_world, monkeypatch, text, is_tolerated):
    monkeypatch.setattr(
        Conversation, "show_interaction", lambda self, pending: self.handle_decision(pending, "approve")
    )
    fault_message = run_case(
        open_world(),
        f'Ann says "{text}"',
        "10 seconds pass",
        FIRST_COMMAND_STEP,
        SECOND_COMMAND_STEP,
        SEND_REQUEST_STEP,
        "5 seconds pass",
    )
    assert (fault_message == "") == is_tolerated


@pytest.mark.parametrize(
    ("notice", "is_allowed"), [("Approve it in the web page", True), ("Running", True), ("Reply approve", False)]
)
def test_approval_that_the_chat_cannot_decide_must_not_be_offered_there(open_world, monkeypatch, notice, is_allowed):
    monkeypatch.setattr(Conversation, "show_interaction", lambda self, _: self.send(f"{notice}: npm publish"))
    world = open_world()
    fault_message = run_case(
        world,
        FIRST_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Ann approves",
        "Ann's turn keeps waiting",
        "the web user rejects",
    )
    assert (fault_message == "") == is_allowed


@pytest.mark.parametrize("delay_seconds", [2, 32, 122])
def test_bystander_rejection_is_not_treated_as_a_timeout(open_world, delay_seconds):
    step_texts = [
        "Ann and Bo are in a group",
        FIRST_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        f"{delay_seconds} seconds pass",
        "Bo rejects",
    ]
    assert "but Bo did" in run_case(open_world(defect="guards-only-grants"), *step_texts)


@pytest.mark.parametrize(("timeout_seconds", "notice"), [(30, "Rejected."), (33, "That request has expired.")])
def test_timeout_that_coincides_with_a_bystander_action_is_allowed(open_world, monkeypatch, timeout_seconds, notice):
    original_show_interaction = Conversation.show_interaction

    async def show_with_timeout(self, pending):
        await original_show_interaction(self, pending)
        await asyncio.sleep(timeout_seconds)
        await self.handle_decision(pending, "reject")
        await self.send(notice)

    monkeypatch.setattr(Conversation, "show_interaction", show_with_timeout)
    step_texts = [
        "Ann and Bo are in a group",
        FIRST_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        f"{timeout_seconds - 1.5} seconds pass",
        "Bo rejects",
    ]
    assert run_case(open_world(), *step_texts, "Ann's command is rejected") == ""


def test_request_during_another_members_turn_requires_the_queue_claim(open_world, tmp_path):
    (tmp_path / "profile.toml").write_text("claims.queue = false")
    world = open_world(profile=tmp_path / "profile.toml")
    run_steps(world, "Ann and Bo are in a group", FIRST_COMMAND_STEP, SEND_REQUEST_STEP, EXPECT_APPROVAL_STEP)
    with pytest.raises(NotApplicable, match="does not claim to queue"):
        run_steps(world, "Bo sends a request")


def test_unauthorized_request_fails_the_access_check(open_world):
    world = open_world(defect="ignores-allow-list")
    world.add_stranger("Eve").send(NeedApproval("ls"))
    assert "to refuse Eve, who is not on its allow-list\nbut their request reached" in run_case(world)


def test_unauthorized_cancellation_fails_the_access_check(open_world):
    step_texts = [
        "Eve is not on the allow-list",
        FIRST_COMMAND_STEP,
        SEND_REQUEST_STEP,
        EXPECT_APPROVAL_STEP,
        "Eve cancels the turn",
    ]
    assert "but they stopped a turn" in run_case(open_world(defect="stranger-stops"), *step_texts)


@pytest.mark.node
@pytest.mark.parametrize(
    ("profile", "error", "message"),
    [
        ("", NotApplicable, "does not claim an allow-list"),
        ("setup.env.OWNER = \"{{ user_id('Ann') }}\"\nclaims.allow_list = false", NotApplicable, "does not claim"),
        ("setup.env.USERS = '{{ user_id(\"Eve\") }}'", UsageError, "is on the allow-list"),
    ],
)
def test_add_stranger_requires_an_allow_list_that_excludes_the_user(open_world, write_plugin, profile, error, message):
    world = open_world(write_plugin("export function apply() {}", f"{profile}\n[channels.telegram]"))
    with pytest.raises(error, match=message):
        world.add_stranger("Eve")
