"""Defects that leave extra output in the chat in addition to the reply."""

from collections.abc import Sequence

from dshsim.cordis import Json
from dshsim.roles.chat.reference.bots.bot import ButtonOption
from dshsim.roles.chat.reference.conversation import Conversation


class _ShowsReasoning(Conversation):
    """Every content block with a `text` field is included in the reply, even the agent's reasoning."""

    async def handle_event(self, event_type: str, event_data: Json) -> None:
        if event_type == "assistant/message":
            await self.handle_assistant_text(
                "\n".join(block.get("text", "") for block in event_data["message"]["content"]).strip()
            )
        else:
            await super().handle_event(event_type, event_data)


class _AppendsUndefined(Conversation):
    """A footer is formatted from a field that the event lacks."""

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        await super().send_final_reply([*texts, f"Tokens: {end_reason.get('tokens', 'undefined')}"], end_reason)


class _LeavesPlaceholder(Conversation):
    """The placeholder is neither edited nor deleted, and stays above the reply."""

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        await self.send("Thinking…")
        await super().send_prompt(text, prompt_mode)


class _OverlapsParts(Conversation):
    """An off-by-one error in the split of a long text repeats the last word of each part in the next."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        words, words_per_part = text.split(" "), 200
        for start_index in range(0, len(words), words_per_part):
            await super().send(" ".join(words[max(0, start_index - 1) : start_index + words_per_part]), buttons)


EXTRA_OUTPUT_DEFECTS: dict[str, type[Conversation]] = {
    "shows-reasoning": _ShowsReasoning,
    "appends-undefined": _AppendsUndefined,
    "leaves-placeholder": _LeavesPlaceholder,
    "overlaps-parts": _OverlapsParts,
}
