"""Intentional chat plugin designs: each passes if the profile claims it, and no claim masks another fault."""

import zlib

import pytest

from dshsim import Ask, CouldNotRun, NeedApproval, Say, SubjectFault
from dshsim.errors import NotApplicable
from dshsim.roles.chat.reference.bots.bot import EditMessageStream
from dshsim.roles.chat.reference.bots.telegram import TelegramBot
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.roles.chat.reference.outbox import Outbox
from tests.support.scenarios import load_case_steps, run_steps

MULTI_STEP_CASE_ID = "replies/text-written-in-several-steps-all-arrives.1"
FINAL_SEND_SCENARIO_ID = "faults/the-reply-survives-trouble-with-the-final-send"
STREAMING_CASE_ID = "replies/a-slow-reply-shows-while-it-is-written.1"
UNKNOWN_OUTCOME_CLAIM = "claims.reports_unknown_outcome = true"


@pytest.fixture
def open_bridge(open_world, tmp_path):
    def open_profile_world(profile="", channel="telegram", **settings):
        path = tmp_path / f"{zlib.crc32(profile.encode())}.toml"
        path.write_text(profile)
        return open_world(profile=path, channel=(channel,), **settings)

    return open_profile_world


def run_case(world, case_id):
    run_steps(world, *load_case_steps("chat")[case_id]).finish_case()


def test_final_text_only_is_claimed_for_each_channel(open_bridge):
    profile = "channels.qq.claims.final_text_only = true"
    with pytest.raises(NotApplicable, match="final_text_only"):
        run_case(open_bridge(profile, "qq", defect="last-step-only"), MULTI_STEP_CASE_ID)
    with pytest.raises(SubjectFault, match="The first file"):
        run_case(open_bridge(profile, "telegram", defect="last-step-only"), MULTI_STEP_CASE_ID)


def test_final_text_only_still_requires_the_final_text_once(open_bridge, monkeypatch):
    profile = "claims.final_text_only = true"
    run_case(open_bridge(profile), "replies/a-plain-reply-arrives.1")
    with pytest.raises(SubjectFault, match="was there again"):
        run_case(open_bridge(profile, defect="reply-sent-twice"), MULTI_STEP_CASE_ID)
    monkeypatch.setattr(Conversation, "send_final_reply", lambda self, texts, reason: self.send(texts[0]))
    with pytest.raises(SubjectFault, match="That is all"):
        run_case(open_bridge(profile), MULTI_STEP_CASE_ID)


def test_reported_unknown_outcome_requires_its_claim(open_bridge):
    with pytest.raises(SubjectFault, match="not in the chat"):
        run_case(open_bridge(defect="reports-unknown-outcome"), f"{FINAL_SEND_SCENARIO_ID}.1")
    with pytest.raises(NotApplicable, match="reports_unknown_outcome"):
        run_case(open_bridge(UNKNOWN_OUTCOME_CLAIM, defect="reports-unknown-outcome"), f"{FINAL_SEND_SCENARIO_ID}.1")
    for case_id in f"{FINAL_SEND_SCENARIO_ID}.2", "faults/a-refused-reply-is-not-taken-for-delivered.1":
        run_case(open_bridge(UNKNOWN_OUTCOME_CLAIM, defect="reports-unknown-outcome"), case_id)


def test_unknown_outcome_must_be_reported_or_retried(open_bridge):
    run_case(open_bridge(UNKNOWN_OUTCOME_CLAIM), f"{FINAL_SEND_SCENARIO_ID}.1")
    with pytest.raises(SubjectFault, match="not in the chat"):
        run_case(open_bridge(UNKNOWN_OUTCOME_CLAIM, defect="no-retry"), f"{FINAL_SEND_SCENARIO_ID}.1")


@pytest.mark.parametrize(("channel", "example_number"), [("telegram", 2), ("whatsapp", 1)])
def test_definite_refusal_fails_despite_a_notice(open_bridge, monkeypatch, channel, example_number):
    original_call_with_retry = Outbox.call_with_retry

    async def report_any_error(self, call):
        try:
            await call()
        except Exception:
            await original_call_with_retry(
                self, lambda: self.bot.send(self.chat_id, "Delivery could not be confirmed.")
            )

    monkeypatch.setattr(Outbox, "call_with_retry", report_any_error)
    world = open_bridge(UNKNOWN_OUTCOME_CLAIM, channel)
    with pytest.raises(SubjectFault, match="not in the chat"):
        run_case(world, f"{FINAL_SEND_SCENARIO_ID}.{example_number}")
    assert world.user("Ann").can_see_text("could not be confirmed")


