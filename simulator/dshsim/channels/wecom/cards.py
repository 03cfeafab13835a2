"""Validation and rendering of template cards."""

import re

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button
from dshsim.channels.wecom.frames import CardTextArea, TemplateCard
from dshsim.channels.wire.decoding import MalformedInputError, UnmodelledFeatureError

BUTTON_CARD_TYPE = "button_interaction"


def validate_card(channel: Channel, card: TemplateCard) -> None:
    """Raise `MalformedInputError` if `card` is invalid, or `UnmodelledFeatureError` if it is not modelled."""
    if card.card_type in ("vote_interaction", "multiple_interaction") or card.button_selection:
        raise UnmodelledFeatureError("cards with a vote or a drop-down list")
    if card.card_type not in ("text_notice", "news_notice", BUTTON_CARD_TYPE):
        raise MalformedInputError("invalid card_type")
    if len(card.task_id) > channel.get_limit("task_id_bytes") or not re.fullmatch(r"[\w@-]*", card.task_id, re.ASCII):
        raise MalformedInputError("invalid task_id")
    if card.card_type == BUTTON_CARD_TYPE:
        button_keys = [button.key for button in card.button_list]
        if not card.task_id:
            raise MalformedInputError("missing task_id")
        if not 0 < len(button_keys) <= channel.get_limit("buttons"):
            raise MalformedInputError("invalid size of button_list")
        if len(set(button_keys)) < len(button_keys) or any(
            len(button_key.encode()) > channel.get_limit("button_key_bytes") for button_key in button_keys
        ):
            raise MalformedInputError("invalid key in button_list")


def render_card_text(card: TemplateCard) -> str:
    text_areas = [
        card.source,
        card.main_title,
        card.emphasis_content,
        card.quote_area,
        card.image_text_area,
        CardTextArea(card.sub_title_text),
        *card.vertical_content_list,
        *card.horizontal_content_list,
        *card.jump_list,
    ]
    lines = [
        line
        for text_area in filter(None, text_areas)
        for line in (
            text_area.title,
            text_area.desc,
            text_area.quote_text,
            f"{text_area.keyname} {text_area.value}".strip(),
        )
    ]
    return "\n".join(filter(None, lines))


def get_card_buttons(card: TemplateCard) -> tuple[Button, ...]:
    return tuple(Button(button.text, button.key) for button in card.button_list if card.card_type == BUTTON_CARD_TYPE)
