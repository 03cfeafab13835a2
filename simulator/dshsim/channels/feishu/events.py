"""Delivery of Feishu events: retries of unacknowledged messages, and handling of click responses."""

import asyncio

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.feishu.connections import ConnectionManager
from dshsim.channels.feishu.content import serialize_content
from dshsim.channels.feishu.directory import APP_ID, TENANT_KEY, FeishuMessage, generate_id
from dshsim.channels.feishu.messages import FeishuMessageApi
from dshsim.channels.wire.decoding import Json, MalformedInputError, decode_json
from dshsim.channels.wire.http import ApiError

_RETRY_LIMIT_NAMES = ("first_retry", "second_retry", "third_retry", "fourth_retry")


class _CardUpdate(msgspec.Struct):
    type: str
    data: Json


class _Toast(msgspec.Struct):
    content: str | None = None
    i18n: dict[str, str] | None = None


class _ClickResponse(msgspec.Struct):
    toast: _Toast | None = None
    card: _CardUpdate | None = None


class EventPublisher:
    def __init__(self, channel: Channel, connection_manager: ConnectionManager, message_api: FeishuMessageApi) -> None:
        self._channel = channel
        self._connection_manager = connection_manager
        self._message_api = message_api

    def push_message(self, event_body: Json) -> None:
        event = self._build_event("im.message.receive_v1", event_body)
        for _ in self._channel.faults.take_delivery_copies():
            self._channel.kernel.spawn_task(self._push_until_acked(event))

    def push_click(self, stored_message: FeishuMessage, event_body: Json) -> None:
        """Push the click event `event_body` for `stored_message` once, without retries."""
        self._channel.kernel.spawn_task(
            self._push_click(stored_message, self._build_event("card.action.trigger", event_body))
        )

    async def _push_until_acked(self, event: Json) -> None:
        ack_count = 0
        for retry_limit_name in (*_RETRY_LIMIT_NAMES, None):
            ack = await self._connection_manager.push_event(event)
            if ack and ack.code == 200:
                ack_count += 1
                if ack_count > self._channel.get_limit("lost_acks"):
                    return
                await asyncio.sleep(self._channel.get_limit("ack_time"))
            if retry_limit_name:
                self._channel.record_trace(
                    f"got no ack of a message; pushes it again in {self._channel.get_limit(retry_limit_name):g} s"
                )
                await asyncio.sleep(self._channel.get_limit(retry_limit_name))
        self._channel.record_trace("got no ack of a message; gives it up")

    async def _push_click(self, stored_message: FeishuMessage, event: Json) -> None:
        stored_message.pending_click_count += 1
        ack = await self._connection_manager.push_event(event)
        stored_message.pending_click_count -= 1
        if not ack or ack.code != 200:
            self._channel.record_trace("got no ack of a click; the person sees error 200341")
        elif ack.data and not stored_message.message.is_deleted:
            try:
                self._apply_click_response(stored_message, decode_json(ack.data, _ClickResponse))
            except (MalformedInputError, ApiError) as error:
                self._channel.record_rejection("the answer to a click", str(error))

    def _apply_click_response(self, stored_message: FeishuMessage, response: _ClickResponse) -> None:
        if toast := response.toast:
            stored_message.chat.record_notice("toast", next(iter((toast.i18n or {}).values()), toast.content or ""))
        if response.card:
            card_json = response.card.data if response.card.type == "raw" else msgspec.structs.asdict(response.card)
            self._message_api.replace_content(stored_message, "interactive", serialize_content(card_json))

    def _build_event(self, event_type: str, event_body: Json) -> Json:
        event_header = {
            "event_id": generate_id(self._channel),
            "event_type": event_type,
            "create_time": str(self._channel.kernel.unix_ms),
            "token": "",
            "app_id": APP_ID,
            "tenant_key": TENANT_KEY,
        }
        return {"schema": "2.0", "header": event_header, "event": event_body}
