"""DingTalk's card API: creating a card from a template, delivering it to chats, and updating or streaming it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message
from dshsim.channels.dingtalk.directory import DingTalkDirectory
from dshsim.channels.dingtalk.errors import CamelCaseBody, build_api_error, build_call_rate_error
from dshsim.channels.dingtalk.markup import VARIABLES_BY_TEMPLATE, parse_layout, render_card
from dshsim.channels.dingtalk.tokens import DingTalkTokenStore
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall
from dshsim.channels.wire.rate_limiters import TokenBucket, acquire_or_get_delay
from dshsim.utils.compact_json import encode_compact_json

_SPACE_PREFIX = "dtv1.card//"
_UNMODELLED_SPACES = ("IM_SINGLE", "ONE_BOX", "CO_FEED", "COOPERATION_FEED", "DOC")


class _CardData(CamelCaseBody):
    card_param_map: Json | None = None


class _CreateRequest(CamelCaseBody):
    out_track_id: str
    card_template_id: str
    card_data: _CardData


class _DeliverRequest(CamelCaseBody):
    out_track_id: str
    open_space_id: str


class _UpdateOptions(CamelCaseBody):
    update_card_data_by_key: bool = False


class _UpdateRequest(CamelCaseBody):
    out_track_id: str
    card_data: _CardData | None = None
    card_update_options: _UpdateOptions | None = None


class _StreamChunk(CamelCaseBody):
    out_track_id: str
    guid: str
    key: str
    content: str = ""
    is_full: bool = False


class _OpenSpace(NamedTuple):
    type: str
    id: str


@dataclass
class _Card:
    template_id: str
    variables: dict[str, str]
    messages: dict[Chat, Message] = field(default_factory=dict)
    applied_guids: set[str] = field(default_factory=set)

    @property
    def text(self) -> str:
        return render_card(self.template_id, self.variables)


class DingTalkCardApi:
    def __init__(self, channel: Channel, token_store: DingTalkTokenStore, directory: DingTalkDirectory) -> None:
        self._channel = channel
        self._token_store = token_store
        self._directory = directory
        self._cards_by_track_id: dict[str, _Card] = {}

    def create_card(self, call: ApiCall) -> Json:
        self._validate_call(call)
        create_request = call.decode_body(_CreateRequest)
        self._cards_by_track_id[create_request.out_track_id] = self._build_card(create_request)
        return {"success": True, "result": create_request.out_track_id}

    async def deliver_card(self, call: ApiCall) -> Json:
        self._validate_call(call)
        deliver_request = call.decode_body(_DeliverRequest)
        card, open_spaces = self._get_card(deliver_request.out_track_id), self._parse_spaces(deliver_request)
        async with self._channel.faults.intercept_delivery("cards: deliver"):
            return {"success": True, "result": [self._post_card(card, space) for space in open_spaces]}

    async def create_and_deliver_card(self, call: ApiCall) -> Json:
        self._validate_call(call)
        create_request = call.decode_body(_CreateRequest)
        card, open_spaces = self._build_card(create_request), self._parse_spaces(call.decode_body(_DeliverRequest))
        async with self._channel.faults.intercept_delivery("cards: create and deliver"):
            self._cards_by_track_id[create_request.out_track_id] = card
            delivery_results = [self._post_card(card, space) for space in open_spaces]
        return {
            "success": True,
            "result": {"outTrackId": create_request.out_track_id, "deliverResults": delivery_results},
        }

    async def update_card(self, call: ApiCall) -> Json:
        self._validate_call(call)
        update_request = call.decode_body(_UpdateRequest)
        card = self._get_card(update_request.out_track_id)
        if update_request.card_data:
            variables = self._parse_variables(update_request.card_data)
            is_partial_update = (
                update_request.card_update_options and update_request.card_update_options.update_card_data_by_key
            )
            async with self._channel.faults.intercept_delivery("cards: update"):
                _set_card_variables(card, card.variables | variables if is_partial_update else variables)
        return {"success": True, "result": True}

    async def stream_content(self, call: ApiCall) -> Json:
        self._validate_call(call, "Card.Streaming.Write")
        chunk = call.decode_body(_StreamChunk)
        card = self._get_card(chunk.out_track_id)
        async with self._channel.faults.intercept_delivery("cards: stream"):
            if chunk.guid not in card.applied_guids:
                card.applied_guids.add(chunk.guid)
                existing_content = "" if chunk.is_full else card.variables.get(chunk.key, "")
                _set_card_variables(card, card.variables | {chunk.key: existing_content + chunk.content})
        return {"success": True, "result": True}

    @cached_property
    def _rate_limiter(self) -> TokenBucket:
        return TokenBucket(self._channel.get_limit("card_burst"), self._channel.get_limit("card_rate"))

    def _validate_call(self, call: ApiCall, required_scope: str = "Card.Instance.Write") -> None:
        self._token_store.authenticate_call(call)
        if "cards-refused" in self._channel.active_variants:
            error_code = "Forbidden.AccessDenied.AccessTokenPermissionDenied"
            raise build_api_error(
                403,
                error_code,
                f"the app lacks the scope {required_scope}",
                accessdenieddetail={"requiredScopes": [required_scope]},
            )
        if acquire_or_get_delay(self._channel.kernel.now, self._rate_limiter):
            raise build_call_rate_error()

    def _build_card(self, request: _CreateRequest) -> _Card:
        if request.out_track_id in self._cards_by_track_id:
            raise build_api_error(400, "param.cardAlreadyExist", "a card has this outTrackId already")
        if request.card_template_id not in VARIABLES_BY_TEMPLATE:
            if request.card_template_id:
                self._channel.halt_unmodelled(f"card template {request.card_template_id[:60]}")
            raise build_api_error(400, "param.templateNotExist", "there is no such template")
        return _Card(request.card_template_id, self._parse_variables(request.card_data))

    def _get_card(self, out_track_id: str) -> _Card:
        if out_track_id not in self._cards_by_track_id:
            raise build_api_error(400, "param.cardNotExist", "no card has this outTrackId")
        return self._cards_by_track_id[out_track_id]

    def _parse_variables(self, card_data: _CardData) -> dict[str, str]:
        raw_variables = card_data.card_param_map or {}
        variables = {
            variable_name: raw_value if isinstance(raw_value, str) else encode_compact_json(raw_value)
            for variable_name, raw_value in raw_variables.items()
        }
        if parse_layout(variables).msg_buttons:
            self._channel.halt_unmodelled("card buttons")
        return variables

    def _parse_spaces(self, request: _DeliverRequest) -> list[_OpenSpace]:
        space_names = request.open_space_id.removeprefix(_SPACE_PREFIX).rstrip(";").split(";")
        open_spaces = [
            _OpenSpace(space_type.upper(), space_id)
            for space_type, _, space_id in (space_name.partition(".") for space_name in space_names)
        ]
        for space in open_spaces:
            if space.type in _UNMODELLED_SPACES:
                self._channel.halt_unmodelled(f"card space {space.type}")
            if space.type not in ("IM_ROBOT", "IM_GROUP") or not request.open_space_id.startswith(_SPACE_PREFIX):
                raise build_api_error(400, "param.openSpaceIdInvalid", "openSpaceId is not valid")
        return open_spaces

    def _post_card(self, card: _Card, space: _OpenSpace) -> Json:
        """Post `card` in `space` and return the delivery result. A failure is reported in the result, with HTTP 200."""
        chat = (
            self._directory.find_group(space.id)
            if space.type == "IM_GROUP"
            else self._channel.find_direct_chat(space.id)
        )
        delivery_result = {"spaceType": space.type, "spaceId": space.id, "success": chat is not None}
        if chat is None:
            self._channel.record_rejection("a card's delivery", f"no such {space.type}")
            return delivery_result | {"errorMsg": "spaceId is illegal"}
        if chat not in card.messages:
            card.messages[chat] = chat.post_message(None, card.text)
        return delivery_result | {"carrierId": self._directory.compute_message_id(chat, card.messages[chat].number)}


def _set_card_variables(card: _Card, variables: Mapping[str, str]) -> None:
    card.variables = dict(variables)
    text = card.text
    for chat, message in card.messages.items():
        if message.text != text:
            chat.edit_message(message, text)
