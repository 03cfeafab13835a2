"""The specification of a generated session store, and the expected metadata of each of its sessions."""

import random
import uuid
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, overload

from dshsim.errors import UsageError
from dshsim.host.store.text_generator import SessionTextGenerator
from dshsim.kernel.kernel import EPOCH_MS
from dshsim.session_files import VERSION_BY_FORMAT, build_log_path

MAX_SESSIONS = 100_000
MAX_PROJECTS = 10_000

_HOUR_MS = 3_600_000
_TIME_SPAN_SECONDS = 60 * 86_400
"""The length of the period that contains all modification times, and of the preceding one for creation times."""


class SeededPhrase(NamedTuple):
    """A phrase that is embedded in `session_count` generated sessions, for search tests."""

    phrase: str
    session_count: int
    is_boilerplate: bool


@dataclass(frozen=True)
class StoreSpec:
    """The numbers of sessions, projects and damaged logs in a generated store, and its seeded phrases."""

    legacy_count: int = 0
    v3_count: int = 0
    v4_count: int = 0
    project_count: int = 0
    seeded_phrases: tuple[SeededPhrase, ...] = ()
    torn_count: int = 0
    unmigratable_count: int = 0

    def __post_init__(self) -> None:
        all_counts = [
            self.legacy_count,
            self.v3_count,
            self.v4_count,
            self.project_count,
            self.torn_count,
            self.unmigratable_count,
        ]
        all_counts += [seeded_phrase.session_count for seeded_phrase in self.seeded_phrases]
        if invalid_counts := [count for count in all_counts if type(count) is not int or count < 0]:
            raise UsageError(f"the counts of a store must be integers >= 0, got {invalid_counts[0]!r}")
        if self.session_count > MAX_SESSIONS or self.project_count > MAX_PROJECTS:
            raise UsageError(
                f"a store can have at most {MAX_SESSIONS:,} sessions in {MAX_PROJECTS:,} projects,"
                f" got {self.session_count:,} in {self.project_count:,}"
            )
        if self.session_count and not self.project_count:
            raise UsageError("stored sessions need at least one project")
        phrase_counts = (seeded_phrase.session_count for seeded_phrase in self.seeded_phrases)
        if (required_count := max([self.torn_count + self.unmigratable_count, *phrase_counts])) > self.session_count:
            raise UsageError(
                f"the damaged logs or seeded phrases require {required_count} session(s),"
                f" but the store has {self.session_count}. Fill it first."
            )
        if self.unmigratable_count > (old_format_count := self.legacy_count + self.v3_count):
            raise UsageError(
                f"only legacy and v3 sessions can be unmigratable: {self.unmigratable_count} requested,"
                f" but the store has {old_format_count}"
            )
        if not all(seeded_phrase.phrase.strip() for seeded_phrase in self.seeded_phrases):
            raise UsageError("a seeded phrase must not be blank")

    @property
    def session_count(self) -> int:
        return self.legacy_count + self.v3_count + self.v4_count


@dataclass(frozen=True)
class GeneratedSession:
    """The metadata of one generated session, for comparison with a plugin's results."""

    id: str
    cwd: str
    format: str
    """The log format: "legacy", "v3" or "v4"."""
    title: str
    created_ms: int
    modified_ms: int
    path: Path
    planted: tuple[str, ...]
    """The seeded phrases in the user's first message."""
    boilerplate: tuple[str, ...]
    """The seeded phrases in boilerplate passages, which are identical across sessions."""
    is_torn: bool
    is_unmigratable: bool


