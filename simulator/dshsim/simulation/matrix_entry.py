"""The host and channel of one test case."""

from typing import NamedTuple


class MatrixEntry(NamedTuple):
    host: str
    channel: str | None

    def __str__(self) -> str:
        return "-".join(filter(None, self))
