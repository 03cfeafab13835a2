"""The `[resume]` profile section, which describes a plugin that resumes interrupted turns."""

from typing import Annotated, Literal

from msgspec import Meta

from dshsim.profile.section import ProfileSection, RoleSection, Table

MAX_CONSECUTIVE_RESUMES = 50
"""The number of consecutive resumes above which a plugin is assumed to resume indefinitely."""

NonEmptyText = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
HttpErrorStatus = Annotated[int, Meta(ge=400, le=599)]
ResumeLimit = Annotated[int, Meta(ge=1, le=MAX_CONSECUTIVE_RESUMES)]
RepeatCount = Annotated[int, Meta(ge=2, le=100)]


class LoopGuard(ProfileSection, frozen=True):
    """The numbers of repetitions at which the plugin stops a turn, and the `text` that it then sends."""

    text: NonEmptyText
    same_messages: RepeatCount | None = None
    same_calls: RepeatCount | None = None


class RaisedLimit(ProfileSection, frozen=True):
    """Changes to the profile's `setup` that give the plugin a higher limit."""

    max_in_a_row: ResumeLimit
    config: Table = {}
    files: dict[str, str | Table] = {}


class ResumeSection(RoleSection, frozen=True):
    text: NonEmptyText
    grace_seconds: Seconds | Annotated[list[Seconds], Meta(min_length=1)] = 0
    cooldown_seconds: Seconds = 0
    backoff_factor: Annotated[float, Meta(ge=1, le=100)] = 1
    backoff_ceiling_seconds: Seconds | None = None
    defers: bool | Literal["sometimes"] = False
    max_in_a_row: ResumeLimit | None = None
    raised_limit: RaisedLimit | None = None
    transient: Annotated[tuple[HttpErrorStatus, ...], Meta(min_length=1)] = (502, 408)
    permanent: list[HttpErrorStatus] = []
    after_reload: bool = False
    after_restart: bool = False
    loop_guard: LoopGuard | None = None

    def __post_init__(self) -> None:
        if self.backoff_factor > 1 and not self.cooldown_seconds:
            raise ValueError(
                "backoff_factor multiplies cooldown_seconds, which is 0."
                " For a delay that grows with each failure, set grace_seconds to a list"
            )
        if self.backoff_ceiling_seconds is not None and self.backoff_ceiling_seconds < self.cooldown_seconds:
            raise ValueError(
                f"backoff_ceiling_seconds is less than cooldown_seconds ({self.backoff_ceiling_seconds:g} <"
                f" {self.cooldown_seconds:g}). Increase or remove backoff_ceiling_seconds"
            )
        if conflicting_statuses := set(self.transient) & set(self.permanent):
            raise ValueError(f"{min(conflicting_statuses)} is both transient and permanent. Remove it from one list")

    def get_grace_seconds(self, consecutive_count: int) -> float:
        """Return the delay from a failure to its resume, after `consecutive_count` failed resumes."""
        grace_periods = self.grace_seconds if isinstance(self.grace_seconds, list) else [self.grace_seconds]
        return grace_periods[min(consecutive_count, len(grace_periods) - 1)]

    def compute_interval(self, consecutive_count: int) -> float:
        """Return the minimum seconds between two resumes, after `consecutive_count` failed resumes."""
        uncapped_interval_seconds = self.compute_uncapped_interval(consecutive_count)
        return min(uncapped_interval_seconds, self.backoff_ceiling_seconds or uncapped_interval_seconds)

    def compute_uncapped_interval(self, consecutive_count: int) -> float:
        return self.cooldown_seconds * self.backoff_factor**consecutive_count
