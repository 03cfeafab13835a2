"""The bridge's persistent state: each chat's session ID, the IDs of received messages, and the start count."""

import json
from pathlib import Path


class StateStore:
    """A key-value store in an append-only JSON Lines file, so that a write takes constant time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        json_lines = path.read_text().splitlines() if path.exists() else []
        self._values_by_key: dict[str, str] = dict(map(json.loads, json_lines))

    def get(self, key: str) -> str | None:
        return self._values_by_key.get(key)

    def put(self, key: str, value: str) -> None:
        self._values_by_key[key] = value
        with self._path.open("a") as file:
            file.write(json.dumps([key, value]) + "\n")
