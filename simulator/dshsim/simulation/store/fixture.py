"""`world.store`: generates stored sessions before the host starts, and configures the host's session store."""

import asyncio
import dataclasses
import functools
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from dshsim.errors import NotApplicable, UsageError, create_unknown_name_error
from dshsim.host.registry import is_real_host
from dshsim.host.store import LOG_READ_TRACE_TEXT, STAT_TRACE_TEXT
from dshsim.host.store.generated_sessions import GeneratedSession, GeneratedSessionSequence, SeededPhrase, StoreSpec
from dshsim.host.store.seeded_directory import SeededStoreDirectory
from dshsim.host.traits.stores import UPSTREAM_BUGS
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.simulation.runtime import CaseRuntime
lazy from dshsim.host.real.host import RealHost
lazy from dshsim.host.simulated.host import SimulatedHost
lazy from dshsim.simulation.store.probe import StoreProbe

_MAX_CACHED_STORE_COUNT = 12

_store_caches: weakref.WeakKeyDictionary[TemporaryDirectories, dict[StoreSpec, SeededStoreDirectory]] = (
    weakref.WeakKeyDictionary()
)
"""The stores that earlier test cases have generated, least recently used first."""


class SessionStoreFixture:
    """The session store of one test case.

    Call `fill` first. The methods raise `UsageError` if the host has started.
    """

    def __init__(self, runtime: CaseRuntime) -> None:
        self._runtime = runtime
        self._store_spec = StoreSpec()
        runtime.lifecycle.setup_hooks.append(self._install_store)

    @property
    def root(self) -> Path:
        return self._runtime.temporary_directories.dsh_home / "sessions"

    @property
    def sessions(self) -> Sequence[GeneratedSession]:
        """The generated sessions in their initial state, oldest first."""
        return self._get_seeded_directory().sessions

    @property
    def stat_calls(self) -> int:
        """The number of `sessionPersistence.stat` calls so far. Raises `NotApplicable` on a real host."""
        return self._count_trace_entries(STAT_TRACE_TEXT)

    @property
    def log_reads(self) -> int:
        """The number of stored logs read through the host's API so far. Raises `NotApplicable` on a real host."""
        return self._count_trace_entries(LOG_READ_TRACE_TEXT)

    @functools.cached_property
    def probe(self) -> StoreProbe:
        return StoreProbe(self._runtime, self)

    def fill(self, *, v4: int = 0, v3: int = 0, legacy: int = 0, projects: int = 1) -> None:
        """Generate `v4`, `v3` and `legacy` sessions in those log formats, spread evenly over `projects` projects.

        If there are more projects than sessions, some project directories are empty.
        """
        self._update_spec(v4_count=v4, v3_count=v3, legacy_count=legacy, project_count=projects)

    def plant(self, phrase: str, sessions: int = 1) -> None:
        """Put `phrase`, surrounded by other text, in the first user message of exactly `sessions` sessions."""
        self._update_spec(
            seeded_phrases=(*self._store_spec.seeded_phrases, SeededPhrase(phrase, sessions, is_boilerplate=False))
        )

    def plant_boilerplate(self, phrase: str, sessions: int) -> None:
        """Add the same plugin message, which contains `phrase`, to `sessions` sessions."""
        self._update_spec(
            seeded_phrases=(*self._store_spec.seeded_phrases, SeededPhrase(phrase, sessions, is_boilerplate=True))
        )

    def tear(self, sessions: int = 1) -> None:
        """Truncate the logs of `sessions` sessions inside their last frame, as a crash would."""
        self._update_spec(torn_count=sessions)

    def make_unmigratable(self, sessions: int = 1) -> None:
        """Add a plugin-defined event to `sessions` legacy or v3 logs, so that no DSH release can read them."""
        self._update_spec(unmigratable_count=sessions)

    def turn_on_search(self) -> None:
        """Enable the `sessionQuery.searchSessions` index, which DSH disables by default."""
        self._runtime.lifecycle.require_not_started("enable the search index")
        if is_real_host(self._runtime.matrix_entry.host):
            cast("RealHost", self._runtime.host).has_search_index = True
        else:
            self._set_trait("has_search_index", True)

    def fix(self, bug: str) -> None:
        """Disable the upstream bug `bug` in the simulated host.

        Raise `UsageError` if `bug` is not in `UPSTREAM_BUGS`, and `NotApplicable` on a real host.
        """
        if bug not in UPSTREAM_BUGS:
            raise create_unknown_name_error("upstream bug", bug, UPSTREAM_BUGS)
        self._runtime.lifecycle.require_not_started(f"fix {bug}")
        if is_real_host(self._runtime.matrix_entry.host):
            raise NotApplicable("a real host is run as it is")
        self._set_trait(UPSTREAM_BUGS[bug], False)

    def _install_store(self) -> None:
        if not self._store_spec.project_count:
            return
        if self.root.exists():
            raise UsageError("cannot generate stored sessions, because the profile already creates files in sessions/")
        seeded_directory = self._get_seeded_directory()
        seeded_directory.install()
        # The kernel cancels this task when it closes, after the host and the plugin have stopped writing.
        self._runtime.kernel.spawn_task(asyncio.Event().wait()).add_done_callback(
            lambda _: seeded_directory.move_to_cache()
        )

    def _update_spec(self, **field_overrides: object) -> None:
        self._runtime.lifecycle.require_not_started("configure the session store")
        self._store_spec = dataclasses.replace(self._store_spec, **field_overrides)  # type: ignore[arg-type]

    def _set_trait(self, trait_name: str, is_enabled: bool) -> None:
        host = cast("SimulatedHost", self._runtime.host)
        host.shape = dataclasses.replace(
            host.shape, trait_overrides=(*host.shape.trait_overrides, (trait_name, is_enabled))
        )

    def _count_trace_entries(self, entry_text: str) -> int:
        if is_real_host(self._runtime.matrix_entry.host):
            raise NotApplicable("a real host does not count what is asked of its store")
        return sum(trace_entry.text == entry_text for trace_entry in self._runtime.kernel.trace.entries)

    def _get_seeded_directory(self) -> SeededStoreDirectory:
        directories, spec = self._runtime.temporary_directories, self._store_spec
        directories_by_spec = _store_caches.setdefault(directories, {})
        if spec not in directories_by_spec:
            sessions = GeneratedSessionSequence(
                spec, self._runtime.kernel.seed, self.root, directories.home / "projects"
            )
            directories_by_spec[spec] = SeededStoreDirectory(sessions, directories.root / f"store-{id(sessions):x}")
        directories_by_spec[spec] = directories_by_spec.pop(spec)
        if len(directories_by_spec) > _MAX_CACHED_STORE_COUNT:
            directories_by_spec.pop(next(iter(directories_by_spec))).delete_cache()
        return directories_by_spec[spec]
