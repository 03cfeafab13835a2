"""Reads and writes the result of each mutant, and reads the labels of the mutants that no case kills."""

import hashlib
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from scripts.mutation.bridge import REPOSITORY_ROOT
from scripts.mutation.mutants import Instrumentation

RECORD_PATH = REPOSITORY_ROOT / "tests" / "mutation" / "record.json"
LABELS_PATH = RECORD_PATH.with_name("labels.toml")

type Status = Literal["failed", "load-failure", "timeout", "survived"]


class MutantResult(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    source_hash: str
    """The hash of the unmutated module from which the mutant was generated."""
    line: int
    mutation: str
    status: Status
    killed_by: str = ""
    """The id of a case that fails on the mutant and passes on the unmutated bridge."""


class Label(msgspec.Struct, forbid_unknown_fields=True):
    """The reason why no case kills the listed `mutants`."""

    mutants: list[str]
    reason: str


class Labels(msgspec.Struct, forbid_unknown_fields=True):
    equivalent: list[Label] = []
    survivor: list[Label] = []


def hash_source(module_source: str) -> str:
    return hashlib.sha256(module_source.encode()).hexdigest()[:8]


def read_record() -> dict[str, MutantResult]:
    return msgspec.json.decode(RECORD_PATH.read_bytes(), type=dict[str, MutantResult])


def write_record(results_by_mutant: Mapping[str, MutantResult]) -> None:
    """Write `results_by_mutant` with one line per mutant, so that a diff shows which results changed."""
    rows_text = ",\n".join(
        f'"{mutant_id}": {msgspec.json.encode(mutant_result).decode()}'
        for mutant_id, mutant_result in results_by_mutant.items()
    )
    RECORD_PATH.write_text(f"{{\n{rows_text}\n}}\n")


def read_labels() -> Labels:
    return msgspec.convert(tomllib.loads(LABELS_PATH.read_text()), Labels)


def list_mutant_ids(labels: list[Label]) -> list[str]:
    return [mutant_id for label in labels for mutant_id in label.mutants]


def find_record_errors(
    instrumentation: Instrumentation, results_by_mutant: Mapping[str, MutantResult], labels: Labels
) -> Iterator[str]:
    """Yield an error message for each inconsistency between `instrumentation`, `results_by_mutant` and `labels`.

    The inconsistencies are a missing or stale result, a survivor without exactly one label, and an unused label.
    """
    source_hash = hash_source(instrumentation.source)
    mutant_ids = {mutant.id for mutant in instrumentation.mutants}
    current_ids = {
        mutant_id for mutant_id, mutant_result in results_by_mutant.items() if mutant_result.source_hash == source_hash
    }
    if stale_ids := (mutant_ids - current_ids) | (results_by_mutant.keys() - mutant_ids):
        yield f"{RECORD_PATH}: {len(stale_ids)} results are missing or stale. Run `make mutation ARGS=--resume`."
    label_counts = Counter(list_mutant_ids(labels.equivalent + labels.survivor))
    survivor_ids = {mutant_id for mutant_id, mutant_result in results_by_mutant.items() if not mutant_result.killed_by}
    for mutant_id in sorted(survivor_ids):
        if label_counts[mutant_id] != 1:
            yield (
                f"{LABELS_PATH}: {mutant_id} survives, so it needs exactly one label:"
                f" {results_by_mutant[mutant_id].mutation}"
            )
    for mutant_id in sorted(label_counts.keys() - survivor_ids):
        yield f"{LABELS_PATH}: {mutant_id} is killed or no longer exists. Remove its label."
