"""The protobuf frames of the long connection."""

from dataclasses import dataclass, field
from typing import Annotated

from dshsim.channels.wire.decoding import Json, MalformedInputError
from dshsim.channels.wire.protobuf import parse_protobuf
from dshsim.utils.compact_json import encode_compact_json
from dshsim.utils.protobuf_codec import BaseMessage, Field

SERVICE_ID = 33554678
CONTROL_METHOD, DATA_METHOD = 0, 1


@dataclass
class Header(BaseMessage):
    key: Annotated[str, Field(1)] = ""
    value: Annotated[str, Field(2)] = ""


@dataclass
class Frame(BaseMessage):
    seq_id: Annotated[int, Field(1)] = 0
    log_id: Annotated[int, Field(2)] = 0
    service: Annotated[int, Field(3)] = SERVICE_ID
    method: Annotated[int, Field(4)] = CONTROL_METHOD
    headers: Annotated[list[Header], Field(5)] = field(default_factory=list)
    payload: Annotated[bytes, Field(8)] = b""

    def get_header(self, key: str) -> str:
        return next((header.value for header in self.headers if header.key == key), "")


def encode_frame(method: int, payload: Json, **headers: str) -> bytes:
    frame_headers = [Header(key, value) for key, value in headers.items()]
    return bytes(Frame(method=method, headers=frame_headers, payload=encode_compact_json(payload).encode()))


def decode_frame(raw_frame: str | bytes) -> Frame:
    if isinstance(raw_frame, str):
        raise MalformedInputError("a text frame")
    return parse_protobuf(Frame, raw_frame)
