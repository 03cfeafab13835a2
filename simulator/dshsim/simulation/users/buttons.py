"""Finds buttons in chat messages by label."""

import re
from collections.abc import Sequence

from dshsim.channels.chat import Button, Message
from dshsim.errors import UsageError
from dshsim.simulation.text.markdown import compile_markdown
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.users.chat_view import get_visible_text


def find_button(
    messages: Sequence[Message], accepted_labels: Sequence[str], competing_labels: Sequence[str]
) -> tuple[Message, Button] | None:
    """Return the newest of `messages` that has a matching button, with that button, or None.

    A label matches if it equals one of `accepted_labels` or, failing that, contains `accepted_labels[0]` and none of
    `competing_labels`. Raise `UsageError` if a partial match is ambiguous.
    """
    expected_labels = [_normalize_label(accepted_label) for accepted_label in accepted_labels]
    competing_labels = [
        competing_label
        for competing_label in map(_normalize_label, competing_labels)
        if competing_label not in expected_labels[0]
    ]
    for message in _list_messages_with_buttons(messages):
        labels_by_button = {button: _normalize_label(button.label) for button in message.buttons}
        exact_matches = [
            button
            for accepted_label in expected_labels
            for button, label in labels_by_button.items()
            if label == accepted_label
        ]
        partial_matches = [
            button
            for button, label in labels_by_button.items()
            if expected_labels[0] in label and not any(competing_label in label for competing_label in competing_labels)
        ]
        if len(partial_matches) > 1 and not exact_matches:
            button_list = " ".join(f"[{button.label}]" for button in partial_matches)
            raise UsageError(
                f'"{accepted_labels[0]}" matches several buttons: {button_list}. Set the full label in the profile.'
            )
        if exact_matches or partial_matches:
            return message, (exact_matches or partial_matches)[0]
    return None


def find_numbered_button(
    messages: Sequence[Message], options: Sequence[str], option: str
) -> tuple[Message, Button] | None:
    """Return the newest of `messages` that lists `options` with buttons like "Select 2", and `option`'s button."""
    option_numbers = range(1, len(options) + 1)
    for message in _list_messages_with_buttons(messages):
        buttons_by_numbers = {tuple(map(int, re.findall(r"\d+", button.label))): button for button in message.buttons}
        if all(
            search_patterns(compile_markdown(option_text), [get_visible_text(message)]).is_complete
            for option_text in options
        ) and all((option_number,) in buttons_by_numbers for option_number in option_numbers):
            return message, buttons_by_numbers[options.index(option) + 1,]
    return None


def describe_buttons(messages: Sequence[Message], since: float) -> str:
    """Return the button labels of the newest of `messages` that has buttons and changed at `since` or later."""
    recent_messages = [message for message in _list_messages_with_buttons(messages) if message.changed_at >= since]
    return " ".join(f"[{button.label}]" for message in recent_messages[:1] for button in message.buttons)


def _list_messages_with_buttons(messages: Sequence[Message]) -> list[Message]:
    """Return the visible `messages` that have buttons, newest first."""
    return [
        message for message in reversed(messages) if message.buttons and not (message.is_deleted or message.is_lost)
    ]


def _normalize_label(label: str) -> str:
    """Return `label` case-folded, without emoji and punctuation."""
    return " ".join(re.findall(r"\w+", label.casefold())) or label
