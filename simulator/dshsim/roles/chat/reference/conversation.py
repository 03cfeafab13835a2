"""The state of one chat and its DSH session. Chat messages and host frames are handled sequentially."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dshsim.cordis import Context, Json
from dshsim.roles.chat.reference.bots.bot import Bot, ButtonOption, IncomingMessage
from dshsim.roles.chat.reference.host_client import HostClient
from dshsim.roles.chat.reference.markdown import format_code_block
from dshsim.roles.chat.reference.outbox import Outbox
from dshsim.roles.chat.reference.state_store import StateStore

OUTCOMES_BY_DECISION = {"approve": "allowed-once", "reject": "rejected"}
_MAX_BUTTONS = 5


class BridgeServices(Protocol):
    """The part of `ChatBridge` that `Conversation` and its subclasses use."""

    ctx: Context
    bot: Bot
    store: StateStore
    host_client: HostClient
    conversations: dict[str, Conversation]
    """The conversations by chat ID."""

    def generate_id(self) -> str:
        """Return an ID that is unique across restarts."""

    def create_outbox(self, chat_id: str) -> Outbox: ...

    async def call_host(self, method: str, rpc_id: str, **payload: object) -> Json:
        """Call the host's session `method` with `payload` and return its value. Raise `RuntimeError` on failure."""

    async def open_session(self, conversation: Conversation) -> str:
        """Create a DSH session, route its frames to `conversation`, and return the session ID."""


@dataclass
class TurnState:
    """The state of the session's current turn."""

    is_owned: bool = False
    """Whether the turn includes a prompt from this chat."""
    requester_id: str | None = None
    unsent_texts: list[str] = field(default_factory=list)
    """The assistant messages not yet sent to the chat."""
    streamed_text: str = ""
    arguments_by_call_id: dict[str, str] = field(default_factory=dict)


@dataclass
class PendingInteraction:
    """A question or approval request that awaits the user's reply."""

    rpc_id: str
    request: Json
    nonce: str = ""
    """A unique prefix of each button's value, so that clicks on buttons of earlier requests are rejected."""
    answers: list[Json] = field(default_factory=list)

    @property
    def is_approval(self) -> bool:
        return "approvalId" in self.request

    @property
    def current_question(self) -> Json:
        return dict(self.request["questions"][len(self.answers)])


