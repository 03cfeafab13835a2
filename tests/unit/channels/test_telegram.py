"""Tests of the Telegram fake with a raw HTTP client and with python-telegram-bot."""

import asyncio
import json
from pathlib import Path

import httpx
import pytest
lazy import telegram as ptb
lazy from telegram.request import HTTPXRequest

from dshsim.channels.chat import Button, Person
from dshsim.channels.limits import Limit
from dshsim.channels.telegram import Telegram
from dshsim.errors import CouldNotRun
from dshsim.kernel import Kernel
from dshsim.kernel.httpx_client import HttpxMemoryTransport

ANN, BOB = Person("Ann", "Ann Lee"), Person("Bob", "Bob")
YES_KEYBOARD = {"inline_keyboard": [[{"text": "Yes", "callback_data": "y"}]]}


class TelegramHarness:
    """The Telegram fake with Ann's private chat and an HTTP client that acts as the bot."""

    def __init__(self, kernel, channel_class=Telegram):
        self.kernel = kernel
        self.telegram = channel_class(kernel)
        self.chat = self.telegram.open_chat(ANN)
        self.chat_id = int(self.telegram.get_user_id(ANN))
        base_url = f"https://api.telegram.org/bot{self.telegram.bot_identity['token']}/"
        self.http = kernel.call_on_loop(
            lambda: httpx.AsyncClient(transport=HttpxMemoryTransport(kernel), base_url=base_url, timeout=None)
        )

    def close(self):
        self.kernel.halt_error = None
        self.kernel.run_until_complete(self.http.aclose())

    def send_request(self, path, http_method="POST", **options):
        return self.kernel.run_until_complete(self.http.request(http_method, path, **options))

    def call_method(self, method, **params):
        """Call `method` with `params` and return its result, or its error as "code description"."""
        body = json.dumps({"chat_id": self.chat_id} | params)
        return parse_response(self.send_request(method, content=body, headers={"content-type": "application/json"}))

    def start_poll(self, **params):
        async def get_updates():
            return parse_response(await self.http.post("getUpdates", json=params))

        poll_task = self.kernel.spawn_task(get_updates())
        self.kernel.run_until_idle()
        return poll_task

    def send_user_text(self, text, chat=None, **options):
        return self.kernel.call_on_loop(lambda: self.telegram.send_user_text(chat or self.chat, ANN, text, **options))

    def click_button(self):
        message = self.chat.messages[-1]
        self.kernel.call_on_loop(lambda: self.telegram.click_button(self.chat, ANN, message, message.buttons[0]))

    def open_group(self):
        group = self.telegram.open_chat(ANN, BOB, is_group=True)
        self.send_user_text("hello", group, mentions_bot=True)
        return group, self.call_method("getUpdates")[-1]["message"]["chat"]["id"]

    def get_trace_entries(self):
        return [entry for entry in self.kernel.trace.entries if entry.text.startswith("telegram ")]


def parse_response(response):
    body = response.json()
    assert response.status_code == body.get("error_code", 200)
    return body["result"] if body["ok"] else f"{body['error_code']} {body['description']}"


def get_texts(updates):
    return [update["message"]["text"] for update in updates]


@pytest.fixture
def harness(kernel):
    harness = TelegramHarness(kernel)
    yield harness
    harness.close()


def test_identities_are_stable_and_match_get_me(harness):
    bot_user, bot_identity = harness.call_method("GETME"), harness.telegram.bot_identity
    assert (str(bot_user["id"]), bot_user["username"], bot_user["first_name"]) == (
        bot_identity["id"],
        bot_identity["username"],
        bot_identity["name"],
    )
    assert bot_identity["token"].startswith(bot_identity["id"] + ":")
    assert (
        harness.telegram.get_user_id(BOB)
        != harness.telegram.get_user_id(Person("Ann", "Other"))
        == str(harness.chat_id)
    )
    assert harness.telegram.open_chat(ANN) is harness.chat


