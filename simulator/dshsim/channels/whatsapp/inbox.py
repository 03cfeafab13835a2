"""The queue of messages that the bot's device has not acknowledged yet."""

import asyncio
from dataclasses import replace

from dshsim.channels.channel import Channel
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.transports import StanzaTransport


class WhatsAppInbox:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._transport: StanzaTransport | None = None
        self._unacknowledged_messages: dict[str, Node] = {}

    @property
    def is_listening(self) -> bool:
        return self._transport is not None and self._transport.socket.is_open

    def push_message(self, message: Node) -> None:
        self._unacknowledged_messages[message.attrs["id"]] = message
        for _ in self._channel.faults.take_delivery_copies():
            if self._transport:
                self._transport.send(message)

    def acknowledge_message(self, message_id: str) -> None:
        self._unacknowledged_messages.pop(message_id, None)

    async def attach_transport(self, transport: StanzaTransport) -> None:
        """Send the unacknowledged messages over `transport`, then use it for new messages."""
        if self._unacknowledged_messages:
            await asyncio.sleep(self._channel.get_limit("backlog_delay"))
        for message in self._unacknowledged_messages.values():
            transport.send(replace(message, attrs=message.attrs | {"offline": "1"}))
        transport.send(Node("ib", {}, [Node("offline", {"count": str(len(self._unacknowledged_messages))})]))
        if transport.socket.is_open:
            self._transport = transport
