"""The size of a text, used in place of the text where its content is irrelevant."""

import re
from typing import NamedTuple, Self

from dshsim.errors import UsageError

MAX_CHARACTERS = 1_000_000
TEXT_SIZE_PATTERN = r"\d[\d,]{0,11} characters?(?: in \d[\d,]{0,11} bytes(?: and \d[\d,]{0,11} UTF-16 units)?)?"
_FILLER_TEXT = "lorem ipsum dolor sit amet.\n"


class TextSize(NamedTuple):
    character_count: int
    byte_count: int
    utf16_unit_count: int

    @classmethod
    def from_text(cls, text: str) -> Self:
        if text.isascii():
            return cls(len(text), len(text), len(text))
        return cls(len(text), len(text.encode()), len(text.encode("utf-16-le")) // 2)

    @classmethod
    def from_description(cls, size_description: str) -> Self:
        character_count, *other_counts = (
            int(number_text.replace(",", "")) for number_text in re.findall(r"(?<![-\d])\d[\d,]*", size_description)
        )
        return cls(character_count, *[*other_counts, character_count, character_count][:2])

    def __str__(self) -> str:
        size_description = f"{self.character_count:,} characters"
        size_description += f" in {self.byte_count:,} bytes" * (self.byte_count != self.character_count)
        return size_description + f" and {self.utf16_unit_count:,} UTF-16 units" * (
            self.utf16_unit_count != self.character_count
        )

    def generate_text(self) -> str:
        """Return filler text of exactly this size."""
        if self.character_count > MAX_CHARACTERS:
            raise UsageError(
                f"generated text is limited to {MAX_CHARACTERS:,} characters, got {self.character_count:,}"
            )
        emoji_count = self.utf16_unit_count - self.character_count
        chinese_count, accented_count = divmod(self.byte_count - self.character_count - 3 * emoji_count, 2)
        ascii_count = self.character_count - emoji_count - chinese_count - accented_count
        if min(emoji_count, chinese_count, ascii_count) < 0:
            raise UsageError(f"no text has {self}")
        return (
            (_FILLER_TEXT * (ascii_count // len(_FILLER_TEXT) + 1))[:ascii_count]
            + "é" * accented_count
            + "字" * chinese_count
            + "🙂" * emoji_count
        )
