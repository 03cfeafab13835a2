"""Traits of the stateful services outside the agent loop."""

from dataclasses import dataclass
from typing import NamedTuple

from dshsim.host.traits.definition import define_trait

UPSTREAM_BUGS = {
    "upstream-locate-current-version": "locates_current_format",
    "upstream-stat-linear": "stat_scans_projects",
    "upstream-search-persistence-failed": "search_needs_whole_store",
}
"""The name of the trait that enables each known DSH bug, by bug name. Every recorded release has these bugs."""
_INITIAL_EVENT_TYPES = """
    agent-preset/selected agent/inbox/spliced approval/asked approval/decided approval/policy assistant/chunk
    assistant/message command/done command/run compaction/end compaction/prune compaction/start compaction/summary
    feedback/record goal/change hook/invoked hook/result llm/retry llm/retry-started permission/preset plan/mode
    request/context request/header sandbox/mode schedule/change session/end-seed session/title session/title-llm-request
    step/end step/start subagent/descriptor team/member team/message/delivered team/message/queued team/task todo/write
    tool-workflow/agent-end tool-workflow/agent-start tool-workflow/run-end tool-workflow/run-start tool/call
    tool/code-dispatch tool/code-dispatch-start tool/result turn/end turn/start user/message
    web/deepseek-search-llm-request
"""


class ImageLimits(NamedTuple):
    max_image_bytes: int
    max_message_bytes: int
    max_pixels: int
    max_dimension: int


@dataclass(frozen=True)
class StoreTraits:
    command_attachments_flag: str = define_trait(
        "the input flag that lets a command accept attachments", "images", "commands.register"
    )
    commands_have_ids: bool = define_trait("a command keeps its definitionId", False)
    goal_command_is_global: bool = define_trait("/goal is registered by the host, not by a preset", True)
    permissions_read_events: bool = define_trait(
        "permissionPresets.current() takes a session's events, not the session", True, "permissionPresets.current"
    )
    log_reader_error_message: str = define_trait(
        "the error message for a wrong argument type in permissionPresets.current()", "events is not iterable"
    )
    stores_session_immediately: bool = define_trait(
        "a new session is stored immediately, not with its first batch of events", False, "sessionPersistence.list"
    )
    stores_header_first: bool = define_trait("the log of a new session is created with its header alone", False)
    stored_session_has_location: bool = define_trait(
        "stat() and list() return a location which, unlike that of locate(), is the file on disk",
        False,
        "sessionPersistence.stat sessionPersistence.list",
    )
    stored_logs_are_opened: bool = define_trait(
        "sessionPersistence.list() returns {header, revision}, not plain headers", False, "sessionPersistence.list"
    )
    writes_ranges: bool = define_trait("consecutive sourceEventSeqs are stored as a range", False)
    locates_current_format: bool = define_trait(
        "locate() returns the current format's path, regardless of the file on disk", True, "sessionPersistence.locate"
    )
    stat_scans_projects: bool = define_trait(
        "looking up a stored session scans every project directory", True, "sessionPersistence.stat"
    )
    old_logs_depend_on_all_logs: bool = define_trait(
        "the revision and the migration of an old-format log depend on every other log", False
    )
    has_search_index: bool = define_trait("sessions can be searched", False, "sessionQuery.searchSessions")
    search_needs_whole_store: bool = define_trait(
        "a search fails if any log is unreadable or is written during the search", True, "sessionQuery.searchSessions"
    )
    reports_format_status: bool = define_trait("a listed session has a formatStatus", False)
    reports_inherited_event_count: bool = define_trait("a log that is read has an inheritedEventCount", False)
    readable_event_types: frozenset[str] = define_trait(
        "the event types that a stored log may contain", frozenset(_INITIAL_EVENT_TYPES.split())
    )
    checks_namespaces: bool = define_trait(
        "settings checks the name of a namespace", False, "settings.register settings.get settings.update"
    )
    settings_are_plugin_config: bool = define_trait(
        "settings are the config of a plugin's entry, and cannot be registered", False, "settings.register"
    )
    jobs_have_handles: bool = define_trait(
        "a job's id is random, not sequential, and its run() receives a handle", False, "jobs.start"
    )
    job_errors_have_codes: bool = define_trait("a job that cannot start throws a JobError with a code", False)
    image_limits: ImageLimits = define_trait(  # noqa: RUF009
        "the image size limit",
        ImageLimits(
            max_image_bytes=7 * 2**19, max_message_bytes=100 * 2**20, max_pixels=40_000_000, max_dimension=2000
        ),
        "attachments.saveImage",
    )
    normalizes_images: bool = define_trait(
        "a saved image may be converted or scaled down", False, "attachments.saveImage"
    )
    credentials_event: str = define_trait(
        "the event that reports a changed credential",
        "credentials/updated",
        "credentials/updated credentials/reference-updated",
    )
    describes_masked_credential: bool = define_trait("credentials.describe returns the masked stored value", False)
    environment_shadows_credentials: bool = define_trait(
        "a credential in the environment takes precedence and is read-only", True, "credentials.set credentials.unset"
    )