def test_unknown_token_path_or_method_returns_error(harness):
    assert parse_response(harness.send_request("https://api.telegram.org/bot1:wrong/getMe")) == "401 Unauthorized"
    assert parse_response(harness.send_request("https://api.telegram.org/")) == "404 Not Found"
    assert harness.call_method("sendPigeon") == "404 Not Found: method not found"


def test_unmodelled_method_raises_could_not_run(harness):
    with pytest.raises(CouldNotRun, match="sendPhoto"):
        harness.call_method("sendPhoto")


@pytest.mark.parametrize("encoding", ["params", "json", "data", "files"])
def test_parameter_encodings_are_equivalent(harness, encoding):
    fields = {
        "chat_id": str(harness.chat_id),
        "text": "好 + 😀&",
        "reply_markup": json.dumps(YES_KEYBOARD),
        "unknown": "",
    }
    payload = {name: (None, value) for name, value in fields.items()} if encoding == "files" else fields
    harness.send_request("sendMessage", "GET" if encoding == "params" else "POST", **{encoding: payload})
    [message] = harness.chat.messages
    assert (message.text, message.buttons) == ("好 + 😀&", (Button("Yes", "y"),))
    assert harness.get_trace_entries()[-1].data == fields


@pytest.mark.parametrize(
    "body", [b"{", b"[1]", b"\xff", b"[" * 10**5, b'{"text":' + b"[" * 200 + b"]" * 200 + b"}"], ids=len
)
def test_invalid_json_body_is_treated_as_empty(harness, body):
    response = harness.send_request("sendMessage", content=body, headers={"content-type": "application/json"})
    assert parse_response(response) == "400 Bad Request: message text is empty"


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({"content-type": "multipart/form-data"}, b"x", 400),
        ({"content-type": "multipart/form-data; boundary=b"}, b"--b\r\nbroken", 400),
        ({"content-type": "multipart/form-data; boundary=b"}, b"--b\r\n\r\nnameless\r\n--b--\r\n", 400),
        ({"content-type": "application/json"}, b" " * (2**20 + 1), 413),
    ],
    ids=["no boundary", "truncated", "nameless part", "oversized"],
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_malformed_body_returns_status_without_content(harness, headers, body, status):
    response = harness.send_request("sendMessage", content=body, headers=headers)
    assert (response.status_code, response.content) == (status, b"")


def test_mistyped_parameters_do_not_crash_fake(harness):
    harness.call_method("sendMessage", text="x")
    parameters_by_method = {
        "sendMessage": ["chat_id", "text", "entities", "reply_markup", "reply_parameters", "parse_mode"],
        "editMessageText": ["message_id", "rich_message"],
        "setMessageReaction": ["reaction"],
        "deleteMessages": ["message_ids"],
        "setMyCommands": ["commands", "scope"],
        "setChatMenuButton": ["menu_button"],
        "deleteWebhook": ["allowed_updates"],
    }
    mistyped_object = {
        "type": [],
        "offset": {},
        "length": None,
        "inline_keyboard": [[{"text": [], "url": 1}]],
        "blocks": [1],
    }
    for method, parameter_names in parameters_by_method.items():
        for parameter_name in parameter_names:
            for mistyped_value in None, 1e999, "{\ud83d", [[]], mistyped_object, [mistyped_object]:
                harness.call_method(method, **{"text": "x", "message_id": 1, parameter_name: mistyped_value})
    assert harness.kernel.halt_error is None
    assert json.dumps(
        [entry.data for entry in harness.get_trace_entries()], allow_nan=False, ensure_ascii=False
    ).encode()


def test_get_updates_redelivers_until_offset_confirms(harness):
    for text in "abc":
        harness.send_user_text(text)
    first_update_id = harness.call_method("getUpdates")[0]["update_id"]
    harness.kernel.advance_time(1)
    assert get_texts(harness.call_method("getUpdates", limit=2)) == ["a", "b"]
    assert get_texts(harness.call_method("getUpdates", offset=first_update_id + 1000)) == ["a", "b", "c"]
    assert get_texts(harness.call_method("getUpdates", offset=first_update_id + 1)) == ["b", "c"]
    assert get_texts(harness.call_method("getUpdates", offset=-1)) == ["c"]
    assert harness.call_method("getWebhookInfo")["pending_update_count"] == 1
    harness.call_method("deleteWebhook", drop_pending_updates=True)
    assert harness.call_method("getUpdates") == []


