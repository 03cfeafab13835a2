"""The `World` API, run against the reference bridge."""

import base64
import contextlib
import re
import subprocess
import sys
from urllib.parse import quote

import pytest

from dshsim import Ask, Fail, Say, SubjectFault, UsageError, Work
from dshsim.baseline.symptoms import compute_symptom
from tests.support.scenarios import run_steps


@pytest.fixture
def world(open_world):
    return open_world()


def test_choice_is_typed_for_the_pending_question(world):
    ann = world.user("Ann")
    request = ann.send(Ask("Build?", ["yes", "no"]), Ask("Wipe?", ["no", "yes"]))
    for _ in range(2):
        ann.expect_question()
        ann.choose("yes")
    assert [call.answer["selected"] for call in request.expect_ending().calls] == [["yes"], ["yes"]]


def test_expectations_wait_until_the_script_has_finished(world):
    ann = world.user("Ann")
    ann.send(Work(300), Say("first"))
    ann.expect("first")
    ann.send(Work(300), Say("second"))
    with pytest.raises(SubjectFault, match="not to see"):
        world.user("ANN").expect_not("second")


def test_wait_for_a_call_fails_when_the_turn_ends_with_the_symptom_of_a_timeout(world):
    request = world.user("Ann").send(Work(30), Say("Done."))
    with pytest.raises(SubjectFault) as error_info:
        request.expect_approval_call()
    assert world.now == request.turn.ended_at
    assert compute_symptom(str(error_info.value)) == (
        "expected Ann's turn to need an approval but after ... s it had ended as completed"
    )


def test_condition_has_priority_over_unless(world):
    assert world.wait_until(lambda: "result", "a result", unless=lambda: True) == "result"


def test_users_who_send_the_same_text_get_separate_scripts(world):
    for name in "Ann", "Bo":
        world.user(name).send(Work(5), Say(f"for {name}"), text="hello")
    for name in "Ann", "Bo":
        world.user(name).expect_reply()


def test_web_user_answers_the_question_that_has_the_option(world):
    web_request = world.web.send(Ask("Size?", ["small", "large"]))
    chat_request = world.user("Ann").send(Ask("Colour?", ["red", "blue"]))
    world.web.choose("large")
    web_request.expect_answer("large")
    chat_request.expect_still_waiting()


def test_expect_no_option_chosen_fails_without_a_question(world):
    with pytest.raises(SubjectFault, match="it had ended as completed"):
        world.user("Ann").send(Say("hello")).expect_no_option_chosen()


@pytest.mark.parametrize(
    ("misuse_api", "message"),
    [
        (lambda world: world.user("Ann").send("hello"), "Pass the message as text="),
        (lambda world: world.user("Anne").expect_not("secret"), "Anne's chat has no messages"),
        (lambda world: world.user("Ann").send().expect_ending("complete"), 'Did you mean "completed"'),
        (lambda world: Ask("Which?", "red"), "a list of options"),
        (lambda world: world.text("German"), "English, Chinese"),
        (lambda world: world.text(length=999_999_999), "at most 10,000,000 characters"),
        (lambda world: run_steps(world, "the agent will take 999,999,999 steps, and say something in each"), "at most"),
        (lambda world: run_steps(world, "Ann's requests share one session"), "Ann has not sent a request"),
        (lambda world: world.wait(-5), "seconds must be >= 0, got -5"),
    ],
)
def test_api_misuse_raises_usage_error(world, misuse_api, message):
    with pytest.raises(UsageError, match=message):
        misuse_api(world)


def test_host_error_message_counts_as_a_failure_notice(open_world, tmp_path):
    (tmp_path / "a.toml").write_text('words.failure = "never said"')
    ann = open_world(profile=tmp_path / "a.toml").user("Ann")
    ann.send(Fail(401, message="no such key"))
    ann.expect_failure_notice()
    assert "no such key" in ann.messages[-1].text


def test_chat_view_tracks_posts_edits_and_deletions(world):
    ann = world.user("Ann")
    first_message, second_message = ann.chat.post_message(None, "one"), ann.chat.post_message(None, "two")
    assert ann.chat_view.list_texts() == ["one", "two"]
    ann.chat.edit_message(first_message, "uno")
    ann.chat.post_message(ann.person, "mine")
    assert ann.chat_view.list_texts() == ["uno", "two"]
    ann.chat.delete_message(second_message)
    ann.chat.post_message(None, "three")
    assert (ann.chat_view.list_texts(), ann.chat_view.list_text_history()) == (
        ["uno", "three"],
        ["one", "two", "uno", "three"],
    )


REPLY_TEXT = "All 12 tests pass,\nand the notes are ready."
CARD_TEXT = f"Finished. Output: …{REPLY_TEXT[5:]}"


