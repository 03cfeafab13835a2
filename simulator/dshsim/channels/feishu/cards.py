"""Feishu's CardKit API: card entities that exist independently of messages, and text streaming to them."""

import copy
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.feishu.content import (
    RenderedContent,
    get_summary,
    is_text_element,
    iter_elements,
    render_card,
    serialize_content,
)
from dshsim.channels.feishu.directory import FeishuDirectory, FeishuMessage, create_rate_limiter
from dshsim.channels.feishu.errors import ErrorCode
from dshsim.channels.wire.decoding import Json, MalformedInputError, decode_json
from dshsim.channels.wire.http import ApiCall, ApiError
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay

_FIRST_CARD_ID = 7_400_000_000_000_000_001


class _CardSource(msgspec.Struct):
    type: Literal["card_json", "template"]
    data: str


class _UpdateRequest(msgspec.Struct, kw_only=True):
    sequence: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
    uuid: str | None = None


class _TextUpdate(_UpdateRequest):
    content: str


class _SettingsUpdate(_UpdateRequest):
    settings: str


class _CardUpdate(_UpdateRequest):
    card: _CardSource


class _CardConfig(msgspec.Struct):
    streaming_mode: bool | None = None


class _CardSettings(msgspec.Struct):
    config: _CardConfig = msgspec.field(default_factory=_CardConfig)


@dataclass
class Card:
    card_json: Json
    rendered: RenderedContent
    rate_limiter: TokenBucket
    stream_started_at: float | None = None
    sequence: int = 0
    applied_uuids: set[str | None] = field(default_factory=set)
    stored_message: FeishuMessage | None = None


