"""Steps that modify, list and search sessions through MCP tools."""

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("DSH has stored {number} sessions in its own format", "DSH has stored {number} session in its own format")
def fill_store(context: StepContext, number: int) -> None:
    """Generate `number` sessions in the host's log format. `the stored session` refers to the first session."""
    context.world.mcp.listing.fill_store(number)


@step("the client renames {target}")
def rename_session(context: StepContext, target: str) -> None:
    """Set a generated title on the session `target`."""
    context.world.mcp.sessions.rename(target)


@step("the client makes {target} read-only")
def set_read_only_policy(context: StepContext, target: str) -> None:
    """Set the sandbox mode of the session `target` to `read-only`."""
    context.world.mcp.sessions.set_read_only(target)


@step("the client reads the log of {target}")
def read_log(context: StepContext, target: str) -> None:
    """Read the log of the session `target` with default arguments."""
    context.world.mcp.sessions.read_log(target)


@step.check("DSH has logged the change")
def expect_change_logged(context: StepContext) -> None:
    """Assert that the call succeeds, and that DSH's log has the new title or mode as its latest value."""
    context.world.mcp.sessions.expect_change()


@step.check("the error says that the session is not found")
def expect_not_found_error(context: StepContext) -> None:
    """Assert that the error message starts with `mcp.words.session_not_found`."""
    context.world.mcp.sessions.expect_error_prefix("session_not_found")


@step.check("the error says that the session is not live")
def expect_not_live_error(context: StepContext) -> None:
    """Assert that the error message starts with `mcp.words.session_not_live`."""
    context.world.mcp.sessions.expect_error_prefix("session_not_live")


@step("the plugin looks for logs in the wrong folder")
def configure_wrong_sessions_directory(context: StepContext) -> None:
    """Set `sessions_folder` to a directory without logs. Must precede start-up."""
    context.world.mcp.listing.configure_wrong_sessions_directory()


@step("the client lists sessions, with a limit of {number}")
def list_sessions(context: StepContext, number: int) -> None:
    """List up to `number` sessions at the plugin's default detail level."""
    context.world.mcp.listing.list_sessions(number)


@step("the client lists sessions in full, with a limit of {number}")
def list_sessions_with_details(context: StepContext, number: int) -> None:
    """List up to `number` sessions with their titles and counts."""
    context.world.mcp.listing.list_sessions(number, with_details=True)


@step.check("the list has the newest sessions first, each with the time of its log")
def expect_newest_first(context: StepContext) -> None:
    """Assert the order and the modification times, to the second, of the stored sessions that the host lists."""
    context.world.mcp.listing.expect_newest_first()


@step.check("each session in a project with a name in {language} has the time of its log")
def expect_timestamps_by_path(context: StepContext, language: str) -> None:
    """Assert the timestamps in projects whose name is in `language`. The second project's name is Chinese."""
    context.world.mcp.listing.expect_timestamps_by_path(is_ascii=language == "English")


@step.check("each session has the time of its log or, if DSH cannot locate that, of its creation")
def expect_timestamps_with_fallback(context: StepContext) -> None:
    """Assert that each session has its log's modification time. If DSH finds no log, also accept the creation time."""
    context.world.mcp.listing.expect_timestamps_with_fallback()


@step.check("the list is as long as asked for")
def expect_full_page(context: StepContext) -> None:
    """Assert that the list has the requested length, or contains every stored session."""
    context.world.mcp.listing.expect_full_page()


@step.check("the list counts {number} as skipped")
def expect_skipped_count(context: StepContext, number: int) -> None:
    """Assert that the list reports `number` unreadable sessions as skipped."""
    context.world.mcp.listing.expect_skipped_count(number)


@step.check("each listed session has its title and its counts")
def expect_session_details(context: StepContext) -> None:
    """Assert that each listed session has its title, message count and token count."""
    context.world.mcp.listing.expect_details()


@step('most of the hits for "{text}" share a passage')
def seed_typical_passages(context: StepContext, text: str) -> None:
    """Seed hits for `text`, with a shared passage above the thresholds in `mcp.search.boilerplate`."""
    context.world.mcp.boilerplate.seed_passages(text, "typical")


@step('most of the minimum number of hits for "{text}" share a passage')
def seed_min_hits(context: StepContext, text: str) -> None:
    """Seed exactly `min_hits` hits for `text`, most with a shared passage."""
    context.world.mcp.boilerplate.seed_passages(text, "min_hits")


@step('exactly the minimum share of the hits for "{text}" share a passage')
def seed_min_percent(context: StepContext, text: str) -> None:
    """Seed hits for `text`, with a shared passage in `min_percent` of the hits, rounded up."""
    context.world.mcp.boilerplate.seed_passages(text, "min_percent")