def test_callback_query_updates_expire_before_message_updates(harness):
    harness.send_user_text("a")
    harness.call_method("sendMessage", text="?", reply_markup=YES_KEYBOARD)
    harness.click_button()
    harness.kernel.advance_time(151)
    assert get_texts(harness.call_method("getUpdates")) == ["a"]
    harness.kernel.advance_time(86_400)
    assert harness.call_method("getUpdates") == []


def test_long_poll_returns_on_message_or_after_50_seconds(harness):
    assert (harness.call_method("getUpdates", timeout=600), harness.kernel.now) == ([], 50)
    poll_task = harness.start_poll(timeout=25)
    harness.kernel.advance_time(10)
    harness.send_user_text("a")
    assert (get_texts(harness.kernel.run_until_complete(poll_task)), harness.kernel.now) == (["a"], 60)


def test_repeated_poll_is_delayed_and_limited_to_one_update(harness):
    assert (harness.call_method("getUpdates"), harness.kernel.now) == ([], 0)
    assert (harness.call_method("getUpdates"), harness.kernel.now) == ([], 3)
    harness.send_user_text("a")
    harness.send_user_text("b")
    assert [len(harness.call_method("getUpdates")) for _ in range(2)] == [2, 1]


def test_allowed_updates_persist_and_filter_at_creation(harness):
    harness.call_method("sendMessage", text="?", reply_markup=YES_KEYBOARD)
    harness.call_method("getUpdates", allowed_updates=["message"])
    harness.call_method("getUpdates")
    harness.click_button()
    assert harness.call_method("getUpdates", allowed_updates=[]) == []
    harness.click_button()
    assert harness.call_method("getUpdates")[0]["callback_query"]["data"] == "y"


def test_concurrent_poll_terminates_previous_and_repeated_conflict_is_delayed(harness):
    first_poll, second_poll, third_poll = (harness.start_poll(timeout=30) for _ in range(3))
    assert first_poll.result().startswith("409 Conflict: terminated by other getUpdates request")
    assert (harness.kernel.run_until_complete(second_poll), harness.kernel.now) == (first_poll.result(), 3)
    assert harness.telegram.is_listening
    harness.send_user_text("a")
    assert get_texts(harness.kernel.run_until_complete(third_poll)) == ["a"]


def test_webhook_disables_polling_and_delivery_raises_could_not_run(harness):
    poll_task = harness.start_poll(timeout=30)
    harness.call_method("setWebhook", url="https://bot.example/hook")
    assert harness.kernel.run_until_complete(poll_task) == "409 Conflict: terminated by setWebhook request"
    assert harness.call_method("getWebhookInfo")["url"] == "https://bot.example/hook"
    assert harness.call_method("getUpdates").startswith(
        "409 Conflict: can't use getUpdates method while webhook is active"
    )
    harness.call_method("deleteWebhook")
    assert harness.call_method("getUpdates") == []
    harness.call_method("setWebhook", url="https://bot.example/hook")
    with pytest.raises(CouldNotRun, match="webhook"):
        harness.send_user_text("a")


def test_is_listening_tracks_polls_and_ignores_startup_flush(harness):
    harness.call_method("getUpdates", offset=-1)
    throttled_flush = harness.start_poll(offset=-1)
    assert not throttled_flush.done()
    assert not harness.telegram.is_listening
    harness.kernel.run_until_complete(throttled_flush)
    harness.call_method("getUpdates")
    assert harness.telegram.is_listening
    harness.kernel.advance_time(6)
    assert not harness.telegram.is_listening
    poll_task = harness.start_poll(timeout=30)
    harness.kernel.advance_time(20)
    assert harness.telegram.is_listening
    poll_task.cancel()
    harness.kernel.run_until_idle()
    assert not harness.telegram.is_listening
    assert harness.get_trace_entries()[-1].text == "telegram getUpdates → the bot hung up"


