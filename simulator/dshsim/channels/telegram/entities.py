"""Text with entities, whose offsets and lengths count UTF-16 units."""

import re
from bisect import bisect_left
from typing import NamedTuple

from dshsim.channels.markup import format_code_block, format_link
from dshsim.channels.telegram.errors import BadRequestError
from dshsim.channels.wire.decoding import Json

_ASTRAL_CHARACTER_PATTERN = re.compile("[^\0-\uffff]")
_REMOVED_CHARACTER_PATTERN = re.compile("[\r\u2028-\u202e\u030a\u0333\u033f]")
_CONTROL_CHARACTER_PATTERN = re.compile("[\0-\t\v\f\x0e-\x1f]")
_AUTO_ENTITY_PATTERN = re.compile(
    r"(?P<url>\bhttps?://[^\s<>\"`]*[^\s<>\"`.,;:!?)'])"
    r"|(?P<mention>(?<!\w)@[A-Za-z0-9_]{4,32}(?!\w))"
    r"|(?P<bot_command>(?<![\w/<>])/[A-Za-z0-9_]{1,64}+(?:@[A-Za-z0-9_]{3,32}+)?+(?![\w/<>]))"
)


class FormattedText(NamedTuple):
    text: str
    entities: list[Json]

    @property
    def fields(self) -> Json:
        return {"text": self.text, "entities": self.entities} if self.entities else {"text": self.text}


def render_entities(formatted_text: FormattedText) -> str:
    """Return `formatted_text` with each link's URL after its label, and each code block on separate lines."""
    entities = [entity for entity in formatted_text.entities if entity["type"] in ("text_link", "pre")]
    if not entities:
        return formatted_text.text
    utf16_bytes, utf16_units = formatted_text.text.encode("utf-16-le"), expand_to_utf16_units(formatted_text.text)

    def slice_text(start_offset: int, end_offset: int) -> str:
        return utf16_bytes[2 * start_offset : 2 * end_offset].decode("utf-16-le", "replace")

    segments, utf16_offset = [], 0
    for entity in entities:
        start_offset, end_offset = entity["offset"], entity["offset"] + entity["length"]
        if start_offset >= utf16_offset:
            text = slice_text(start_offset, end_offset)
            is_link = entity["type"] == "text_link"
            text = (
                format_link(text, str(entity.get("url", "")))
                if is_link
                else format_code_block(text, utf16_units, start_offset, end_offset)
            )
            segments += [slice_text(utf16_offset, start_offset), text]
            utf16_offset = end_offset
    return "".join([*segments, slice_text(utf16_offset, len(utf16_units))])


def measure_utf8_size(text: str) -> int:
    """Return the UTF-8 size of `text` in bytes. Raise `BadRequestError` if it contains a lone surrogate."""
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise BadRequestError("strings must be encoded in UTF-8") from None


def expand_to_utf16_units(text: str) -> str:
    """Return `text` with two placeholders for each astral character, so that indexes are UTF-16 offsets."""
    return text if text.isascii() else _ASTRAL_CHARACTER_PATTERN.sub("\ufffd\ufffd", text)


def detect_entities(text: str) -> list[Json]:
    """Return the URL, mention and command entities that Telegram detects in a user's `text`."""
    return [
        {"offset": match.start(), "length": len(match[0]), "type": match.lastgroup}
        for match in _AUTO_ENTITY_PATTERN.finditer(expand_to_utf16_units(text))
    ]


def normalize_text(formatted_text: FormattedText) -> FormattedText:
    """Sanitize and trim `formatted_text` as Telegram does before its length check, and adjust the entity offsets."""
    text = _CONTROL_CHARACTER_PATTERN.sub(" ", _REMOVED_CHARACTER_PATTERN.sub("", formatted_text.text)).rstrip(" \n")
    trim_length = len(text) - len(text.lstrip(" \n"))
    if not formatted_text.entities:
        return FormattedText(text[trim_length:], [])
    removed_offsets = [
        match.start() for match in _REMOVED_CHARACTER_PATTERN.finditer(expand_to_utf16_units(formatted_text.text))
    ]
    utf16_length = len(expand_to_utf16_units(text))

    def adjust_offset(offset: int) -> int:
        return min(offset - bisect_left(removed_offsets, offset), utf16_length)

    spans = [
        (adjust_offset(entity["offset"]), adjust_offset(entity["offset"] + entity["length"]), entity)
        for entity in formatted_text.entities
    ]
    spans = sorted((span for span in spans if span[0] < span[1]), key=lambda span: (span[0], -span[1]))
    if spans:
        trim_length = min(trim_length, spans[0][0])
    entities = [
        entity | {"offset": start_offset - trim_length, "length": end_offset - start_offset}
        for start_offset, end_offset, entity in spans
    ]
    return FormattedText(text[trim_length:], entities)
