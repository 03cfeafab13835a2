"""Discord's button interactions: one callback before a deadline, then follow-ups until the token expires."""

from dataclasses import dataclass

import msgspec

from dshsim.channels.chat import Button, Person
from dshsim.channels.discord import objects
from dshsim.channels.discord.conversation import DiscordConversation, DiscordMessage
from dshsim.channels.discord.errors import build_api_error, build_invalid_form_error
from dshsim.channels.discord.gateway import DiscordGateway
from dshsim.channels.discord.objects import BOT_ID, GUILD_ID, SnowflakeGenerator
from dshsim.channels.discord.requests import parse_body
from dshsim.channels.wire.decoding import Json, convert_value
from dshsim.channels.wire.gateway import GatewayEvent
from dshsim.channels.wire.http import ApiCall
from dshsim.kernel.http_server import BufferedResponse

_REPLY_TYPE, _DEFERRED_REPLY_TYPE, _DEFERRED_UPDATE_TYPE, _UPDATE_TYPE, _MODAL_TYPE = 4, 5, 6, 7, 9


class _InteractionCallback(msgspec.Struct):
    type: int
    data: Json | None = None


@dataclass
class _Interaction:
    id: str
    conversation: DiscordConversation
    person: Person
    original_post: DiscordMessage | None
    """The target of `@original`: the clicked message or the response. None while a reply is deferred."""
    created_at: float
    is_acknowledged: bool = False
    deferred_flags: object = None
    """The flags of a deferred reply, which apply to the message that replaces it."""


class InteractionApi:
    def __init__(self, gateway: DiscordGateway, id_generator: SnowflakeGenerator) -> None:
        self._gateway = gateway
        self._channel = gateway.channel
        self._id_generator = id_generator
        self._interactions_by_token: dict[str, _Interaction] = {}

    def dispatch_click(
        self, conversation: DiscordConversation, person: Person, post: DiscordMessage, button: Button
    ) -> None:
        kernel = self._channel.kernel
        token = kernel.get_rng("discord").randbytes(32).hex()
        self._channel.secrets.add(token)
        interaction = self._interactions_by_token[token] = _Interaction(
            self._id_generator.generate_id(), conversation, person, post, kernel.now
        )
        event_payload: Json = {
            "id": interaction.id,
            "application_id": BOT_ID,
            "type": 3,
            "token": token,
            "version": 1,
            "channel": conversation.channel_object,
            "message": post.payload,
            "data": {"custom_id": button.value, "component_type": 2},
            "locale": "en-US",
            "app_permissions": objects.build_member(None)["permissions"],
            "entitlements": [],
            "authorizing_integration_owners": {"0": GUILD_ID if conversation.chat.is_group else "0"},
            "attachment_size_limit": 10 * 2**20,
        }
        event_payload |= (
            {"member": objects.build_member(person)}
            if conversation.chat.is_group
            else {"user": objects.build_user(person)}
        )
        for session in self._gateway.iter_subscribers(0):
            session.dispatch_event(GatewayEvent("INTERACTION_CREATE", event_payload | conversation.location_fields))

    def count_unacknowledged_clicks(self) -> int:
        return sum(not interaction.is_acknowledged for interaction in self._interactions_by_token.values())

    async def handle_callback(self, call: ApiCall) -> object:
        interaction = self._interactions_by_token.get(call.path_parameters["token"])
        if interaction and interaction.is_acknowledged:
            raise build_api_error(40060)
        if (
            not interaction
            or interaction.id != call.path_parameters["id"]
            or self._channel.has_expired(interaction.created_at, "click_answer_time")
        ):
            raise build_api_error(10062)
        callback = convert_value(parse_body(call), _InteractionCallback)
        if callback.type in (_REPLY_TYPE, _UPDATE_TYPE):
            async with self._channel.faults.intercept_delivery("interactions: answer"):
                self._write_response(
                    interaction,
                    interaction.original_post if callback.type == _UPDATE_TYPE else None,
                    callback.data or {},
                )
        elif callback.type in (_DEFERRED_REPLY_TYPE, _DEFERRED_UPDATE_TYPE):
            interaction.is_acknowledged, interaction.original_post = (
                True,
                interaction.original_post if callback.type == _DEFERRED_UPDATE_TYPE else None,
            )
            interaction.deferred_flags = (callback.data or {}).get("flags")
        else:
            if callback.type == _MODAL_TYPE:
                self._channel.halt_unmodelled("modals")
            raise build_invalid_form_error("type", "BASE_TYPE_CHOICES", "Value must be one of {4, 5, 6, 7, 9}.")
        if call.request.query.get("with_response", "").lower() not in ("true", "1"):
            return BufferedResponse(status=204)
        message_fields = (
            {"message": interaction.original_post.payload}
            if interaction.original_post and callback.type != _DEFERRED_UPDATE_TYPE
            else {}
        )
        return {"interaction": {"id": interaction.id, "type": 3}, "resource": {"type": callback.type} | message_fields}

    async def create_follow_up(self, call: ApiCall) -> Json:
        interaction, body = self._get_acknowledged_interaction(call), parse_body(call)
        async with self._channel.faults.intercept_delivery("interactions: follow up"):
            if interaction.original_post is None:
                return self._write_response(interaction, None, body).payload
            return interaction.conversation.create_message(body, interaction_user=interaction.person).payload

    async def edit_message(self, call: ApiCall) -> Json:
        interaction, body = self._get_acknowledged_interaction(call), parse_body(call)
        async with self._channel.faults.intercept_delivery("interactions: edit"):
            if call.path_parameters["message"] == "@original":
                return self._write_response(interaction, interaction.original_post, body).payload
            return interaction.conversation.edit_message(
                interaction.conversation.get_post(call.path_parameters["message"]), body
            ).payload

    def _write_response(self, interaction: _Interaction, post: DiscordMessage | None, body: Json) -> DiscordMessage:
        conversation = interaction.conversation
        if interaction.deferred_flags and not post:
            body = body | {"flags": interaction.deferred_flags}
        response_post = (
            conversation.edit_message(conversation.get_post(post.payload["id"]), body)
            if post
            else conversation.create_message(body, interaction_user=interaction.person)
        )
        interaction.original_post, interaction.is_acknowledged = response_post, True
        return response_post

    def _get_acknowledged_interaction(self, call: ApiCall) -> _Interaction:
        interaction = self._interactions_by_token.get(call.path_parameters["token"])
        if not interaction or self._channel.has_expired(interaction.created_at, "click_token_time"):
            raise build_api_error(50027)
        if not interaction.is_acknowledged:
            raise build_api_error(10015)
        return interaction
