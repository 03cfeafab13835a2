"""Contract tests that every channel fake must pass, with the reference bridge's bots as clients."""

import asyncio
import contextlib
import cProfile
import subprocess
import sys

import pytest

from dshsim import CouldNotRun, NotApplicable, UsageError
from dshsim.channels import CHANNELS
from dshsim.channels.chat import Person
from dshsim.channels.faults import DELAY_SECONDS, RETRY_AFTER_SECONDS
from dshsim.roles.chat.reference.bots.bot import CONNECTION_ERRORS, BotApiError, ButtonOption
from scripts.channel_pages import get_page_path, render_page
from tests.support.channel_client import ANN, BO, ReferenceBotHarness

SAMPLE_TEXT = "你好 👩‍👩‍👧 1 < 2 & so on"


@pytest.fixture(params=CHANNELS)
def harness(request):
    with contextlib.closing(ReferenceBotHarness(request.param)) as harness:
        yield harness


def test_text_round_trips_unchanged_without_echo(harness):
    harness.send_user_text(SAMPLE_TEXT)
    harness.send_bot_text(SAMPLE_TEXT)
    assert [(message.text, message.chat_id) for message in harness.collect_incoming_messages()] == [
        (SAMPLE_TEXT, harness.chat_id)
    ]
    assert harness.get_bot_texts() == [SAMPLE_TEXT]
    assert harness.channel.rejection_timestamps == []


def test_open_chat_returns_one_direct_chat_per_user(harness):
    other_chat = harness.channel.open_chat(BO)
    assert harness.channel.open_chat(ANN) is harness.chat
    harness.send_user_text("hi", other_chat, BO)
    [message] = harness.collect_incoming_messages()
    assert message.sender_id == harness.channel.get_user_id(BO) != harness.channel.get_user_id(ANN)
    harness.send_bot_text("for Bo", chat_id=message.chat_id)
    assert (harness.get_bot_texts(), harness.get_bot_texts(other_chat)) == ([], ["for Bo"])


def test_sticker_has_no_text(harness):
    harness.kernel.call_on_loop(lambda: harness.channel.send_sticker(harness.chat, ANN))
    assert not any(message.text for message in harness.collect_incoming_messages())
    assert harness.chat.messages[-1].text == ""


def test_send_user_text_rejects_blank_text(harness):
    with pytest.raises(UsageError, match="empty message"):
        harness.channel.send_user_text(harness.chat, ANN, " ")


def test_message_call_count_is_independent_of_history_size(harness):
    def count_exchange_calls(name):
        person, is_group = Person(name, name), "groups" in harness.channel.features
        with cProfile.Profile() as profiler:
            harness.send_user_text(
                "hi", harness.channel.open_chat(person, is_group=is_group), person, mentions_bot=True
            )
            harness.send_bot_text("yes", chat_id=harness.collect_incoming_messages()[0].chat_id)
            harness.send_user_text("again", quoted_message=harness.chat.messages[-1])
            harness.send_bot_text("yes")
            harness.collect_incoming_messages()
        return sum(entry.callcount for entry in profiler.getstats() if "channels" in repr(entry.code))

    baseline_call_count = min(map(count_exchange_calls, ["first", "second"]))
    for index in range(100):
        harness.channel.open_chat(Person(str(index), "Someone"))
        harness.channel.send_user_text(harness.chat, ANN, "more", quoted_message=harness.chat.messages[-1])
    harness.collect_incoming_messages()
    assert min(map(count_exchange_calls, ["third", "fourth"])) < baseline_call_count + 50


def test_load_channel_class_imports_no_other_channel_or_its_libraries():
    probe_source = """
import sys
from dshsim.channels import CHANNELS, load_channel_class
print("asyncio" in sys.modules)
from dshsim.roles.chat.reference import bots, plugin
load_channel_class("telegram"), bots.load_bot_class("telegram")
module_names = {part for name in sys.modules for part in name.split(".")}
print(*module_names & {*CHANNELS, "websockets", "protobuf", "cryptography"})
"""
    assert subprocess.check_output([sys.executable, "-c", probe_source], text=True).split() == ["False", "telegram"]


def test_group_mention_is_delivered_and_reply_stays_in_group(harness):
    if "groups" not in harness.channel.features:
        with pytest.raises(NotApplicable):
            harness.channel.open_chat(ANN, BO, is_group=True)
        return
    group_chat = harness.channel.open_chat(ANN, BO, is_group=True)
    harness.send_user_text("between us", group_chat)
    harness.send_user_text("to the bot", group_chat, BO, mentions_bot=True)
    [message] = harness.collect_incoming_messages()
    assert (message.text, message.sender_id) == ("to the bot", harness.channel.get_user_id(BO))
    harness.send_bot_text("to the group", chat_id=message.chat_id)
    assert (harness.get_bot_texts(), harness.get_bot_texts(group_chat)) == ([], ["to the group"])


def test_button_is_displayed_and_click_is_delivered(harness):
    assert harness.bot.has_buttons == ("buttons" in harness.channel.features)
    if harness.bot.has_buttons:
        harness.send_bot_text("Go on?", ButtonOption("好", "im-bridge-1:yes"), ButtonOption("No", "im-bridge-1:no"))
        assert [button.label for button in harness.chat.messages[-1].buttons] == ["好", "No"]
        harness.click_button()
        assert [
            (message.text, message.is_click, message.chat_id) for message in harness.collect_incoming_messages()
        ] == [("im-bridge-1:yes", True, harness.chat_id)]


