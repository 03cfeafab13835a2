"""The plugin's files in DSH_HOME: its config, its log, and the persistent record of completed hand-overs."""

import datetime
import json
import time
from pathlib import Path

from dshsim.cordis import Json

PLUGIN_NAME = "dsh-auto-memory-pre"
_DEFAULT_CONFIG = {
    "autoContinueEnabled": False,
    "autoContinueThreshold": 0.75,
    "autoContinueCooldownMinutes": 30,
    "autoContinueRefreshTimeoutSeconds": 90,
    "handoffEnabled": True,
    "waterLevelWindowTokens": 0,
    "waterLevelThreshold": 0.75,
    "waterLevelAutoHandoff": True,
}


def get_unix_ms() -> int:
    return round(time.time() * 1000)


class PluginStorage:
    config: Json
    default_config: Json = _DEFAULT_CONFIG

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.load_config()
        self._hand_overs_path = directory / "memory" / "auto-continue-done.json"
        self._completed_hand_overs: list[Json] = _read_json(self._hand_overs_path).get("sessions", [])

    @property
    def is_enabled(self) -> bool:
        return bool(self.config["autoContinueEnabled"])

    @property
    def is_notes_enabled(self) -> bool:
        return bool(self.config["handoffEnabled"])

    @property
    def next_sequence_number(self) -> int:
        return len(self._completed_hand_overs) + 1

    def load_config(self) -> None:
        self.config = self.default_config | _read_json(self.directory / f"{PLUGIN_NAME}.json")

    def write_log_line(self, text: str) -> None:
        timestamp = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        with (self.directory / f"{PLUGIN_NAME}-diagnose.log").open("a") as log_file:
            log_file.write(f"{timestamp} {text}\n")

    def validate_note(self, text: str) -> str | None:
        """Return an error message if the note tool must reject `text`."""
        return None if text.strip() else "Rejected: content is empty."

    def is_handed_over(self, session_id: str) -> bool:
        return any(hand_over_record["from"] == session_id for hand_over_record in self._completed_hand_overs)

    def is_successor(self, session_id: str) -> bool:
        return any(hand_over_record["to"] == session_id for hand_over_record in self._completed_hand_overs)

    def record_hand_over(self, old_session_id: str, new_session_id: str) -> None:
        self._completed_hand_overs.append({"from": old_session_id, "to": new_session_id, "at": get_unix_ms()})
        self._hand_overs_path.parent.mkdir(exist_ok=True)
        self._hand_overs_path.write_text(json.dumps({"sessions": self._completed_hand_overs}))
        self.write_log_line(f"auto-continue latch: session {old_session_id} marked continued -> {new_session_id}")


def _read_json(path: Path) -> Json:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
