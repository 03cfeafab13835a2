"""Matching of step text against phrase templates. Each regex is compiled lazily, after a substring pre-check."""

import functools
import re
import string
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from dshsim.errors import UsageError
from dshsim.steps.fields import ANY_FIELD, FIELDS, QUOTED_PATTERN, PhraseField
lazy from dshsim.steps.chinese import fields
lazy from dshsim.steps.chinese.fields import QUOTE_MARKS

StepFunction = Callable[..., None]

_WHITESPACE_PATTERN = r"\s*+"
_SEPARATOR_PATTERN = rf"{_WHITESPACE_PATTERN}[:：,，]?{_WHITESPACE_PATTERN}"
# Matches an optional trailing "时" and punctuation mark, as in "当小王发送请求时".
_SUFFIX_PATTERN = rf"{_WHITESPACE_PATTERN}时?[。．.,，;；!！]?"


def is_chinese(text: str) -> bool:
    return not text.isascii() and any("\u3400" <= character <= "\u9fff" for character in text)


class Phrase:
    """A phrase template bound to its step function."""

    def __init__(self, template: str, function: StepFunction, *, is_typed: bool = True) -> None:
        """Parse `template`, where `{number}` is short for `{number:number}` and a second number is `{name:number}`.

        A field with no type matches any text. If `is_typed` is false, a field's name implies no type, and values
        remain strings.
        """
        self.template, self.function, self._is_typed = template, function, is_typed
        self.is_chinese = is_chinese(template)
        try:
            self._template_parts = list(string.Formatter().parse(template))
        except ValueError as error:
            raise self._create_error(str(error)) from None
        self.literals = [template_part[0] for template_part in self._template_parts]
        literal_text = "\n".join(self.literals).lower()
        self.longest_literal: str = max(
            re.findall(r"\w+", literal_text) if self.is_chinese else literal_text.split("\n"), key=len, default=""
        )

    @functools.cached_property
    def fields(self) -> dict[str, PhraseField]:
        field_types = _get_chinese_fields() if self.is_chinese else FIELDS
        fields_by_name = {}
        for _, field_name, type_name, _ in self._template_parts:
            if type_name and type_name not in field_types:
                raise self._create_error(f'there is no field "{type_name}". Choose from: {", ".join(field_types)}')
            if field_name is not None and not field_name.isidentifier():
                raise self._create_error(f'field name "{field_name}" must be an identifier, as in {{name}}')
            if field_name:
                fields_by_name[field_name] = (
                    field_types.get(type_name or field_name, ANY_FIELD) if type_name or self._is_typed else ANY_FIELD
                )
        return fields_by_name

    def validate(self) -> Self:
        """Raise `UsageError` for an invalid field now, rather than at the first match."""
        _ = self.fields
        return self

    def match(self, text: str) -> dict[str, object] | None:
        """Return the field values in `text` by name, or None if `text` does not match."""
        match = self._pattern.fullmatch(text if self.is_chinese else _normalize_punctuation(text))
        if not match:
            return None
        return {
            name: field.parse(match[name]) if self._is_typed else match[name] for name, field in self.fields.items()
        }

    def render(self, values: Mapping[str, str]) -> str:
        """Return the template with `values` substituted for its fields."""
        return "".join(literal + (values[name] if name else "") for literal, name in self._segments)

    @functools.cached_property
    def _segments(self) -> list[tuple[str, str | None]]:
        """Pairs of a literal and the following field's name. A Chinese text field includes its quotes."""
        literals, field_names = list(self.literals), [template_part[1] for template_part in self._template_parts]
        for segment_index, field_name in enumerate(field_names):
            if field_name and self.is_chinese and self.fields[field_name] is _get_chinese_fields()["text"]:
                literals[segment_index] = literals[segment_index].rstrip('“"「')
                literals[segment_index + 1 : segment_index + 2] = [
                    literal.lstrip('”"」') for literal in literals[segment_index + 1 : segment_index + 2]
                ]
        return list(zip(literals, field_names, strict=True))

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        pattern, seen_field_names, field_name = _SEPARATOR_PATTERN if self.is_chinese else "", set(), None
        for literal, field_name in self._segments:
            pattern += _build_chinese_literal_pattern(literal) if self.is_chinese else re.escape(literal)
            if field_name:
                field = self.fields[field_name]
                if self.is_chinese and field is not ANY_FIELD:
                    pattern += _SEPARATOR_PATTERN
                pattern += (
                    f"(?P={field_name})" if field_name in seen_field_names else f"(?P<{field_name}>{field.pattern})"
                )
                seen_field_names.add(field_name)
        if self.is_chinese and not (field_name and self.fields[field_name] is ANY_FIELD):
            pattern += _SUFFIX_PATTERN
        return re.compile(pattern, re.IGNORECASE | re.DOTALL)

    def _create_error(self, reason: str) -> UsageError:
        return UsageError(f'"{self.template}" is not a valid phrase: {reason}')


def find_first_match(phrases: Iterable[Phrase], text: str) -> StepFunction | None:
    """Return the function of the first of `phrases` that matches `text`, with its fields bound, or None."""
    normalized_text = _normalize_punctuation(text).lower()
    for phrase in phrases:
        if (phrase.longest_literal in normalized_text) and (field_values := phrase.match(text)) is not None:
            return functools.partial(phrase.function, **field_values)
    return None


def _get_chinese_fields() -> Mapping[str, PhraseField]:
    return fields.FIELDS


def _build_chinese_literal_pattern(literal: str) -> str:
    """Return a regex for `literal` in which spaces and commas are optional and any quote mark matches."""
    punctuation_patterns = dict.fromkeys(QUOTE_MARKS, f"[{QUOTE_MARKS}]") | dict.fromkeys(
        "，,：:、", f"{_WHITESPACE_PATTERN}[，,：:、]?{_WHITESPACE_PATTERN}"
    )
    pattern = "".join(
        punctuation_patterns.get(character) or (_WHITESPACE_PATTERN if character.isspace() else re.escape(character))
        for character in literal
    )
    # Whitespace inside quotes belongs to the field's value.
    return (
        _WHITESPACE_PATTERN * (literal[:1] not in QUOTE_MARKS)
        + pattern
        + _WHITESPACE_PATTERN * (literal[-1:] not in QUOTE_MARKS)
    )


def _normalize_punctuation(text: str) -> str:
    """Normalize the curly quotes and Unicode spaces that editors and input methods insert, outside straight quotes."""
    if text.isascii():
        return text
    if '"' not in text:
        text = text.replace("“", '"').replace("”", '"')
    text = re.sub(f'("{QUOTED_PATTERN}")| *[\u00a0\u202f\u3000]+ *', lambda match: match[1] or " ", text)
    return re.sub(r'^([^"]*)’s ', r"\1's ", text)
