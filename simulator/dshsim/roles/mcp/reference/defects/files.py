"""Defects in the file tools."""

import asyncio
from pathlib import Path

from dshsim.cordis import Json
from dshsim.roles.mcp.reference.defects.registry import register_defect
from dshsim.roles.mcp.reference.file_tools import FileTools


@register_defect("read-offset-silent-empty")
class _OmitsOffsetNote(FileTools):
    """Reading past the end of a file returns no content and no hint, so the file appears empty."""

    def read_file(self, args: Json) -> Json:
        return {
            field_name: field_value
            for field_name, field_value in super().read_file(args).items()
            if field_name != "note"
        }


@register_defect("read-offset-from-zero")
class _ZeroBasedOffset(FileTools):
    """The line offset is zero-based, so the first line is never read."""

    def read_file(self, args: Json) -> Json:
        return super().read_file({**args, "offset": args.get("offset", 1) + 1})


@register_defect("list-total-capped")
class _CappedTotal(FileTools):
    """A listing that reaches the entry limit reports the limit as its total, without the capped flag."""

    def list_directory(self, args: Json) -> Json:
        return {
            field_name: field_value
            for field_name, field_value in super().list_directory(args).items()
            if field_name != "hardCapped"
        }


@register_defect("list-cut-silently")
class _OmitsTruncatedFlag(FileTools):
    """A truncated listing is not marked as truncated."""

    def list_directory(self, args: Json) -> Json:
        return {**super().list_directory(args), "truncated": False, "next": None}


@register_defect("create-new-race")
class _ChecksThenWrites(FileTools):
    """The existence check and the write are not atomic, so two concurrent create-new calls both succeed."""

    async def write_content(self, path: Path, content: str, open_mode: str) -> None:
        if open_mode == "x" and await asyncio.to_thread(path.exists):
            raise FileExistsError
        await super().write_content(path, content, open_mode.replace("x", "w"))


@register_defect("create-new-overwrites")
class _AlwaysOverwrites(FileTools):
    """An existing file is overwritten in every mode."""

    async def write_content(self, path: Path, content: str, open_mode: str) -> None:
        await super().write_content(path, content, "w")
