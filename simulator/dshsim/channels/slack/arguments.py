"""Parsing of Web API arguments from the query string and the JSON or form body."""

from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from dshsim.channels.slack.errors import build_api_error
from dshsim.channels.wire.decoding import Json, MalformedInputError, UnmodelledFeatureError, convert_value, parse_json
from dshsim.channels.wire.http import ApiCall


class MethodArguments(Struct):
    """The arguments of all modelled methods. Slack ignores arguments that a method does not accept."""

    token: str = ""
    channel: str = ""
    ts: str = ""
    thread_ts: str = ""
    text: str | int | float = ""
    markdown_text: str = ""
    mrkdwn: Any = True
    blocks: Any = None
    chunks: Any = None
    attachments: Any = None
    recipient_team_id: str = ""
    recipient_user_id: str = ""
    channel_id: str = ""
    timestamp: str = ""
    name: str = ""
    user: str = ""
    users: str = ""

    def require_fields(self, *field_names: str) -> None:
        """Raise `invalid_arguments` if any field in `field_names` is empty."""
        for field_name in field_names:
            if not getattr(self, field_name):
                raise build_api_error("invalid_arguments", f"missing required field: {field_name}")


def parse_arguments(call: ApiCall) -> MethodArguments:
    """Return the non-null arguments of `call`. Values in the body override those in the query string."""
    raw_arguments = dict(call.request.query) | _parse_body(call)
    return convert_value({name: value for name, value in raw_arguments.items() if value is not None}, MethodArguments)


def _parse_body(call: ApiCall) -> Json:
    if not call.body:
        return {}
    if "Content-Type" not in call.request.headers:
        raise build_api_error("missing_post_type")
    match call.content_type:
        case "application/json":
            return _parse_json_body(call.body)
        case "application/x-www-form-urlencoded" | "text/plain":
            return dict(parse_qsl(call.body.decode(errors="replace")))
        case "multipart/form-data":
            raise UnmodelledFeatureError("multipart requests")
    raise build_api_error("invalid_post_type")


def _parse_json_body(body: bytes) -> Json:
    try:
        json_value = parse_json(body)
    except MalformedInputError:
        raise build_api_error("invalid_json") from None
    if not isinstance(json_value, dict):
        raise build_api_error("json_not_object")
    # In a JSON request, Slack accepts the token only in the Authorization header.
    return json_value | {"token": None}