def test_quoting_message_is_delivered_without_quoted_text(harness):
    harness.send_bot_text("earlier")
    harness.send_user_text("about that", quoted_message=harness.chat.messages[-1])
    assert [message.text for message in harness.collect_incoming_messages()] == ["about that"]


def test_stream_updates_single_message(harness):
    stream = harness.bot.create_stream(harness.chat_id)
    assert (stream is None) == (harness.channel.name == "weixin")
    for text, is_final in [("one", False), ("one two", False), ("one two", True)] if stream else ():
        harness.kernel.run_until_complete(stream.update_text(text, is_final=is_final))
        harness.kernel.advance_time(2)
        assert harness.get_bot_texts() == [text]


def test_length_limit_accepts_maximum_and_blocks_oversized_text(harness):
    longest_text = "汉" * (harness.bot.max_message_size // harness.bot.compute_size("汉"))
    harness.send_bot_text(longest_text)
    with contextlib.suppress(BotApiError):
        harness.send_bot_text("汉" * 200_000)
    assert harness.get_bot_texts()[0] == longest_text
    assert len("".join(harness.get_bot_texts())) < 200_000


def test_bot_exchanges_messages_after_three_idle_hours(harness):
    harness.kernel.advance_time(3 * 3600)
    if harness.listener_task.done():
        harness.start_listening()
    harness.send_user_text("still there?")
    assert [message.text for message in harness.collect_incoming_messages()] == ["still there?"]
    harness.send_bot_text("yes")
    assert harness.get_bot_texts() == ["yes"]


@pytest.mark.parametrize("method_name", ["reset_connections", "blackhole_connections"])
def test_bot_detects_broken_connection_and_reconnects(harness, method_name):
    assert sum(map(getattr(harness.kernel.network, method_name), harness.channel.hosts))
    assert harness.kernel.run_until(harness.listener_task.done, timeout=300)
    harness.start_listening()
    harness.kernel.advance_time(300)
    harness.send_user_text("back?")
    assert [message.text for message in harness.collect_incoming_messages()] == ["back?"]


def test_duplicate_fault_delivers_message_twice(harness):
    harness.channel.faults.duplicate_next_message()
    harness.send_user_text("once")
    harness.kernel.advance_time(90)
    first_message, second_message = harness.collect_incoming_messages()
    assert first_message == second_message


@pytest.mark.parametrize(("fault_kind", "min_retry_after"), [("refused", 0), ("rate-limited", 1)])
def test_rejected_send_succeeds_after_retry_delay(harness, fault_kind, min_retry_after):
    harness.channel.faults.schedule_send_fault(fault_kind, "the next call", lambda: True)
    with pytest.raises(BotApiError) as error_info:
        harness.send_bot_text("first")
    assert error_info.value.retry_after >= min_retry_after
    assert len(harness.channel.rejection_timestamps) == 1
    if min_retry_after:
        with pytest.raises(BotApiError):
            harness.send_bot_text("too soon")
    harness.kernel.advance_time(RETRY_AFTER_SECONDS)
    harness.send_bot_text("second")
    assert harness.get_bot_texts() == ["second"]


def test_send_faults_delay_drop_or_omit_response(harness):
    for fault_kind in "delayed", "acknowledged and dropped", "applied but unanswered":
        harness.channel.faults.schedule_send_fault(fault_kind, "the next call", lambda: True)
    started_at = harness.kernel.now
    harness.send_bot_text("late")
    assert harness.kernel.now - started_at >= DELAY_SECONDS
    harness.send_bot_text("lost")
    with pytest.raises(CONNECTION_ERRORS):
        harness.send_bot_text("unanswered")
    assert harness.get_bot_texts() == ["late", "unanswered"]
    assert harness.channel.faults.tolerated_duplicate_count == 1
    assert len(harness.chat.drop_timestamps) == 1


def test_expire_token_causes_rejection(harness):
    harness.send_bot_text("before")
    if "expiring tokens" not in harness.channel.features:
        with pytest.raises(NotApplicable):
            harness.channel.expire_token()
        return
    harness.kernel.call_on_loop(harness.channel.expire_token)
    stream = harness.bot.create_stream(harness.chat_id)
    with contextlib.suppress(BotApiError):
        harness.kernel.run_until_complete(
            stream.update_text("after", is_final=True) if stream else harness.bot.send(harness.chat_id, "after")
        )
    assert harness.channel.rejection_timestamps


def test_unmodelled_endpoint_raises_could_not_run(harness):
    path = (
        f"bot{harness.channel.bot_identity['token']}/sendPhoto"
        if harness.channel.name == "telegram"
        else "some/sendPhoto"
    )
    with pytest.raises(CouldNotRun, match="sendPhoto"):
        harness.send_request("POST", f"https://{harness.channel.hosts[0]}/{path}")


def test_channel_registers_secrets_and_produces_deterministic_trace(harness):
    assert all(len(secret) >= 12 for secret in harness.channel.secrets)
    assert harness.channel.secrets or harness.channel.name == "whatsapp"
    with contextlib.closing(ReferenceBotHarness(harness.channel.name)) as second_harness:
        for current_harness in harness, second_harness:
            current_harness.send_bot_text("same")
            current_harness.kernel.run_until_complete(asyncio.sleep(60), timeout=61)
        assert second_harness.kernel.trace.entries == harness.kernel.trace.entries


@pytest.mark.parametrize("name", CHANNELS)
def test_documented_limits_match_enforced_limits(name):
    assert get_page_path(name).read_text() == render_page(name)
