"""Distinguishes a progress card that retains a draft of the reply from a duplicate reply."""

from collections.abc import Iterable, Sequence

from dshsim.channels.chat import Message
from dshsim.simulation.request import Request
from dshsim.simulation.text_matching import DISTINCTIVE_LENGTH


def find_retained_drafts(messages: Sequence[Message], requests: Iterable[Request]) -> list[Message]:
    """Return the `messages` that retain a draft of a reply, at most one for each of `requests`."""
    draft_messages: list[Message] = []
    for request in requests:
        draft_messages += [
            message for message in messages if _is_retained_draft(message, request) and message not in draft_messages
        ][:1]
    return draft_messages


def _is_retained_draft(message: Message, request: Request) -> bool:
    """Return whether `message` was edited after the turn of `request`, and has part of the reply plus other text.

    A message whose last edit failed has an earlier timestamp, and a finalized preview has no other text.
    """
    turn = request.turn
    if not (turn and request.sent_at <= message.sent_at < turn.ended_at <= message.changed_at):
        return False
    message_letters, reply_letter_texts = (
        _extract_letters(message.text),
        list(map(_extract_letters, request.reply_texts)),
    )
    has_reply = any(
        reply_letters[:DISTINCTIVE_LENGTH] in message_letters or reply_letters[-DISTINCTIVE_LENGTH:] in message_letters
        for reply_letters in reply_letter_texts
    )
    return has_reply and message_letters not in "".join(reply_letter_texts)


def _extract_letters(text: str) -> str:
    """Return only the letters of `text`, which removes cursors, page numbers and markup."""
    return "".join(filter(str.isalpha, text))
