"""Finds the button of a question's option, whose label the plugin may have numbered, decorated or truncated."""

import re
from collections.abc import Sequence

from dshsim.channels.chat import Button, Message
from dshsim.simulation.users.buttons import find_button, find_numbered_button

_MIN_TRUNCATED_LABEL_LENGTH = 4
_LEADING_NUMBER_PATTERN = re.compile(r"^\W*\d+[.):、]\s*")
_NON_ALPHANUMERIC_PATTERN = re.compile(r"[\W_]+")


def find_option_button(
    messages: Sequence[Message], options: Sequence[str], option: str, typed_answer: str
) -> tuple[Message, Button] | None:
    """Return the newest of `messages` that has a button for `option`, with that button, or None.

    `options` are all options of the question, and `typed_answer` is the profile's text answer for `option`.
    """
    for message in reversed(messages):
        if message.buttons and not (message.is_deleted or message.is_lost):
            if button := _find_button_in_complete_set(message.buttons, options, option):
                return message, button
            if message_and_button := find_numbered_button([message], options, option):
                return message_and_button
            if message_and_button := find_button([message], [option, typed_answer], options):
                return message_and_button
    return None


def _find_button_in_complete_set(buttons: Sequence[Button], options: Sequence[str], option: str) -> Button | None:
    """Return the button for `option` if all `options` have one: by exact label, or else by index."""
    buttons_by_label = {button.label: button for button in buttons}
    if buttons_by_label.keys() >= set(options):
        return buttons_by_label[option]
    for start_index in range(len(buttons) - len(options) + 1):
        if all(map(_is_button_for_option, buttons[start_index : start_index + len(options)], options, strict=True)):
            return buttons[start_index + options.index(option)]
    return None


def _is_button_for_option(button: Button, option: str) -> bool:
    expected_label = _normalize_label(option)
    unnumbered_label = _normalize_label(_LEADING_NUMBER_PATTERN.sub("", button.label))
    is_truncated = len(unnumbered_label) >= _MIN_TRUNCATED_LABEL_LENGTH and expected_label.startswith(unnumbered_label)
    return is_truncated or expected_label in _normalize_label(button.label)


def _normalize_label(label: str) -> str:
    return _NON_ALPHANUMERIC_PATTERN.sub("", label.casefold()) or label
