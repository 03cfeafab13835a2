"""Parsing and length validation of the text in a Bot API call."""

import re

from dshsim.channels.limits import Limits
from dshsim.channels.markup.commonmark import Dialect
from dshsim.channels.telegram.entities import FormattedText, measure_utf8_size, normalize_text, render_entities
from dshsim.channels.telegram.errors import BadRequestError
from dshsim.channels.telegram.html import parse_html
from dshsim.channels.telegram.markdown import parse_markdown, parse_markdown_v2
from dshsim.channels.telegram.parameters import MethodParameters
from dshsim.channels.telegram.rich_messages import MARKDOWN, render_rich_message
from dshsim.channels.wire.decoding import Json

_PARSERS_BY_MODE = {"html": parse_html, "markdown": parse_markdown, "markdownv2": parse_markdown_v2}
_BLANK_TEXT_PATTERN = re.compile(r"[\s\u180e\u200b-\u200f\u2800\ufeff\ufffc]*")


def parse_text(
    params: MethodParameters, limits: Limits, *, too_long_message: str, allow_empty: bool = False
) -> tuple[str, Json]:
    """Return the displayed text of the `text` parameter in `params`, and the fields of the resulting message.

    `too_long_message` is the error description for a text that exceeds the `text_length` limit.
    """
    source_text, parse_mode = params.get_string("text"), params.get_string("parse_mode").lower()
    if not source_text and not allow_empty:
        raise BadRequestError("message text is empty")
    if measure_utf8_size(source_text) > limits["text_bytes"].value:
        raise BadRequestError("text is too long")
    if parse_mode in ("", "none"):
        formatted_text = normalize_text(FormattedText(source_text, _parse_entities(params)))
    elif parse_mode in _PARSERS_BY_MODE:
        formatted_text = normalize_text(_PARSERS_BY_MODE[parse_mode](source_text))
    else:
        raise BadRequestError("unsupported parse_mode")
    if not allow_empty and _BLANK_TEXT_PATTERN.fullmatch(formatted_text.text):
        raise BadRequestError("text must be non-empty")
    if len(formatted_text.text) > limits["text_length"].value:
        raise BadRequestError(too_long_message)
    return render_entities(formatted_text), formatted_text.fields


def parse_rich_text(
    params: MethodParameters, limits: Limits, dialect: Dialect = MARKDOWN, *, allow_empty: bool = False
) -> tuple[str, Json]:
    """Like `parse_text`, for the `rich_message` parameter. The resulting message holds the text as one paragraph."""
    text = render_rich_message(params.get_json("rich_message", error_label="rich message"), dialect)
    text = text.lstrip("\n").rstrip()
    measure_utf8_size(text)
    if not text and not allow_empty:
        raise BadRequestError("rich message must be non-empty")
    if len(text) > limits["rich_text_length"].value:
        raise BadRequestError("message is too long")
    return text, {"rich_message": {"blocks": [{"type": "paragraph", "text": text}]}}


def _parse_entities(params: MethodParameters) -> list[Json]:
    entities = params.get_json("entities")
    return [_parse_entity(entity, params) for entity in entities] if isinstance(entities, list) else []


def _parse_entity(entity: object, params: MethodParameters) -> Json:
    if not isinstance(entity, dict):
        raise BadRequestError("can't parse MessageEntity: expected an Object")
    for field_name in "offset", "length", "type":
        if field_name not in entity:
            raise BadRequestError(f"can't parse MessageEntity: Can't find field \"{field_name}\"")
    span_fields = {
        field_name: params.with_values(entity).get_integer(field_name) for field_name in ("offset", "length")
    }
    for field_name, field_value in span_fields.items():
        if field_value < 0:
            raise BadRequestError(f"receive an entity with incorrect {field_name} {field_value}")
    return entity | span_fields
