"""Suggestion of the known phrases most similar to an unknown step.

Edit distance is unsuitable, because quoted text may dominate a step. Phrases are compared by the cosine similarity of
their terms (word stems, value types and negation), weighted by inverse document frequency.
"""

import difflib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dshsim.steps.chinese.fields import HAN_RANGE
from dshsim.steps.phrases import Phrase

_MAX_SUGGESTION_COUNT = 3
_MIN_SIMILARITY = 0.15
_MAX_TEXT_LENGTH = 2000
_PATTERNS_BY_TOKEN_TYPE = {
    "TEXT": r"""["“「『‘][^"”」』’]*["”」』’]|(?<!\w)'[^']*'|\{.*\}""",
    "TIME": r"\d[\d.]*\s*(?:(?:s|ms|secs?|seconds?|m|mins?|minutes?|h|hours?)\b|毫?秒钟?|分钟?|个?小时)",
    "NUMBER": r"(?<![a-z])\d[\d,.]*\s*万?",
    "NOT": r"n['’]t\b|\b(?:not|no|never|cannot)\b|没有?|[不未]",
}
# Maps a word of the built-in phrases to a pattern for its common synonyms.
_SYNONYM_PATTERNS_BY_WORD = {
    "pass": r"\b(?:wait(?: for)?(?= \d)|later|elapse[sd]?)\b",
    "choose": r"\b(?:pick|select)s?\b",
    "过了": r"等待?(?=\s*\d)",
    "智能体": r"(?:agent|代理|助手)(?=\s*[将会])",
    "回合": "轮次",
    "接续": "交接",
}


class PhraseSuggester:
    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._phrase_terms = [
            (phrase, _extract_terms(text)) for phrase in phrases for text in _iter_sample_texts(phrase)
        ]
        phrase_counts = Counter(
            term for _, term in {(phrase, term) for phrase, terms in self._phrase_terms for term in terms}
        )
        self._term_weights = {
            term: math.log(1 + len(phrases) / phrase_count) for term, phrase_count in phrase_counts.items()
        }
        self._english_terms = [term for term in phrase_counts if term.isascii() and term.islower()]

    def find_nearest(self, text: str) -> list[Phrase]:
        """Return the phrases most similar to `text`, best first, all in the language of the best match."""
        query_terms = set(filter(None, map(self._find_known_term, _extract_terms(text[:_MAX_TEXT_LENGTH]))))
        scored_phrases = [
            (self._compute_similarity(query_terms, phrase_terms), phrase)
            for phrase, phrase_terms in self._phrase_terms
            if query_terms & phrase_terms - _PATTERNS_BY_TOKEN_TYPE.keys()
        ]
        scored_phrases.sort(key=lambda scored_phrase: -scored_phrase[0])
        candidate_phrases = [
            phrase
            for similarity, phrase in scored_phrases
            if similarity >= max(_MIN_SIMILARITY, scored_phrases[0][0] / 2)
        ]
        return list(
            {
                phrase.template: phrase
                for phrase in candidate_phrases
                if phrase.is_chinese == candidate_phrases[0].is_chinese
            }.values()
        )[:_MAX_SUGGESTION_COUNT]

    def _find_known_term(self, term: str) -> str | None:
        if term in self._term_weights:
            return term
        return next(iter(difflib.get_close_matches(term, self._english_terms, n=1, cutoff=0.8)), None)

    def _compute_similarity(self, query_terms: set[str], phrase_terms: set[str]) -> float:
        shared_weight, *total_weights = (
            math.fsum(self._term_weights[term] for term in terms)
            for terms in (query_terms & phrase_terms, query_terms, phrase_terms)
        )
        return shared_weight / math.sqrt(math.prod(total_weights))


def _iter_sample_texts(phrase: Phrase) -> Iterator[str]:
    """Yield `phrase` rendered with each combination of its choice fields, omitting user names."""
    values_per_field = [
        field.examples if field.is_choice else [re.sub("Ann|Bo|小王", " ", "".join(field.examples[:1])) or " "]
        for field in phrase.fields.values()
    ]
    for field_values in itertools.product(*values_per_field):
        yield phrase.render(dict(zip(phrase.fields, field_values, strict=True)))


def _extract_terms(text: str) -> set[str]:
    """Return the value types, negation and word stems in `text`, and its Chinese characters and bigrams."""
    text, terms = text.lower(), set()
    for word, synonym_pattern in _SYNONYM_PATTERNS_BY_WORD.items():
        text = re.sub(synonym_pattern, word, text)
    for token_type, pattern in _PATTERNS_BY_TOKEN_TYPE.items():
        text, match_count = re.subn(pattern, " ", text)
        if match_count:
            terms.add(token_type)
    terms |= {re.sub(r"(?<=...)(?:ing|ed|es|e|s)$", "", word) for word in re.findall("[a-z]+", text.replace("-", ""))}
    return terms | {*re.findall(f"[{HAN_RANGE}]", text), *re.findall(f"(?=([{HAN_RANGE}]{{2}}))", text)}