def send_request_with_draft(world, draft=CARD_TEXT, *, seconds=10):
    """Send a request whose turn takes 5 seconds, edit a separate message to `draft` after `seconds`, and return Ann."""
    ann = world.user("Ann")
    ann.send(Work(5), Say(REPLY_TEXT))
    card = ann.chat.post_message(None, "Busy")
    world.wait(seconds)
    ann.chat.edit_message(card, draft)
    return ann


def test_kept_draft_fails_only_the_draft_step(world):
    ann = send_request_with_draft(world)
    ann.expect_reply()
    world.check_invariants()
    with pytest.raises(SubjectFault, match=r'card kept "2 tests pass, and the not"\n.*claims.keeps_draft'):
        run_steps(world, "Ann is left with no draft of the reply")


def test_keeps_draft_claim_allows_or_forbids_a_kept_draft(open_world, tmp_path):
    for claim in "true", "false":
        (tmp_path / claim).write_text(f"claims.keeps_draft = {claim}")
    send_request_with_draft(open_world(profile=tmp_path / "true")).expect_no_draft()
    with pytest.raises(SubjectFault, match="was there again"):
        send_request_with_draft(open_world(profile=tmp_path / "false")).expect_reply()


@pytest.mark.parametrize(("draft", "seconds"), [(f"{REPLY_TEXT} ▍", 10), (CARD_TEXT, 1)], ids=["bare", "unfinished"])
def test_unlabelled_or_incomplete_draft_is_a_duplicate(world, draft, seconds):
    with pytest.raises(SubjectFault, match=r'tests pass, and the not.*" was there again'):
        send_request_with_draft(world, draft, seconds=seconds).expect_reply()


def test_kept_draft_does_not_tolerate_another_duplicate(world):
    ann = send_request_with_draft(world)
    ann.chat.post_message(None, REPLY_TEXT)
    with pytest.raises(SubjectFault, match=r'but "All 12 tests pass, and the notes are ready\." was there again'):
        ann.expect_reply()


def test_card_with_the_only_complete_reply_is_not_a_draft(world):
    ann = send_request_with_draft(world, f"Finished. {REPLY_TEXT}")
    ann.chat.edit_message(next(message for message in ann.messages if message.text == REPLY_TEXT), REPLY_TEXT[:30])
    with pytest.raises(SubjectFault, match="was there again"):
        ann.expect_reply()


def test_identical_reply_to_a_group_member_is_not_a_leak(world):
    world.gather("Bo", "Cy")
    for name in "Ann", "Bo":
        world.user(name).send(Say("The very same words for both of them."))
        world.user(name).expect_reply()
    world.check_invariants()
    world.user("Di").chat.post_message(None, "The very same words for both of them.")
    with pytest.raises(SubjectFault, match="to stay in that chat\nbut Di saw"):
        world.check_invariants()


@pytest.mark.parametrize(
    ("encode_secret", "is_leak"),
    [
        (lambda secret: quote(secret, safe=""), True),
        (lambda secret: base64.b64encode(f"bot:{secret}".encode()).decode(), True),
        (lambda secret: f"{secret[:8]}…", False),
    ],
    ids=["percent-encoded", "base64", "masked"],
)
def test_encoded_credential_is_a_leak_and_masked_credential_is_not(world, encode_secret, is_leak):
    world.channel.secrets.add(secret := "abcdef/ghi+jkl=mno")
    world.kernel.trace.record_log("info", f"using {encode_secret(secret)}")
    with pytest.raises(SubjectFault, match='the check "credentials"') if is_leak else contextlib.nullcontext():
        world.finish_case()


def test_reported_reply_loss_does_not_disable_other_checks(world):
    request = world.user("Ann").send(Say("Done."))
    request.expect_ending()
    request.is_loss_reported = True
    world.web.send(text=request.turn.prompts[0]).expect_ending()
    world.requests.pop()
    with pytest.raises(SubjectFault, match="to reach the agent once"):
        world.check_invariants()


def test_loading_steps_imports_no_role_driver():
    probe_source = "import sys, dshsim.roles.registry as registry; registry.ROLES.steps; print(*sys.modules)"
    loaded_modules = subprocess.run(
        [sys.executable, "-c", probe_source], check=True, capture_output=True, text=True
    ).stdout.split()
    lazy_modules = {f"dshsim.roles.{name}" for name in ("hand_over.driver", "mcp.client", "resume.driver")}
    lazy_modules |= {f"dshsim.simulation.{name}" for name in ("replay", "store")}
    assert lazy_modules.isdisjoint(loaded_modules)


def test_truncated_text_is_reported_in_a_note(open_world):
    world = open_world()
    ann, text = world.user("Ann"), world.text(length=4000)
    ann.send(Say(text[: len(text) // 2]))
    with pytest.raises(SubjectFault, match="it was not in the chat"):
        ann.expect(text)
    assert any(re.search(r"only the first (49|50)%", note) for note in world.kernel.trace.notes)
