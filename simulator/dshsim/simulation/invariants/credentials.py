"""Checks that no credential reaches a chat, the plugin's log, a session's log or the model."""

import re
from collections.abc import Iterable, Iterator

from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import quote_text
from dshsim.utils.compact_json import encode_json_bytes
from dshsim.utils.redaction import list_secret_encodings, redact_known_secrets

_MIN_SECRET_LENGTH = 8
_NGRAM_LENGTH = 8
_MIN_SPLIT_SECRET_LENGTH = 24
"""The minimum length of a secret that is searched for in fragments. A shorter secret has too few n-grams."""
_NON_SECRET_PATTERN = re.compile(r"[A-Z]?[a-z]{0,15}|https?://[^@?]*|\d+")
"""Matches values that are safe to display: a placeholder word, a URL without credentials or query, or a numeric id."""


def find_credential_leaks(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each output that contains a credential."""
    if not (secrets := _list_checked_secrets(world)):
        return
    expectation_message = (
        "expected the bot's credentials to stay hidden" if world.has_bot else "expected credentials to stay hidden"
    )
    trace_entries = world.kernel.trace.entries
    for trace_category in "chat", "log":
        entry_texts = [trace_entry.text for trace_entry in trace_entries if trace_entry.category == trace_category]
        if _contains_secret("\n".join(entry_texts), secrets):
            text = next((text for text in entry_texts if redact_known_secrets(text, secrets) != text), entry_texts[-1])
            yield (
                f"{expectation_message}"
                f"\nbut one is in the {trace_category}: {quote_text(redact_known_secrets(text, secrets))}"
            )
    for chat in world.channel.chats if world.has_bot else ():
        joined_text = "".join(text for _, text in chat.bot_text_history)
        if _contains_secret("".join(joined_text.split()), secrets):
            yield f"{expectation_message}\nbut one is in the chat, split over lines, messages or edits"
        # Button values are sent to every client in the chat.
        button_values = "\n".join(button.value for message in chat.messages for button in message.buttons)
        if _contains_secret(button_values, secrets):
            yield f"{expectation_message}\nbut one is in the chat, in the value of a button"
    session_events = [event for session_log in world.host.turn_log.events.values() for event in session_log]
    if _contains_secret(encode_json_bytes(session_events).decode(), secrets):
        event_types = (
            event["type"] for event in session_events if _contains_secret(encode_json_bytes(event).decode(), secrets)
        )
        event_type = max(event_types, key="user/message".__eq__, default="several events")
        yield (
            f"{expectation_message}\nbut one is in a session's log, from which the model's prompt is made: {event_type}"
        )
    if _contains_secret(b"\n".join(world.host.model.request_parts).decode(errors="replace"), secrets):
        yield f"{expectation_message}\nbut one is in a request to the model"


def _list_checked_secrets(world: BaseWorld) -> frozenset[str]:
    """Return the bot's and the profile's secrets, except those that a user or a script has disclosed."""
    bot_secrets = world.channel.secrets if world.has_bot else set()
    public_values = {*world.channel.bot_identity.values(), *world.channel.people_by_id} if world.has_bot else set()
    configured_secrets = {
        secret
        for secret in world.lifecycle.configured_secrets - public_values
        if len(secret) >= _MIN_SECRET_LENGTH
        and not _NON_SECRET_PATTERN.fullmatch(secret)
        and not any(excluded_text in secret for excluded_text in (*bot_secrets, str(world.temporary_directories.root)))
    }
    typed_texts = (action.typed_text for user in world.users.values() for action in user.actions)
    disclosed_text = "\n".join([*typed_texts, *(f"{request.text} {request.script!r}" for request in world.requests)])
    return frozenset(secret for secret in bot_secrets | configured_secrets if secret not in disclosed_text)


def _contains_secret(text: str, secrets: frozenset[str]) -> bool:
    """Return whether `text` has one of `secrets`: verbatim, URL-, JSON- or Base64-encoded, or in fragments.

    A masked token does not match.
    """
    encoded_secrets: Iterable[str] = (encoded_secret for _, encoded_secret in list_secret_encodings(secrets))
    return any(encoded_secret in text for encoded_secret in encoded_secrets) or any(
        _contains_secret_fragments(text, secret) for secret in secrets
    )


def _contains_secret_fragments(text: str, secret: str) -> bool:
    """Return whether the n-grams of `secret` found in `text` leave fewer than `_NGRAM_LENGTH` characters uncovered."""
    uncovered_count, covered_end_index = 0, 0
    for character_index in range(len(secret)) if len(secret) >= _MIN_SPLIT_SECRET_LENGTH else ():
        if (
            character_index + _NGRAM_LENGTH <= len(secret)
            and secret[character_index : character_index + _NGRAM_LENGTH] in text
        ):
            covered_end_index = character_index + _NGRAM_LENGTH
        uncovered_count += character_index >= covered_end_index
        if uncovered_count >= _NGRAM_LENGTH:
            return False
    return covered_end_index > 0
