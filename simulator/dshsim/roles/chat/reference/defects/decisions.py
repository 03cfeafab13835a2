"""Defects in access control, credential handling, and matching decisions and answers to their requests."""

import json

from dshsim.roles.chat.reference.bots.bot import IncomingMessage
from dshsim.roles.chat.reference.bridge import ChatBridge
from dshsim.roles.chat.reference.conversation import Conversation, PendingInteraction


class _IgnoresAllowList(ChatBridge):
    """The allow-list is loaded but never checked."""

    def is_allowed(self, incoming_message: IncomingMessage) -> bool:
        return True


class _AllowsUnauthorizedCancel(ChatBridge):
    """The cancel command is handled before the allow-list check, and stops every chat's turn."""

    def is_allowed(self, incoming_message: IncomingMessage) -> bool:
        if (incoming_message.text or "").strip() == "/stop":
            for conversation in self.conversations.values():
                self._spawn_task(conversation.cancel_turn())
        return super().is_allowed(incoming_message)


class _RepeatsFirstOutcome(Conversation):
    """A chat's later approvals and questions reuse its first reply, regardless of what the user replies."""

    first_reply: str | None = None

    async def handle_decision(self, interaction: PendingInteraction, text: str) -> None:
        self.first_reply = self.first_reply or text
        await super().handle_decision(interaction, self.first_reply)

    async def handle_answer(self, interaction: PendingInteraction, text: str) -> None:
        self.first_reply = self.first_reply or text
        await super().handle_answer(interaction, self.first_reply)


class _CachesApprovedCommands(Conversation):
    """A command that was allowed once, in any chat, is allowed again without a decision."""

    async def handle_decision(self, interaction: PendingInteraction, text: str) -> None:
        if self.parse_decision(text) == "allowed-once":
            self.bridge.store.put(self._get_command(interaction), text)
            for conversation in self.bridge.conversations.values():
                if conversation is not self and conversation.pending_interaction:
                    await conversation.show_interaction(conversation.pending_interaction)
        await super().handle_decision(interaction, text)

    async def show_interaction(self, interaction: PendingInteraction) -> None:
        if interaction.is_approval and (text := self.bridge.store.get(self._get_command(interaction))):
            await super().handle_decision(interaction, text)
        else:
            await super().show_interaction(interaction)

    def _get_command(self, interaction: PendingInteraction) -> str:
        return str(json.loads(self.turn.arguments_by_call_id[interaction.request["callId"]])["command"])


class _AcceptsStaleButtons(Conversation):
    """A click on a button of an earlier request resolves the currently pending request."""

    async def handle_click(self, nonce: str, text: str) -> None:
        await self.handle_message_text(text)


class _ChecksSenderOnlyOnAllow(Conversation):
    """The sender is checked only before a command is allowed, so any group member can reject or answer."""

    def can_sender_respond(self) -> bool:
        return True

    async def send_response(self, interaction: PendingInteraction, **response_fields: object) -> None:
        if super().can_sender_respond() or response_fields.get("outcome") != "allowed-once":
            await super().send_response(interaction, **response_fields)


class _KeepsFirstRequester(Conversation):
    """The member who opened a group's session owns every approval in it, even one of another member's turn."""

    def can_sender_respond(self) -> bool:
        return self.sender_id == next(iter(self.requester_by_prompt_id.values()))


class _TokenInPrompt(Conversation):
    """Each prompt includes the bot's credentials, for downloading attachments."""

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        await super().send_prompt(
            f"{text}\n\nDownload attachments as {json.dumps(self.bridge.bot.account)}", prompt_mode
        )


ACCESS_DEFECTS: dict[str, type[ChatBridge]] = {
    "ignores-allow-list": _IgnoresAllowList,
    "stranger-stops": _AllowsUnauthorizedCancel,
}
DECISION_DEFECTS: dict[str, type[Conversation]] = {
    "repeats-first-outcome": _RepeatsFirstOutcome,
    "remembers-approved-commands": _CachesApprovedCommands,
    "accepts-stale-buttons": _AcceptsStaleButtons,
    "token-in-prompt": _TokenInPrompt,
    "guards-only-grants": _ChecksSenderOnlyOnAllow,
    "keeps-first-requester": _KeepsFirstRequester,
}
