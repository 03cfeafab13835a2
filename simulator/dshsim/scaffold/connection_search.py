"""Searches for the host and the settings with which a plugin's bot connects.

The search is a group test. One probe supplies a bot's credentials through all candidate settings at once, and only
a pool that connects is narrowed down.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dshsim.errors import DshsimError, WatchdogTimeoutError
from dshsim.loader.javascript_subject import JsSubject
from dshsim.loader.subject import ApplyTimeoutError, PluginLoadError
from dshsim.profile.section import Table
from dshsim.scaffold.bot_patterns import BotPatterns
from dshsim.scaffold.probe_runner import ProbeRunner, probe_idle_and_unload
from dshsim.scaffold.profile_draft import ProfileDraft
from dshsim.scaffold.source_analyzer import SourceAnalyzer, merge_all_tables
from dshsim.simulation.world import World

_MAX_POOLED_ATTEMPTS = 12
"""The limit for each distinct start-up error. It exceeds the number of channels, so every bot is tried."""
_MAX_OTHER_HOST_ATTEMPTS = 30
"""The limit for the hosts that start like an earlier one. It is lower for a plugin with many bots."""
_MAX_INDIVIDUAL_ATTEMPTS = 12
_MAX_ALLOW_LIST_COUNT = 2


class Connection(NamedTuple):
    draft: ProfileDraft
    host: str


class ConnectionSearch:
    def __init__(
        self, runner: ProbeRunner, analyzer: SourceAnalyzer, draft: ProfileDraft, hosts: Sequence[str]
    ) -> None:
        """Search on `hosts`, in order of preference, by extending `draft`, which has no bot."""
        self._runner, self._analyzer, self._draft, self._hosts = runner, analyzer, draft, hosts
        self._loadable_hosts: set[str] = set()
        self.start_errors: dict[str, str | None] = {}
        """The start-up error without a bot, or None, on each host that the search has reached."""
        self.first_error: str | None = None
        """The error with the most likely setup, if nothing connects."""

    def find_connection(self) -> Connection | None:
        # The first start also reads the schema, from which the candidates are derived.
        if not next(self._iter_loadable_hosts(), None) or not self._analyzer.detected_bots:
            return None
        channel_names = [bot.channel for bot in self._analyzer.detected_bots]
        self._runner.begin_stage(
            f"Trying to connect a bot: {', '.join(channel_names)}...",
            len(self._hosts) + _MAX_OTHER_HOST_ATTEMPTS + _MAX_INDIVIDUAL_ATTEMPTS,
        )
        if connection := next(filter(None, map(self._try_connect, self._iter_pooled_candidates())), None):
            return self._narrow_credentials(connection)
        # One wrong setting can break a pool, so the most likely candidates are also tried alone.
        self.first_error = None
        return next(filter(None, map(self._try_connect, self._iter_individual_candidates())), None)

    def _iter_loadable_hosts(self) -> Iterator[str]:
        """Yield the hosts on which the plugin loads. Each host is probed when it is first reached."""
        for host in self._hosts:
            if host not in self.start_errors:
                error = self._runner.run_probe(self._draft, host, self._probe_start)
                self.start_errors[host] = self._runner.format_error(error) if error else None
                if isinstance(error, PluginLoadError | WatchdogTimeoutError):
                    self._loadable_hosts.discard(host)
            if host in self._loadable_hosts:
                yield host

    def _probe_start(self, world: World) -> None:
        try:
            world.start()
        finally:
            # `ctx` is set once the plugin has been imported.
            if hasattr(world.lifecycle, "ctx"):
                self._loadable_hosts.add(world.matrix_entry.host)
                if isinstance(subject := world.lifecycle.subject, JsSubject):
                    with contextlib.suppress(DshsimError):
                        self._analyzer.add_schema(subject.list_config_keys())
        probe_idle_and_unload(world)

    def _iter_pooled_candidates(self) -> Iterator[Connection]:
        """Yield each bot's pool on the first host with each start-up error, and then on the other hosts."""
        drafts_by_bot = [
            [replace(draft, credentials=_merge_pools(pools)) for draft in self._list_base_drafts(bot)]
            for bot in self._analyzer.detected_bots
            if all(pools := self._analyzer.list_credential_candidates(bot))
        ]
        drafts = list(itertools.islice(_interleave(drafts_by_bot), _MAX_POOLED_ATTEMPTS))
        seen_errors, other_hosts = set[str | None](), list[str]()
        for host in self._iter_loadable_hosts():
            if self.start_errors[host] in seen_errors:
                other_hosts.append(host)
            else:
                seen_errors.add(self.start_errors[host])
                yield from (Connection(draft, host) for draft in drafts)
        other_candidates = itertools.starmap(Connection, itertools.product(drafts, other_hosts))
        yield from itertools.islice(other_candidates, max(len(other_hosts), _MAX_OTHER_HOST_ATTEMPTS - 2 * len(drafts)))

    def _iter_individual_candidates(self) -> Iterator[Connection]:
        """Yield the candidates in round-robin order of the bots. Hosts with one start-up error share a limit."""
        attempt_counts = Counter[str | None]()
        for host in self._iter_loadable_hosts():
            start_error = self.start_errors[host]
            drafts = _interleave(map(self._iter_individual_drafts, self._analyzer.detected_bots))
            for draft in itertools.islice(drafts, _MAX_INDIVIDUAL_ATTEMPTS - attempt_counts[start_error]):
                attempt_counts[start_error] += 1
                yield Connection(draft, host)

    def _iter_individual_drafts(self, bot: BotPatterns) -> Iterator[ProfileDraft]:
        for draft, credentials in itertools.product(
            self._list_base_drafts(bot), self._analyzer.infer_credential_setups(bot)
        ):
            yield replace(draft, credentials=credentials)

    def _list_base_drafts(self, bot: BotPatterns) -> list[ProfileDraft]:
        """Return a draft for `bot` without an allow-list, and then drafts with one, which some plugins require."""
        draft = replace(self._draft, bot=bot, prerequisite_settings=self._analyzer.infer_prerequisites(bot))
        allow_lists = itertools.islice(self._analyzer.iter_allow_list_setups(bot), _MAX_ALLOW_LIST_COUNT)
        return [draft, *(replace(draft, allow_list=allow_list) for allow_list in allow_lists)]

    def _narrow_credentials(self, connection: Connection) -> Connection:
        """Replace the pool of each credential in `connection` with its highest-ranked candidate that connects."""
        draft, host = connection
        assert draft.bot
        pools = self._analyzer.list_credential_candidates(draft.bot)
        for pool_index, pool in enumerate(pools):
            for candidate in pool if len(pool) > 1 else ():
                narrowed_pools = [*pools[:pool_index], [candidate], *pools[pool_index + 1 :]]
                narrowed_draft = replace(draft, credentials=_merge_pools(narrowed_pools))
                if self._runner.run_probe(narrowed_draft, host, World.start) is None:
                    draft, pools[pool_index] = narrowed_draft, [candidate]
                    break
        return Connection(draft, host)

    def _try_connect(self, candidate: Connection) -> Connection | None:
        """Return `candidate` if its bot connects, with `apply_returns` corrected if it connects inside `apply`."""
        draft, host = candidate
        is_apply_pending = False

        def probe_connection(world: World) -> None:
            nonlocal is_apply_pending
            try:
                world.start()
            except ApplyTimeoutError:
                is_apply_pending = world.channel.is_listening
                raise

        error = self._runner.run_probe(draft, host, probe_connection)
        if is_apply_pending:
            draft = replace(draft, apply_returns=False)
            error = self._runner.run_probe(draft, host, World.start)
        if error:
            self.first_error = self.first_error or self._runner.format_error(error)
        return None if error else Connection(draft, host)


def _interleave(draft_sequences: Iterable[Iterable[ProfileDraft]]) -> Iterator[ProfileDraft]:
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*draft_sequences)))


def _merge_pools(pools: list[list[Table]]) -> Table:
    """Return the settings of all candidates in `pools`. On a conflict, the higher-ranked candidate is used."""
    return merge_all_tables(candidate for pool in pools for candidate in reversed(pool))
