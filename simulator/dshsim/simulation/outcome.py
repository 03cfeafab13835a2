"""The details that a test case reports in addition to its verdict."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

CriterionStatus = Literal["passed", "half-passed", "failed", "not-applicable", "unverified"]


class Criterion(msgspec.Struct):
    """The result of one acceptance criterion."""

    name: str
    status: CriterionStatus
    reason: str
    evidence: list[str] = []
    """The supporting log lines and events, each with its timestamp."""


class ChainLink(msgspec.Struct):
    """One hand-over of a chain."""

    old_session: str
    new_session: str
    at_seconds: float


@dataclass
class CaseOutcome:
    half_pass_reason: str = ""
    """The reason for a half-passed verdict, or an empty string. A failure takes precedence."""
    measurements: list[str] = field(default_factory=list)
    """The measurements that are reported even if the test case passes."""
    criteria: list[Criterion] = field(default_factory=list)
    chain: list[ChainLink] = field(default_factory=list)
