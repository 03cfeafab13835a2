"""Generation of random text that contains no seeded phrase by accident."""

import random
from collections.abc import Callable, Sequence

from dshsim.errors import UsageError
from dshsim.kernel.word_lists import list_words

_MAX_ATTEMPTS = 50


class SessionTextGenerator:
    """Generates English and Chinese text that contains none of `excluded_phrases`."""

    def __init__(self, excluded_phrases: Sequence[str]) -> None:
        self._excluded_phrases = [phrase.casefold() for phrase in excluded_phrases]

    def generate_project_name(self, rng: random.Random, project_index: int) -> str:
        """Return a random word from `rng`, which is Chinese for every third `project_index`."""
        return rng.choice(list_words("Chinese" if project_index % 3 == 1 else "English"))

    def generate_title(self, rng: random.Random) -> str:
        return self._generate_without_phrases(lambda: _generate_sentence(rng, 4).rstrip(". 。"))

    def generate_text(self, rng: random.Random, sentence_count: int) -> str:
        return "".join(
            self._generate_without_phrases(lambda: _generate_sentence(rng, 8)) for _ in range(sentence_count)
        ).rstrip()

    def embed_phrase(self, rng: random.Random, phrase: str, sentence_count: int) -> str:
        """Return `phrase` between two random texts of `sentence_count` sentences each.

        Spaces delimit the phrase, because DSH's index treats consecutive Chinese characters as one token.
        """
        return f"{self.generate_text(rng, sentence_count)} {phrase} {self.generate_text(rng, sentence_count)}"

    def _generate_without_phrases(self, generate_candidate: Callable[[], str]) -> str:
        for _ in range(_MAX_ATTEMPTS):
            text = generate_candidate()
            if not (matched_phrases := [phrase for phrase in self._excluded_phrases if phrase in text.casefold()]):
                return text
        raise UsageError(f'the seeded phrase "{matched_phrases[0]}" also occurs in generated text. Use a rarer phrase.')


def _generate_sentence(rng: random.Random, word_count: int) -> str:
    """Return a random sentence of `word_count` words, in Chinese with probability 2/3 and otherwise in English."""
    if rng.random() < 2 / 3:
        return "".join(rng.choices(list_words("Chinese"), k=word_count)) + "。"
    return " ".join(rng.choices(list_words("English"), k=word_count)).capitalize() + ". "