def test_detected_entities_use_utf16_offsets(harness):
    harness.send_user_text("😀 /new@dshsim_bot a/b me@mail.example @someone")
    assert harness.call_method("getUpdates")[0]["message"]["entities"] == [
        {"type": "bot_command", "offset": 3, "length": 15},
        {"type": "mention", "offset": 39, "length": 8},
    ]


def test_privacy_mode_filters_messages_not_addressed_to_bot(harness):
    group, group_id = harness.open_group()
    harness.call_method("sendMessage", chat_id=group_id, text="hi", message_thread_id=7)
    harness.send_user_text("reply", group, quoted_message=group.messages[1])
    for text in "/new", "/new@DSHSIM_bot", "/new@other_bot", "try /new", "@dshsim_bot2", "chatter":
        harness.send_user_text(text, group, quoted_message=group.messages[0])
    harness.kernel.advance_time(1)
    assert get_texts(harness.call_method("getUpdates")) == ["@dshsim_bot hello", "reply", "/new", "/new@DSHSIM_bot"]


def test_reply_to_message_is_snapshot_nested_one_level(harness):
    question = harness.send_user_text("q")
    harness.call_method("sendMessage", text="a", reply_parameters={"message_id": 1})
    assert harness.chat.messages[1].quoted_message is question
    harness.send_user_text("why", quoted_message=harness.chat.messages[1])
    harness.call_method("editMessageText", message_id=2, text="changed")
    quoted_message = harness.call_method("getUpdates")[1]["message"]["reply_to_message"]
    assert (quoted_message["text"], quoted_message.keys()) == ("a", {"message_id", "from", "chat", "date", "text"})
    assert (
        harness.call_method("sendMessage", text="b", reply_to_message_id=9, allow_sending_without_reply=True)["text"]
        == "b"
    )


def test_long_user_text_is_split(harness):
    harness.send_user_text("a" * 4097)
    assert get_texts(harness.call_method("getUpdates")) == ["a" * 4096, "a"]


def test_length_limit_counts_code_points_after_parsing(harness):
    sent_message = harness.call_method("sendMessage", text=f"<b>{'😀' * 4096}</b>", parse_mode="HTML")
    assert sent_message["entities"] == [{"type": "bold", "offset": 0, "length": 8192}]
    assert harness.chat.messages[0].text == sent_message["text"] == "😀" * 4096


def build_button_params(**button_fields):
    return {"text": "x", "reply_markup": {"inline_keyboard": [[{"text": "a", **button_fields}]]}}