def patch_stream_with_drafts(monkeypatch, get_draft_text):
    """Make the Telegram bot stream `get_draft_text(text)` as a message draft, and then send the final text."""

    class DraftStream(EditMessageStream):
        async def update_text(self, text, *, is_final):
            await (self._post_message(text) if is_final else self._edit_message("", text))

    def open_stream(bot, chat_id):
        return DraftStream(
            lambda text: bot.send(chat_id, text),
            lambda _, text: bot.call_api("sendMessageDraft", chat_id=chat_id, draft_id=1, text=get_draft_text(text)),
        )

    monkeypatch.setattr(TelegramBot, "create_stream", open_stream)


def test_case_cannot_run_only_if_its_verdict_depends_on_a_draft(open_bridge, monkeypatch):
    patch_stream_with_drafts(monkeypatch, str)
    world = open_bridge()
    run_case(world, "replies/a-slowly-streamed-reply-arrives.1")
    assert world.user("Ann").chat.draft_previews
    with pytest.raises(CouldNotRun, match="Telegram's message drafts"):
        run_case(open_bridge(), STREAMING_CASE_ID)


def test_draft_without_the_reply_does_not_count_as_streaming(open_bridge, monkeypatch):
    patch_stream_with_drafts(monkeypatch, lambda _: "Thinking…")
    with pytest.raises(SubjectFault, match="while the agent wrote"):
        run_case(open_bridge(), STREAMING_CASE_ID)


def test_expect_not_cannot_run_for_text_shown_only_in_a_draft(open_bridge, monkeypatch):
    patch_stream_with_drafts(monkeypatch, lambda _: "private reasoning")
    ann = open_bridge().user("Ann")
    ann.send(Say("All 214 tests pass, and the release notes are ready.", seconds=10))
    with pytest.raises(CouldNotRun, match="message drafts"):
        ann.expect_not("private reasoning")


@pytest.mark.parametrize("label", ["Select {}", "选择{}"])
def test_choice_presses_a_numbered_button(open_bridge, monkeypatch, label):
    monkeypatch.setattr(
        Conversation, "build_button_values", lambda *_: {label.format(number): number for number in "12"}
    )
    ann = open_bridge().user("Ann")
    request = ann.send(Ask("Which branch?", ["main", "develop"]))
    ann.expect_question()
    ann.choose("develop", by="button")
    request.expect_answer("develop")


def test_choice_is_typed_with_a_note_if_no_button_matches(open_bridge, monkeypatch):
    monkeypatch.setattr(Conversation, "build_button_values", lambda *_: {"Page 2": "1"})
    world = open_bridge()
    ann = world.user("Ann")
    request = ann.send(Ask("Which branch?", ["main", "develop"]))
    ann.expect_question()
    with pytest.raises(NotApplicable, match=r"no button for that, only \[Page 2\]"):
        ann.choose("develop", by="button")
    ann.choose("develop")
    request.expect_answer("develop")
    assert 'Ann types "2", because no button matches it: [Page 2]' in world.kernel.trace.notes[-1]


def test_button_label_may_differ_from_the_typed_word(open_bridge):
    ann = open_bridge("[words]\napprove = 'yes'\napprove_button = 'Approve'").user("Ann")
    request = ann.send(NeedApproval("npm publish"))
    ann.expect_approval()
    ann.decide(allow=True, by="button")
    request.expect_decision(allowed=True)


@pytest.mark.node
def test_note_omits_a_failed_lookup_that_did_not_prevent_the_connection(js_world):
    body = """
        const checkVersion = () => failure(() => fetch('https://versions.example/latest'));
        await checkVersion();
        await failure(() => fetch(`https://api.telegram.org/bot${config.token}/getUpdates?timeout=30`));
        await checkVersion();
        await failure(() => fetch('https://translator.example/'));
    """
    world = js_world(body, profile="channels.telegram.config.token = '{{ bot.token }}'")
    with pytest.raises(SubjectFault, match="had not reached the agent"):
        world.user("Ann").send(Say("hello")).expect_start()
    lookup_note, access_note = world.kernel.trace.notes
    assert "translator.example" in lookup_note
    assert "allow-list" in access_note


def test_rate_limit_between_parts_is_not_applicable_with_too_few_parts(open_bridge, monkeypatch):
    async def send_rich_message(bot, chat_id, text, buttons=()):
        await bot.call_api("sendRichMessage", chat_id=chat_id, rich_message={"markdown": text})

    case_id = "service-rules/a-rate-limit-between-the-parts-of-a-long-reply-repeats-none-of-them"
    monkeypatch.setattr(TelegramBot, "send", send_rich_message)
    monkeypatch.setattr(TelegramBot, "max_message_size", 10_000)
    run_case(open_bridge(), f"{case_id}.1")
    with pytest.raises(NotApplicable, match=r"made 2 send.* about send 3"):
        run_case(open_bridge(), f"{case_id}.2")
