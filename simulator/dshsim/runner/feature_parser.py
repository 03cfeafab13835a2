"""Parses a feature file for pytest-bdd, accepting the full-width punctuation of Chinese input methods."""

import functools
import re
import unicodedata
from pathlib import Path

import pytest_bdd.feature
from gherkin.errors import CompositeParserException
from gherkin.parser import Parser
from pytest_bdd import gherkin_parser as gherkin
from pytest_bdd.exceptions import GherkinParseError
from pytest_bdd.parser import Feature, FeatureParser

from dshsim.errors import UsageError

CHINESE_LANGUAGE_CODE = "zh-CN"
MISSING_LANGUAGE_MESSAGE = (
    f'Chinese keywords need the first line "# language: {CHINESE_LANGUAGE_CODE}", and then all keywords are Chinese.'
)

_CHINESE_KEYWORD_LIST = "功能, 背景, 规则, 场景, 场景大纲, 例子, 假如, 当, 那么, 而且 and 但是"
_LINE_START_PATTERN = r"(?m)^[^\S\n]*+"
_FIRST_CONTENT_PATTERN = _LINE_START_PATTERN + r"[^#＃\s]"
_LANGUAGE_LINE_PATTERN = _LINE_START_PATTERN + r"(?i:[#＃] *+language *+[:：] *+zh(?:[-_](?:cn|hans))?)[^\S\n]*+$"


@functools.cache
def parse_feature(path: Path, text: str) -> tuple[gherkin.Feature, Feature]:
    """Parse `text`, the content of `path`, and return its Gherkin syntax tree and its pytest-bdd feature."""
    first_content_match = re.search(_FIRST_CONTENT_PATTERN, text)
    if not first_content_match:
        raise UsageError(f'{path}: the file is empty. Begin it with "Feature:".')
    header_text, is_chinese = re.subn(
        _LANGUAGE_LINE_PATTERN, f"# language: {CHINESE_LANGUAGE_CODE}", text[: first_content_match.start()]
    )
    if is_chinese:
        text = _normalize_punctuation(header_text + text[first_content_match.start() :])
    # Text pasted from a web page or a chat often has a no-break space after the keyword.
    text = re.sub(_LINE_START_PATTERN + "(Given|When|Then|And|But|[*])[\u00a0\u202f\u3000]", r"\1 ", text)
    parser = _TextFeatureParser(path, text)
    try:
        feature = parser.parse()
    except GherkinParseError as error:
        reason = f"not valid Gherkin: {error.message}"
        if "\x1b[" in text:
            reason += "\nThe file contains a terminal's colour codes. Remove them."
        elif is_chinese:
            reason += f"\nWith its language line, this file's keywords are {_CHINESE_KEYWORD_LIST}."
        elif re.match(r"\s*(?:功能|场景|剧本|背景|例子|假[如设定]|当|那么|[而并]且|同时|但是)", error.line_content):
            reason = MISSING_LANGUAGE_MESSAGE
        raise UsageError(f"{path}:{error.line}: {reason}\n{error.line_content}") from None
    # Fill pytest-bdd's cache, so that it does not parse the file again.
    pytest_bdd.feature.features[parser.abs_filename] = feature
    return parser.document.feature, feature


class _TextFeatureParser(FeatureParser):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__(str(path.parent), path.name)
        self._text = text

    def _parse_feature_file(self) -> gherkin.GherkinDocument:
        try:
            self.document = gherkin.GherkinDocument.from_dict(Parser().parse(self._text))
        except CompositeParserException as error:
            first_error = error.errors[0]
            line_number = first_error.location["line"]
            error_location = (
                line_number,
                "".join(self._text.split("\n")[line_number - 1 : line_number]),
                self.abs_filename,
            )
            gherkin.handle_gherkin_parser_error(str(first_error), *error_location)
            raise GherkinParseError(str(first_error), *error_location) from None
        return self.document


def _normalize_punctuation(text: str) -> str:
    """Convert the full-width punctuation of the Gherkin syntax in `text` to ASCII. Step texts are not changed."""
    text = re.sub(_LINE_START_PATTERN + r"(功能|背景|规则|(?:场景|剧本)(?:大纲)?|例子)[^\S\n]*+[:：]", r"\1:", text)
    text = re.sub(
        _LINE_START_PATTERN + "(?:＃|[@＠].*)", lambda line_match: unicodedata.normalize("NFKC", line_match[0]), text
    )
    return re.sub(_LINE_START_PATTERN + "｜.*", lambda row_match: row_match[0].replace("｜", "|"), text)