@pytest.mark.parametrize(
    ("method", "params", "reason"),
    [
        ("sendMessage", {"text": "a" * 4097}, "message is too long"),
        ("sendMessage", {"text": "好" * 11_000}, "text is too long"),
        ("sendMessage", {"text": ""}, "message text is empty"),
        ("sendMessage", {"text": " \n\u200b"}, "text must be non-empty"),
        ("sendMessage", {"text": "cut \ud83d"}, "strings must be encoded in UTF-8"),
        ("sendMessage", {"text": "x", "parse_mode": None}, "unsupported parse_mode"),
        ("sendMessage", {"text": "x.", "parse_mode": "MarkdownV2"}, "can't parse entities: Character '.'"),
        ("sendMessage", {"text": "x", "chat_id": 5}, "chat not found"),
        ("sendMessage", {"text": "x", "chat_id": ""}, "chat_id is empty"),
        ("sendMessage", {"text": "x", "message_thread_id": 5}, "message thread not found"),
        ("sendMessage", {"text": "x", "reply_parameters": {"message_id": 9}}, "message to be replied not found"),
        ("sendMessage", {"text": "x", "reply_markup": "{"}, "can't parse reply keyboard markup JSON object"),
        ("sendMessage", build_button_params(callback_data="好" * 22), "BUTTON_DATA_INVALID"),
        ("sendMessage", build_button_params(), "can't parse inline keyboard button: Text buttons are unallowed"),
        ("sendRichMessage", {"rich_message": {"markdown": "a" * 32_769}}, "message is too long"),
        ("editMessageText", {"message_id": 2, "text": "a" * 4097}, "MESSAGE_TOO_LONG"),
        ("editMessageText", {"message_id": 2, "text": "answer\n"}, "message is not modified"),
        ("editMessageText", {"message_id": 1, "text": "x"}, "message can't be edited"),
        ("editMessageText", {"message_id": 9, "text": "x"}, "message to edit not found"),
        ("editMessageReplyMarkup", {"message_id": 2}, "message is not modified"),
        ("deleteMessage", {"message_id": 9}, "message to delete not found"),
        ("sendChatAction", {"action": "thinking"}, "wrong parameter action in request"),
        ("sendMessageDraft", {"text": "x"}, "RANDOM_ID_INVALID"),
        ("setMessageReaction", {"message_id": 1, "reaction": [{"type": "emoji", "emoji": "✅"}]}, "REACTION_INVALID"),
        ("setMyCommands", {"commands": [{"command": "a-b", "description": "x"}]}, "BOT_COMMAND_INVALID"),
        ("setMyCommands", {"commands": [{"command": "a" * 33, "description": "x"}]}, "command length must not"),
        ("setMyCommands", {"commands": [{"command": "a", "description": ""}]}, "command description must be"),
        ("setMyCommands", {"commands": [{"command": "a", "description": "x"}] * 101}, "BOT_COMMANDS_TOO_MUCH"),
        ("setWebhook", {"url": "http://bot.example"}, "bad webhook"),
    ],
)
def test_invalid_call_returns_400_without_side_effects(harness, method, params, reason):
    harness.send_user_text("question")
    harness.call_method("sendMessage", text="answer")
    assert harness.call_method(method, **params).startswith(f"400 Bad Request: {reason}")
    assert [message.text for message in harness.chat.visible_messages] == ["question", "answer"]


def test_edit_without_keyboard_removes_buttons(harness):
    harness.call_method("sendMessage", text="?")
    [message] = harness.chat.messages
    harness.kernel.advance_time(2)
    edited_message = harness.call_method("editMessageReplyMarkup", message_id=1, reply_markup=YES_KEYBOARD)
    assert (edited_message["edit_date"] - edited_message["date"], message.text, message.buttons) == (
        2,
        "?",
        (Button("Yes", "y"),),
    )
    harness.call_method("editMessageText", message_id=1, text="?")
    assert message.buttons == ()


def test_callback_query_accepts_one_answer_before_deadline(harness):
    harness.call_method("sendMessage", text="?", reply_markup=YES_KEYBOARD)
    harness.click_button()
    harness.click_button()
    first_query_id, second_query_id = (update["callback_query"]["id"] for update in harness.call_method("getUpdates"))
    assert "MESSAGE_TOO_LONG" in harness.call_method(
        "answerCallbackQuery", callback_query_id=first_query_id, text="a" * 201
    )
    assert harness.call_method("answerCallbackQuery", callback_query_id=first_query_id) is True
    assert "query is too old" in harness.call_method("answerCallbackQuery", callback_query_id=first_query_id)
    harness.kernel.advance_time(16)
    assert "query is too old" in harness.call_method("answerCallbackQuery", callback_query_id=second_query_id)


def test_url_button_click_produces_no_update(harness):
    harness.call_method("sendMessage", **build_button_params(url="https://a.example"))
    harness.click_button()
    assert harness.call_method("getUpdates") == []


def test_drafts_chat_actions_and_reactions_create_no_messages(harness):
    _, group_id = harness.open_group()
    harness.send_user_text("q")
    assert harness.call_method("sendMessageDraft", draft_id=1, text="") is True
    assert harness.call_method("sendRichMessageDraft", draft_id=1, rich_message={"markdown": "a"}) is True
    assert harness.call_method("sendChatAction", action="typing") is True
    assert harness.call_method("setMessageReaction", message_id=1, reaction=[{"type": "emoji", "emoji": "❤️"}]) is True
    assert harness.call_method("sendMessageDraft", chat_id=group_id, draft_id=1, text="a").startswith("400")
    assert len(harness.chat.messages) == 1


