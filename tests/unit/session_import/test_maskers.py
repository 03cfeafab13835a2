"""Tests of the masking of private text in imported sessions."""

import re
import unicodedata

from dshsim.session_import.maskers import RandomTextMasker
from dshsim.session_import.text_size import TextSize


def test_masked_text_preserves_sizes_and_scripts_and_is_not_reversible():
    text = "# Plan\n\n1. **Café** 部署到生产环境，Привет かなカナ 한국어 مرحبا ไทย 𠮷 👍🏽 €5 `x_y`\t\u200d\x1b"
    masked_text = RandomTextMasker().mask_text(text)
    assert [len(character.encode()) for character in masked_text] == [len(character.encode()) for character in text]
    for original_character, masked_character in zip(text, masked_text, strict=True):
        if original_character.isalpha():
            assert unicodedata.name(masked_character).split()[0] == unicodedata.name(original_character).split()[0]
    assert re.match(r"# \w{4}\n\n\d\. \*\*\w{4}\*\* ", masked_text)
    assert RandomTextMasker().mask_text("aaaa bbbb") == RandomTextMasker().mask_text("word salt")
    text_size = TextSize.from_text(text * 99)
    assert TextSize.from_text(TextSize.from_description(str(text_size)).generate_text()) == text_size