class GeneratedSessionSequence(Sequence[GeneratedSession]):
    """The sessions of a store, oldest first. Each is computed from the seed on access, to save memory."""

    def __init__(self, spec: StoreSpec, seed: int, root: Path, projects_directory: Path) -> None:
        self.spec, self.seed, self.root = spec, seed, root
        self.text_generator = SessionTextGenerator([seeded_phrase.phrase for seeded_phrase in spec.seeded_phrases])
        rng = random.Random(f"{seed}:store")
        self.project_directories = [
            str(projects_directory / f"{self.text_generator.generate_project_name(rng, project_index)}-{project_index}")
            for project_index in range(spec.project_count)
        ]
        self._format_ranks, self._modified_ranks, self._phrase_ranks = (
            _generate_permutation(rng, spec.session_count) for _ in range(3)
        )
        if all(rank == session_index for session_index, rank in enumerate(self._modified_ranks)):
            self._modified_ranks.reverse()
        indexes_by_rank = sorted(
            range(spec.session_count) if spec.torn_count or spec.unmigratable_count else (),
            key=self._phrase_ranks.__getitem__,
        )
        # Select from the highest ranks, so that few damaged sessions contain a seeded phrase.
        self._unmigratable_indexes = set(
            [session_index for session_index in reversed(indexes_by_rank) if self._get_format(session_index) != "v4"][
                : spec.unmigratable_count
            ]
        )
        self._torn_indexes = set(
            [
                session_index
                for session_index in reversed(indexes_by_rank)
                if session_index not in self._unmigratable_indexes
            ][: spec.torn_count]
        )

    def __len__(self) -> int:
        return self.spec.session_count

    @overload
    def __getitem__(self, index: int) -> GeneratedSession: ...
    @overload
    def __getitem__(self, index: slice) -> list[GeneratedSession]: ...
    def __getitem__(self, index: int | slice) -> GeneratedSession | list[GeneratedSession]:
        session_indexes = range(len(self))
        return (
            list(map(self._generate_session, session_indexes[index]))
            if isinstance(index, slice)
            else self._generate_session(session_indexes[index])
        )

    def _generate_session(self, session_index: int) -> GeneratedSession:
        rng = random.Random(f"{self.seed}:store:{session_index}")
        session_id, cwd = (
            f"session-{generate_uuid(rng)}",
            self.project_directories[session_index % len(self.project_directories)],
        )
        log_format, seeded_phrases = self._get_format(session_index), list(self._iter_seeded_phrases(session_index))
        interval_ms = _TIME_SPAN_SECONDS // len(self) * 1000
        return GeneratedSession(
            id=session_id,
            cwd=cwd,
            format=log_format,
            title=self.text_generator.generate_title(rng),
            created_ms=EPOCH_MS - 2 * _HOUR_MS - _TIME_SPAN_SECONDS * 1000 - (len(self) - session_index) * interval_ms,
            modified_ms=EPOCH_MS - _HOUR_MS - (len(self) - 1 - self._modified_ranks[session_index]) * interval_ms,
            path=build_log_path(self.root, cwd, session_id, VERSION_BY_FORMAT[log_format]),
            planted=tuple(seeded_phrase.phrase for seeded_phrase in seeded_phrases if not seeded_phrase.is_boilerplate),
            boilerplate=tuple(seeded_phrase.phrase for seeded_phrase in seeded_phrases if seeded_phrase.is_boilerplate),
            is_torn=session_index in self._torn_indexes,
            is_unmigratable=session_index in self._unmigratable_indexes,
        )

    def _get_format(self, session_index: int) -> str:
        rank = self._format_ranks[session_index]
        return (
            "legacy"
            if rank < self.spec.legacy_count
            else "v3"
            if rank < self.spec.legacy_count + self.spec.v3_count
            else "v4"
        )

    def _iter_seeded_phrases(self, session_index: int) -> Iterator[SeededPhrase]:
        """Yield the seeded phrases of the session at `session_index`.

        Phrases are assigned consecutive rank ranges, which overlap only by wrapping around.
        """
        rank = self._phrase_ranks[session_index]
        for seeded_phrase in self.spec.seeded_phrases:
            if rank % len(self) < seeded_phrase.session_count:
                yield seeded_phrase
            rank -= seeded_phrase.session_count


def generate_uuid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def _generate_permutation(rng: random.Random, element_count: int) -> array[int]:
    ranks = array("I", range(element_count))
    rng.shuffle(ranks)
    return ranks
