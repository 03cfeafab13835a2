"""Actions and assertions for workspace files, which the client reads, lists and creates through the plugin."""

import contextlib
import re
from pathlib import Path

from dshsim.errors import SubjectFault, UsageError
from dshsim.roles.mcp.call import Call, ResultSchema
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.simulation.text_matching import quote_text

MAX_ITEM_COUNT = 200_000
"""The maximum number of lines in the test file, and of entries in the test directory."""
_MAX_CONCURRENT_CALLS = 100


class _ReadResult(ResultSchema):
    content: str
    truncated: bool
    next: str | None = None
    note: str | None = None


class _DirectoryListing(ResultSchema):
    entries: list[object]
    count: int
    truncated: bool
    total: int | None = None
    next: str | None = None


class WorkspaceFileDriver:
    """Manages one test file and one test directory in the workspace."""

    def __init__(self, client: ToolClient) -> None:
        self.file_path = client.world.temporary_directories.workspace / "notes.txt"
        self.directory = client.world.temporary_directories.workspace / "many"
        self._client = client
        self._lines: list[str] = []
        self._entry_count = 0
        self._write_calls: list[tuple[Call, str]] = []

    def create_file(self, line_count: int) -> None:
        self._client.require_claim(
            self._client.profile.tools.keys() & {"read_file", "write_file"}, "mcp.tools.read_file"
        )
        self._prepare_workspace(line_count)
        self._lines = [f"第{item_number}行" for item_number in range(1, line_count + 1)]
        self.file_path.write_bytes("\n".join(self._lines).encode())

    def create_directory(self, entry_count: int) -> None:
        self._client.get_tool_name("list_folder")
        self._prepare_workspace(entry_count)
        self._entry_count = entry_count
        self.directory.mkdir(exist_ok=True)
        for item_number in range(entry_count):
            (self.directory / f"{item_number}.txt").write_bytes(b"")

    def read_file(self, **arguments: object) -> Call:
        return self._client.use("read_file", path=str(self.file_path), timeout=None, **arguments).wait()

    def expect_lines(self, first_line: int, last_line: int) -> None:
        """Assert that the latest read returned exactly `first_line` to `last_line`, with a correct `truncated` flag."""
        call = self._client.last_call
        read_result, has_more = call.parse_result(_ReadResult), last_line < len(self._lines)
        call.require(
            read_result.content.splitlines() == self._lines[first_line - 1 : last_line],
            f"give the lines {first_line} to {last_line}",
        )
        call.require(read_result.truncated == has_more, f"say that the file {'goes on' if has_more else 'ends there'}")

    def expect_line_count_reported(self) -> None:
        """Assert that the latest read returned no content, and reported the file's line count."""
        call, line_count = self._client.last_call, len(self._lines)
        read_result = call.parse_result(_ReadResult)
        is_count_reported = str(line_count) in re.findall(r"\d+", f"{read_result.next} {read_result.note}")
        call.require(
            is_count_reported and not read_result.content,
            f"give nothing, and note that the file has {line_count} lines",
        )

    def list_directory(self, **arguments: object) -> Call:
        return self._client.use("list_folder", path=str(self.directory), timeout=None, **arguments).wait()

    def expect_entries(self, count: int) -> None:
        """Assert that the latest listing has `count` entries, and reports correctly whether more entries exist."""
        call = self._client.last_call
        directory_listing, has_more = call.parse_result(_DirectoryListing), count < self._entry_count
        actual_description = f"it gave {len(directory_listing.entries)}, with the count {directory_listing.count}"
        call.require(
            len(directory_listing.entries) == directory_listing.count == count,
            f"give {count} entries",
            actual_description,
        )
        is_truncation_reported = directory_listing.truncated == has_more and bool(directory_listing.next) == has_more
        actual_description = f"truncated was {directory_listing.truncated}, and next was {directory_listing.next}"
        call.require(
            is_truncation_reported, f"say that there are {'more' if has_more else 'no more'}", actual_description
        )

    def expect_accurate_total(self) -> None:
        """Assert that the listing's total is correct or absent, or that the result sets `mcp.capped_field`."""
        call, capped_field = self._client.last_call, self._client.profile.capped_field
        directory_listing = call.parse_result(_DirectoryListing)
        is_accurate = directory_listing.total in (None, self._entry_count) or call.value.get(capped_field)
        capped_field_description = (
            f"did not set {capped_field}" if capped_field else "the profile names no mcp.capped_field"
        )
        actual_description = f"it gave the total {directory_listing.total}, and {capped_field_description}"
        call.require(
            is_accurate, f"count all {self._entry_count} entries, or say that it stopped counting", actual_description
        )

    def write_new_file(self, call_count: int = 1) -> None:
        """Create the file with `call_count` concurrent calls, each with different content."""
        if not 1 <= call_count <= _MAX_CONCURRENT_CALLS:
            raise UsageError(f"call_count must be from 1 to {_MAX_CONCURRENT_CALLS} calls at once, got {call_count}")
        texts = [self._client.world.text() for _ in range(call_count)]
        self._client.get_tool_name("write_file")
        with self._client.at_once() if call_count > 1 else contextlib.nullcontext():
            calls = [
                self._client.use("write_file", path=str(self.file_path), content=text, mode="create-new")
                for text in texts
            ]
        self._write_calls = [(call.wait(), text) for call, text in zip(calls, texts, strict=True)]

    def expect_one_creation(self) -> None:
        """Assert that exactly one call of `write_new_file` succeeded, and that the file has that call's content."""
        if not self._write_calls:
            raise UsageError("the client has not created the file yet")
        written_texts = [text for call, text in self._write_calls if call.outcome == "success"]
        if len(written_texts) != 1:
            status_descriptions = "; and ".join(f"one {call.status_description}" for call, _ in self._write_calls)
            raise SubjectFault(f"expected exactly one call to create {self.file_path.name}\nbut {status_descriptions}")
        for call, _ in self._write_calls:
            if call.outcome != "success":
                call.expect_error()
        _require_content(self.file_path, written_texts[0], "the text of the call that succeeded")

    def expect_unchanged(self) -> None:
        _require_content(self.file_path, "\n".join(self._lines), "what it held before")

    def _prepare_workspace(self, item_count: int) -> None:
        """Validate `item_count` and start the world. Call this before writing files: startup empties the workspace."""
        if item_count > MAX_ITEM_COUNT:
            raise UsageError(
                f"a test file or directory has at most {MAX_ITEM_COUNT:,} lines or entries, got {item_count:,}"
            )
        self._client.world.start()


def _require_content(path: Path, expected_text: str, description: str) -> None:
    actual_text = path.read_bytes().decode(errors="replace") if path.exists() else None
    if actual_text != expected_text:
        actual_description = "it did not exist" if actual_text is None else f"it held {quote_text(actual_text)}"
        raise SubjectFault(f"expected {path.name} to hold {description}\nbut {actual_description}")