def test_rich_message_can_be_sent_and_edited(harness):
    harness.call_method("sendRichMessage", rich_message={"markdown": "**a** " * 5000})
    assert harness.chat.messages[0].text == " ".join("a" * 5000)
    harness.call_method("editMessageText", message_id=1, rich_message={"html": "<p>b</p>"})
    assert harness.chat.messages[0].text == "b"


def test_delete_message_enforces_ownership_and_age(harness):
    _, group_id = harness.open_group()
    for text in "abcd":
        harness.call_method("sendMessage", text=text)
    harness.call_method("deleteMessage", message_id=1)
    harness.call_method("deleteMessages", message_ids=[1, 2, 3, 3, 9])
    assert [message.text for message in harness.chat.visible_messages] == ["d"]
    assert "not found" in harness.call_method("editMessageText", message_id=1, text="x")
    assert "can't be deleted" in harness.call_method("deleteMessage", chat_id=group_id, message_id=1)
    harness.kernel.advance_time(49 * 3600)
    assert "can't be deleted" in harness.call_method("deleteMessage", message_id=4)


def test_blocked_bot_receives_update_and_403(harness):
    harness.kernel.call_on_loop(lambda: harness.telegram.block(ANN))
    assert harness.call_method("getUpdates")[0]["my_chat_member"]["new_chat_member"]["status"] == "kicked"
    assert harness.call_method("sendMessage", text="x") == "403 Forbidden: bot was blocked by the user"
    harness.kernel.call_on_loop(lambda: harness.telegram.unblock(ANN))
    assert harness.call_method("sendMessage", text="x")["text"] == "x"


def test_group_rate_limit_allows_streamed_edits_and_burst(harness):
    group, group_id = harness.open_group()
    harness.call_method("sendMessage", chat_id=group_id, text="…")
    for index in range(75):
        harness.kernel.advance_time(0.8)
        assert harness.call_method("editMessageText", chat_id=group_id, message_id=2, text=index)["text"] == str(index)
    for index in range(10):
        harness.call_method("sendMessage", chat_id=group_id, text=index)
    assert len(group.messages) == 12


def test_flood_control_returns_429_until_retry_after(harness):
    group, group_id = harness.open_group()
    for _ in range(21):
        response = harness.send_request("sendMessage", json={"chat_id": group_id, "text": "x"})
    assert parse_response(response) == "429 Too Many Requests: retry after 3"
    assert (response.json()["parameters"], response.headers["retry-after"]) == ({"retry_after": 3}, "3")
    assert harness.call_method("sendMessage", text="another chat")["message_id"] == 1
    harness.kernel.advance_time(3)
    harness.call_method("sendMessage", chat_id=group_id, text="x")
    assert len(group.messages) == 22


@pytest.mark.parametrize(
    ("limit_name", "method"),
    [("chat_burst", "sendMessage"), ("overall_burst", "sendMessage"), ("edit_rate", "editMessageText")],
)
def test_rate_limits_are_read_from_limits_table(kernel, limit_name, method):
    class LowLimitTelegram(Telegram):
        limits = Telegram.limits | {limit_name: Limit(2, "", "", "guess")}

    harness = TelegramHarness(kernel, LowLimitTelegram)
    harness.call_method("sendMessage", text="x")
    edit_or_send_results = [harness.call_method(method, message_id=1, text=text) for text in "abc"]
    harness.close()
    assert edit_or_send_results[0]["text"] == "a"
    assert edit_or_send_results[2].startswith("429")