class Conversation:
    """The handler of one chat's messages and of its session's frames."""

    def __init__(self, bridge: BridgeServices, chat_id: str) -> None:
        self.bridge = bridge
        self.chat_id = chat_id
        self.session_id: str | None = None
        self.requester_by_prompt_id: dict[str, str] = {}
        """The sender's user ID, by the RPC ID of each prompt."""
        self.sender_id = ""
        self.turn = TurnState()
        self.pending_interaction: PendingInteraction | None = None
        self.outbox = bridge.create_outbox(chat_id)

    async def handle_incoming_message(self, incoming_message: IncomingMessage) -> None:
        self.sender_id = incoming_message.sender_id
        if self.pending_interaction and not self.can_sender_respond():
            await self.send("Only the person who asked can reply to that.")
        elif incoming_message.is_click:
            nonce, _, text = (incoming_message.text or "").partition(":")
            await self.handle_click(nonce, text)
        else:
            await self.handle_message_text(incoming_message.text)

    def can_sender_respond(self) -> bool:
        return self.turn.requester_id in (None, self.sender_id)

    async def handle_click(self, nonce: str, text: str) -> None:
        if self.pending_interaction and self.pending_interaction.nonce == nonce:
            await self.handle_message_text(text)
        else:
            await self.send("That has been settled.")

    async def handle_message_text(self, text: str | None) -> None:
        if not text:
            await self.on_textless_message()
        elif text == "/stop":
            await self.cancel_turn()
        elif text.startswith("/steer "):
            await self.steer_turn(text.removeprefix("/steer "))
        elif self.pending_interaction:
            await (self.handle_decision if self.pending_interaction.is_approval else self.handle_answer)(
                self.pending_interaction, text
            )
        else:
            await self.handle_request(text)

    async def on_textless_message(self) -> None:
        await self.send("Please send text.")

    async def handle_request(self, text: str) -> None:
        if text.lower() in OUTCOMES_BY_DECISION:
            await self.send("Nothing is waiting for a decision.")
        else:
            await self.send_prompt(text, "queue")

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        if self.session_id is None:
            self.session_id = await self.bridge.open_session(self)
        rpc_id = self.bridge.generate_id()
        self.requester_by_prompt_id[rpc_id] = self.sender_id
        await self.bridge.call_host(
            "prompt", rpc_id, sessionId=self.session_id, mode=prompt_mode, content=[{"type": "text", "text": text}]
        )

    async def steer_turn(self, text: str) -> None:
        await self.send_prompt(text, "steer")

    async def cancel_turn(self) -> None:
        if self.turn.is_owned:
            await self.bridge.call_host("cancel", self.bridge.generate_id(), sessionId=self.session_id)
        else:
            await self.send("Nothing is running.")

    async def handle_answer(self, interaction: PendingInteraction, text: str) -> None:
        interaction.answers.append(
            {"id": interaction.current_question["id"], **self.parse_answer(interaction.current_question, text)}
        )
        if len(interaction.answers) < len(interaction.request["questions"]):
            await self.show_interaction(interaction)
        else:
            await self.send_response(interaction, answer={"answers": interaction.answers})

    def parse_answer(self, question: Json, text: str) -> Json:
        """Parse `text` as option numbers or labels of `question`, falling back to a free-text answer."""
        option_labels = [option["label"] for option in question.get("options", ())]
        labels_by_reply = {str(option_number): label for option_number, label in enumerate(option_labels, start=1)} | {
            label: label for label in option_labels
        }
        reply_items = [reply.strip() for reply in text.split(",")] if question.get("multiSelect") else [text]
        if all(reply in labels_by_reply for reply in reply_items):
            return {"selected": list(dict.fromkeys(labels_by_reply[reply] for reply in reply_items))}
        return {"selected": [], "custom": text}

    async def handle_decision(self, interaction: PendingInteraction, text: str) -> None:
        if outcome := self.parse_decision(text):
            await self.send_response(interaction, approvalId=interaction.request["approvalId"], outcome=outcome)
        else:
            await self.send('Please reply "approve" or "reject".')

    def parse_decision(self, text: str) -> str | None:
        return OUTCOMES_BY_DECISION.get(text.lower())

    async def send_response(self, interaction: PendingInteraction, **response_fields: object) -> None:
        self.pending_interaction = None
        rpc_result = {"ok": True, "value": {"sessionId": interaction.request["sessionId"], **response_fields}}
        if not (await self.bridge.host_client.respond(interaction.rpc_id, rpc_result))["accepted"]:
            await self.send("That has been settled elsewhere.")

    async def handle_frame(self, frame: Json) -> None:
        payload = frame["payload"]
        match payload["type"]:
            case "session/event":
                await self.handle_event(payload["event"]["type"], payload["event"]["data"])
            case "question/requested" | "approval/requested" if self.should_handle_interaction():
                await self.show_interaction(PendingInteraction(frame["rpcId"], payload))
            case "question/resolved" | "approval/resolved":
                self.handle_resolution(payload["outcome"])

    def should_handle_interaction(self) -> bool:
        return self.turn.is_owned

    async def show_interaction(self, interaction: PendingInteraction) -> None:
        self.pending_interaction, interaction.nonce = interaction, self.bridge.generate_id()
        if interaction.is_approval:
            text, values_by_label = (
                self.format_approval(interaction.request),
                {decision.title(): decision for decision in OUTCOMES_BY_DECISION},
            )
        else:
            text, values_by_label = (
                self.format_question(interaction.current_question),
                self.build_button_values(interaction.current_question),
            )
        buttons = [ButtonOption(label, f"{interaction.nonce}:{value}") for label, value in values_by_label.items()]
        await self.send(text, buttons if self.bridge.bot.has_buttons and len(buttons) <= _MAX_BUTTONS else ())

    def build_button_values(self, question: Json) -> dict[str, str]:
        """Return the reply value of each button for `question`, by label. Multi-select questions have no buttons."""
        options = () if question.get("multiSelect") else question.get("options", ())
        return {option["label"]: str(option_number) for option_number, option in enumerate(options, start=1)}

    def format_question(self, question: Json) -> str:
        numbered_options = enumerate(question.get("options", ()), start=1)
        return "\n".join(
            [
                question["question"],
                *(f"{option_number}. {option['label']}" for option_number, option in numbered_options),
            ]
        )

    def format_approval(self, request: Json) -> str:
        arguments_json = self.turn.arguments_by_call_id.get(request["callId"], "")
        return f'Allow {request["toolName"]}?\n{format_code_block(arguments_json)}\nReply "approve" or "reject".'

    def handle_resolution(self, outcome: str) -> None:
        self.pending_interaction = None

    async def handle_event(self, event_type: str, event_data: Json) -> None:
        match event_type:
            case "turn/start":
                self.turn = TurnState()
            case "user/message" if requester_id := self.requester_by_prompt_id.get(event_data["source"].get("rpcId")):
                self.turn.is_owned, self.turn.requester_id = True, self.turn.requester_id or requester_id
            case "assistant/chunk" if self.turn.is_owned and event_data["chunk"]["type"] == "text-delta":
                self.turn.streamed_text += event_data["chunk"]["text"]
                await self.outbox.update_draft("\n\n".join([*self.turn.unsent_texts, self.turn.streamed_text]))
            case "assistant/message":
                await self.handle_assistant_text(
                    "".join(block["text"] for block in event_data["message"]["content"] if block["type"] == "text")
                )
            case "tool/call":
                self.turn.arguments_by_call_id[event_data["callId"]] = event_data["arguments"]
            case "turn/end" if self.turn.is_owned:
                await self.handle_assistant_text(self.turn.streamed_text if self.outbox.has_draft else "")
                ended_turn, self.turn = self.turn, TurnState()
                await self.send_final_reply(ended_turn.unsent_texts, event_data["reason"])

    async def handle_assistant_text(self, text: str) -> None:
        """Buffer the assistant message `text` until the turn ends, or finalize the open draft with `text`.

        A draft is finalized immediately, because its stream could expire during a long turn.
        """
        self.turn.streamed_text = ""
        self.turn.unsent_texts += filter(None, [text])
        if self.outbox.has_draft and self.turn.unsent_texts:
            texts, self.turn.unsent_texts = self.turn.unsent_texts, []
            await self.outbox.finalize_draft("\n\n".join(texts))
        self.outbox.reset_draft()

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        """Send `texts`, followed by a notice if the turn's `end_reason` is a cancellation or a failure."""
        suffixes_by_kind = {"completed": [], "aborted": ["Stopped."]}
        error_message = end_reason.get("error", {}).get("message", end_reason["kind"])
        await self.send(
            "\n\n".join(texts + suffixes_by_kind.get(end_reason["kind"], [f"The turn failed: {error_message}"]))
        )

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        await self.outbox.send(text, buttons)
