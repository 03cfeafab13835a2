"""Tracking of which session succeeds which, derived from the host's events."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from dshsim.cordis import Json
from dshsim.errors import SubjectFault
from dshsim.host.turns import Turn, extract_text
from dshsim.kernel import EPOCH_MS
from dshsim.roles.hand_over.evaluation.event_evaluator import CardOffer, HandOverAttempt
from dshsim.roles.hand_over.offers import OfferTracker
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.simulation import invariants
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.outcome import ChainLink

TOLERANCE_SECONDS = 1
_TIMEOUT_MARGIN_SECONDS = 100
_CLOCK_RESOLUTION_SECONDS = 0.001


class _PluginAction(NamedTuple):
    """An action of the plugin on an old session: stopping its turn, or sending the ritual."""

    timestamp_ms: int
    kind: Literal["stop", "ritual"]
    session_id: str


class LineageTracker:
    """The tracker of the hand-over chain, with one link per new session. Exposed as `world.hand_over.lineage`."""

    def __init__(self, world: BaseWorld, profile: HandOverSection, offer_tracker: OfferTracker) -> None:
        self.opening_turns: list[Turn] = []
        """The first turn of each new session."""
        self.links: list[ChainLink] = []
        timings = profile.timings
        self._attempt_timeout_seconds = timings.max_ritual_timeout_seconds + _TIMEOUT_MARGIN_SECONDS
        self.timeout = timings.compute_delay_range(timings.max_deferrals)[1] + self._attempt_timeout_seconds
        """The maximum seconds from a card to its new session."""
        self._world = world
        self._profile = profile
        self._offer_tracker = offer_tracker
        self._rituals_by_session: defaultdict[str, list[_PluginAction]] = defaultdict(list)
        self._scanned_event_counts = Counter[str]()

    def start_tracking(self) -> None:
        """Start recording a link whenever a new session receives an opening message."""
        self._world.host.turn_log.on_prompt.append(self._handle_prompt)

    def find_attempts(self) -> list[HandOverAttempt]:
        """Return the hand-overs so far: the plugin's actions, grouped by old session. A link or card ends a group."""
        attempts: list[HandOverAttempt] = []
        open_attempts: dict[str, HandOverAttempt] = {}
        offers_by_session: dict[str, CardOffer] = {}

        def get_or_create_attempt(session_id: str, timestamp_ms: int) -> HandOverAttempt:
            if session_id not in open_attempts:
                open_attempts[session_id] = HandOverAttempt(
                    session_id, timestamp_ms, offers_by_session.pop(session_id, None)
                )
                attempts.append(open_attempts[session_id])
            return open_attempts[session_id]

        # The sort is stable, so at one timestamp a card precedes an action, and an action precedes a link.
        timeline_entries: list[CardOffer | _PluginAction | ChainLink] = [
            *self._offer_tracker.get_all(),
            *self._find_actions(),
            *self.links,
        ]
        for timeline_entry in sorted(
            timeline_entries,
            key=lambda timeline_entry: (
                to_ms(timeline_entry.at_seconds)
                if isinstance(timeline_entry, ChainLink)
                else timeline_entry.timestamp_ms
            ),
        ):
            match timeline_entry:
                case CardOffer(session_id):
                    open_attempts.pop(session_id, None)
                    offers_by_session[session_id] = timeline_entry
                case _PluginAction(timestamp_ms, "stop", session_id) if self._has_recent_successor(
                    session_id, timestamp_ms
                ):
                    pass
                case _PluginAction(timestamp_ms, action_kind, session_id):
                    attempt = get_or_create_attempt(session_id, timestamp_ms)
                    if action_kind == "ritual" and attempt.ritual_sent_ms is None:
                        attempt.ritual_sent_ms = timestamp_ms
                case ChainLink(old_session, new_session, at_seconds):
                    created_ms = self._world.host.turn_log.events[new_session][0]["time"]
                    attempt = get_or_create_attempt(old_session, created_ms)
                    attempt.new_session, attempt.created_ms = new_session, created_ms
                    attempt.opened_ms = to_ms(at_seconds)
                    del open_attempts[old_session]
        return sorted(attempts, key=lambda attempt: attempt.opened_ms or attempt.started_ms)

    def _find_stopped_turns(self) -> Iterator[Turn]:
        """Yield the aborted turns that were not stopped by a user or by an unload."""
        world = self._world
        for turn in (turn for turn in world.turns if turn.ending == "aborted"):
            time_range = turn.ended_at - TOLERANCE_SECONDS, turn.ended_at
            users = (world.web, *world.users.values())
            if not (
                any(user.has_cancelled(*time_range) for user in users) or world.lifecycle.was_unloaded(*time_range)
            ):
                yield turn

    def is_pending(self, offer: CardOffer) -> bool:
        """Return whether no hand-over has begun from `offer`."""
        return all(attempt.offer != offer for attempt in self.find_attempts())

    def wait_for_attempts(self, min_count: int = 0) -> list[HandOverAttempt]:
        """Wait up to `self.timeout` until `min_count` attempts exist and none is in progress. Return all attempts."""

        def are_attempts_finished() -> bool:
            attempts = self.find_attempts()
            return len(attempts) >= min_count and not any(map(self._is_in_progress, attempts))

        self._world.start()
        self._offer_tracker.poll_until(are_attempts_finished, self.timeout, get_watched_value=lambda: len(self.links))
        return self.find_attempts()

    def expect_chain(self, least: int, most: int | None = None, *, seconds_apart: float = 0) -> None:
        """Assert that the chain has `least` to `most` links, each at least `seconds_apart` after the previous one.

        If `most` is None, there is no upper limit.
        """
        if most is None or len(self.links) <= most:
            self.wait_for_attempts()
        links = self._report_chain()
        if min(_compute_link_intervals(links), default=seconds_apart) < seconds_apart:
            raise SubjectFault(
                f"expected links at least {format_duration(seconds_apart)} apart\nbut it had {_describe_links(links)}"
            )
        if len(links) < least or (most is not None and len(links) > most):
            expected_description = f"{'at least ' * (most is None)}{least} link(s)"
            raise SubjectFault(
                f"expected the chain to have {expected_description}\nbut it had {_describe_links(links)}"
            )

    def expect_chain_after(
        self, seconds: float, min_count: int, max_count: int | None = None, *, seconds_apart: float = 0
    ) -> None:
        """Advance the clock by `seconds`, then assert that the chain has `min_count` to `max_count` links.

        Fail early if the chain exceeds `max_count`, an interval is below `seconds_apart`, or a successor is missing.
        """

        def is_chain_invalid() -> bool:
            is_too_long = max_count is not None and len(self.links) > max_count
            return is_too_long or any(
                interval_seconds < seconds_apart for interval_seconds in _compute_link_intervals(self.links[-2:])
            )

        world = self._world
        world.start()
        deadline = world.now + seconds
        while (remaining_seconds := round(deadline - world.now, 3)) > 0:
            if world.kernel.run_until(is_chain_invalid, timeout=min(remaining_seconds, self._compute_check_delay())):
                break
            self.check_successors(stopped_before=world.now - self.timeout)
        self.expect_chain(min_count, max_count, seconds_apart=seconds_apart)

    def check_successors(self, *, stopped_before: float = math.inf) -> None:
        """Enforce the invariant "successor" for the turns that the plugin stopped before the time `stopped_before`."""
        invariants.enforce_invariant(self._world, "successor", self._find_missing_successors(stopped_before))

    def _compute_check_delay(self) -> float:
        """Return the seconds until the earliest time at which another successor can be overdue."""
        delays_seconds = (
            turn.ended_at + self.timeout + _CLOCK_RESOLUTION_SECONDS - self._world.now
            for turn in self._find_turns_without_successor()
        )
        return min((delay for delay in delays_seconds if round(delay, 3) > 0), default=self.timeout)

    def _find_missing_successors(self, stopped_before: float) -> Iterator[str]:
        for turn in self._find_turns_without_successor():
            if turn.ended_at < stopped_before:
                stopped_at = format_duration(turn.ended_at)
                yield f"expected a successor for the turn that the plugin stopped at {stopped_at}\nbut none followed"

    def _find_turns_without_successor(self) -> Iterator[Turn]:
        latest_link_times = {link.old_session: link.at_seconds for link in self.links}
        for turn in self._find_stopped_turns():
            earliest_time = turn.ended_at - TOLERANCE_SECONDS
            has_successor = latest_link_times.get(turn.session_id, -math.inf) > earliest_time
            if not (has_successor or self._world.lifecycle.was_unloaded(earliest_time, turn.ended_at + self.timeout)):
                yield turn

    def _is_in_progress(self, attempt: HandOverAttempt) -> bool:
        world, started_at = self._world, to_seconds(attempt.started_ms)
        has_expired = world.now >= started_at + self._attempt_timeout_seconds
        return not (attempt.new_session or has_expired or world.lifecycle.was_unloaded(started_at, world.now))

    def _has_recent_successor(self, session_id: str, timestamp_ms: int) -> bool:
        """Return whether `session_id` got a successor at most `TOLERANCE_SECONDS` before `timestamp_ms`.

        A cancelled turn may end after its successor has started.
        """
        delays_seconds = (
            to_seconds(timestamp_ms) - link.at_seconds for link in self.links if link.old_session == session_id
        )
        return any(0 < delay_seconds <= TOLERANCE_SECONDS for delay_seconds in delays_seconds)

    def _find_actions(self) -> Iterator[_PluginAction]:
        for turn in self._find_stopped_turns():
            yield _PluginAction(to_ms(turn.ended_at), "stop", turn.session_id)
        for session_id, events in self._world.host.turn_log.events.items():
            rituals = self._rituals_by_session[session_id]
            rituals += (
                _PluginAction(event["time"], "ritual", session_id)
                for event in events[self._scanned_event_counts[session_id] :]
                if self._is_ritual_event(event)
            )
            self._scanned_event_counts[session_id] = len(events)
            yield from rituals

    def _is_ritual_event(self, event: Json) -> bool:
        """Return whether `event` adds the ritual to an inbox, where it may stay behind a turn that never ends."""
        return event["type"] == "agent/inbox/spliced" and any(
            extract_text(message.get("content")).startswith(self._profile.marks.ritual)
            for message in event["data"].get("inserted", ())
        )

    def _find_predecessor(self, new_session: str) -> str:
        """Infer the old session of `new_session` from the activity since the previous link. DSH records no parent."""
        since_ms = to_ms(self.links[-1].at_seconds) if self.links else 0
        offers = [offer for offer in self._offer_tracker.get_all() if offer.timestamp_ms >= since_ms]
        if offers:
            return offers[-1].session_id
        if actions := [action for action in self._find_actions() if action.timestamp_ms > since_ms]:
            return max(actions).session_id
        turns = (turn for turn in reversed(self._world.turns) if turn.session_id != new_session)
        return next((turn.session_id for turn in turns), "")

    def _report_chain(self) -> list[ChainLink]:
        outcome = self._world.outcome
        outcome.chain = list(self.links)
        outcome.measurements.append(
            f"in {format_duration(self._world.now)} the chain had {_describe_links(self.links)}"
        )
        return outcome.chain

    def _handle_prompt(self, turn: Turn) -> None:
        is_opening = turn.number == 1 and turn.prompts[-1].startswith(self._profile.marks.opening)
        if not is_opening or any(opening_turn is turn for opening_turn in self.opening_turns):
            return
        self.opening_turns.append(turn)
        self.links.append(ChainLink(self._find_predecessor(turn.session_id), turn.session_id, self._world.now))
        if len(self.links) > self._profile.longest_chain:
            limit_description = f"the bound of {self._profile.longest_chain} links (hand_over.longest_chain)"
            chain_description = _describe_links(self._report_chain())
            self._world.kernel.halt(
                SubjectFault(
                    f"expected the chain of hand-overs to end\nbut it ran past {limit_description}: {chain_description}"
                )
            )


def to_seconds(timestamp_ms: float) -> float:
    """Convert the Unix time `timestamp_ms` to the test case's virtual time."""
    return (timestamp_ms - EPOCH_MS) / 1000


def to_ms(seconds: float) -> int:
    """Convert the virtual time `seconds` to a Unix time in milliseconds."""
    return EPOCH_MS + round(seconds * 1000)


def format_duration(seconds: float) -> str:
    """Format `seconds` as H:MM:SS."""
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _compute_link_intervals(links: list[ChainLink]) -> list[float]:
    return [next_link.at_seconds - link.at_seconds for link, next_link in itertools.pairwise(links)]


def _describe_links(links: list[ChainLink]) -> str:
    if len(links) < 2:
        return f"1 link, at {format_duration(links[0].at_seconds)}" if links else "no link"
    intervals_seconds = _compute_link_intervals(links)
    first_time, last_time, min_interval, max_interval = map(
        format_duration, (links[0].at_seconds, links[-1].at_seconds, min(intervals_seconds), max(intervals_seconds))
    )
    return f"{len(links)} links from {first_time} to {last_time}, {min_interval} to {max_interval} apart"
