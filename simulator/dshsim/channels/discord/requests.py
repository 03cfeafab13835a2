"""Parsing of the request bodies of Discord's REST API, shared by the message and interaction routes."""

from dshsim.channels.discord.errors import build_api_error
from dshsim.channels.wire.decoding import Json, MalformedInputError, convert_value, parse_json
from dshsim.channels.wire.http import ApiCall

_UNMODELLED_FIELDS = {"sticker_ids": "stickers from a bot", "poll": "polls", "attachments": "attachments"}


def parse_body(call: ApiCall) -> Json:
    """Return the JSON body of `call`. Halt the case if the request uses an unmodelled feature."""
    if call.content_type in ("multipart/form-data", "application/x-www-form-urlencoded"):
        call.channel.halt_unmodelled("forms and file uploads")
    try:
        json_value = parse_json(call.body or b"{}")
    except MalformedInputError:
        raise build_api_error(50109) from None
    body = convert_value(json_value, Json)
    for field_name, feature_description in _UNMODELLED_FIELDS.items():
        if body.get(field_name):
            call.channel.halt_unmodelled(feature_description)
    return body
