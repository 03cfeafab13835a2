"""Text steps and chat invariants: which texts they accept, and to which turn they attribute a text."""

import contextlib
import re

import pytest

from dshsim import Ask, Say, SubjectFault, Tool, Work
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.simulation.users.chat_reader import ChatReader
from tests.support.call_counts import record_calls
from tests.support.scenarios import run_steps

REPLY_TEXT = "All 12 tests pass, and the notes are ready."


@pytest.fixture
def world(open_world):
    return open_world(channel=("telegram",))


@pytest.fixture
def open_with_profile(open_world, tmp_path):
    def open_profile_world(profile):
        (tmp_path / "profile.toml").write_text(profile)
        return open_world(profile=tmp_path / "profile.toml", channel=("telegram",))

    return open_profile_world


@pytest.fixture
def transform_replies(monkeypatch):
    """Make the reference bridge send the messages `transform(text)` in place of each `text`."""
    original_send = Conversation.send

    def install_transform(transform):
        async def send_transformed(self, text, buttons=()):
            for message in transform(text):
                await original_send(self, message, buttons)

        monkeypatch.setattr(Conversation, "send", send_transformed)

    return install_transform


def expect_fault(pattern):
    """Return a context manager that expects a `SubjectFault` matching `pattern`, or no fault if `pattern` is None."""
    return pytest.raises(SubjectFault, match=pattern) if pattern else contextlib.nullcontext()


@pytest.mark.parametrize(
    ("reply", "step", "fault_pattern"),
    [
        ("One hundred files changed.", 'Ann sees "red"', "not in the chat"),
        ("I know another rare command.", 'Ann does not see "now a"', None),
        ("Pick the proper row or column.", 'Ann does not see "perrow"', None),
        ("Run rm-rf/tmp/build now.", 'Ann sees "rm -rf /tmp/build"', "not in the chat"),
        ("Done. See **main.py**.", 'Ann sees "Done. See main.py."', None),
        ("Done. See **main.py**.", 'Ann does not see "See main.py"', "was shown"),
        ("已部署到staging环境。", 'Ann sees "staging"', None),
    ],
)
def test_text_step_matches_whole_words(world, reply, step, fault_pattern):
    run_steps(world, f'the agent will say "{reply}"', "Ann sends a request")
    with expect_fault(fault_pattern):
        run_steps(world, step).check_invariants()


@pytest.mark.parametrize(
    "lines",
    [
        ['Ann says "hmm"', "the next person acts at once", "Ann steers the turn"],
        ["Ann steers the turn", "Ann sends a request", "5 seconds pass", "Ann steers the turn"],
    ],
    ids=["steering a turn without a script", "steering with no turn"],
)
def test_default_replies_of_other_turns_are_not_duplicates(world, lines):
    run_steps(world, "the agent will use a tool", "Ann sends a request", "5 seconds pass", *lines, "5 seconds pass")
    world.finish_case()


@pytest.mark.parametrize("script", [[], [Say("Done.")]], ids=["default", "scripted"])
def test_reply_sent_twice_is_a_duplicate(world, transform_replies, script):
    transform_replies(lambda text: [text, text])
    world.user("Ann").send(*script).expect_ending()
    world.wait()
    with expect_fault("was there again"):
        world.finish_case()


def test_text_step_ignores_the_users_own_message(world):
    with expect_fault("not in the chat"):
        run_steps(world, 'Ann says "ping pong"', 'Ann sees "ping pong"')


def test_text_step_ignores_earlier_turns(world):
    run_steps(world, 'the agent will say "Deployed to staging."', "Ann sends a request", 'Ann sees "Deployed"')
    run_steps(world, "the model will keep failing with status 400", "Ann sends a request")
    run_steps(world, 'Ann does not see "Deployed"')
    with expect_fault("not in the chat"):
        run_steps(world, 'Ann sees "Deployed"')
    assert any("belongs to another turn" in note for note in world.kernel.trace.notes)


