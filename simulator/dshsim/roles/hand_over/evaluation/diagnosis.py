"""Diagnosis of a missing card. The likely causes are tested in the order in which a user would check them."""

import re
from collections.abc import Sequence

from dshsim.cordis import Json
from dshsim.roles.hand_over.evaluation.log_parser import LogLine, format_iso_time
from dshsim.roles.hand_over.profile import HandOverSection


def diagnose_missing_card(
    lines: Sequence[LogLine],
    events: Sequence[Json],
    profile: HandOverSection,
    *,
    is_enabled: bool | None,
    cooldown_minutes: float,
    handed_over_ms: int | None,
    now_ms: int,
) -> str:
    """Return a description of the first cause that explains why a session has no card at `now_ms`.

    `lines` is the plugin's log, and `events` are the session's events. `is_enabled` is None if the setting is unknown.
    `handed_over_ms` is the time of the last hand-over, from which `cooldown_minutes` is measured.
    """
    if is_enabled is False:
        return f"hand-over is switched off: {profile.settings.enabled} is not true"
    if profile.features.log and not any(re.search(profile.log.alive, line.text) for line in lines):
        return "the plugin has logged nothing about the session, so it may not be measuring it"
    if _is_model_unknown(lines, events, profile):
        return "the session's model is not known yet, so no card comes before its first turn ends"
    if handed_over_ms is not None and (remaining_ms := handed_over_ms + cooldown_minutes * 60_000 - now_ms) > 0:
        return (
            f"the cooldown of {cooldown_minutes:g} minutes has {remaining_ms / 1000:.0f} s left,"
            f" since the hand-over at {format_iso_time(handed_over_ms)}"
        )
    return (
        "the switch, the log, the model and the cooldown are in order."
        " The session is below the threshold or was handed over before, or a card was rejected lately"
    )


def _is_model_unknown(lines: Sequence[LogLine], events: Sequence[Json], profile: HandOverSection) -> bool:
    """Return whether `lines` report an unknown model and `events` show that the plugin cannot have read it since.

    The plugin first reads the model at the step after the first request, or when the turn stops.
    """
    is_logged_as_unknown = any(re.search(profile.log.model_unknown, line.text) for line in lines)
    event_types = [event["type"] for event in events]
    return is_logged_as_unknown and not (
        "request/header" in event_types and "step/end" in event_types[event_types.index("request/header") :]
    )
