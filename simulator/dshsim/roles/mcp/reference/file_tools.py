"""The tools that read, list and write files in the workspace."""

import asyncio
import os
from pathlib import Path

from dshsim.cordis import Json
from dshsim.roles.mcp.reference.responses import ToolError, paginate_rows
from dshsim.roles.mcp.reference.settings import McpBridgeSettings

_OPEN_MODES = {"overwrite": "w", "append": "a", "create-new": "x"}


class FileTools:
    max_entries = 1000

    def __init__(self, settings: McpBridgeSettings) -> None:
        self._root_directory = Path(settings.workspace)

    def read_file(self, args: Json) -> Json:
        lines = self.resolve_workspace_path(args["path"]).read_text(errors="replace").splitlines()
        start_line_number, max_line_count = int(args.get("offset", 1)), int(args.get("limit", 400))
        end_index = start_line_number - 1 + max_line_count
        read_result = {
            "totalLines": len(lines),
            "content": "\n".join(lines[start_line_number - 1 : end_index]),
            "truncated": end_index < len(lines),
        }
        if end_index < len(lines):
            read_result["next"] = f"ask again with offset={end_index + 1}"
        if start_line_number > len(lines):
            read_result["note"] = f"the file has only {len(lines)} lines"
        return read_result

    def list_directory(self, args: Json) -> Json:
        with os.scandir(self.resolve_workspace_path(args["path"])) as directory_entries:
            names_and_types = sorted((entry.name, "dir" if entry.is_dir() else "file") for entry in directory_entries)
        entry_rows = [
            {"name": entry_name, "type": entry_type} for entry_name, entry_type in names_and_types[: self.max_entries]
        ]
        page = paginate_rows(entry_rows, args, "entries", self.max_entries)
        if len(names_and_types) > self.max_entries:
            return {"next": "the rest cannot be listed", **page, "truncated": True, "hardCapped": True}
        return page

    async def write_file(self, args: Json) -> Json:
        path = self.resolve_workspace_path(args["path"])
        try:
            await self.write_content(path, args["content"], _OPEN_MODES[args.get("mode", "overwrite")])
        except FileExistsError:
            raise ToolError("file already exists", path.name, "create-new keeps it", "choose another mode") from None
        return {"ok": True, "path": str(path)}

    async def write_content(self, path: Path, content: str, open_mode: str) -> None:
        def write_file_sync() -> None:
            with path.open(open_mode, newline="") as file:
                file.write(content)

        await asyncio.to_thread(write_file_sync)

    def resolve_workspace_path(self, requested_path: str) -> Path:
        """Return `requested_path` as an absolute path. Raise `ToolError` if it is outside the workspace."""
        if not (path := (self._root_directory / requested_path).resolve()).is_relative_to(self._root_directory):
            raise ToolError("path not allowed", requested_path, "it is outside the workspace", "give one inside")
        return path
