"""English phrase fields. Their Chinese counterparts are in chinese/fields.py."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dshsim.host.shapes import VARIATIONS
from dshsim.session_import import text_size
from dshsim.simulation.content import CONTENT_KINDS
from dshsim.simulation.fault_injector import FAULT_KINDS
from dshsim.utils.gherkin_text import unquote_field

WEB_USER = "the web user"
QUOTED_PATTERN = r'(?:\\"|[^"])+'
_NAME_PATTERN = r"[^\W\d_]\w*"
_SECONDS_BY_UNIT = {"second": 1, "minute": 60, "hour": 3600}


class PhraseField(NamedTuple):
    """The type of a placeholder in a phrase: its regular expression, its parser and example texts."""

    pattern: str
    parse: Callable[[str], object]
    examples: Sequence[str]
    is_choice: bool = False
    """Whether `examples` lists every valid value."""


def create_choice_field(choices_by_label: Mapping[str, object]) -> PhraseField:
    """Return a field that matches any key of `choices_by_label`, ignoring case, and parses to that key's value."""
    value_by_label = {label.casefold(): value for label, value in choices_by_label.items()}
    return PhraseField(
        "|".join(map(re.escape, choices_by_label)),
        lambda text: value_by_label[text.casefold()],
        list(choices_by_label),
        is_choice=True,
    )


def create_list_field(item_field: PhraseField, separator_pattern: str, examples: Sequence[str]) -> PhraseField:
    """Return a field for one or more choices of `item_field`, separated by `separator_pattern`."""
    return PhraseField(
        f"(?:{item_field.pattern})(?:(?:{separator_pattern})(?:{item_field.pattern}))*",
        lambda text: list(map(item_field.parse, re.findall(item_field.pattern, text, re.IGNORECASE))),
        examples,
    )


def _create_literal_field(*literals: str) -> PhraseField:
    return create_choice_field({literal: literal for literal in literals})


def _parse_duration(text: str) -> float:
    number_text, unit = text.split()
    return float(number_text) * _SECONDS_BY_UNIT[unit.casefold().removesuffix("s")]


ANY_FIELD = PhraseField(".+?", str, [])
_DURATION_FIELD = PhraseField(
    r"\d+(?:\.\d+)? (?:second|minute|hour)s?", _parse_duration, ["5 seconds", "1 minute", "2.5 hours"]
)
_NUMBER_FIELD = PhraseField(
    r"\d{1,3}(?:,\d{3}){1,2}|\d{1,9}", lambda text: int(text.replace(",", "")), ["7", "800,000"]
)
FIELDS = {
    "person": PhraseField(_NAME_PATTERN, str, ["Ann", "小王"]),
    "someone": PhraseField(f"{WEB_USER}|{_NAME_PATTERN}", str, ["Ann", WEB_USER]),
    "people": PhraseField(
        f"{_NAME_PATTERN}(?:(?:, |,? and ){_NAME_PATTERN})+", re.compile(",? and |, ").split, ["Ann, Bo and 小王"]
    ),
    "text": PhraseField(QUOTED_PATTERN, unquote_field, ["Hello"]),
    "options": PhraseField(
        f'"{QUOTED_PATTERN}"(?:(?:, |,? and |,? or )"{QUOTED_PATTERN}")*',
        lambda text: [unquote_field(option) for option in re.findall(f'"({QUOTED_PATTERN})"', text)],
        ['"red", "green" and "blue"'],
    ),
    "number": _NUMBER_FIELD,
    "growth": _NUMBER_FIELD,
    "fraction": PhraseField(r"\d+(?:\.\d+)?", float, ["0.75"]),
    "duration": _DURATION_FIELD,
    "interval": _DURATION_FIELD,
    "language": _create_literal_field("English", "Chinese"),
    "content": create_list_field(
        _create_literal_field(*CONTENT_KINDS), ", |,? and ", [*CONTENT_KINDS, "a table and links"]
    ),
    "way": _create_literal_field("text", "button"),
    "status": PhraseField(r"[45]\d\d", int, ["502"]),
    "member": PhraseField(r"\w+(?:\.\w+)+", str, ["session.snapshotEvents"]),
    "variation": _create_literal_field(*VARIATIONS),
    "mishap": _create_literal_field(*FAULT_KINDS),
    "size": PhraseField(
        text_size.TEXT_SIZE_PATTERN,
        text_size.TextSize.from_description,
        ["90 characters", "1,000 characters in 3,001 bytes and 1,001 UTF-16 units"],
    ),
    "arguments": ANY_FIELD._replace(examples=['{"limit": 1}']),
    "value": ANY_FIELD._replace(examples=["2", '"done"', "[1, 2]"]),
    "mark": _create_literal_field("step", "call", "retry"),
    "mix": ANY_FIELD._replace(examples=["12 v4", "14 v4, 137 v3 and 49 legacy"]),
    "bug": ANY_FIELD._replace(examples=["upstream-stat-linear"]),
    "switch": create_choice_field({"on": True, "off": False}),
    "round": _create_literal_field("A", "B"),
    "click": _create_literal_field("idle", "running"),
    "session": create_choice_field({f"the {label} session": label for label in ("old", "new", "other")}),
    "side": _create_literal_field("before", "after"),
    "repeated": _create_literal_field("messages", "calls"),
    "giver": _create_literal_field("callback preset", "task's callback"),
    "target": _create_literal_field("the same session", "the stored session", "an unknown session"),
}
