"""Discord's Gateway: session validation, and event filtering by intent."""

from collections import deque

from dshsim.channels.channel import Channel
from dshsim.channels.discord import objects
from dshsim.channels.discord.objects import BOT_ID, GUILD_ID, TOKEN
from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.gateway import (
    GatewayCloseError,
    GatewayEvent,
    GatewayFrame,
    GatewaySession,
    IdentifyPayload,
    InvalidSessionError,
    OpcodeGateway,
)
from dshsim.channels.wire.http import ApiCall

GATEWAY_HOST = "gateway.discord.gg"

_GUILDS_INTENT, _GUILD_MESSAGES_INTENT, _DIRECT_MESSAGES_INTENT, _MESSAGE_CONTENT_INTENT = (
    1 << 0,
    1 << 9,
    1 << 12,
    1 << 15,
)
_PRIVILEGED_INTENTS = 1 << 1 | 1 << 8 | _MESSAGE_CONTENT_INTENT
_ALL_INTENTS = (1 << 26) - 1
_PRESENCE_UPDATE_OPCODE = 3
_UNMODELLED_OPCODES = {4: "voice", 8: "request for members", 31: "request for soundboard sounds"}
_SECONDS_PER_DAY = 86_400


class DiscordGateway(OpcodeGateway):
    final_close_codes = (1000, 1001)

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._guild_channels: list[Json] = []
        self._identify_timestamps: deque[float] = deque()

    @property
    def url(self) -> str:
        return self.channel.build_url("wss", GATEWAY_HOST)

    def get_session_start_limit(self) -> Json:
        now, identify_timestamps, max_session_count = (
            self.channel.kernel.now,
            self._identify_timestamps,
            int(self.channel.get_limit("identifies")),
        )
        while identify_timestamps and identify_timestamps[0] <= now - _SECONDS_PER_DAY:
            identify_timestamps.popleft()
        reset_after_ms = round((identify_timestamps[0] + _SECONDS_PER_DAY - now) * 1000) if identify_timestamps else 0
        return {
            "total": max_session_count,
            "remaining": max_session_count - len(identify_timestamps),
            "reset_after": reset_after_ms,
            "max_concurrency": 1,
        }

    def add_guild_channel(self, channel_object: Json) -> None:
        self._guild_channels.append(channel_object)
        for session in self.iter_subscribers(_GUILDS_INTENT):
            session.dispatch_event(GatewayEvent("CHANNEL_CREATE", channel_object))

    def publish_message(self, event_name: str, message_payload: Json) -> None:
        is_guild_message = "guild_id" in message_payload
        for session in self.iter_subscribers(_GUILD_MESSAGES_INTENT if is_guild_message else _DIRECT_MESSAGES_INTENT):
            can_read_content = not is_guild_message or session.intents & _MESSAGE_CONTENT_INTENT
            session.dispatch_event(
                GatewayEvent(event_name, message_payload if can_read_content else _redact_content(message_payload))
            )

    async def handle_connection(self, call: ApiCall) -> None:
        if call.request.query.get("encoding") == "etf":
            self.channel.halt_unmodelled("ETF encoding")
        await super().handle_connection(call)

    def build_frame(self, opcode: int, data: object = None) -> Json:
        return {"t": None, "s": None, "op": opcode, "d": data}

    def parse_frame(self, data: str | bytes) -> GatewayFrame:
        if len(data.encode() if isinstance(data, str) else data) > self.channel.get_limit("frame_bytes"):
            raise MalformedInputError("the frame is too large")
        return super().parse_frame(data)

    def is_valid_token(self, token: str) -> bool:
        return token.removeprefix("Bot ") == TOKEN

    def validate_identify(self, identify_payload: IdentifyPayload) -> None:
        now, identify_timestamps = self.channel.kernel.now, self._identify_timestamps
        if identify_payload.intents & ~_ALL_INTENTS:
            raise GatewayCloseError(4013, "Invalid intent(s).")
        if identify_payload.intents & _PRIVILEGED_INTENTS and "no-privileged-intents" in self.channel.active_variants:
            raise GatewayCloseError(4014, "Disallowed intent(s).")
        if self.get_session_start_limit()["remaining"] <= 0:
            raise GatewayCloseError(4004, "Authentication failed.")
        if identify_timestamps and round(now - identify_timestamps[-1], 3) < self.channel.get_limit(
            "identify_interval"
        ):
            raise InvalidSessionError("the last one began too short a time ago")
        identify_timestamps.append(now)

    def dispatch_ready(self, session: GatewaySession) -> None:
        ready_payload = {
            "v": 10,
            "user": objects.build_user(None),
            "guilds": [{"id": GUILD_ID, "unavailable": True}],
            "session_id": session.id,
            "resume_gateway_url": self.url,
            "shard": [0, 1],
            "application": {"id": BOT_ID, "flags": 0},
        }
        session.dispatch_event(GatewayEvent("READY", ready_payload))
        if session.intents & _GUILDS_INTENT:
            session.dispatch_event(GatewayEvent("GUILD_CREATE", objects.build_guild(list(self._guild_channels))))

    def handle_other_opcode(self, frame: GatewayFrame) -> None:
        if frame.op in _UNMODELLED_OPCODES:
            self.channel.halt_unmodelled(_UNMODELLED_OPCODES[frame.op])
        elif frame.op != _PRESENCE_UPDATE_OPCODE:
            super().handle_other_opcode(frame)


def _redact_content(message_payload: Json) -> Json:
    """Return `message_payload` without its content, unless the bot is its author or is mentioned."""
    if "author" not in message_payload or BOT_ID in [
        user["id"] for user in (message_payload["author"], *message_payload["mentions"])
    ]:
        return message_payload
    return message_payload | {"content": "", "embeds": [], "components": []}
