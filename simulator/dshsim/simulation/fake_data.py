"""Seeded names and prose, generated from Faker's word lists."""

import functools
import random
import re
from collections.abc import Callable, Sequence

from dshsim.channels.chat import Person
from dshsim.kernel.word_lists import RESERVED_WORDS, Language, compile_word_pattern, list_names, list_words
from dshsim.profile.schema import WordsSection

_MAX_GENERATION_ATTEMPTS = 30
_TEMPLATE_TAG_PATTERN = re.compile(r"\{[{%#].*?[}%#]\}")
_IDENTIFIER_WORD_INDEX = 4
_EMOJI_CHARACTERS = [chr(code_point) for code_point in range(0x1F600, 0x1F650)]


class FakeDataGenerator:
    """A seeded generator whose output avoids the commands, answers and status patterns in `profile_words`."""

    def __init__(self, seed: str, profile_words: WordsSection | None = None) -> None:
        self._rng = random.Random(seed)
        self._seed = seed
        self._profile_words = profile_words or WordsSection()

    def generate_person(self, name: str) -> Person:
        """Return a `Person` for `name`, with a display name that is Chinese or English with equal probability."""
        rng = random.Random(f"{self._seed}:{name.casefold()}")
        language: Language = rng.choice(("English", "Chinese"))

        def generate_name() -> str:
            given_name, surname = map(rng.choice, list_names(language))
            return f"{given_name} {surname}" if language == "English" else surname + given_name

        return Person(name, self._generate_unreserved_text(generate_name))

    def generate_text(self, language: Language = "English", *, length: int = 40) -> str:
        """Return at least `length` characters of plain text in `language`. The first sentence has an identifier."""
        sentences: list[str] = []
        while length > 0:
            sentences.append(self.generate_sentence(language, "" if sentences else self.generate_identifier()))
            length -= len(sentences[-1])
        return (" " if language == "English" else "").join(sentences)

    def interleave_emoji(self, text: str) -> str:
        """Insert an emoji after each character of `text`. All are above U+FFFF, to expose split surrogate pairs."""
        return "".join(map(str.__add__, text, self._rng.choices(_EMOJI_CHARACTERS, k=len(text)), strict=False))

    def generate_sentence(self, language: Language = "English", identifier: str = "") -> str:
        """Return a sentence of 5 to 11 words in `language`, with `identifier` inserted after the fourth word."""

        def generate_candidate() -> str:
            words = self._rng.choices(list_words(language), k=self._rng.randint(5, 11))
            if language == "Chinese":
                return "".join([*words[:_IDENTIFIER_WORD_INDEX], identifier, *words[_IDENTIFIER_WORD_INDEX:], "。"])
            words[_IDENTIFIER_WORD_INDEX:_IDENTIFIER_WORD_INDEX] = filter(None, [identifier])
            return " ".join([words[0].capitalize(), *words[1:]]) + "."

        return self._generate_unreserved_text(generate_candidate)

    def generate_phrase(self, word_count: int, language: Language = "English") -> str:
        separator = " " if language == "English" else ""
        return self._generate_unreserved_text(
            lambda: separator.join(self._rng.choices(list_words(language), k=word_count))
        )

    def generate_identifier(self) -> str:
        """Return a camelCase identifier, which no Markdown dialect parses as markup."""
        first_word, second_word = self.generate_phrase(2).split()
        return first_word + second_word.capitalize()

    def _generate_unreserved_text(self, generate_candidate: Callable[[], str]) -> str:
        """Call `generate_candidate` until its result has no reserved word, at most `_MAX_GENERATION_ATTEMPTS` times.

        The whole text is checked, because two adjacent Chinese words can form a reserved word.
        """
        reserved_patterns = _compile_reserved_patterns(self._profile_words)
        for _ in range(_MAX_GENERATION_ATTEMPTS):
            text = generate_candidate()
            if not any(pattern.search(text) for pattern in reserved_patterns):
                break
        return text


@functools.cache
def _compile_reserved_patterns(profile_words: WordsSection) -> Sequence[re.Pattern[str]]:
    command_templates = (
        profile_words.approve,
        profile_words.reject,
        profile_words.approve_button,
        profile_words.reject_button,
        profile_words.cancel,
        profile_words.steer,
    )
    command_words = re.findall(
        r"\w+",
        _TEMPLATE_TAG_PATTERN.sub(
            " ", " ".join((*command_templates, profile_words.choose, profile_words.choose_several))
        ),
    )
    status_patterns = map(re.compile, (profile_words.failure, profile_words.progress, profile_words.unknown_outcome))
    return [
        compile_word_pattern({*RESERVED_WORDS, *command_words}),
        # A pattern such as "." matches any text, so it cannot be avoided.
        *(pattern for pattern in status_patterns if not pattern.search("x")),
    ]
