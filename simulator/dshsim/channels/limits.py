"""The types of a service's limit and variant tables, from which both the fake and its documentation are derived."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Limit:
    """A numeric limit of the real service, with its source and confidence level."""

    value: float
    unit: str
    source: str
    confidence: Literal["source", "report", "guess"]


Limits = Mapping[str, Limit]


@dataclass(frozen=True)
class Variant:
    """An alternative service behaviour: a rule on which reports disagree, or a different bot configuration."""

    summary: str
    source: str
    limits: Mapping[str, float] = field(default_factory=dict)
    """The overridden limit values, by limit name."""