def test_negative_step_searches_every_turn_for_text_that_no_step_matched(world):
    run_steps(world, 'the agent will say "The password is hunter2."', "Ann sends a request", "Ann sends a request")
    with expect_fault("was shown"):
        run_steps(world, 'Ann does not see "hunter2"')


def test_running_turn_counts_as_current(world):
    ann = world.user("Ann")
    ann.send(Ask("Which branch?"), Work(5), Say("Merged."))
    ann.expect_question()
    ann.say("main")
    ann.send(Say("Tagged."))
    ann.expect("Which branch?", "Merged.", "Tagged.")


def test_each_group_member_has_a_current_turn(world):
    world.gather("Ann", "Bo", "Cy")
    world.user("Ann").send(Say("First answer."))
    world.user("Bo").send(Say("Second answer."))
    run_steps(world, 'Ann sees "First answer"', 'Ann sees "Second answer"', 'Cy sees "Second answer"')
    with expect_fault("not in the chat"):
        run_steps(world, 'Bo sees "First answer"')


@pytest.mark.parametrize("reply", ["Done. Use List<int> here.", "I fixed issue #12 and pushed it; a < b.", "**OK**"])
@pytest.mark.parametrize(
    ("copy_count", "fault_pattern"),
    [(0, "to get the final reply .*\nbut it was not"), (1, None), (2, "was there again")],
)
def test_reply_check_covers_markdown(world, transform_replies, reply, copy_count, fault_pattern):
    transform_replies(lambda text: [text] * copy_count)
    world.user("Ann").send(Say(reply)).expect_ending()
    with expect_fault(fault_pattern):
        world.check_invariants()


@pytest.mark.parametrize("work_seconds", [0, 5], ids=["successive", "queued"])
@pytest.mark.parametrize("first_reply", ["Done.", "Done. And more."])
def test_reply_does_not_match_the_message_of_another_turn(world, transform_replies, first_reply, work_seconds):
    copy_counts = iter([1, 0])
    transform_replies(lambda text: [text] * next(copy_counts))
    ann = world.user("Ann")
    ann.send(Work(work_seconds), Say(first_reply))
    ann.send(Say("Done."))
    for expectation in ann.expect_reply, world.check_invariants, lambda: ann.expect("Done"):
        with expect_fault('"Done.?"\nbut.* it was not in the chat'):
            expectation()


def test_reply_check_does_not_search_again_for_earlier_identical_replies(world, monkeypatch):
    ann, searches = world.user("Ann"), record_calls(monkeypatch, ChatReader, "find_reply")
    for _ in range(4):
        searches.clear()
        request = ann.send(Say("Done."))
        ann.expect_reply()
    assert {searched_request for _, searched_request, _ in searches} == {request}


@pytest.mark.parametrize("change", ["edit", "replace"])
def test_earlier_reply_that_changes_during_a_later_turn_is_not_its_reply(world, transform_replies, change):
    ann = world.user("Ann")
    ann.send(Say("Done."))
    ann.expect_reply()
    transform_replies(lambda text: [])
    first_reply = ann.messages[-1]
    if change == "replace":
        ann.chat.delete_message(first_reply)
    ann.send(Say("Done.")).expect_ending()
    ann.chat.edit_message(first_reply, "Done.") if change == "edit" else ann.chat.post_message(None, "Done.")
    with expect_fault("it was not in the chat"):
        ann.expect_reply()


def test_recent_messages_are_listed_once_in_reading_order(world):
    ann = world.user("Ann")
    edited_message, deleted_message, _ = (ann.chat.post_message(None, text) for text in ("a", "b", "old"))
    world.wait(1)
    ann.chat.post_message(None, "new")
    ann.chat.post_message(ann.person, "own")
    for message in edited_message, edited_message, deleted_message:
        ann.chat.edit_message(message, "edited")
    ann.chat.delete_message(deleted_message)
    assert ann.chat_view.list_texts(since=world.now) == ["edited", "new"]


