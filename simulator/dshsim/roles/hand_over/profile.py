"""The `[hand_over]` profile section, which describes a plugin that hands a full session over to a new session."""

import math
from typing import Annotated, Literal, get_args

import msgspec

from dshsim.profile.section import ProfileSection, RoleSection, Table, compile_pattern, require_known_names

MaterialLayer = Literal["plan", "ledger", "thread", "transcript"]
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
_REQUIRED_REGEX_GROUPS = {
    "armed": {"session"},
    "handed_over": {"session", "ritual", "stopped"},
}


class SettingKeys(ProfileSection, frozen=True):
    """The key of each setting in the plugin's config file."""

    enabled: str
    threshold: str
    cooldown_minutes: str
    notes: str
    ritual_timeout_seconds: str
    window_tokens: str


class HttpRoutes(ProfileSection, frozen=True):
    """The paths of the plugin's HTTP routes, and the request body templates `agree` and `reject`."""

    state: str
    decide: str
    reload: str
    level: str
    agree: Table
    reject: Table


class ResponseFieldPaths(ProfileSection, frozen=True):
    """Dotted paths into the JSON responses of the routes."""

    enabled: str
    card_id: str
    card_session: str
    rejected_card_id: str
    ritual: str
    level: str


class LogPatterns(ProfileSection, frozen=True):
    """Regular expressions for the plugin's log messages."""

    alive: str
    model_unknown: str
    advisory: str
    armed: str
    agreed: str
    expired: str
    stopped: str
    ritual: str
    packed: str
    handed_over: str
    failed: str

    def __post_init__(self) -> None:
        for key, pattern in msgspec.structs.asdict(self).items():
            if (
                missing_groups := _REQUIRED_REGEX_GROUPS.get(key, set())
                - compile_pattern(key, pattern).groupindex.keys()
            ):
                raise ValueError(f"{key} needs the group (?P<{min(missing_groups)}>...)")


class ResultNames(ProfileSection, frozen=True):
    """The names that the plugin's log and state route use for the results of the ritual and the stop."""

    updated: str
    weak: str
    timeout: str
    skipped: str
    stopped: str


class ToolCallTemplate(ProfileSection, frozen=True):
    tool: str
    arguments: Table


class NotesSection(ProfileSection, frozen=True):
    """The file locations of the plan and the ledger, and the tool calls that write the files."""

    folder: str
    plan: str
    ledger: str
    """The ledger's file name, as a `strftime` format."""
    write_plan: ToolCallTemplate
    write_ledger: ToolCallTemplate


class MessageMarkers(ProfileSection, frozen=True):
    """Literal text in the plugin's messages to the agent."""

    ritual: Annotated[str, msgspec.Meta(min_length=1)]
    opening: Annotated[str, msgspec.Meta(min_length=1)]
    without_notes: str
    plan: str
    ledger: str
    thread: str
    transcript: str


class Timings(ProfileSection, frozen=True):
    """The plugin's durations at its default settings."""

    countdown_seconds: _Seconds = 35
    heartbeat_seconds: _Seconds = 15
    """The interval at which the plugin checks whether a countdown has ended."""
    deferral_seconds: _Seconds = 20
    max_deferrals: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5
    rejection_pause_seconds: _Seconds = 600
    ritual_timeout_seconds: _Seconds = 90
    max_ritual_timeout_seconds: _Seconds = 600

    def __post_init__(self) -> None:
        if self.ritual_timeout_seconds > self.max_ritual_timeout_seconds:
            raise ValueError(
                f"ritual_timeout_seconds ({self.ritual_timeout_seconds:g}) must not exceed"
                f" max_ritual_timeout_seconds ({self.max_ritual_timeout_seconds:g})"
            )

    def compute_delay_range(self, deferral_count: int) -> tuple[float, float]:
        """Return the minimum and maximum seconds from an unanswered card to its hand-over, with `deferral_count`."""
        aligned_deferral_seconds = math.ceil(self.deferral_seconds / self.heartbeat_seconds) * self.heartbeat_seconds
        return (
            self.countdown_seconds + deferral_count * self.deferral_seconds,
            self.countdown_seconds + self.heartbeat_seconds + deferral_count * aligned_deferral_seconds,
        )


class FeatureFlags(ProfileSection, frozen=True):
    """Optional features. A scenario that needs a disabled feature is not applicable."""

    ritual: bool = True
    ritual_fallback: bool = True
    """Whether the hand-over continues when the ritual fails, times out or cannot be observed."""
    automatic_ledger: bool = True
    log: bool = True
    material: list[str] = msgspec.field(default_factory=lambda: list(get_args(MaterialLayer)))
    """The layers of a new session's first message."""

    def __post_init__(self) -> None:
        require_known_names("layer", self.material, MaterialLayer)


class HandOverSection(RoleSection, frozen=True):
    config_file: str
    log_file: str
    title: str
    cooldown_minutes: float
    settings: SettingKeys
    routes: HttpRoutes
    fields: ResponseFieldPaths
    log: LogPatterns
    results: ResultNames
    notes: NotesSection
    marks: MessageMarkers
    timings: Timings = msgspec.field(default_factory=Timings)
    features: FeatureFlags = msgspec.field(default_factory=FeatureFlags)
    cooldown_survives_restart: bool = False
    longest_chain: Annotated[int, msgspec.Meta(ge=1)] = 50
