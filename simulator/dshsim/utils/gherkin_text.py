"""Generates Gherkin, and escapes arbitrary text for a step's quoted fields."""

import json
import re
from collections.abc import Iterable, Sequence

_CHARACTERS_BY_ESCAPE_NAME = {"n": "\n", "r": "\r", "t": "\t", "": ""}
_ESCAPE_NAMES_BY_CHARACTER = {character: name for name, character in _CHARACTERS_BY_ESCAPE_NAME.items()}
# Escapes have braces, so that a backslash in a Windows path or a regular expression needs no escape.
_ESCAPE_PATTERN = re.compile(r'\\"|\\\{([nrt]?|u(?:10|[0-9a-f])?[0-9a-f]{1,4})\}')
_ESCAPE_CANDIDATE_PATTERN = re.compile(r"\\(?![ !#-z])|[^ !#-~]")
_MILLISECONDS_BY_UNIT = {"hour": 3_600_000, "minute": 60_000}


def quote_field(text: str) -> str:
    """Return `text` escaped and quoted, for a `"{text}"` field."""
    return '"' + (_ESCAPE_CANDIDATE_PATTERN.sub(_escape_match, text) or r"\{}") + '"'


def unquote_field(field_text: str) -> str:
    """Return the unescaped value of `field_text`, the text between a step's quotes."""
    return _ESCAPE_PATTERN.sub(_unescape_match, field_text)


def format_quoted_list(texts: Sequence[str]) -> str:
    """Format `texts` for an `{options}` field."""
    *leading_items, last_item = map(quote_field, texts)
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def format_json_line(value: object) -> str:
    """Format `value` as printable single-line JSON, for an `{arguments}` field."""
    json_line = json.dumps(value, ensure_ascii=False)
    return (
        json_line
        if json_line.isprintable()
        else "".join(character if character.isprintable() else json.dumps(character)[1:-1] for character in json_line)
    )


def format_step_duration(seconds: float) -> str:
    """Format `seconds` for a `{duration}` field, with millisecond precision."""
    milliseconds = round(seconds * 1000)
    unit, unit_milliseconds = next(
        (
            (unit, unit_milliseconds)
            for unit, unit_milliseconds in _MILLISECONDS_BY_UNIT.items()
            if milliseconds and milliseconds % unit_milliseconds == 0
        ),
        ("second", 1000),
    )
    number_text = f"{milliseconds / unit_milliseconds:.3f}".rstrip("0").rstrip(".")
    return f"{number_text} {unit}{'s' * (number_text != '1')}"


def format_wait_step(seconds: float) -> str:
    duration_text = format_step_duration(seconds)
    return f"{duration_text} {'pass' if duration_text.endswith('s') else 'passes'}"


def render_feature(title: str, steps: Iterable[str], *, tags: Iterable[str] = (), comments: Iterable[str] = ()) -> str:
    """Return the text of a feature file with one scenario named `title`.

    Each of `steps` starts with Given, When, Then or #, or is empty. A repeated keyword becomes And.
    """
    lines = [f"# {_replace_unprintable_characters(comment)}".rstrip() for comment in comments]
    lines += [f"Feature: {_replace_unprintable_characters(title)}", ""]
    if tag_line := " ".join(f"@{tag}" for tag in tags):
        lines.append(f"  {tag_line}")
    lines.append(f"  Scenario: {_replace_unprintable_characters(title)}")
    previous_keyword = ""
    for step in steps:
        keyword, _, step_text = step.partition(" ")
        if keyword in ("", "#"):
            lines.append(f"    {_replace_unprintable_characters(step)}".rstrip())
        else:
            lines.append(f"    {'And' if keyword == previous_keyword else keyword} {step_text}")
        previous_keyword = previous_keyword if keyword == "#" else keyword
    return "\n".join(lines) + "\n"


def _replace_unprintable_characters(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _escape_match(match: re.Match[str]) -> str:
    character = match[0]
    if character == '"':
        return r"\""
    if character != "\\" and character.isprintable():
        return character
    return rf"\{{{_ESCAPE_NAMES_BY_CHARACTER.get(character, f'u{ord(character):x}')}}}"


def _unescape_match(match: re.Match[str]) -> str:
    escape_name = match[1]
    return (
        '"'
        if escape_name is None
        else _CHARACTERS_BY_ESCAPE_NAME[escape_name]
        if escape_name in _CHARACTERS_BY_ESCAPE_NAME
        else chr(int(escape_name[1:], 16))
    )
