"""Validation of Block Kit blocks, and extraction of their text and buttons."""

from collections.abc import Sized
from dataclasses import dataclass, field

from dshsim.channels.chat import Button
from dshsim.channels.limits import Limits
from dshsim.channels.markup import format_link
from dshsim.channels.slack.errors import build_api_error
from dshsim.channels.slack.markup import MarkupSyntax, MarkupText, decode_entities, escape_text
from dshsim.channels.wire.decoding import Json, MalformedInputError, UnmodelledFeatureError, parse_json

_UNMODELLED_BLOCK_TYPES = (
    "alert call card carousel container context_actions data_table data_visualization file input layout plan table "
    "task_card video"
)
_UNMODELLED_ELEMENT_SUFFIXES = ("_select", "picker", "checkboxes", "radio_buttons", "overflow", "workflow_button")


@dataclass
class MessageContent:
    """The text, blocks and buttons of a Slack message."""

    text: str = ""
    """The `text` argument, including markup. If `blocks` is not empty, it appears only in notifications."""
    syntax: MarkupSyntax = "mrkdwn"
    blocks: list[Json] = field(default_factory=list)
    lines: list[MarkupText] = field(default_factory=list)
    """The text of `blocks`, including markup."""
    actions: dict[Button, Json] = field(default_factory=dict)


class BlockParser:
    """A single-use parser for the blocks of one message."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._content = MessageContent()
        self._block_id = ""
        self._used_ids: set[tuple[str, ...]] = set()

    def parse_blocks(self, blocks: object) -> MessageContent:
        """Validate `blocks` and return their content. `blocks` is a list, or a JSON string in a form request."""
        try:
            blocks = parse_json(blocks) if isinstance(blocks, str) else blocks
        except MalformedInputError:
            raise build_api_error("invalid_blocks_format") from None
        if not isinstance(blocks, list):
            raise build_api_error("invalid_blocks_format")
        self._validate_length(blocks, "blocks", min_length=0)
        for block_index, block in enumerate(blocks):
            self._block_id = self._register_id(block, "block_id", f"auto{block_index}")
            self._content.lines += self._parse_block(block)
            self._content.blocks.append(block | {"block_id": self._block_id})
        return self._content

    def _parse_block(self, block: Json) -> list[MarkupText]:
        match block:
            case {"type": "section"} if "text" in block or "fields" in block:
                text_objects = [block["text"]] if "text" in block else []
                text_objects += self._parse_list(block["fields"], "section_fields") if "fields" in block else []
                if "accessory" in block:
                    self._parse_element(block["accessory"])
                return [self._parse_text(text, "section_length") for text in text_objects]
            case {"type": "header", "text": {"type": "plain_text"} as text}:
                return [self._parse_text(text, "header_length")]
            case {"type": "markdown", "text": str(text)}:
                self._validate_length(text, "markdown_length")
                return [MarkupText(text, "markdown")]
            case {"type": "context", "elements": elements}:
                elements = self._parse_list(elements, "context_elements")
                return [self._parse_text(element, "section_length") for element in elements if not _is_image(element)]
            case {"type": "actions", "elements": elements}:
                for element in self._parse_list(elements, "action_elements"):
                    self._parse_element(element)
                return []
            case {"type": "rich_text", "elements": list(elements)}:
                return [MarkupText(_render_rich_text(element).removesuffix("\n"), "tokens") for element in elements]
            case {"type": "image", "title": title}:
                return [self._parse_text(title, "section_length")]
            case {"type": "divider" | "image"}:
                return []
            case {"type": type_name} if type_name in _UNMODELLED_BLOCK_TYPES.split():
                raise UnmodelledFeatureError(f"{type_name} block")
        raise build_api_error("invalid_blocks", "a block has an unknown type, or lacks a field")

    def _parse_element(self, element: object) -> None:
        match element:
            case {"type": "button", "text": {"type": "plain_text"} as text} if isinstance(element, dict):
                self._parse_button(element, decode_entities(self._parse_text(text, "button_label_length").source))
            case {"type": str(type_name)} if type_name.endswith(_UNMODELLED_ELEMENT_SUFFIXES):
                raise UnmodelledFeatureError(f"{type_name} element")
            case _ if not _is_image(element):
                raise build_api_error("invalid_blocks", "an element has an unknown type, or lacks a field")

    def _parse_button(self, button: Json, label: str) -> None:
        actions = self._content.actions
        action_id = self._register_id(button, "action_id", f"auto{len(actions)}", self._block_id)
        if "value" in button:
            self._validate_length(_require_string(button["value"]), "button_value_length")
        id_fields = {"action_id": action_id, "block_id": self._block_id}
        button_value = f"{self._block_id}/{action_id}={button.get('value', '')}"
        actions[Button(label, button_value, str(button.get("url", "")))] = button | id_fields

    def _register_id(self, node: object, id_field_name: str, default_id: str, *scope_ids: str) -> str:
        if not isinstance(node, dict):
            raise build_api_error("invalid_blocks", "must provide an object")
        element_id = _require_string(node.get(id_field_name, default_id)) or default_id
        self._validate_length(element_id, "id_length")
        if (*scope_ids, element_id) in self._used_ids:
            raise build_api_error("invalid_blocks", f'`{id_field_name}` "{element_id}" already exists')
        self._used_ids.add((*scope_ids, element_id))
        return element_id

    def _parse_text(self, text_object: object, limit_name: str) -> MarkupText:
        match text_object:
            case {"type": "plain_text" | "mrkdwn" as type_name, "text": str(source)}:
                self._validate_length(source, limit_name)
                return MarkupText(source, "mrkdwn" if type_name == "mrkdwn" else "plain_text")
        raise build_api_error("invalid_blocks", "must provide a text object")

    def _parse_list(self, raw_list: object, limit_name: str) -> list[object]:
        if not isinstance(raw_list, list):
            raise build_api_error("invalid_blocks", "must provide an array")
        self._validate_length(raw_list, limit_name)
        return raw_list

    def _validate_length(self, sized_value: Sized, limit_name: str, min_length: int = 1) -> None:
        limit = self._limits[limit_name]
        if not min_length <= len(sized_value) <= limit.value:
            raise build_api_error(
                "invalid_blocks", f"must have {min_length} to {limit.value} {limit.unit}, not {len(sized_value)}"
            )


def _require_string(value: object) -> str:
    if not isinstance(value, str):
        raise build_api_error("invalid_blocks", "must provide a string")
    return value


def _is_image(element: object) -> bool:
    return isinstance(element, dict) and element.get("type") == "image"


def _render_rich_text(node: object) -> str:
    match node:
        case {"elements": list(children), "type": type_name}:
            return ("\n" if type_name == "rich_text_list" else "").join(map(_render_rich_text, children))
        case {"url": str(url), **other_fields}:
            return escape_text(format_link(str(other_fields.get("text", "")), url))
        case {"text": str(text)}:
            return escape_text(text)
        case {"user_id": str(user_id)}:
            return f"<@{user_id}>"
        case {"name": str(emoji_name)}:
            return f":{emoji_name}:"
    return ""
