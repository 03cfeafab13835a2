"""The WhatsApp client. It connects to a dshsim-only endpoint, where stanzas are unencrypted JSON."""

import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from typing import Any

import httpx

from dshsim.roles.chat.reference.bots.bot import (
    Bot,
    BotApiError,
    ButtonOption,
    EditMessageStream,
    IncomingMessage,
    MessageStream,
)
from dshsim.roles.chat.reference.bots.sockets import RpcConnection, open_socket, receive_with_keepalive
from dshsim.roles.chat.reference.markdown import MarkdownSyntax, convert_markdown

Json = dict[str, Any]

_SOCKET_URL = "wss://web.whatsapp.com/dshsim-only/json"
_PING_STANZA = json.dumps({"tag": "iq", "attrs": {"type": "get", "xmlns": "w:p"}, "content": [{"tag": "ping"}]})
_IDLE_TIMEOUT_SECONDS = 60
_RETRY_SECONDS_BY_CODE = {"429": 5, "479": 5}
_EDIT_MESSAGE_TYPE = 14
_EDIT_WINDOW_SECONDS = 840
"""The maximum age of an editable message. WhatsApp clients silently ignore edits after 15 minutes."""
_DELIMITED_TEXT_PATTERN = re.compile(r"(?<![\w/])([*_~])(?!\s)[^*_~]+(?<!\s)\1(?!\w)")
_MARKDOWN_SYNTAX = MarkdownSyntax(
    # WhatsApp has no escape syntax, but renders inline code literally.
    escape=partial(_DELIMITED_TEXT_PATTERN.sub, r"`\g<0>`"),
    delimiters={"strong": "*", "em": "_", "s": "~"},
    link_format="{label} ({url})",
    has_only_backtick_fences=True,
)


class WhatsAppBot(Bot):
    max_message_size = 4096
    """A size far below WhatsApp's limit, because its clients collapse long messages."""

    def __init__(self, http_client: httpx.AsyncClient, account: Mapping[str, str]) -> None:
        super().__init__(http_client, account)
        self._connection = RpcConnection()
        self._sent_message_ids: set[str] = set()
        self._last_received_id = ""
        self._own_jids = (account["jid"], account["lid"])

    def compute_size(self, text: str) -> int:
        return len(convert_markdown(text, _MARKDOWN_SYNTAX).encode("utf-16-le")) // 2

    async def listen(self) -> AsyncIterator[IncomingMessage]:
        static_key = json.loads(self.account["creds"])["noiseKey"]["public"]["data"]
        async with open_socket(_SOCKET_URL) as socket:
            self._connection.socket = socket
            await self._connection.send_frame({"username": self.account["phone"], "static_key": static_key})
            while True:
                stanza = json.loads(await receive_with_keepalive(socket, _PING_STANZA, _IDLE_TIMEOUT_SECONDS))
                tag, attributes = stanza["tag"], stanza["attrs"]
                if tag in ("failure", "stream:error"):
                    raise BotApiError(f"{tag}: {attributes}")
                if tag == "ack":
                    self._connection.resolve_ack(attributes["id"], attributes)
                elif tag == "message" and not self.is_own_message(attributes["id"]):
                    self._last_received_id = attributes["id"]
                    await self._connection.send_frame(
                        {"tag": "receipt", "attrs": {"id": attributes["id"], "to": attributes["from"]}}
                    )
                    if incoming_message := self._parse_message(attributes, stanza["content"][0]["content"]):
                        yield incoming_message

    def is_own_message(self, message_id: str) -> bool:
        """Return whether the bot sent `message_id`. In the account's self-chat, the owner has the same sender JID."""
        return message_id in self._sent_message_ids

    def is_own_jid(self, jid: str | None) -> bool:
        """Return whether `jid` is the account's phone JID or its LID, which groups may use instead."""
        return jid in self._own_jids

    def strip_mention(self, text: str, jid: str) -> str:
        return text.replace(f"@{jid.partition('@')[0]}", "").strip()

    async def send(self, chat_id: str, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        await self._post_message(chat_id, text)

    def create_stream(self, chat_id: str) -> MessageStream:
        return EditMessageStream(
            partial(self._post_message, chat_id), partial(self._edit_message, chat_id), _EDIT_WINDOW_SECONDS
        )

    async def _post_message(self, chat_id: str, text: str) -> str:
        return await self._send_stanza(chat_id, {"conversation": convert_markdown(text, _MARKDOWN_SYNTAX)})

    async def _edit_message(self, chat_id: str, message_id: str, text: str) -> None:
        edit_request = {
            "key": {"id": message_id},
            "type": _EDIT_MESSAGE_TYPE,
            "edited_message": {"conversation": convert_markdown(text, _MARKDOWN_SYNTAX)},
        }
        await self._send_stanza(chat_id, {"protocol_message": edit_request})

    async def _send_stanza(self, chat_id: str, message_content: Json) -> str:
        # WhatsApp clients ignore duplicate IDs, and the counter resets on reload, so include the last received ID.
        message_id = f"3EB0{self._last_received_id[:12]}{len(self._sent_message_ids):06X}"
        self._sent_message_ids.add(message_id)
        attributes = {"id": message_id, "to": chat_id, "type": "text"}
        stanza = {"tag": "message", "attrs": attributes, "content": [{"tag": "plaintext", "content": message_content}]}
        if error_code := (await self._connection.call(message_id, stanza)).get("error"):
            raise BotApiError(f"message: error {error_code}", _RETRY_SECONDS_BY_CODE.get(error_code))
        return message_id

    def _parse_message(self, attributes: Json, message_content: Json) -> IncomingMessage | None:
        extended_text = message_content.get("extended_text_message") or {"text": message_content.get("conversation")}
        text, context_info = extended_text["text"], extended_text.get("context_info") or {}
        mentioned_own_jids = list(filter(self.is_own_jid, context_info.get("mentioned_jid", ())))
        if "participant" in attributes and not (mentioned_own_jids or self.is_own_jid(context_info.get("participant"))):
            return None
        for jid in mentioned_own_jids:
            text = self.strip_mention(text, jid)
        sender_attributes = ("participant_pn", "participant", "sender_pn", "peer_recipient_pn", "from")
        return IncomingMessage(
            attributes["id"],
            attributes["from"],
            next(attributes[attribute_name] for attribute_name in sender_attributes if attribute_name in attributes),
            text,
        )


BOT = WhatsAppBot
