"""Handling of the bot's `message` stanzas. Each receives an `ack`, which is the only indication of a rejection."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from dshsim.channels.channel import Channel
from dshsim.channels.faults import InjectedSendError
from dshsim.channels.whatsapp.content import (
    EDIT_TYPE,
    REVOKE_TYPE,
    Content,
    ContextInfo,
    ExtendedText,
    ProtocolMessage,
    get_extended_text,
)
from dshsim.channels.whatsapp.directory import ACCOUNT, ContactDirectory, WhatsAppChatState
from dshsim.channels.whatsapp.markup import render_text
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.signal_decryptor import UnknownSenderKeyError
from dshsim.channels.whatsapp.transports import StanzaTransport
from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.channels.wire.rate_limiters import SlidingWindow, acquire_or_get_delay

_RATE_LIMITED_CODE, _INVALID_STANZA_CODE = "429", "479"


class WhatsAppMessageHandler:
    def __init__(self, channel: Channel, directory: ContactDirectory) -> None:
        self._channel = channel
        self._directory = directory
        self._rate_limiter = SlidingWindow(channel.get_limit("send_rate"), 60)
        # Baileys does not wait for an ack, so a delayed send must block later sends to preserve their order.
        self._ordering_lock = asyncio.Lock()

    async def handle_stanza(self, transport: StanzaTransport, stanza: Node) -> None:
        try:
            await self._process_stanza(transport, stanza)
        except UnknownSenderKeyError:
            self._channel.halt_unmodelled("retry of a group message whose sender key was lost")
        except MalformedInputError as error:
            self._reject_stanza(transport, stanza, _INVALID_STANZA_CODE, str(error))
        except InjectedSendError as injected_error:
            error_code, reason = (
                (_RATE_LIMITED_CODE, "too many messages")
                if injected_error.retry_after
                else (_INVALID_STANZA_CODE, "stale session")
            )
            self._reject_stanza(transport, stanza, error_code, reason)
        else:
            self._channel.record_trace("message → ack", stanza.attrs, is_routine=True)
            self._send_ack(transport, stanza)

    async def _process_stanza(self, transport: StanzaTransport, stanza: Node) -> None:
        async with contextlib.AsyncExitStack() as lock_stack:
            await lock_stack.enter_async_context(self._ordering_lock)
            deliver_text = self._prepare_delivery(transport, stanza)
            if deliver_text is None:
                return
            if acquire_or_get_delay(self._channel.kernel.now, self._rate_limiter):
                raise InjectedSendError(retry_after=1)
            async with self._channel.faults.intercept_delivery("sends: take"):
                deliver_text()
                await lock_stack.aclose()

    def _prepare_delivery(self, transport: StanzaTransport, stanza: Node) -> Callable[[], None] | None:
        """Return a callback that posts or edits the text of `stanza`.

        If there is no text to display, process `stanza` immediately and return None.
        """
        message_id, recipient_jid = stanza.attrs.get("id"), stanza.attrs.get("to", "")
        if not message_id:
            raise MalformedInputError("the message has no id")
        if recipient_jid.endswith(("@newsletter", "@broadcast")):
            self._channel.halt_unmodelled(f"messages to @{recipient_jid.rpartition('@')[2]}")
            return None
        conversation, content = self._find_conversation(recipient_jid), transport.read_content(stanza)
        if conversation is None:
            self._channel.record_trace("keeps a note to the account itself, which nobody reads")
            return None
        if transport.should_echo_own_messages and ACCOUNT.has_jid(recipient_jid):
            transport.socket.start_job(partial(self._echo_message, transport, stanza, content))
        protocol_message = content.protocol_message
        if extended_text := get_extended_text(content):
            return partial(
                self._post_message,
                conversation,
                message_id,
                self._render_content(extended_text),
                extended_text.context_info,
            )
        if (
            protocol_message
            and protocol_message.type == EDIT_TYPE
            and (extended_text := get_extended_text(protocol_message.edited_message))
        ):
            return partial(self._edit_message, conversation, protocol_message, self._render_content(extended_text))
        if protocol_message and protocol_message.type == REVOKE_TYPE:
            self._delete_message(conversation, protocol_message)
        elif content.reaction_message:
            self._channel.record_trace(f"reaction {content.reaction_message.text}", is_routine=True)
        else:
            self._channel.halt_unmodelled(f'messages other than plain text (type="{stanza.attrs.get("type", "")}")')
        return None

    def _find_conversation(self, jid: str) -> WhatsAppChatState | None:
        if person := self._directory.find_person(jid):
            return self._directory.conversations[self._channel.open_chat(person)]
        group_state = self._directory.groups.get(jid)
        if group_state is None and not ACCOUNT.has_jid(jid):
            raise MalformedInputError("no such chat")
        return group_state

    def _render_content(self, content: ExtendedText) -> str:
        text = content.text
        if len(text.encode("utf-16-le")) > 2 * self._channel.get_limit("text_length"):
            raise MalformedInputError("the text is too long")
        text = render_text(text)
        for jid in content.context_info.mentioned_jid if content.context_info else ():
            if person := self._directory.find_person(jid):
                text = text.replace(f"@{jid.partition('@')[0]}", f"@{person.display_name}")
        return text

    def _post_message(
        self, conversation: WhatsAppChatState, message_id: str, text: str, context_info: ContextInfo | None
    ) -> None:
        """Post `text` unless `message_id` is already displayed. WhatsApp clients deduplicate messages by ID."""
        existing_message = conversation.messages_by_id.get(message_id)
        if existing_message is None or existing_message.is_lost:
            quoted_message = conversation.messages_by_id.get(context_info.stanza_id or "") if context_info else None
            conversation.add_message(
                message_id, conversation.chat.post_message(None, text, quoted_message=quoted_message)
            )

    def _edit_message(self, conversation: WhatsAppChatState, protocol_message: ProtocolMessage, text: str) -> None:
        """Replace the text of the message that `protocol_message` references with `text`.

        The server cannot decrypt edits, so it acknowledges an invalid edit, and the clients ignore that edit.
        """
        message = conversation.messages_by_id.get(protocol_message.key.id) if protocol_message.key else None
        if message is None or message.author or message.is_deleted:
            self._channel.record_trace("ignores an edit: the bot has no such message")
        elif self._channel.has_expired(message.sent_at, "edit_age"):
            self._channel.record_trace("ignores an edit: the message is too old")
        else:
            conversation.chat.edit_message(message, text)

    def _delete_message(self, conversation: WhatsAppChatState, protocol_message: ProtocolMessage) -> None:
        message = conversation.messages_by_id.get(protocol_message.key.id) if protocol_message.key else None
        if message and message.author is None and not message.is_deleted:
            conversation.chat.delete_message(message)

    async def _echo_message(self, transport: StanzaTransport, stanza: Node, content: Content) -> None:
        await asyncio.sleep(self._channel.get_limit("own_echo_delay"))
        recipient_jid = stanza.attrs["to"]
        attrs = {
            "id": stanza.attrs["id"],
            "from": recipient_jid,
            "recipient": recipient_jid,
            "t": str(self._channel.kernel.unix_ms // 1000),
        }
        transport.send(Node("message", attrs, [Node("plaintext", content=content)]))

    def _reject_stanza(self, transport: StanzaTransport, stanza: Node, error_code: str, reason: str) -> None:
        self._channel.record_rejection("message", f"ack with error={error_code}: {reason}", stanza.attrs)
        self._send_ack(transport, stanza, error=error_code)

    def _send_ack(self, transport: StanzaTransport, stanza: Node, **extra_attrs: str) -> None:
        attrs = {"class": "message", "id": stanza.attrs.get("id", ""), "from": stanza.attrs.get("to", "")}
        transport.send(Node("ack", attrs | {"t": str(self._channel.kernel.unix_ms // 1000), **extra_attrs}))