@step('just under the minimum share of the hits for "{text}" share a passage')
def seed_below_min_percent(context: StepContext, text: str) -> None:
    """Seed hits for `text`, with a shared passage in one hit fewer than `min_percent` requires."""
    context.world.mcp.boilerplate.seed_passages(text, "below_min_percent")


@step('just under the minimum number of hits for "{text}" share a passage')
def seed_below_min_hits(context: StepContext, text: str) -> None:
    """Seed `min_hits` - 1 hits for `text`, all with a shared passage."""
    context.world.mcp.boilerplate.seed_passages(text, "below_min_hits")


@step('most of the hits for "{text}" share a prefix that is longer than the threshold')
def seed_longer_prefixes(context: StepContext, text: str) -> None:
    """Seed hits for `text` with a shared prefix of `mcp.search.boilerplate.prefix_length` + 6 characters."""
    context.world.mcp.boilerplate.seed_prefixes(text, is_above_threshold=True)


@step('most of the hits for "{text}" share a prefix that is shorter than the threshold')
def seed_shorter_prefixes(context: StepContext, text: str) -> None:
    """Seed hits for `text` with a shared prefix of `mcp.search.boilerplate.prefix_length` - 6 characters."""
    context.world.mcp.boilerplate.seed_prefixes(text, is_above_threshold=False)


@step('in {number} stored sessions the user quotes one passage that mentions "{text}"')
def seed_quotation(context: StepContext, number: int, text: str) -> None:
    """Seed `number` relevant hits for `text` that resemble boilerplate."""
    context.world.mcp.search.seed_quotation(text, number)


@step('{number} stored sessions mention "{text}" after openings whose first {alike:number} characters are alike')
def seed_prefixes(context: StepContext, number: int, text: str, alike: int) -> None:
    """Seed `text` in `number` sessions, after 60-character prefixes whose first `alike` characters are equal."""
    context.world.mcp.search.seed_prefixes(text, number, alike)


@step(
    'the client searches for "{text}"',
    'the client searches for "{text}", with a limit of {limit:number}',
    'the client searches the newest {scan:number} sessions for "{text}"',
)
def search_sessions(context: StepContext, text: str, **arguments: int) -> None:
    """Search sessions for `text`. `limit` caps the returned hits, and `scan` caps the scanned sessions."""
    context.world.mcp.search.search_sessions(text, **arguments)


@step('the client searches for "{text}", with the noise filter off')
def search_unfiltered(context: StepContext, text: str) -> None:
    """Search sessions for `text` with `filter_noise` disabled, which preserves the original order."""
    context.world.mcp.search.search_sessions(text, filter_noise=False)


@step.check("the search finds every session that mentions it")
def expect_all_hits(context: StepContext) -> None:
    """Assert that the hits are exactly the readable sessions in the scan range that contain the query."""
    context.world.mcp.search.expect_all_hits()


@step.check("the search counts the scanned sessions and the hits apart")
def expect_search_counts(context: StepContext) -> None:
    """Assert correct counts in `mcp.search.scanned_fields` and `mcp.search.hit_fields`."""
    context.world.mcp.search.expect_counts()


@step.check("the search gives {number} hits, and says how many are left")
def expect_search_page(context: StepContext, number: int) -> None:
    """Assert `number` hits, and correct `hasMore`, `mcp.search.hit_fields` and, if present, `count` and `omitted`."""
    context.world.mcp.search.expect_page(number)


@step.check("paging on finds every session that mentions it")
def expect_all_hits_by_paging(context: StepContext) -> None:
    """Fetch the remaining pages of the search, and assert that no hit is missing."""
    context.world.mcp.search.expect_all_hits_by_paging()


@step.check('the status shows the search backend "{text}"')
def expect_search_backend(context: StepContext, text: str) -> None:
    """Assert that the backend is `text`: `scan` or `index`. If DSH's index fails, report an upstream limit."""
    context.world.mcp.search.expect_backend(text)


@step.check("the alike hits are marked and come last")
def expect_boilerplate_demoted(context: StepContext) -> None:
    """Assert that exactly the hits with a shared passage are marked and ranked last, and that no hit is missing."""
    context.world.mcp.search.expect_demoted()


@step.check("no hit is marked, and the newest comes first")
def expect_no_hit_demoted(context: StepContext) -> None:
    """Assert that no hit is marked or missing, and that the hits are ordered newest first."""
    context.world.mcp.search.expect_none_demoted()


@step.check("it is reported how many of the alike hits are marked")
def report_demotion(context: StepContext) -> None:
    """Report the number of similar hits that are marked as boilerplate. Any number passes."""
    context.world.mcp.search.report_demotion()
