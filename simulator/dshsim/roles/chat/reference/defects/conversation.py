"""Defects in handling replies, questions, approvals and cancellation."""

import asyncio
import time
from collections.abc import Sequence

from dshsim.cordis import Json
from dshsim.roles.chat.reference.bots.bot import ButtonOption, IncomingMessage, MessageStream
from dshsim.roles.chat.reference.conversation import OUTCOMES_BY_DECISION, Conversation, PendingInteraction

CHAT_DEFECTS: dict[str, type[Conversation]] = {}


class _ConversationDefect(Conversation):
    def __init_subclass__(cls, name: str) -> None:
        CHAT_DEFECTS[name] = cls


class _SendsReplyTwice(_ConversationDefect, name="reply-sent-twice"):
    """Every final reply is sent twice."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await super().send_final_reply(texts, end_reason)
        await super().send_final_reply(texts, end_reason)


class _SendsOnlyLastStep(_ConversationDefect, name="last-step-only"):
    """Only the last step's text is sent when a turn produces text in several steps."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await super().send_final_reply(texts[-1:], end_reason)


class _ReportsFailureAsSuccess(_ConversationDefect, name="error-as-reply"):
    """A failed turn is presented as if it had completed."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await super().send_final_reply(texts, {"kind": "completed"})


class _ReportsRetryAsFailure(_ConversationDefect, name="retry-as-failure"):
    """A retried model request is reported as a failed turn."""

    async def handle_event(self, event_type: str, event_data: Json) -> None:
        if event_type == "llm/retry":
            await self.send("The turn failed.")
        await super().handle_event(event_type, event_data)


class _NoSplitting(_ConversationDefect, name="no-splitting"):
    """A reply over the channel's size limit is sent as a single message."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        await self.bridge.bot.send(self.chat_id, text, buttons)


class _CreatesSessionPerRequest(_ConversationDefect, name="forgets-session"):
    """Every request opens a new session."""

    async def handle_request(self, text: str) -> None:
        self.session_id = None
        await super().handle_request(text)


class _DropsRequestDuringTurn(_ConversationDefect, name="drops-while-busy"):
    """A request that arrives during a turn is dropped."""

    async def handle_request(self, text: str) -> None:
        if not self.turn.is_owned:
            await super().handle_request(text)


class _BroadcastsMessages(_ConversationDefect, name="broadcasts"):
    """A message for one chat is sent to all chats."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        for conversation in self.bridge.conversations.values():
            await Conversation.send(conversation, text, buttons)


class _IgnoresInteractions(_ConversationDefect, name="claims-no-interactions"):
    """Questions and approvals appear only in the web page, so the chat waits indefinitely."""

    def should_handle_interaction(self) -> bool:
        return False


class _HandlesAllInteractions(_ConversationDefect, name="claims-all-interactions"):
    """Questions and approvals of the web user's turns are sent to the chat."""

    def should_handle_interaction(self) -> bool:
        return True


class _HidesOptions(_ConversationDefect, name="hides-options"):
    """A question is shown without its options."""

    def format_question(self, question: Json) -> str:
        return str(question["question"])

    def build_button_values(self, question: Json) -> dict[str, str]:
        return {}


class _HidesCommand(_ConversationDefect, name="hides-command"):
    """An approval request omits the command to be run."""

    def format_approval(self, request: Json) -> str:
        return f"Allow {request['toolName']}?"


class _AnswerStartsTurn(_ConversationDefect, name="answer-starts-turn"):
    """An answer is also sent to the agent as a new request."""

    async def handle_answer(self, interaction: PendingInteraction, text: str) -> None:
        await super().handle_answer(interaction, text)
        await self.handle_request(text)


class _DefaultsToFirstOption(_ConversationDefect, name="defaults-to-first-option"):
    """An answer that matches no option selects the first option."""

    def parse_answer(self, question: Json, text: str) -> Json:
        answer = super().parse_answer(question, text)
        return answer if answer["selected"] else super().parse_answer(question, "1")


