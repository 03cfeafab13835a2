"""The builder in which the HTML and Markdown parsers accumulate text and entities."""

import re
from typing import NamedTuple

from dshsim.channels.telegram.entities import FormattedText, expand_to_utf16_units
from dshsim.channels.wire.decoding import Json

_URL_PATTERN = re.compile(r"(?:tg|ton|tonsite):\S+|(?:https?://)?[^\s/.]+\.[^\s/]+(?:/.*)?", re.IGNORECASE)


class OpenEntity(NamedTuple):
    """An entity whose closing markup has not been parsed yet."""

    name: str
    """The name used in error messages."""
    source_index: int
    """The index in the source at which the entity's markup starts."""
    entity: Json
    first_segment_index: int


class FormattedTextBuilder:
    def __init__(self, source: str) -> None:
        self.source = source
        self.open_entities: list[OpenEntity] = []
        self.entities: list[Json] = []
        self._segments: list[str] = []
        self._utf16_length = 0

    def format_offset(self, source_index: int) -> str:
        return f"at byte offset {len(self.source[:source_index].encode())}"

    def append_text(self, text: str) -> None:
        self._segments.append(text)
        self._utf16_length += len(expand_to_utf16_units(text))

    def open_entity(self, name: str, source_index: int, entity: Json) -> None:
        self.open_entities.append(
            OpenEntity(name, source_index, {"offset": self._utf16_length} | entity, len(self._segments))
        )

    def close_entity(self, **extra_fields: object) -> None:
        """Close the innermost entity with `extra_fields`. Discard it if it is empty or a link with an invalid URL."""
        open_entity = self.open_entities.pop()
        entity: Json = open_entity.entity | extra_fields | {"length": self._utf16_length - open_entity.entity["offset"]}
        if entity["type"] == "text_link":
            is_single_segment = len(self._segments) == open_entity.first_segment_index + 1
            entity["url"] = entity.get("url") or (self._segments[-1] if is_single_segment else "")
            if not _URL_PATTERN.fullmatch(entity["url"]):
                return
        if entity["length"]:
            self.entities.append(entity)

    def build_formatted_text(self) -> FormattedText:
        return FormattedText("".join(self._segments), self.entities)
