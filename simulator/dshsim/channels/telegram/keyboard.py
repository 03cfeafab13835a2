"""Parsing and validation of inline keyboards."""

from dshsim.channels.limits import Limits
from dshsim.channels.telegram.entities import measure_utf8_size
from dshsim.channels.telegram.errors import BadRequestError
from dshsim.channels.telegram.parameters import MethodParameters
from dshsim.channels.wire.decoding import Json

# A button's action is the first of these fields that it contains.
_BUTTON_ACTIONS = (
    "url",
    "callback_data",
    "callback_game",
    "pay",
    "switch_inline_query",
    "switch_inline_query_chosen_chat",
    "switch_inline_query_current_chat",
    "login_url",
    "web_app",
    "copy_text",
)


def parse_keyboard(params: MethodParameters, limits: Limits) -> Json:
    """Return the message's `reply_markup` field, or an empty dict if `params` contains no inline keyboard."""
    reply_markup = params.get_json("reply_markup", {}, error_label="reply keyboard markup")
    if not isinstance(reply_markup, dict):
        raise BadRequestError("object expected as reply markup")
    rows = reply_markup.get("inline_keyboard", [])
    if not isinstance(rows, list):
        raise BadRequestError('field "inline_keyboard" must be of type Array')
    if not all(isinstance(row, list) for row in rows):
        raise BadRequestError('field "inline_keyboard" of the InlineKeyboardMarkup must be an Array of Arrays')
    keyboard = [[_parse_button(button, limits) for button in row] for row in rows if row]
    return {"reply_markup": {"inline_keyboard": keyboard}} if keyboard else {}


def _parse_button(button: object, limits: Limits) -> Json:
    if not isinstance(button, dict):
        raise _build_button_error("InlineKeyboardButton must be an Object")
    if "text" not in button:
        raise _build_button_error('Can\'t find field "text"')
    label = _get_string_field(button, "text")
    action_field = next(
        (
            field_name
            for field_name in _BUTTON_ACTIONS
            if field_name in button and (button[field_name] != "" or "switch" in field_name)
        ),
        None,
    )
    if action_field is None:
        raise _build_button_error("Text buttons are unallowed in the inline keyboard")
    action_value = (
        _get_string_field(button, action_field) if action_field in ("url", "callback_data") else button[action_field]
    )
    if action_field == "callback_data" and measure_utf8_size(action_value) > limits["callback_data"].value:
        raise BadRequestError("BUTTON_DATA_INVALID")
    return {"text": label, action_field: action_value}


def _get_string_field(button: Json, field_name: str) -> str:
    """Return the field `field_name` of `button` as a string. Integers are also accepted."""
    if type(button[field_name]) not in (str, int):
        raise _build_button_error(f'Field "{field_name}" must be of type String')
    field_value = str(button[field_name])
    measure_utf8_size(field_value)
    return field_value


def _build_button_error(reason: str) -> BadRequestError:
    return BadRequestError(f"can't parse inline keyboard button: {reason}")