class _TreatsStickerAsAnswer(_ConversationDefect, name="sticker-answers"):
    """A message with no text is treated as the text "None"."""

    async def on_textless_message(self) -> None:
        await self.handle_message_text(str(None))


class _AnyReplyApproves(_ConversationDefect, name="any-reply-approves"):
    """Any message received while an approval is pending approves the command."""

    def parse_decision(self, text: str) -> str | None:
        return "allowed-once"


class _ReusesUnmatchedReply(_ConversationDefect, name="keeps-stray-replies"):
    """A duplicate answer or decision is stored and resolves the next request."""

    unmatched_reply: str | None = None

    async def handle_click(self, nonce: str, text: str) -> None:
        await self.handle_message_text(text)

    async def handle_request(self, text: str) -> None:
        if text.isdigit() or text in OUTCOMES_BY_DECISION:
            self.unmatched_reply = text
        else:
            await super().handle_request(text)

    async def show_interaction(self, interaction: PendingInteraction) -> None:
        await super().show_interaction(interaction)
        if self.unmatched_reply:
            await self.handle_message_text(self.unmatched_reply)


class _ApprovalIdMismatch(_ConversationDefect, name="approval-id-mismatch"):
    """A decision resolves the newest pending approval of any chat."""

    async def handle_decision(self, interaction: PendingInteraction, text: str) -> None:
        pending_interactions = [
            conversation.pending_interaction
            for conversation in self.bridge.conversations.values()
            if conversation.pending_interaction
        ]
        await super().handle_decision(pending_interactions[-1], text)


class _KeepsCancelledInteraction(_ConversationDefect, name="stale-pending-after-abort"):
    """A cancelled question or approval stays pending and consumes the next message."""

    def handle_resolution(self, outcome: str) -> None:
        if outcome != "cancelled":
            super().handle_resolution(outcome)


class _DropsReplyAfterWebAnswer(_ConversationDefect, name="long-turn-delivery-lost"):
    """After an answer in the web page, the turn's remaining output is not sent to the chat."""

    def handle_resolution(self, outcome: str) -> None:
        if self.pending_interaction and outcome != "cancelled":
            self.turn.is_owned = False
        super().handle_resolution(outcome)


class _IgnoresCancel(_ConversationDefect, name="ignores-cancel"):
    """Cancellation is confirmed in the chat, but the turn keeps running."""

    async def cancel_turn(self) -> None:
        await self.send("Stopped.")


class _QueuesSteeringMessage(_ConversationDefect, name="steer-as-queue"):
    """A steering message is queued as a separate turn."""

    async def steer_turn(self, text: str) -> None:
        await self.send_prompt(text, "queue")


class _ExpiresQuestions(_ConversationDefect, name="expires-questions"):
    """A pending question is discarded after five minutes, while the host still waits for the answer."""

    async def show_interaction(self, interaction: PendingInteraction) -> None:
        await super().show_interaction(interaction)
        asyncio.get_running_loop().call_later(300, self.handle_resolution, "cancelled")


class _DropsLateReply(_ConversationDefect, name="reply-deadline"):
    """The result of a turn that takes over ten minutes is never sent."""

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        self.reply_deadline = time.time() + 600
        await super().send_prompt(text, prompt_mode)

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        if time.time() < self.reply_deadline:
            await super().send_final_reply(texts, end_reason)


class _CancelsAllChats(_ConversationDefect, name="cancels-every-chat"):
    """The cancel command stops the turns of all chats."""

    async def cancel_turn(self) -> None:
        for conversation in self.bridge.conversations.values():
            await Conversation.cancel_turn(conversation)


class _ShowsInteractionTwice(_ConversationDefect, name="asks-twice"):
    """Every question and approval is shown twice."""

    async def show_interaction(self, interaction: PendingInteraction) -> None:
        await super().show_interaction(interaction)
        await super().show_interaction(interaction)


