"""Construction of the new session's first message from the old session's log file and notes."""

import contextlib
import json
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass
from pathlib import Path

from dshsim.cordis import JsError, Json
from dshsim.roles.hand_over.reference.note_store import NoteStore
from dshsim.roles.hand_over.reference.storage import PluginStorage

_MAX_RECENT_MESSAGE_COUNT = 20
_MAX_RECENT_MESSAGE_LENGTH = 700


@dataclass(frozen=True)
class HandOverMaterial:
    """The data that a new session receives from the old session."""

    sequence_number: int
    header: Json
    model_route: Json
    initial_message: str


class MaterialBuilder:
    def __init__(self, storage: PluginStorage) -> None:
        self.storage = storage

    def build_material(self, session_id: str) -> HandOverMaterial:
        """Return the material for the successor of `session_id`, and write the transcript file."""
        header, *events = _read_log(self.find_log_file(session_id))
        request_config = [event["data"]["header"]["config"] for event in events if event["type"] == "request/header"][
            -1
        ]
        model_route = {
            key: request_config[key] for key in ("provider", "model", "reasoningEffort") if key in request_config
        }
        note_store, message_texts, sequence_number = (
            NoteStore(self.storage, header["cwd"]),
            list(_iter_message_texts(events)),
            self.storage.next_sequence_number,
        )
        transcript_path = note_store.directory / f"prev-session-{sequence_number}.md"
        note_store.write_file(transcript_path.name, "\n\n".join(message_texts))
        self.storage.write_log_line(
            f"prev-session pack built: sid={session_id} msgs={len(message_texts)} contSeq={sequence_number}"
            f" -> {transcript_path}"
        )
        return HandOverMaterial(
            sequence_number,
            header,
            model_route,
            "\n\n".join(self.build_initial_message(note_store, message_texts, transcript_path)),
        )

    def build_initial_message(
        self, note_store: NoteStore, message_texts: list[str], transcript_path: Path
    ) -> list[str]:
        return [
            "接续上一会话的任务。",
            *(
                self.format_note_layers(note_store)
                if self.storage.is_notes_enabled
                else self.format_notes_disabled_notice(note_store)
            ),
            "【第2层 · 近期线程】",
            *self.format_recent_messages(message_texts),
            f"【第3层 · 完整转写】{transcript_path}",
        ]

    def find_log_file(self, session_id: str) -> Path:
        if path := max(self.storage.directory.glob(f"sessions/*/{session_id}/session*.jsonl.zstd"), default=None):
            return path
        raise JsError("no handoff material")

    def format_note_layers(self, note_store: NoteStore) -> list[str]:
        texts_by_heading = {
            "【第0层 · 白板】": note_store.plan[:3000],
            "【第1层 · 交接账本】": note_store.ledger[:8000],
        }
        return [f"{heading}\n{text}" for heading, text in texts_by_heading.items() if text]

    def format_notes_disabled_notice(self, note_store: NoteStore) -> list[str]:
        return ["未启用白板/账本。"]

    def format_recent_messages(self, message_texts: list[str]) -> list[str]:
        return [
            message_text[:_MAX_RECENT_MESSAGE_LENGTH] for message_text in message_texts[-_MAX_RECENT_MESSAGE_COUNT:]
        ]


def _read_log(path: Path) -> list[Json]:
    """Return the rows of the log at `path`, up to the point at which an incomplete last frame is truncated."""
    log_rows: list[Json] = []
    with zstd.open(path) as log_file, contextlib.suppress(EOFError):
        log_rows.extend(map(json.loads, log_file))
    return log_rows


def _iter_message_texts(events: list[Json]) -> Iterator[str]:
    """Yield "role: text" for each message in `events`, including requests that were queued but never ran."""
    for event in events:
        assistant_messages = [event["data"]["message"]] if event["type"] == "assistant/message" else []
        for message in event["data"].get("inserted", assistant_messages):
            if text := "".join(block["text"] for block in message["content"] if block["type"] == "text"):
                yield f"{message['role']}: {text}"
