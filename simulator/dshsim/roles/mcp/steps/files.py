"""Steps that test the MCP file and directory tools in the workspace."""

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("a file has {number} lines")
def create_file(context: StepContext, number: int) -> None:
    """Start the plugin, and create a workspace file with `number` lines."""
    context.world.mcp.files.create_file(number)


@step("a file has more lines than the plugin reads at once")
def create_long_file(context: StepContext) -> None:
    """Start the plugin, and create a workspace file with `mcp.max_lines` + 5 lines."""
    context.world.mcp.files.create_file(context.world.mcp.profile.max_lines + 5)


@step("the client reads the file", "the client reads the file from line {fraction}")
def read_file(context: StepContext, fraction: float | None = None) -> None:
    """Read the test file, optionally from the line offset `fraction`, which need not be an integer."""
    offset = {} if fraction is None else {"offset": int(fraction) if fraction.is_integer() else fraction}
    context.world.mcp.files.read_file(**offset)


@step("the client asks for the most lines that are allowed", "the client asks for {number} more than the most lines")
def read_max_lines(context: StepContext, number: int = 0) -> None:
    """Read the test file with a limit of `mcp.max_lines` + `number` lines."""
    context.world.mcp.files.read_file(limit=context.world.mcp.profile.max_lines + number)


@step.check("the client gets the lines {number} to {last:number}", "the client gets that many lines")
def expect_lines(context: StepContext, number: int = 1, last: int | None = None) -> None:
    """Assert exactly lines `number` to `last` (default: 1 to `mcp.max_lines`), and a correct `truncated` flag."""
    context.world.mcp.files.expect_lines(number, context.world.mcp.profile.max_lines if last is None else last)


@step.check("the client is told how many lines the file has")
def expect_line_count_reported(context: StepContext) -> None:
    """Assert no content, and the line count in `next` or `note`."""
    context.world.mcp.files.expect_line_count_reported()


@step("a folder has {number} entries", "a folder has more entries than the plugin collects")
def create_directory(context: StepContext, number: int | None = None) -> None:
    """Start the plugin, and create a directory with `number` entries (default: `mcp.max_entries` + 5)."""
    context.world.mcp.files.create_directory(context.world.mcp.profile.max_entries + 5 if number is None else number)


@step("the client lists the folder", "the client lists the folder, with a limit of {limit:number}")
def list_directory(context: StepContext, **arguments: int) -> None:
    """List the test directory without an offset, optionally with `limit`."""
    context.world.mcp.files.list_directory(**arguments)


@step.check("the client gets {number} entries", "the client gets as many entries as the plugin collects")
def expect_entries(context: StepContext, number: int | None = None) -> None:
    """Assert `number` entries (default: `mcp.max_entries`), with correct `truncated` and `next` values."""
    context.world.mcp.files.expect_entries(context.world.mcp.profile.max_entries if number is None else number)


@step.check("the total is the folder's, or is said not to be")
def expect_accurate_total(context: StepContext) -> None:
    """Assert that the listing has a correct total or no total, or sets `mcp.capped_field`."""
    context.world.mcp.files.expect_accurate_total()


@step("the client creates the file as new", "the client creates the file as new in {number} calls at once")
def write_new_file(context: StepContext, number: int = 1) -> None:
    """Create the test file with `number` concurrent calls, which all check for the file before any call writes."""
    context.world.mcp.files.write_new_file(number)


@step.check("exactly one call succeeds, and the file holds its text")
def expect_one_creation(context: StepContext) -> None:
    """Assert that the file has the content of one successful call, and that all other calls fail."""
    context.world.mcp.files.expect_one_creation()


@step.check("the file is unchanged")
def expect_file_unchanged(context: StepContext) -> None:
    """Assert that the test file has its original content."""
    context.world.mcp.files.expect_unchanged()