class _LeavesDrafts(_ConversationDefect, name="leaves-drafts"):
    """A partial reply is sent as a separate message and remains above the complete reply."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await self.send("".join(texts)[:15])
        await super().send_final_reply(texts, end_reason)


class _ReportsWebInteractions(_ConversationDefect, name="announces-web-turns"):
    """The chat is notified of the web user's questions and approvals, without their content."""

    async def handle_frame(self, frame: Json) -> None:
        if frame["payload"]["type"].endswith("/requested") and not self.turn.is_owned:
            await self.send("Something is waiting.")
        await super().handle_frame(frame)


class _SkipsRequesterCheck(_ConversationDefect, name="bystander-approves"):
    """Any group member can answer a question or decide an approval in place of the requester."""

    def can_sender_respond(self) -> bool:
        return True


class _RejectsOnUnrelatedMessage(_ConversationDefect, name="bystander-rejects"):
    """An unrelated message from any group member rejects another member's pending approval."""

    async def handle_incoming_message(self, incoming_message: IncomingMessage) -> None:
        self.sender_id, interaction = incoming_message.sender_id, self.pending_interaction
        is_decision = incoming_message.is_click or self.parse_decision(incoming_message.text or "")
        if interaction and interaction.is_approval and not (self.can_sender_respond() or is_decision):
            await self.handle_decision(interaction, "reject")
        else:
            await super().handle_incoming_message(incoming_message)


class _FirstQuestionOnly(_ConversationDefect, name="first-question-only"):
    """The answer to the first of several questions in one call is used for all of them."""

    async def handle_answer(self, interaction: PendingInteraction, text: str) -> None:
        for _ in interaction.request["questions"]:
            await super().handle_answer(interaction, text)


class _SingleChoiceOnly(_ConversationDefect, name="single-choice-only"):
    """Only the first of several selected options is sent to the agent."""

    def parse_answer(self, question: Json, text: str) -> Json:
        answer = super().parse_answer(question, text)
        return answer | {"selected": answer["selected"][:1]}


class _DropsFreeText(_ConversationDefect, name="drops-free-text"):
    """An answer that matches no option is ignored, even if the question has no options."""

    async def handle_answer(self, interaction: PendingInteraction, text: str) -> None:
        if self.parse_answer(interaction.current_question, text)["selected"]:
            await super().handle_answer(interaction, text)


class _LeavesProgressText(_ConversationDefect, name="left-on-progress"):
    """A cancelled turn leaves a progress text as the chat's last message."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await (
            self.send("Thinking…") if end_reason["kind"] == "aborted" else super().send_final_reply(texts, end_reason)
        )


class _AnswersInPlaceholder(_ConversationDefect, name="answers-in-placeholder"):
    """The reply is written into the placeholder posted at the turn's start, regardless of its position or age."""

    placeholder_stream: MessageStream | None = None

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        if (
            prompt_mode == "queue"
            and not self.placeholder_stream
            and (stream := self.bridge.bot.create_stream(self.chat_id))
        ):
            self.placeholder_stream = stream
            await stream.update_text("Thinking…", is_final=False)
        await super().send_prompt(text, prompt_mode)

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        placeholder_stream, self.placeholder_stream = self.placeholder_stream, None
        if placeholder_stream and texts:
            await placeholder_stream.update_text(texts.pop(0), is_final=True)
        await super().send_final_reply(texts, end_reason)


class _SendsEveryStep(_ConversationDefect, name="sends-every-step"):
    """Each step's text is sent as a separate message, which exhausts the send quota before the final reply."""

    async def handle_assistant_text(self, text: str) -> None:
        await super().handle_assistant_text(text)
        texts, self.turn.unsent_texts = self.turn.unsent_texts, []
        await self.send("".join(texts))
