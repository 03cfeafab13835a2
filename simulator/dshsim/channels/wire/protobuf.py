"""Parsing of the protobuf that a bot sends. Separate from `decoding`, so that other channels skip the import."""

from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.utils.protobuf_codec import BaseMessage, decode_message


def parse_protobuf[M: BaseMessage](message_type: type[M], data: bytes) -> M:
    try:
        return decode_message(message_type, data)
    except ValueError as error:
        raise MalformedInputError(str(error)) from None
