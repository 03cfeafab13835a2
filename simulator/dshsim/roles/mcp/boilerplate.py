"""Generation of search hits above and below the thresholds in `mcp.search.boilerplate`."""

import math
from typing import Literal

from dshsim.roles.mcp.profile import BoilerplateRules
from dshsim.roles.mcp.search import SessionSearchDriver
from dshsim.roles.mcp.session_list import SessionListDriver
from dshsim.roles.mcp.tool_client import ToolClient

type SampleKind = Literal["typical", "min_hits", "min_percent", "below_min_hits", "below_min_percent"]

_MIN_SESSION_COUNT = 12
_PREFIX_MARGIN_LENGTH = 6
"""The number of characters by which a shared prefix is longer or shorter than `prefix_length`."""


class BoilerplateSeeder:
    def __init__(self, client: ToolClient, list_driver: SessionListDriver, search_driver: SessionSearchDriver) -> None:
        self._list_driver = list_driver
        self._search_driver = search_driver
        self._client = client
        self._store = client.world.store

    @property
    def _rules(self) -> BoilerplateRules:
        return self._client.require_claim(self._client.profile.search.boilerplate, "mcp.search.boilerplate")

    def seed_passages(self, phrase: str, sample: SampleKind) -> None:
        """Seed `phrase` in a shared passage in some sessions and in unique text in others. `sample` sets the counts."""
        similar_count, hit_count = self._compute_counts(sample)
        self._fill_store(hit_count)
        self._store.plant_boilerplate(phrase, similar_count)
        self._store.plant(phrase, hit_count - similar_count)

    def seed_prefixes(self, phrase: str, *, is_above_threshold: bool) -> None:
        """Seed `phrase` after a shared prefix: longer than `prefix_length` if `is_above_threshold`, else shorter."""
        prefix_length = self._client.require_claim(self._rules.prefix_length, "mcp.search.boilerplate.prefix_length")
        similar_count, hit_count = self._compute_counts("typical")
        self._fill_store(hit_count)
        margin_length = _PREFIX_MARGIN_LENGTH if is_above_threshold else -_PREFIX_MARGIN_LENGTH
        self._search_driver.seed_prefixes(phrase, similar_count, prefix_length + margin_length)
        self._store.plant(phrase, hit_count - similar_count)

    def _compute_counts(self, sample: SampleKind) -> tuple[int, int]:
        """Return the number of similar hits and the total number of hits for `sample`."""
        rules = self._rules
        typical_count = max(10, 2 * rules.min_hits)
        hit_count = {
            "min_hits": rules.min_hits,
            "below_min_hits": rules.min_hits - 1,
            "below_min_percent": typical_count + 2,
        }.get(sample, typical_count)
        min_similar_count = math.ceil(rules.min_percent * hit_count / 100)
        similar_counts = {
            "min_percent": min_similar_count,
            "below_min_percent": min_similar_count - 1,
            "below_min_hits": hit_count,
        }
        return similar_counts.get(sample, (min_similar_count + hit_count) // 2), hit_count

    def _fill_store(self, hit_count: int) -> None:
        self._list_driver.fill_store(max(_MIN_SESSION_COUNT, hit_count))
