"""Substring search on word boundaries, in text that mixes scripts."""

import re
import unicodedata

_UNSPACED_SCRIPT_RANGES = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
"""The ranges of Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean, where any character may end a word."""
_LETTER_REGEX = rf"[^\W_{_UNSPACED_SCRIPT_RANGES}]"
_INSIDE_WORD_PATTERN = re.compile(
    rf"(?<={_LETTER_REGEX})_*{_LETTER_REGEX}|(?:(?<={_LETTER_REGEX}_)|(?<={_LETTER_REGEX}__))_*{_LETTER_REGEX}"
    r"|(?<=\d)\.\d|(?<=\d\.)\d"
)


def is_inside_word(text: str, offset: int) -> bool:
    """Return whether `offset` in `text` splits a word, an identifier such as `snake_case`, or a number such as 1.5."""
    is_before_accent = 0 < offset < len(text) and unicodedata.combining(text[offset])
    return bool(is_before_accent or _INSIDE_WORD_PATTERN.match(text, offset))


def contains_text(text: str, substring: str) -> bool:
    """Return whether `substring` occurs in `text`, starting and ending on word boundaries."""
    start_index = -1
    while (start_index := text.find(substring, start_index + 1)) >= 0:
        # In a JSON string, the letter of an escaped line break or tab is not part of the next word.
        is_word_start = not is_inside_word(text, start_index) or text.endswith(("\\n", "\\t"), 0, start_index)
        if is_word_start and not is_inside_word(text, start_index + len(substring)):
            return True
    return False
