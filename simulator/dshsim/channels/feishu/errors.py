"""The error responses of Feishu's OpenAPI."""

import math
from enum import Enum

from dshsim.channels.wire.http import ApiError


class ErrorCode(Enum):
    INTERNAL = 2200, "Internal Error"
    INVALID_CARD_PARAMETER = 10002, "Your request contains an invalid request parameter."
    INVALID_APP_ID = 10003, "invalid param"
    INVALID_SECRET = 10014, "app secret invalid"
    CARD_UNKNOWN = 200740, "The card entity does not exist."
    DUPLICATE_UUID = 200770, "UUID conflict."
    CLICK_PENDING = 200810, "The card is in an ongoing interaction and cannot be updated."
    STREAM_TIMED_OUT = 200850, "Card streaming timeout."
    CARD_TOO_LARGE = 200860, "Card content exceeds limit."
    INVALID_PARAMETER = 230001, "Your request contains an invalid request parameter."
    NOT_IN_CHAT = 230002, "The bot can not be outside the group."
    RECALLED = 230011, "The message is recalled."
    USER_OUT_OF_RANGE = 230013, "Bot has NO availability to this user."
    CHAT_RATE_LIMITED = 230020, "This operation triggers the frequency limit."
    CONTENT_TOO_LONG = 230025, "The length of the message content reaches its limit."
    CANNOT_RECALL = 230026, "No permission to recall this message."
    UNSUPPORTED_MESSAGE_TYPE = 230054, "This operation is not supported for this message type."
    NOT_THE_SENDER = 230071, "The operator is not the sender of the message."
    EDIT_LIMIT_EXCEEDED = 230072, "The message has reached the number of times it can be edited."
    INVALID_CARD = 230099, "Failed to create card content."
    REACTION_UNKNOWN = 231011, "The request has an invalid reaction_id."
    STREAM_CLOSED = 300309, "Streaming mode is closed."
    ELEMENT_UNKNOWN = 300313, "Failed to update element properties."
    INVALID_SEQUENCE = 300317, "The sequence number for operating on the card did not increment consecutively."
    COMMAND_EXISTS = 40000000, "command already exists"
    API_RATE_LIMITED = 99991400, "request trigger frequency limit"
    MISSING_TOKEN = 99991661, "Missing access token for authorization."
    INVALID_TOKEN = 99991663, "Invalid access token for authorization."
    MESSAGE_UNKNOWN = 99992354, "The request you send is not a valid {open_message_id} or not exists."
    INVALID_FIELD = 99992402, "field validation failed"

    def to_api_error(self, detail: str = "", *, status: int = 400, retry_after: float = 0) -> ApiError:
        error_code, base_message = self.value
        message = f"{base_message} ext={detail[:200]}" if detail else base_message
        headers = {"x-ogw-ratelimit-reset": str(math.ceil(retry_after))} if retry_after else None
        return ApiError(f"{error_code} {message}", status, {"code": error_code, "msg": message}, headers)
