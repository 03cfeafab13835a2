"""QQ's WebSocket gateway: session validation and event publishing."""

from dshsim.channels.channel import Channel
from dshsim.channels.qq.identity import BOT_USER
from dshsim.channels.qq.tokens import QQTokenStore
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.gateway import GatewayCloseError, GatewayEvent, GatewaySession, IdentifyPayload, OpcodeGateway

MESSAGE_INTENT, INTERACTION_INTENT = 1 << 25, 1 << 26


class QQGateway(OpcodeGateway):
    def __init__(self, channel: Channel, token_store: QQTokenStore) -> None:
        super().__init__(channel)
        self._token_store = token_store

    def publish_event(self, intent: int, event: GatewayEvent) -> None:
        for session in self.iter_subscribers(intent):
            session.dispatch_event(event)

    def build_frame(self, opcode: int, data: object = None) -> Json:
        return {"op": opcode} if data is None else {"op": opcode, "d": data}

    def is_valid_token(self, token: str) -> bool:
        return self._token_store.is_authorized(token)

    def validate_identify(self, identify_payload: IdentifyPayload) -> None:
        if not 0 <= identify_payload.intents < 2**32:
            raise GatewayCloseError(4013, "Invalid intent(s).")

    def dispatch_ready(self, session: GatewaySession) -> None:
        ready_payload = {"version": 1, "session_id": session.id, "user": BOT_USER | {"bot": True}, "shard": [0, 1]}
        session.dispatch_event(GatewayEvent("READY", ready_payload))