class FeishuCardApi:
    def __init__(self, channel: Channel, directory: FeishuDirectory) -> None:
        self._channel = channel
        self._directory = directory
        self._cards_by_id: dict[str, Card] = {}

    def create_card(self, call: ApiCall) -> Json:
        card_source = call.decode_body(_CardSource)
        card_json = self._parse_source(card_source)
        card = Card(card_json, self._render_card(card_json), create_rate_limiter(self._channel, "card_rate"))
        self._apply_settings(card, decode_json(card_source.data, _CardSettings))
        card_id = str(_FIRST_CARD_ID + len(self._cards_by_id))
        self._cards_by_id[card_id] = card
        return {"card_id": card_id}

    def get_unsent_card(self, card_id: str) -> Card:
        if card_id not in self._cards_by_id:
            raise MalformedInputError("ErrCode: 11310; ErrMsg: cardid is invalid")
        if self._cards_by_id[card_id].stored_message:
            raise MalformedInputError("ErrCode: 200780; ErrMsg: card binding biz count over limit")
        return self._cards_by_id[card_id]

    def update_settings(self, call: ApiCall) -> Json:
        update_request = call.decode_body(_SettingsUpdate)
        card = self._validate_update(call, update_request)
        self._apply_settings(card, decode_json(update_request.settings, _CardSettings))
        if card.stored_message:
            card.stored_message.chat.record_notice("summary", get_summary(decode_json(update_request.settings, Json)))
        return _commit_update(card, update_request)

    async def replace_card(self, call: ApiCall) -> Json:
        update_request = call.decode_body(_CardUpdate)
        async with self._channel.faults.intercept_delivery("cards: replace"):
            card, settings = (
                self._validate_update(call, update_request),
                decode_json(update_request.card.data, _CardSettings),
            )
            self._set_card_content(card, self._parse_source(update_request.card))
            self._apply_settings(card, settings)
            if card.stored_message:
                card.stored_message.chat.record_notice("summary", card.rendered.summary)
            return _commit_update(card, update_request)

    async def stream_text(self, call: ApiCall) -> Json:
        update_request = call.decode_body(_TextUpdate)
        async with self._channel.faults.intercept_delivery("cards: stream"):
            card = self._validate_update(call, update_request)
            if not 1 <= len(update_request.content) <= self._channel.get_limit("stream_length"):
                raise self._build_error(ErrorCode.INVALID_CARD_PARAMETER, "the length of content")
            if card.stream_started_at is None:
                raise self._build_error(ErrorCode.STREAM_CLOSED)
            card_json = self._replace_element_text(
                card.card_json, call.path_parameters["element"], update_request.content
            )
            if self._channel.kernel.now - card.stream_started_at < self._channel.get_limit("stream_lifetime"):
                self._set_card_content(card, card_json)
            elif "card-edits-dropped" in self._channel.active_variants:
                self._channel.record_trace("discards text for a card whose stream has timed out")
                with self._channel.faults.drop_deliveries():
                    self._set_card_content(card, card_json)
            else:
                card.stream_started_at = None
                raise self._build_error(ErrorCode.STREAM_TIMED_OUT)
            return _commit_update(card, update_request)

    def _validate_update(self, call: ApiCall, update_request: _UpdateRequest) -> Card:
        card, now = self._cards_by_id.get(call.path_parameters["card"]), self._channel.kernel.now
        if card is None:
            raise self._build_error(ErrorCode.CARD_UNKNOWN)
        if retry_after := acquire_or_get_delay(now, card.rate_limiter):
            raise ErrorCode.API_RATE_LIMITED.to_api_error(status=429, retry_after=retry_after)
        if card.stored_message and card.stored_message.pending_click_count:
            raise self._build_error(ErrorCode.CLICK_PENDING)
        if update_request.uuid and update_request.uuid in card.applied_uuids:
            raise self._build_error(ErrorCode.DUPLICATE_UUID)
        if update_request.sequence <= card.sequence:
            raise self._build_error(ErrorCode.INVALID_SEQUENCE)
        return card

    def _apply_settings(self, card: Card, settings: _CardSettings) -> None:
        if settings.config.streaming_mode is not None:
            card.stream_started_at = self._channel.kernel.now if settings.config.streaming_mode else None

    def _parse_source(self, card_source: _CardSource) -> Json:
        if card_source.type == "template":
            self._channel.halt_unmodelled("card templates")
        card_json = decode_json(card_source.data, Json)
        if card_json.get("schema") != "2.0":
            raise self._build_error(ErrorCode.INVALID_CARD_PARAMETER, "only schema 2.0 is supported")
        return card_json

    def _replace_element_text(self, card_json: Json, element_id: str, text: str) -> Json:
        card_json = copy.deepcopy(card_json)
        for element in iter_elements(card_json):
            if element.get("element_id") == element_id and is_text_element(element):
                element["content"] = text
                return card_json
        raise self._build_error(ErrorCode.ELEMENT_UNKNOWN, f"no text element {element_id}")

    def _render_card(self, card_json: Json) -> RenderedContent:
        if len(serialize_content(card_json).encode()) > self._channel.get_limit("card_bytes"):
            raise self._build_error(ErrorCode.CARD_TOO_LARGE)
        return render_card(card_json, self._directory.names_by_id, self._channel.get_limit("card_tables"))

    def _set_card_content(self, card: Card, card_json: Json) -> None:
        rendered_content = self._render_card(card_json)
        if not self._channel.faults.is_dropping:
            card.card_json, card.rendered = card_json, rendered_content
        if card.stored_message and not card.stored_message.message.is_deleted:
            card.stored_message.chat.edit_message(
                card.stored_message.message, rendered_content.text, buttons=rendered_content.buttons
            )

    def _build_error(self, error_code: ErrorCode, detail: str = "") -> ApiError:
        return error_code.to_api_error(
            detail, status=200 if "card-errors-with-200" in self._channel.active_variants else 400
        )


def _commit_update(card: Card, update_request: _UpdateRequest) -> Json:
    """Record the sequence number and uuid of `update_request` on `card`. A rejected update consumes neither."""
    card.sequence = update_request.sequence
    card.applied_uuids.add(update_request.uuid)
    return {}
