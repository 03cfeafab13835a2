"""Storage of a workspace's plan and ledgers, and the tool that the model calls to write them."""

import datetime
import re

from dshsim.cordis import Json
from dshsim.roles.hand_over.reference.storage import PluginStorage

NOTE_TOOL_NAME = "memory_note_pre"


class NoteStore:
    def __init__(self, storage: PluginStorage, cwd: str) -> None:
        escaped_cwd = re.sub(r'[\\/:*?"<>|]', "-", cwd)
        self.directory = storage.directory / "memory" / "workspaces" / f"--{escaped_cwd}--" / "handoff"

    @property
    def plan(self) -> str:
        return self._read_latest_file("PLAN.md")

    @property
    def ledger(self) -> str:
        return self._read_latest_file("handoff-*.md")

    def write_file(self, file_name: str, text: str) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / file_name).write_text(text)

    def add_ledger(self, text: str) -> None:
        self.write_file(f"handoff-{datetime.datetime.now():%Y%m%d-%H%M%S}.md", text)

    def _read_latest_file(self, glob_pattern: str) -> str:
        path = max(self.directory.glob(glob_pattern), default=None)
        return path.read_text() if path else ""


def build_note_tool(storage: PluginStorage) -> Json:
    """Return the definition of the tool that writes the plan or a new ledger under `storage`."""

    def write_note(tool_arguments: Json, execution_context: Json) -> str:
        if not storage.is_notes_enabled:
            return "Notes are switched off."
        if error_message := storage.validate_note(tool_arguments["content"]):
            return error_message
        note_store = NoteStore(storage, execution_context["agent"].session.header["cwd"])
        if tool_arguments["kind"] == "plan":
            note_store.write_file("PLAN.md", tool_arguments["content"])
        else:
            note_store.add_ledger(tool_arguments["content"])
        return "Written."

    return {
        "name": NOTE_TOOL_NAME,
        "description": "Write the plan, or a new ledger.",
        "parameters": {"type": "object", "properties": {"kind": {"type": "string"}, "content": {"type": "string"}}},
        "output": {"schema": {"type": "string"}, "render": lambda _, text: [{"type": "text", "text": text}]},
        "execute": write_note,
    }