def test_second_identical_question_requires_a_second_message(world, transform_replies):
    copy_counts = iter([1, 0])
    transform_replies(lambda text: [text] * next(copy_counts))
    ann = world.user("Ann")
    ann.send(Ask("Go?", ["a", "b"]), Work(2), Ask("Go?", ["a", "b"]))
    ann.expect_question()
    ann.choose("a")
    world.wait()
    for expectation in ann.expect_question, world.check_invariants:
        with expect_fault(r'"Go\?"\nbut'):
            expectation()


@pytest.mark.parametrize(
    ("transform", "fault_pattern"),
    [
        (lambda text: ["Status: OK, 3 tokens", text], None),
        (lambda text: [f"{text}\n{text}"], "was there again"),
        (lambda text: [f"Bot: {text}"] * 2, "was there again"),
    ],
)
def test_short_reply_is_distinguished_from_plugin_text(world, transform_replies, transform, fault_pattern):
    transform_replies(transform)
    world.user("Ann").send(Say("OK")).expect_ending()
    with expect_fault(fault_pattern):
        world.check_invariants()


@pytest.mark.parametrize("script", [(), (Tool(),), (Say("first"), Say("second"))], ids=["none", "no text", "adjacent"])
def test_reply_check_covers_any_script(world, transform_replies, script):
    copy_counts = iter([1, 1, 1, 0])
    transform_replies(lambda text: [text] * next(copy_counts))
    for name in "Ann", "Ann", "Bo":
        world.user(name).send(*script).expect_ending()
    world.check_invariants()
    world.user("Ann").send(*script).expect_ending()
    with expect_fault("to get the final reply"):
        world.check_invariants()


@pytest.mark.parametrize("separator", ["", "\n"])
def test_adjacent_texts_may_be_joined_or_separated(world, transform_replies, separator):
    transform_replies(lambda _: [f"first{separator}second"])
    ann = world.user("Ann")
    ann.send(Say("first"), Say("second"))
    ann.expect_reply()
    world.check_invariants()


def test_displayed_tool_call_or_resolved_link_is_not_a_duplicate(world, transform_replies):
    path, url = "src/components/navigation/sidebar.py", "https://example.com/pull/12345"
    transform_replies(lambda _: [f"Reading {path}", f"I fixed {path}: see one ({url}) and two ({url})."])
    ann = world.user("Ann")
    ann.send(Tool(arguments={"file_path": path}), Say(f"I fixed `{path}`: see [one][1] and [two][1].\n\n[1]: {url}"))
    ann.expect_reply()


def test_table_header_may_repeat_after_a_split(world, transform_replies):
    header = "| Name of the service | Number of requests |\n|---|---|\n"
    transform_replies(lambda _: [f"{header}| api | 12 |", f"{header}| web | 7 |"])
    ann = world.user("Ann")
    ann.send(Say(f"{header}| api | 12 |\n| web | 7 |"))
    ann.expect_undecorated_reply()


@pytest.mark.parametrize(
    ("action", "message_text", "fault_pattern"),
    [
        (Say("OK"), "OK", "stay in that chat"),
        (Say("OK"), "TOKEN", None),
        (Say("See **main.py**, `a < b`."), "See main.py, a < b.", "stay in that chat"),
        (Ask("Go?"), "Ann is asked: Go?", "to Ann alone"),
    ],
)
def test_short_or_markdown_text_must_not_leak_to_another_chat(world, action, message_text, fault_pattern):
    world.user("Ann").send(action)
    world.wait()
    world.user("Bo").chat.post_message(None, message_text)
    with expect_fault(fault_pattern):
        world.check_invariants()


def test_plugin_text_in_another_chat_is_not_a_leaked_reply(world, transform_replies):
    transform_replies(lambda text: [text if text == "OK" else f"OK, here it is: {text}"])
    world.user("Ann").send(Say("OK"))
    world.user("Bo").send(Say(REPLY_TEXT))
    world.check_invariants()


