"""Defects that only realistic content triggers: markup, code, special characters, long text and many options."""

import html
import json
import re
import unicodedata
from collections.abc import Sequence

from dshsim.cordis import Json
from dshsim.roles.chat.reference.bots.bot import ButtonOption
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.roles.chat.reference.markdown import format_code_block

CONTENT_DEFECTS: dict[str, type[Conversation]] = {}


class _ContentDefect(Conversation):
    def __init_subclass__(cls, name: str) -> None:
        CONTENT_DEFECTS[name] = cls


class _StripsMarkup(_ContentDefect, name="strips-markup-characters"):
    """Markdown is converted to plain text by deleting every `_` and `*`, even in code, links and commands."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        await super().send(re.sub("[_*]", "", text), buttons)


class _DropsLinkTargets(_ContentDefect, name="drops-link-targets"):
    """A Markdown link is reduced to its label."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        await super().send(re.sub(r"\[([^]]+)]\(\S+\)", r"\1", text), buttons)


class _StripsIndentation(_ContentDefect, name="strips-indentation"):
    """Each line of a reply is trimmed, even in a code block."""

    async def handle_assistant_text(self, text: str) -> None:
        await super().handle_assistant_text(re.sub("(?m)^ +", "", text))


class _StripsCombiningMarks(_ContentDefect, name="strips-combining-marks"):
    """A filter for invisible characters also deletes combining marks and the joiners of emoji."""

    async def send(self, text: str, buttons: Sequence[ButtonOption] = ()) -> None:
        filtered_characters = (character for character in text if unicodedata.category(character) not in ("Mn", "Cf"))
        await super().send("".join(filtered_characters), buttons)


class _SkipsIdenticalReply(_ContentDefect, name="skips-identical-reply"):
    """A reply that equals the previous turn's is dropped as a duplicate."""

    _previous_texts: Sequence[str] = ()

    async def send_final_reply(self, texts: list[str], end_reason: Json) -> None:
        if texts != self._previous_texts:
            await super().send_final_reply(texts, end_reason)
        self._previous_texts = texts


class _EscapesRequest(_ContentDefect, name="escapes-request"):
    """The model receives `&lt;`, `&gt;` and `&amp;` where the user typed `<`, `>` and `&`."""

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        await super().send_prompt(html.escape(text, quote=False), prompt_mode)


class _JoinsLines(_ContentDefect, name="joins-incoming-lines"):
    """Each whitespace sequence in a user's message is collapsed to one space."""

    async def handle_message_text(self, text: str | None) -> None:
        await super().handle_message_text(text and " ".join(text.split()))


class _PrefixesUndefined(_ContentDefect, name="undefined-in-prompt"):
    """The prompt names the sender `undefined`, because the bridge reads a field that the message lacks."""

    async def send_prompt(self, text: str, prompt_mode: str) -> None:
        await super().send_prompt(f"[from: undefined]\n{text}", prompt_mode)


class _TruncatesCommand(_ContentDefect, name="truncates-command"):
    """An approval request truncates the command to 200 characters without indicating the truncation."""

    def format_approval(self, request: Json) -> str:
        tool_arguments = json.loads(self.turn.arguments_by_call_id[request["callId"]])
        return f'Allow this?\n{format_code_block(tool_arguments["command"][:200])}\nReply "approve" or "reject".'


class _ParsesOnlyFirstDigit(_ContentDefect, name="reads-first-digit"):
    """Only the first digit of an option number is parsed."""

    def parse_answer(self, question: Json, text: str) -> Json:
        return super().parse_answer(question, text[0] if text.isdecimal() else text)


class _MatchesLabelPrefix(_ContentDefect, name="matches-label-prefix"):
    """A chosen label selects the first option whose label has the chosen label as a prefix."""

    def parse_answer(self, question: Json, text: str) -> Json:
        answer = super().parse_answer(question, text)
        option_labels = [option["label"] for option in question.get("options", ())]
        selected_labels = [
            next(label for label in option_labels if label.startswith(prefix)) for prefix in answer["selected"]
        ]
        return answer | {"selected": selected_labels}


class _ReadsLabelAsIndex(_ContentDefect, name="reads-label-as-index"):
    """A button's value is its label, which is parsed like a typed answer: a numeric label selects by index."""

    def build_button_values(self, question: Json) -> dict[str, str]:
        return {label: label for label in super().build_button_values(question)}

    def parse_answer(self, question: Json, text: str) -> Json:
        options = question.get("options", ())
        if text.isdecimal() and 0 < int(text) <= len(options):
            return {"selected": [options[int(text) - 1]["label"]]}
        return super().parse_answer(question, text)


class _ShowsMissingDescription(_ContentDefect, name="undefined-description"):
    """An option without a description is shown with the description `undefined`."""

    def format_question(self, question: Json) -> str:
        options = [
            {"label": f"{option['label']} - {option.get('description', 'undefined')}"}
            for option in question.get("options", ())
        ]
        return super().format_question(question | {"options": options})
