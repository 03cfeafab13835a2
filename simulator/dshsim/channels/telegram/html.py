"""The parser for `parse_mode=HTML`. Telegram is much stricter than a browser, so no HTML library is suitable."""

import re
import sys

from dshsim.channels.telegram.entities import FormattedText
from dshsim.channels.telegram.errors import InvalidMarkupError
from dshsim.channels.telegram.markup import FormattedTextBuilder
from dshsim.channels.wire.decoding import Json

_ENTITY_TYPES_BY_TAG = {
    "a": "text_link",
    "b": "bold",
    "strong": "bold",
    "i": "italic",
    "em": "italic",
    "s": "strikethrough",
    "strike": "strikethrough",
    "del": "strikethrough",
    "u": "underline",
    "ins": "underline",
    "span": "spoiler",
    "tg-spoiler": "spoiler",
    "tg-emoji": "custom_emoji",
    "tg-time": "date_time",
    "pre": "pre",
    "code": "code",
    "blockquote": "blockquote",
}
_NAMED_CHARACTERS = {"lt": "<", "gt": ">", "amp": "&", "quot": '"'}

_CHARACTER_REFERENCE_PATTERN = re.compile(
    r"&(?:(lt|gt|amp|quot)(?![A-Za-z])|#([0-9]{1,7})(?![0-9])|#x([0-9A-Fa-f]{1,6})(?![0-9A-Fa-f]));?"
)
_TEXT_PATTERN = re.compile("[^<]+")
_TAG_PATTERN = re.compile(r"<(/?)([^\s>]*)\s*", re.ASCII)
_ATTRIBUTE_PATTERN = re.compile(
    r"""(?P<name>[^\s=>/"']*)\s*(?:=\s*(?:"(?P<double>[^"]*)"?|'(?P<single>[^']*)'?|(?P<bare>[A-Za-z0-9.-]*)))?\s*""",
    re.ASCII,
)


def parse_html(source: str) -> FormattedText:
    """Parse `source` into text and entities. Raise `InvalidMarkupError` if it is invalid."""
    builder, source_index = FormattedTextBuilder(source), 0
    while source_index < len(source):
        if text_match := _TEXT_PATTERN.match(source, source_index):
            builder.append_text(unescape_html(text_match[0]))
            source_index = text_match.end()
        elif tag_match := _TAG_PATTERN.match(source, source_index):
            source_index = _parse_end_tag(builder, tag_match) if tag_match[1] else _parse_start_tag(builder, tag_match)
    if builder.open_entities:
        raise InvalidMarkupError(f'Can\'t find end tag corresponding to start tag "{builder.open_entities[-1].name}"')
    return builder.build_formatted_text()


def unescape_html(text: str) -> str:
    """Decode the character references in `text`.

    Only four named references are supported; any other `&` is literal. Numeric references may form a surrogate pair.
    """
    try:
        return (
            _CHARACTER_REFERENCE_PATTERN.sub(_decode_reference, text)
            .encode("utf-16-le", "surrogatepass")
            .decode("utf-16-le")
        )
    except UnicodeDecodeError:
        raise InvalidMarkupError(
            "Text contains invalid Unicode characters after decoding HTML entities, "
            "check for unmatched surrogate code units"
        ) from None


def _decode_reference(reference_match: re.Match[str]) -> str:
    character_name, decimal_digits, hex_digits = reference_match.groups()
    if character_name:
        return _NAMED_CHARACTERS[character_name]
    code_point = int(decimal_digits) if decimal_digits else int(hex_digits, 16)
    return chr(code_point) if 0 < code_point < sys.maxunicode else reference_match[0]


def _parse_start_tag(builder: FormattedTextBuilder, tag_match: re.Match[str]) -> int:
    tag_name, tag_start_index = tag_match[2].lower(), tag_match.start()
    if tag_match.end(2) == len(builder.source):
        raise InvalidMarkupError(f"Unclosed start tag {builder.format_offset(tag_start_index)}")
    if tag_name not in _ENTITY_TYPES_BY_TAG:
        raise InvalidMarkupError(f'Unsupported start tag "{tag_name}" {builder.format_offset(tag_start_index)}')
    attributes: dict[str, str] = {}
    source_index = tag_match.end()
    while not builder.source.startswith(">", source_index) and (
        attribute_match := _ATTRIBUTE_PATTERN.match(builder.source, source_index)
    ):
        source_index = attribute_match.end()
        if not attribute_match["name"]:
            raise InvalidMarkupError(
                f'Empty attribute name in the tag "{tag_name}" {builder.format_offset(tag_start_index)}'
            )
        if source_index == len(builder.source):
            raise InvalidMarkupError(f"Unclosed start tag {builder.format_offset(tag_start_index)}")
        if attribute_match.end("bare") == source_index and builder.source[source_index] != ">":
            raise InvalidMarkupError(
                f"Unexpected end of name token {builder.format_offset(attribute_match.start('bare'))}"
            )
        quoted_value = attribute_match["double"] or attribute_match["single"]
        attributes[attribute_match["name"]] = (
            unescape_html(quoted_value) if quoted_value else (attribute_match["bare"] or "").lower()
        )
    if tag_name == "span" and attributes.get("class") != "tg-spoiler":
        raise InvalidMarkupError(f'Tag "span" must have class "tg-spoiler" {builder.format_offset(tag_start_index)}')
    builder.open_entity(
        tag_name,
        tag_start_index,
        {"type": _ENTITY_TYPES_BY_TAG[tag_name]} | _build_entity_fields(tag_name, attributes, builder),
    )
    return source_index + 1


def _build_entity_fields(tag_name: str, attributes: dict[str, str], builder: FormattedTextBuilder) -> Json:
    """Return the entity fields for the `attributes` of a `tag_name` tag."""
    match tag_name, attributes:
        case "a", {"href": url}:
            return {"url": url}
        case "blockquote", {"expandable": _}:
            return {"type": "expandable_blockquote"}
        case "code", {"class": class_name} if (
            class_name.startswith("language-") and builder.open_entities and builder.open_entities[-1].name == "pre"
        ):
            return {"type": "pre", "language": class_name.removeprefix("language-")}
        case "tg-time", {"unix": unix_seconds} if re.fullmatch("[0-9]{1,10}", unix_seconds):
            return {"unix_time": int(unix_seconds)}
        case "tg-emoji", {"emoji-id": emoji_id} if emoji_id.isdecimal():
            return {"custom_emoji_id": emoji_id}
        case "tg-emoji", _:
            raise InvalidMarkupError("Invalid custom emoji identifier specified")
    return {}


def _parse_end_tag(builder: FormattedTextBuilder, tag_match: re.Match[str]) -> int:
    tag_name, tag_start_index = tag_match[2].lower(), tag_match.start()
    if not builder.open_entities:
        raise InvalidMarkupError(f"Unexpected end tag {builder.format_offset(tag_start_index)}")
    if not builder.source.startswith(">", tag_match.end()):
        raise InvalidMarkupError(f"Unclosed end tag {builder.format_offset(tag_start_index)}")
    open_entity = builder.open_entities[-1]
    if tag_name not in ("", open_entity.name):
        raise InvalidMarkupError(
            f"Unmatched end tag {builder.format_offset(tag_start_index)}, "
            f'expected "</{open_entity.name}>", found "</{tag_name}>"'
        )
    if open_entity.name == "pre" and builder.entities and open_entity.entity.items() <= builder.entities[-1].items():
        # The nested <code class="language-…"> has already produced the entity for this block.
        builder.open_entities.pop()
    else:
        builder.close_entity()
    return tag_match.end() + 1
