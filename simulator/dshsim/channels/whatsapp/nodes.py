"""The stanza tree and its binary encoding."""

import functools
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from dshsim.channels.whatsapp.content import Content
from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.channels.wire.http import MAX_BODY_BYTES

_MAX_DEPTH = 32
_COMPRESSED_FLAG = 2
_EMPTY_TYPE, _FIRST_DICTIONARY_TYPE, _DEVICE_JID_TYPE, _LIST_8_TYPE, _LIST_16_TYPE, _JID_TYPE = (
    0,
    236,
    247,
    248,
    249,
    250,
)
_BYTES_8_TYPE, _BYTES_32_TYPE = 252, 254
_LIST_WIDTHS = {_EMPTY_TYPE: 0, _LIST_8_TYPE: 1, _LIST_16_TYPE: 2}
_BYTES_WIDTHS = {_BYTES_8_TYPE: 1, 253: 3, _BYTES_32_TYPE: 4}
_PACKED_ALPHABETS = {251: str.maketrans("abcdef", "ABCDEF"), 255: str.maketrans("ab", "-.")}


@dataclass
class Node:
    """An XML-like element of a stanza."""

    tag: str
    attrs: dict[str, str] = field(default_factory=dict)
    content: list[Node] | bytes | Content = field(default_factory=list)

    @property
    def children(self) -> list[Node]:
        return self.content if isinstance(self.content, list) else []

    @property
    def data(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else b""

    def find_all(self, *tag_path: str) -> list[Node]:
        """Return the descendants that match `tag_path`, which has one tag per level."""
        nodes = [self]
        for tag in tag_path:
            nodes = [child for parent in nodes for child in parent.children if child.tag == tag]
        return nodes


def encode_frame(node: Node) -> bytes:
    """Encode `node` without tokens or compression, both of which are optional for a sender."""
    return b"\0" + _encode_node(node)


def decode_frame(frame: bytes) -> Node:
    """Decode `frame`, which may be compressed. Raise `MalformedInputError` if it is invalid."""
    body = frame[1:]
    if frame and frame[0] & _COMPRESSED_FLAG:
        try:
            body = zlib.decompressobj().decompress(body, MAX_BODY_BYTES)
        except zlib.error:
            raise MalformedInputError("not zlib data") from None
    return _NodeReader(body).read_node(0)


def _encode_node(node: Node) -> bytes:
    encoded_parts = [
        _encode_bytes(text.encode()) for text in (node.tag, *(string for pair in node.attrs.items() for string in pair))
    ]
    if not isinstance(node.content, list):
        encoded_parts.append(_encode_bytes(bytes(node.content)))
    elif node.content:
        encoded_parts.append(_encode_list([_encode_node(child) for child in node.content]))
    return _encode_list(encoded_parts)


def _encode_list(encoded_items: list[bytes]) -> bytes:
    return bytes([_LIST_16_TYPE]) + len(encoded_items).to_bytes(2) + b"".join(encoded_items)


def _encode_bytes(data: bytes) -> bytes:
    return (
        bytes([_BYTES_8_TYPE, len(data)]) if len(data) < 256 else bytes([_BYTES_32_TYPE]) + len(data).to_bytes(4)
    ) + data


@functools.cache
def _load_token_tables() -> dict[str, list[str]]:
    """Return the token tables keyed by dictionary selector byte. Single-byte tokens have the key "single"."""
    token_tables: dict[str, list[str]] = json.loads(Path(__file__).with_name("tokens.json").read_bytes())
    return token_tables


class _NodeReader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def read_node(self, depth: int) -> Node:
        type_byte = self._read_integer()
        item_count = self._read_integer(_LIST_WIDTHS[type_byte]) if type_byte in _LIST_WIDTHS else 0
        if not item_count or depth > _MAX_DEPTH:
            raise MalformedInputError("not a node")
        node = Node(
            self._read_string(), {self._read_string(): self._read_string() for _ in range((item_count - 1) // 2)}
        )
        if item_count % 2 == 0:
            type_byte = self._read_integer()
            if type_byte in _LIST_WIDTHS:
                node.content = [self.read_node(depth + 1) for _ in range(self._read_integer(_LIST_WIDTHS[type_byte]))]
            else:
                node.content = (
                    self._read_sized_bytes(type_byte)
                    if type_byte in _BYTES_WIDTHS
                    else self._read_tagged_string(type_byte).encode()
                )
        return node

    def _read_string(self) -> str:
        return self._read_tagged_string(self._read_integer())

    def _read_tagged_string(self, type_byte: int) -> str:
        if type_byte == _JID_TYPE:
            return f"{self._read_simple_string(self._read_integer())}@{self._read_simple_string(self._read_integer())}"
        if type_byte == _DEVICE_JID_TYPE:
            domain_type, device_id, user_part = (
                self._read_integer(),
                self._read_integer(),
                self._read_simple_string(self._read_integer()),
            )
            return (
                f"{user_part}{f':{device_id}' if device_id else ''}@{'lid' if domain_type == 1 else 's.whatsapp.net'}"
            )
        return self._read_simple_string(type_byte)

    def _read_simple_string(self, type_byte: int) -> str:
        if type_byte < _FIRST_DICTIONARY_TYPE:
            return _load_token_tables()["single"][type_byte]
        if type_byte in _BYTES_WIDTHS:
            return self._read_sized_bytes(type_byte).decode(errors="replace")
        if type_byte in _PACKED_ALPHABETS:
            is_odd, byte_count = divmod(self._read_integer(), 128)
            return self._read_bytes(byte_count).hex()[: 2 * byte_count - is_odd].translate(_PACKED_ALPHABETS[type_byte])
        if token_table := _load_token_tables().get(str(type_byte)):
            return token_table[self._read_integer()]
        raise MalformedInputError(f"no string begins with byte {type_byte}")

    def _read_sized_bytes(self, type_byte: int) -> bytes:
        return self._read_bytes(self._read_integer(_BYTES_WIDTHS[type_byte]))

    def _read_integer(self, byte_count: int = 1) -> int:
        return int.from_bytes(self._read_bytes(byte_count))

    def _read_bytes(self, byte_count: int) -> bytes:
        start_offset, self._offset = self._offset, self._offset + byte_count
        if self._offset > len(self._data):
            raise MalformedInputError("the node is cut short")
        return self._data[start_offset : self._offset]