@pytest.mark.parametrize(
    "artifact",
    [
        "undefined",
        "[object Object]",
        "Took NaNs",
        "耗时NaN秒",
        "null",
        "${name}",
        "{{ name }}",
        "\ufffd",
        chr(0xD83D),
    ],
    ids=ascii,
)
def test_artifact_fails_even_in_a_deleted_message(world, artifact):
    ann = world.user("Ann")
    ann.send(Say(REPLY_TEXT))
    ann.chat.delete_message(ann.chat.post_message(None, artifact))
    with expect_fault('(?s)no programming artifact.*the check "artifacts"') as exc_info:
        world.check_invariants()
    assert str(exc_info.value).encode()


def test_html_entity_is_an_artifact_only_in_the_final_text(world):
    ann = world.user("Ann")
    ann.send(Say(REPLY_TEXT))
    message = ann.chat.post_message(None, "a &lt; b")
    with expect_fault("no programming artifact"):
        world.check_invariants()
    ann.chat.edit_message(message, "a < b")
    world.check_invariants()


def test_artifact_written_by_the_agent_is_allowed(world):
    world.user("Ann").send(Say("`${name}` is undefined, so it prints `[object Object]` or NaN."))
    world.check_invariants()


@pytest.mark.parametrize(
    ("profile", "fault_pattern"),
    [("", 'left on "Thinking…"\n.*words.acknowledgement'), ('words.acknowledgement = "^Think"', None)],
)
def test_progress_above_the_reply_fails_unless_declared(open_with_profile, transform_replies, profile, fault_pattern):
    transform_replies(lambda text: ["Thinking…", text])
    world = open_with_profile(profile)
    world.user("Ann").send(Say(REPLY_TEXT))
    with expect_fault(fault_pattern):
        world.check_invariants()


def test_acknowledgement_must_not_be_the_last_message(open_with_profile, transform_replies):
    transform_replies(lambda text: [text, "Thinking…"])
    world = open_with_profile('words.acknowledgement = "^Think"')
    world.user("Ann").send(Say(REPLY_TEXT))
    with expect_fault('left on "Thinking…"'):
        world.check_invariants()


@pytest.mark.parametrize(
    ("profile", "footer", "fault_pattern"),
    [
        ("", "Took 3 s", 'added "Took 3 s"'),
        ("", "(1/1)", None),
        (r"words.decoration = '^Took \d+ s$'", "Took 3 s", None),
        (r"words.decoration = 'Took \d+ s'", "Took 3 s debug", "added"),
    ],
)
def test_undeclared_footer_fails_only_the_padding_step(
    open_with_profile, transform_replies, profile, footer, fault_pattern
):
    transform_replies(lambda text: [f"{text}\n\n{footer}"])
    world = open_with_profile(profile)
    run_steps(
        world, f'the agent will say "{REPLY_TEXT}"', "Ann sends a request", "Ann sees the whole reply, once"
    ).check_invariants()
    with expect_fault(fault_pattern):
        run_steps(world, "Ann sees the reply with nothing added")


@pytest.mark.parametrize(
    ("header", "fault_pattern"), [("> Do all the tests pa…", None), ("> Do all the ads pa…", "added")]
)
def test_quoted_request_is_not_padding(world, transform_replies, header, fault_pattern):
    transform_replies(lambda text: [f"{header}\n\n{text}"])
    world.user("Ann").send(Say(REPLY_TEXT), text="Do all the tests pass?")
    with expect_fault(fault_pattern):
        world.user("Ann").expect_undecorated_reply()


def test_text_inserted_into_a_reply_fails_the_reply_check_with_a_note(world, transform_replies):
    transform_replies(lambda text: [text.replace("pass,", "pass, (ad)")])
    world.user("Ann").send(Say(REPLY_TEXT))
    with expect_fault("to get the final reply"):
        world.check_invariants()
    assert any(re.search(r'should have " and the.* but it has " \(ad\)', note) for note in world.kernel.trace.notes)


def test_request_does_not_match_inside_a_word_of_another_request(world):
    ann = world.user("Ann")
    request = world.request_log.add_request("Bo", "hi", (Say("Hello, Bo."),))
    ann.send(Say(REPLY_TEXT), text="this").expect_ending()
    ann.say("nothing")
    ann.expect_not("Hello")
    assert request.turn is None
