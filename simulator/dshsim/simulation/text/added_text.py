"""Finds text that a plugin has added to the messages that contain a reply."""

import re
from collections.abc import Sequence

from dshsim.simulation.text.markdown import compile_markdown, list_repeatable_texts
from dshsim.simulation.text.search import MASK_CHARACTER, PAGE_MARKER_REGEX, mask_span, search_patterns


def find_added_text(
    replies: Sequence[str], messages: Sequence[str], allowed_patterns: Sequence[str], request_text: str
) -> str | None:
    """Return the first alphanumeric text that shares one of `messages` with one of the Markdown `replies`, or None.

    Markup, page markers, a prefix of `request_text` and matches of the regexes `allowed_patterns` are ignored.
    """
    masked_messages = list(messages)
    request_alphanumerics = "".join(_list_words(request_text))
    reply_indexes = set()
    markup_words: set[str] = set()
    for reply in replies:
        patterns = compile_markdown(reply)
        match = search_patterns(patterns, masked_messages)
        for message_index, start_offset, end_offset in match.spans if match.is_complete else ():
            masked_messages[message_index] = mask_span(masked_messages[message_index], start_offset, end_offset)
            reply_indexes.add(message_index)
        markup_texts = [text for gap in patterns[0].gaps.values() for text in gap.optional_texts]
        markup_words.update(_list_words(" ".join([*markup_texts, *list_repeatable_texts(reply)])))
    for message_index in sorted(reply_indexes):
        for added_text in re.split(f"{MASK_CHARACTER}+", masked_messages[message_index]):
            unmatched_text = added_text.strip()
            for pattern in *allowed_patterns, PAGE_MARKER_REGEX:
                unmatched_text = re.sub(pattern, "", unmatched_text)
            unmatched_words = _list_words(unmatched_text)
            if not (
                markup_words.issuperset(unmatched_words) or request_alphanumerics.startswith("".join(unmatched_words))
            ):
                return added_text.strip()
    return None


def _list_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)
