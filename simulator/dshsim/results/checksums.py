"""The checksum at the end of an output file, which shows that dshsim wrote the file and that it is unedited."""

import hashlib
from collections.abc import Iterable, Iterator

CHECKSUM_MARKER = b"dshsim-sha256:"
MARKUP_COMMENT = b"<!-- %s -->\n"
TEXT_COMMENT = b"# %s\n"
_DIGEST_LENGTH = 64


def append_checksum(chunks: Iterable[bytes], trailer_template: bytes) -> Iterator[bytes]:
    """Yield `chunks`, then `trailer_template` with the checksum substituted for its `%s`."""
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(_normalize_newlines(chunk))
        yield chunk
    hasher.update(trailer_template % CHECKSUM_MARKER)
    yield trailer_template % (CHECKSUM_MARKER + hasher.hexdigest().encode())


def has_valid_checksum(content: bytes) -> bool:
    prefix, marker, suffix = _normalize_newlines(content).rpartition(CHECKSUM_MARKER)
    hasher = hashlib.sha256(prefix)
    hasher.update(marker + suffix[_DIGEST_LENGTH:])
    return hasher.hexdigest().encode() == suffix[:_DIGEST_LENGTH]


def _normalize_newlines(content: bytes) -> bytes:
    """Convert CRLF in `content` to LF, so that git's line ending conversion does not count as an edit."""
    return content.replace(b"\r\n", b"\n")
