"""The parsers for `parse_mode=MarkdownV2` and `parse_mode=Markdown`."""

import re
from typing import NoReturn

from dshsim.channels.telegram.entities import FormattedText
from dshsim.channels.telegram.errors import InvalidMarkupError
from dshsim.channels.telegram.markup import FormattedTextBuilder
from dshsim.channels.wire.decoding import Json

_FENCE_PATTERN = r"```(?:(?P<language>[^\s`]++)(?=\s))?(?:\r\n|\n\r|[\r\n])?"

_ESCAPE_PATTERN = re.compile(r"\\([\x01-\x7e])")
_PLAIN_TEXT_PATTERN = re.compile(r"(?:\\[\x01-\x7e]?|[^\\_*\[\]()~`>#+\-=|{}.!\n]+)++")
_CODE_PATTERN = re.compile(r"(?:\\[\x01-\x7e]?|[^\\`]+)++")
_LINK_TARGET_PATTERN = re.compile(r"\(((?:\\[\x01-\x7e]?|[^\\)]+)*+)(\))?")
_OPENING_DELIMITER_PATTERN = re.compile(rf"{_FENCE_PATTERN}|__|\|\||!\[|[_*~\[`]")
_EMOJI_OR_TIME_URL_PATTERN = re.compile(
    r"tg://(?:emoji/?\?(?:[^#]*&)?id=(?P<emoji>[0-9]+)|time/?\?(?:[^#]*&)?unix=(?P<time>[0-9]{1,10}))", re.IGNORECASE
)
# Maps each opening delimiter to its name in error messages and its entity type.
_STYLES_BY_DELIMITER = {
    "*": ("Bold", "bold"),
    "_": ("Italic", "italic"),
    "__": ("Underline", "underline"),
    "~": ("Strikethrough", "strikethrough"),
    "||": ("Spoiler", "spoiler"),
    "[": ("TextUrl", "text_link"),
    "![": ("CustomEmoji", "custom_emoji"),
    "`": ("Code", "code"),
    "```": ("Pre", "pre"),
}
_CLOSING_DELIMITER_BY_TYPE = {
    entity_type: "]" if "[" in opening_delimiter else opening_delimiter
    for opening_delimiter, (_, entity_type) in _STYLES_BY_DELIMITER.items()
}

# Legacy Markdown has no nesting, so one pattern matches a complete entity.
_LEGACY_TOKEN_PATTERN = re.compile(
    r"\\(?P<escaped>[_*`\[])|(?P<plain>\\|[^\\_*`\[]+)"
    r"|\*(?P<bold>[^*]*)\*|_(?P<italic>[^_]*)_"
    rf"|(?>{_FENCE_PATTERN})(?P<pre>.*?)```|`(?!``)(?P<code>[^`]*)`"
    r"|\[(?P<text_link>[^\]]*)\](?:\((?P<url>[^)]*)\)?)?",
    re.DOTALL,
)


def parse_markdown(source: str) -> FormattedText:
    """Parse the legacy Markdown `source` into text and entities. Raise `InvalidMarkupError` if it is invalid."""
    builder, source_index = FormattedTextBuilder(source), 0
    while source_index < len(source):
        token_match = _LEGACY_TOKEN_PATTERN.match(source, source_index)
        if token_match is None:
            raise InvalidMarkupError(f"Can't find end of the entity starting {builder.format_offset(source_index)}")
        matched_groups = {group_name: text for group_name, text in token_match.groupdict().items() if text is not None}
        entity_fields = {
            group_name: matched_groups.pop(group_name)
            for group_name in ("language", "url")
            if group_name in matched_groups
        }
        [(entity_type, text)] = matched_groups.items()
        if entity_type in ("escaped", "plain"):
            builder.append_text(text)
        else:
            builder.open_entity(entity_type, source_index, {"type": entity_type} | entity_fields)
            builder.append_text(text)
            builder.close_entity()
        source_index = token_match.end()
    return builder.build_formatted_text()