def test_trace_records_each_call_once_without_token(harness):
    harness.call_method("getUpdates")
    harness.call_method("sendMessage", text="a")
    harness.call_method("sendMessage", text="")
    harness.call_method("setWebhook", url=f"https://bot.example/{harness.telegram.bot_identity['token']}")
    harness.send_request(f"https://api.telegram.org/file/bot{harness.telegram.bot_identity['token']}/a")
    assert [(entry.text, entry.is_routine) for entry in harness.get_trace_entries()[:-1]] == [
        ("telegram getUpdates → 200", True),
        ("telegram sendMessage → 200", True),
        ("telegram sendMessage → 400 Bad Request: message text is empty", False),
        ("telegram setWebhook → 200", False),
    ]
    assert harness.get_trace_entries()[1].data == {"chat_id": harness.chat_id, "text": "a"}
    assert harness.telegram.bot_identity["token"] not in repr(harness.kernel.trace.entries)


def test_trace_digest_is_equal_for_same_seed():
    def compute_run_digest():
        harness = TelegramHarness(Kernel(7))
        harness.send_request("sendMessage", files={"chat_id": (None, str(harness.chat_id)), "text": (None, "a")})
        harness.call_method("sendMessage", text="?", reply_markup=YES_KEYBOARD)
        harness.click_button()
        harness.call_method(
            "answerCallbackQuery", callback_query_id=harness.call_method("getUpdates")[0]["callback_query"]["id"]
        )
        harness.close()
        harness.kernel.close()
        return harness.kernel.trace.compute_digest(Path("scratch"))

    assert compute_run_digest() == compute_run_digest()


@pytest.mark.dev_dependency
def test_python_telegram_bot_completes_conversation(kernel):
    telegram = Telegram(kernel)
    chat = telegram.open_chat(ANN)

    def create_transport():
        return HTTPXRequest(httpx_kwargs={"transport": HttpxMemoryTransport(kernel)})

    async def run_bot():
        async with ptb.Bot(
            telegram.bot_identity["token"], request=create_transport(), get_updates_request=create_transport()
        ) as bot:
            await bot.delete_webhook(drop_pending_updates=True)
            await bot.set_my_commands([("new", "Start again")])
            await bot.set_my_description("Answers")
            await bot.set_chat_menu_button(menu_button=ptb.MenuButtonCommands())
            assert await bot.get_my_commands() == (ptb.BotCommand("new", "Start again"),)
            assert (await bot.get_my_description()).description == "Answers"
            assert await bot.get_chat_menu_button() == ptb.MenuButtonCommands()
            [update] = await bot.get_updates(timeout=30)
            [command] = update.message.parse_entities().values()
            inline_keyboard = ptb.InlineKeyboardMarkup.from_button(ptb.InlineKeyboardButton("Yes", callback_data="y"))
            await update.message.reply_html(f"Run <b>{command}</b>?", reply_markup=inline_keyboard, do_quote=True)
            [update] = await bot.get_updates(update.update_id + 1, timeout=30)
            callback_query = update.callback_query
            await callback_query.answer()
            await callback_query.edit_message_text(f"{callback_query.from_user.first_name} chose {callback_query.data}")
            [update] = await bot.get_updates(update.update_id + 1, timeout=30)
            await update.message.reply_text(update.message.sticker.emoji)

    async def run_user():
        await asyncio.sleep(1)
        command_message = telegram.send_user_text(chat, ANN, "😀 /deploy")
        await asyncio.sleep(1)
        question = chat.messages[-1]
        assert (question.text, question.quoted_message) == ("Run /deploy?", command_message)
        telegram.click_button(chat, ANN, question, question.buttons[0])
        await asyncio.sleep(1)
        telegram.send_sticker(chat, ANN)

    kernel.spawn_task(run_user())
    kernel.run_until_complete(run_bot())
    assert [message.text for message in chat.visible_messages] == ["😀 /deploy", "Ann Lee chose y", "", "👍"]


def test_no_tag_escapes_variant_preserves_backslash(harness):
    harness.call_method("sendRichMessage", rich_message={"markdown": r"a \< b"})
    harness.telegram.apply_variant("no-tag-escapes")
    harness.call_method("sendRichMessage", rich_message={"markdown": r"a \< b"})
    assert [message.text for message in harness.chat.visible_messages] == ["a < b", r"a \< b"]
