"""Assigns the cases of a run to shards."""

import hashlib
import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class PlannedCase(NamedTuple):
    id: str
    check: str
    channel: str | None
    estimated_seconds: float


def assign_shards(cases: Iterable[PlannedCase], shard_count: int) -> dict[str, int]:
    """Return the 1-based shard index of each of `cases` by id. The result depends only on the set of cases.

    All hosts of one check and channel share a shard, so that drift between them can be diagnosed. These groups are
    assigned longest first, each to the shard with the least estimated time. Groups with equal estimates are ordered
    by check, and then by a hash of the channel, which distributes each slow check and each slow channel.
    """
    cases_by_group_key = defaultdict(list)
    for case in cases:
        cases_by_group_key[case.check, _compute_digest([case.check, case.channel or ""])].append(case)
    # Unlike `sum`, `fsum` does not depend on the order of its operands.
    seconds_by_group_key = {
        group_key: math.fsum(case.estimated_seconds for case in group_cases)
        for group_key, group_cases in cases_by_group_key.items()
    }
    shard_heap, shard_indices_by_case_id = [(0.0, index) for index in range(1, shard_count + 1)], dict[str, int]()
    for group_key in sorted(seconds_by_group_key, key=lambda key: (-seconds_by_group_key[key], key)):
        shard_seconds, shard_index = shard_heap[0]
        heapq.heapreplace(shard_heap, (shard_seconds + seconds_by_group_key[group_key], shard_index))
        shard_indices_by_case_id.update((case.id, shard_index) for case in cases_by_group_key[group_key])
    return shard_indices_by_case_id


def compute_plan_digest(cases: Iterable[PlannedCase]) -> str:
    return _compute_digest(sorted(case.id for case in cases))


def _compute_digest(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