def parse_markdown_v2(source: str) -> FormattedText:
    """Parse the MarkdownV2 `source` into text and entities. Raise `InvalidMarkupError` if it is invalid."""
    builder, source_index = FormattedTextBuilder(source), 0
    is_at_line_start, is_in_quote = True, False
    while source_index < len(source):
        closing_delimiter = (
            _CLOSING_DELIMITER_BY_TYPE.get(builder.open_entities[-1].entity["type"], "")
            if builder.open_entities
            else ""
        )
        if text_match := (_CODE_PATTERN if closing_delimiter.startswith("`") else _PLAIN_TEXT_PATTERN).match(
            source, source_index
        ):
            builder.append_text(_ESCAPE_PATTERN.sub(r"\1", text_match[0]))
            if visible_text := text_match[0].rstrip("\r"):
                is_at_line_start = visible_text.endswith("\\\n")
            source_index = text_match.end()
        elif source[source_index] == "\n":
            builder.append_text("\n")
            if is_in_quote and not source.startswith(">", source_index + 1):
                _close_quote(builder, source_index)
                is_in_quote = False
            is_at_line_start, source_index = True, source_index + 1
        elif source[source_index] == ">" and is_at_line_start:
            if not is_in_quote:
                builder.open_entity("BlockQuote", source_index, {"type": "blockquote"})
            is_in_quote, source_index = True, source_index + 1
        elif _is_closing_delimiter(closing_delimiter, source, source_index):
            source_index = _close_entity(builder, source_index + len(closing_delimiter))
        else:
            source_index = _open_entity(builder, source_index)
    if is_in_quote:
        _close_quote(builder, source_index)
    if builder.open_entities:
        _raise_unclosed_entity(builder)
    return builder.build_formatted_text()


def _is_closing_delimiter(delimiter: str, source: str, source_index: int) -> bool:
    """Return whether `delimiter` closes an entity at `source_index`. In italics, `__` opens an underline."""
    if delimiter == "_" and source.startswith("__", source_index):
        return False
    return bool(delimiter) and source.startswith(delimiter, source_index)


def _open_entity(builder: FormattedTextBuilder, source_index: int) -> int:
    delimiter_match = _OPENING_DELIMITER_PATTERN.match(builder.source, source_index)
    if delimiter_match is None:
        raise InvalidMarkupError(
            f"Character '{builder.source[source_index]}' is reserved and must be escaped with the preceding '\\'"
        )
    entity_name, entity_type = _STYLES_BY_DELIMITER[delimiter_match[0][:3]]
    if language := delimiter_match["language"]:
        builder.open_entity("PreCode", source_index, {"type": entity_type, "language": language})
    else:
        builder.open_entity(entity_name, source_index, {"type": entity_type})
    return delimiter_match.end()


def _close_entity(builder: FormattedTextBuilder, source_index: int) -> int:
    """Close the innermost entity, consume an optional `(target)` at `source_index`, and return the next index."""
    entity_type, url = builder.open_entities[-1].entity["type"], None
    if builder.source[source_index - 1] == "]" and (
        target_match := _LINK_TARGET_PATTERN.match(builder.source, source_index)
    ):
        if not target_match[2]:
            raise InvalidMarkupError(f"Can't find end of a URL {builder.format_offset(source_index + 1)}")
        url, source_index = _ESCAPE_PATTERN.sub(r"\1", target_match[1]), target_match.end()
    if entity_type == "custom_emoji":
        builder.close_entity(**_parse_emoji_or_time_url(url))
    elif url:
        builder.close_entity(url=url)
    else:
        builder.close_entity()
    return source_index


def _parse_emoji_or_time_url(url: str | None) -> Json:
    if url is None:
        raise InvalidMarkupError("The entity must contain a tg://emoji or tg://time URL")
    url_match = _EMOJI_OR_TIME_URL_PATTERN.match(url)
    if url_match is None:
        raise InvalidMarkupError("Invalid tg://emoji or tg://time URL specified")
    if url_match["emoji"]:
        return {"custom_emoji_id": url_match["emoji"]}
    return {"type": "date_time", "unix_time": int(url_match["time"])}


def _close_quote(builder: FormattedTextBuilder, source_index: int) -> None:
    """Close the block quote that ends at `source_index`. It is expandable if its last line ends in `||`."""
    innermost_entity = builder.open_entities[-1]
    is_expandable = innermost_entity.name == "Spoiler" and builder.source[
        innermost_entity.source_index : source_index
    ] in (
        "||",
        "||\r",
    )
    if is_expandable:
        builder.open_entities.pop()
    if builder.open_entities[-1].name != "BlockQuote":
        _raise_unclosed_entity(builder)
    builder.close_entity(type="expandable_blockquote" if is_expandable else "blockquote")


def _raise_unclosed_entity(builder: FormattedTextBuilder) -> NoReturn:
    entity = builder.open_entities[-1]
    raise InvalidMarkupError(f"Can't find end of {entity.name} entity {builder.format_offset(entity.source_index)}")
