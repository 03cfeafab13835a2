"""Detects text that a chat shows more often than its sources contain it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from dshsim.simulation.text_matching import DISTINCTIVE_LENGTH, count_common_prefix, strip_layout

_MIN_FRAGMENT_LENGTH = 8


class DuplicateDetector:
    """An incremental n-gram detector for one chat, whose text changes little between calls."""

    def __init__(self) -> None:
        self._shown_ngrams, self._source_ngrams = _NgramCounter(), _NgramCounter()
        self._chat_texts: Sequence[str] = ()
        self._short_chat_texts: list[str] = []

    def find_duplicate_part(
        self, text: str, chat_texts: Sequence[str], list_sources: Callable[[], Iterable[str]]
    ) -> str | None:
        """Return a part of `text` that is repeated in `chat_texts` more often than in `list_sources()`, or None."""
        if chat_texts is not self._chat_texts:
            self._chat_texts = chat_texts
            self._shown_ngrams.update_text("".join(chat_texts))
            # A stream that sends new messages instead of editing leaves short messages that are fragments of `text`.
            self._short_chat_texts = list(
                {
                    chat_text: None
                    for chat_text in chat_texts
                    if _MIN_FRAGMENT_LENGTH <= len(chat_text) < DISTINCTIVE_LENGTH
                }
            )
        expected_text, shown_ngrams = strip_layout(text), self._shown_ngrams
        repeated_fragments = [
            fragment
            for fragment in (expected_text, *self._short_chat_texts)
            if fragment in expected_text and shown_ngrams.text.count(fragment) > 1
        ]
        candidate_ngrams = _list_ngrams(expected_text) if shown_ngrams.has_repeats else ()
        repeated_ngrams = [ngram for ngram in candidate_ngrams if shown_ngrams.counts[ngram] > 1]
        if not (repeated_fragments or repeated_ngrams):
            return None
        source_ngrams = self._source_ngrams
        source_ngrams.update_text("\0".join(map(strip_layout, list_sources())))
        excess_fragments = [
            fragment
            for fragment in repeated_fragments
            if shown_ngrams.text.count(fragment) > source_ngrams.text.count(fragment)
        ]
        return next(
            iter(
                excess_fragments
                or (ngram for ngram in repeated_ngrams if shown_ngrams.counts[ngram] > source_ngrams.counts[ngram])
            ),
            None,
        )


class _NgramCounter:
    """The n-gram counts of a text. An update recounts only from the first changed character."""

    def __init__(self) -> None:
        self.text = ""
        self.counts = Counter[str]()
        """The occurrence count of each n-gram of `text`. No count is zero."""

    @property
    def has_repeats(self) -> bool:
        return len(self.counts) < len(self.text) - DISTINCTIVE_LENGTH + 1

    def update_text(self, text: str) -> None:
        previous_text, self.text = self.text, text
        prefix_length = (
            len(previous_text) if text.startswith(previous_text) else count_common_prefix(previous_text, text)
        )
        start_offset = max(0, prefix_length - DISTINCTIVE_LENGTH + 1)
        for ngram in _list_ngrams(previous_text[start_offset:]):
            if (remaining_count := self.counts.pop(ngram) - 1) > 0:
                self.counts[ngram] = remaining_count
        self.counts.update(_list_ngrams(text[start_offset:]))


def _list_ngrams(text: str) -> list[str]:
    return [
        text[start_offset : start_offset + DISTINCTIVE_LENGTH]
        for start_offset in range(len(text) - DISTINCTIVE_LENGTH + 1)
    ]
