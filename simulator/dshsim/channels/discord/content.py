"""Validation and plain-text rendering of a Discord message's content, embeds and components."""

from collections.abc import Iterator, Mapping, Sized

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button
from dshsim.channels.discord.errors import build_api_error, build_invalid_form_error
from dshsim.channels.discord.markup import render_text
from dshsim.channels.markup import format_link
from dshsim.channels.wire.decoding import Json, convert_value

CONTENT_FIELDS = ("content", "embeds", "components")

_ROW_TYPE, _BUTTON_TYPE, _LINK_STYLE = 1, 2, 5


class _EmbedPart(msgspec.Struct):
    """An embed's author, field or footer."""

    name: str | None = None
    value: str | None = None
    text: str | None = None


class _Embed(msgspec.Struct):
    title: str | None = None
    url: str | None = None
    description: str | None = None
    author: _EmbedPart | None = None
    fields: list[_EmbedPart] | None = None
    footer: _EmbedPart | None = None

    def list_texts(self) -> list[str]:
        author, footer = self.author or _EmbedPart(), self.footer or _EmbedPart()
        return [text for text in (author.name, self.title, *self._list_body_texts(), footer.text) if text]

    def render_lines(self, names_by_id: Mapping[str, str]) -> list[str | None]:
        """Return the embed's lines as plain text. The author and the footer do not support Markdown."""
        title = self.title and format_link(render_text(self.title, names_by_id), self.url or "")
        body_lines = [render_text(text, names_by_id) for text in self._list_body_texts() if text]
        return [(self.author or _EmbedPart()).name, title, *body_lines, (self.footer or _EmbedPart()).text]

    def _list_body_texts(self) -> list[str | None]:
        return [self.description, *(text for field in self.fields or () for text in (field.name, field.value))]


class _Component(msgspec.Struct):
    type: int
    components: list[_Component] = []
    style: int = 0
    label: str | None = None
    custom_id: str | None = None
    url: str | None = None
    disabled: bool | None = None


class _MessageContent(msgspec.Struct):
    content: str | None = None
    embeds: list[_Embed] | None = None
    components: list[_Component] | None = None


def parse_content(channel: Channel, fields: Json, names_by_id: Mapping[str, str]) -> tuple[str, tuple[Button, ...]]:
    """Return the text and the buttons of a message with `fields`. Raise `ApiError` if `fields` are invalid."""
    content = convert_value(fields, _MessageContent)
    text, embeds, rows = content.content or "", content.embeds or [], content.components or []
    validate_length(channel, "content", text, "text_length")
    buttons = tuple(_iter_buttons(channel, rows))
    _validate_embeds(channel, embeds)
    if not (text.strip() or embeds or rows):
        raise build_api_error(50006)
    embed_lines = [line for embed in embeds for line in embed.render_lines(names_by_id)]
    return "\n".join(filter(None, [render_text(text.strip(), names_by_id), *embed_lines])), buttons


def validate_length(channel: Channel, field_path: str, field_value: Sized, limit_name: str) -> None:
    """Raise a form error for `field_path` if the length of `field_value` exceeds the limit `limit_name`."""
    if len(field_value) > channel.get_limit(limit_name):
        raise build_invalid_form_error(
            field_path, "BASE_TYPE_MAX_LENGTH", f"Must be {channel.get_limit(limit_name):g} or fewer in length."
        )


def _validate_embeds(channel: Channel, embeds: list[_Embed]) -> None:
    validate_length(channel, "embeds", embeds, "embeds")
    for embed_index, embed in enumerate(embeds):
        validate_length(
            channel, f"embeds.{embed_index}.description", embed.description or "", "embed_description_length"
        )
    embed_texts = [text for embed in embeds for text in embed.list_texts()]
    if sum(map(len, embed_texts)) > (max_length := channel.get_limit("embeds_length")):
        raise build_invalid_form_error(
            "embeds", "MAX_EMBED_SIZE_EXCEEDED", f"Embed size exceeds maximum size of {max_length:g}"
        )


def _iter_buttons(channel: Channel, rows: list[_Component]) -> Iterator[Button]:
    """Validate `rows` and yield their enabled buttons. A link button has no value, because it sends no event."""
    validate_length(channel, "components", rows, "rows")
    used_ids: set[str] = set()
    for row_index, row in enumerate(rows):
        field_path = f"components.{row_index}.components"
        _validate_component_type(channel, row, _ROW_TYPE, field_path)
        if not row.components:
            raise build_invalid_form_error(field_path, "BASE_TYPE_REQUIRED", "This field is required")
        validate_length(channel, field_path, row.components, "row_length")
        for button_index, button in enumerate(row.components):
            _validate_component_type(channel, button, _BUTTON_TYPE, f"{field_path}.{button_index}")
            validate_length(channel, f"{field_path}.{button_index}.label", button.label or "", "label_length")
            if button.style != _LINK_STYLE:
                _register_custom_id(channel, f"{field_path}.{button_index}.custom_id", button.custom_id, used_ids)
            if not button.disabled:
                yield Button(button.label or "", button.custom_id or "", button.url or "")


def _validate_component_type(channel: Channel, component: _Component, expected_type: int, field_path: str) -> None:
    if component.type > _BUTTON_TYPE:
        channel.halt_unmodelled(f"component of type {component.type}")
    if component.type != expected_type:
        raise build_invalid_form_error(
            field_path, "UNION_TYPE_CHOICES", f'Value of field "type" must be one of ({expected_type},).'
        )


def _register_custom_id(channel: Channel, field_path: str, custom_id: str | None, used_ids: set[str]) -> None:
    if not custom_id:
        raise build_invalid_form_error(field_path, "BUTTON_COMPONENT_CUSTOM_ID_REQUIRED", "A custom id is required")
    validate_length(channel, field_path, custom_id, "custom_id_length")
    if custom_id in used_ids:
        raise build_invalid_form_error(
            field_path, "COMPONENT_CUSTOM_ID_DUPLICATED", "Component custom id cannot be duplicated"
        )
    used_ids.add(custom_id)
