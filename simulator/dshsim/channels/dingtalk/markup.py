"""Rendering of DingTalk's Markdown and cards to plain text."""

from collections.abc import Mapping
from dataclasses import replace

from dshsim.channels.dingtalk.errors import CamelCaseBody
from dshsim.channels.markup.commonmark import Dialect, render_markdown
from dshsim.channels.wire.decoding import MalformedInputError, decode_json

_AI_CARD_VARIABLES = ("msgTitle", "msgContent", "staticMsgContent")
VARIABLES_BY_TEMPLATE = {
    "382e4302-551d-4880-bf29-a30acfab2e71.schema": _AI_CARD_VARIABLES,
    "02fcf2f4-5e02-4a85-b672-46d1f715543e.schema": _AI_CARD_VARIABLES,
    "589420e2-c1e2-46ef-a5ed-b8728e654da9.schema": ("title", "markdown"),
    "1366a1eb-bc54-4859-ac88-517c56a9acb1.schema": ("title", "markdown", "tips"),
}
"""The names of the variables that each public template displays as text, by template id."""

MARKDOWN_DIALECT = Dialect(tags=frozenset({"a", "br", "font"}))
_AI_CARD_DIALECT = replace(MARKDOWN_DIALECT, soft_break=" ")


class CardLayout(CamelCaseBody):
    order: list[str] | None = None
    """The names of the variables that an AI card displays, in display order."""
    msg_buttons: list[object] | None = None


def parse_layout(variables: Mapping[str, str]) -> CardLayout:
    try:
        return decode_json(variables.get("sys_full_json_obj", "{}"), CardLayout)
    except MalformedInputError:
        return CardLayout()


def render_card(template_id: str, variables: Mapping[str, str]) -> str:
    visible_names = list(VARIABLES_BY_TEMPLATE[template_id])
    if VARIABLES_BY_TEMPLATE[template_id] is _AI_CARD_VARIABLES and (display_order := parse_layout(variables).order):
        visible_names = [
            variable_name for variable_name in dict.fromkeys(display_order) if variable_name in visible_names
        ]
    dialect = _AI_CARD_DIALECT if VARIABLES_BY_TEMPLATE[template_id] is _AI_CARD_VARIABLES else MARKDOWN_DIALECT
    return "\n".join(
        render_markdown(variables[variable_name], dialect)
        for variable_name in visible_names
        if variables.get(variable_name)
    )
