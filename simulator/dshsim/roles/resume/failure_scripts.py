"""Builders of scripts that make a turn fail, immediately or at a specified time."""

from http.client import responses

from dshsim.errors import NotApplicable
from dshsim.host.script import LATENCY_SECONDS, Fail, Script, Tool
from dshsim.roles.resume.profile import ResumeSection

MARGIN_SECONDS = 1
"""The offset from a boundary that "just before" and "just after" mean."""
_MAX_REQUEST_SECONDS = 280


def build_model_error(status: int, seconds: float = LATENCY_SECONDS) -> Fail:
    """Return an action that fails with HTTP `status` after `seconds`.

    The message has the standard reason phrase, because plugins also classify errors by their text.
    """
    return Fail(status, message=f"{status} {responses.get(status, 'Error')}", seconds=seconds)


def find_non_retried_status(rules: ResumeSection) -> int | None:
    """Return the first status in `rules.transient` that DSH does not retry, or None.

    DSH's retries take a random time, which often exceeds the cooldown.
    """
    return next((status for status in rules.transient if status < 500 and status != 429), None)


def build_immediate_failure(rules: ResumeSection) -> Script:
    """Return a script that fails with a status in `rules.transient`, if possible one that DSH does not retry."""
    return [build_model_error(find_non_retried_status(rules) or rules.transient[0])]


def build_delayed_failure(rules: ResumeSection, seconds: float) -> Script:
    """Return a script that fails after `seconds` with a status in `rules.transient`."""
    if not (status := find_non_retried_status(rules)):
        raise NotApplicable("to time a failure, resume.transient needs a status that DSH does not retry, such as 408")
    if seconds < 0:
        raise NotApplicable("the wait is too short for a turn to fail inside it")
    if seconds <= _MAX_REQUEST_SECONDS:
        return [build_model_error(status, seconds)]
    return [Tool(seconds=seconds - 2 * LATENCY_SECONDS), build_model_error(status)]


def compute_boundary_delay(rules: ResumeSection, consecutive_count: int, *, is_early: bool) -> float:
    """Return the seconds from resume number `consecutive_count` to just after the end of its interval.

    If `is_early`, return a time just before the end, minus the grace period, which may count towards the interval.
    """
    interval_seconds = rules.compute_interval(consecutive_count)
    return (
        interval_seconds - rules.get_grace_seconds(consecutive_count) - MARGIN_SECONDS
        if is_early
        else interval_seconds + MARGIN_SECONDS
    )


def build_resume_failure(rules: ResumeSection, resume_number: int, *, is_early: bool = False) -> Script:
    """Return a script that fails resume `resume_number` just before (if `is_early`) or after the next is allowed."""
    if not rules.cooldown_seconds:
        return build_immediate_failure(rules)
    return build_delayed_failure(rules, compute_boundary_delay(rules, resume_number, is_early=is_early))
