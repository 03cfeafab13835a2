"""The hand-over invariants, which are checked at the end of every test case."""

from collections.abc import Iterator

from dshsim.roles.hand_over.evaluation.event_evaluator import CardOffer, EventEvaluator, HandOverAttempt, PluginState
from dshsim.roles.hand_over.evaluation.log_parser import format_iso_time
from dshsim.roles.hand_over.lineage import TOLERANCE_SECONDS, LineageTracker, format_duration, to_seconds
from dshsim.roles.hand_over.offers import OfferTracker
from dshsim.roles.hand_over.panel import PluginPanelClient
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.simulation import invariants
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.outcome import ChainLink

CARD_OPTION = "the card"
"""The `option` that marks a web user action as a decision on a hand-over."""


def check_invariants(
    world: BaseWorld,
    profile: HandOverSection,
    lineage_tracker: LineageTracker,
    offer_tracker: OfferTracker,
    panel_client: PluginPanelClient,
) -> None:
    """Wait for running hand-overs, then enforce the hand-over invariants.

    - "successor": every turn that the plugin stops is followed by a new session.
    - "overlap": the old turn ends before the new session starts.
    - "decisions": a rejected card causes no hand-over.
    - "latch": a session that was handed over gets no further card.
    - "cooldown": no card is offered during the cooldown after a hand-over.
    """
    attempts = lineage_tracker.wait_for_attempts()
    links = world.outcome.chain = list(lineage_tracker.links)
    world.advance_clock_to(max((link.at_seconds + TOLERANCE_SECONDS for link in links), default=0))
    # If the card of a hand-over was not observed, use the start of the hand-over as the card's time.
    offers = offer_tracker.get_all() + [
        CardOffer(attempt.old_session, attempt.started_ms, f"{format_iso_time(attempt.started_ms)} a hand-over begins")
        for attempt in attempts
        if attempt.new_session and not attempt.offer
    ]
    cooldown_minutes = panel_client.min_cooldown_minutes
    lineage_tracker.check_successors()
    invariants.enforce_invariant(world, "overlap", _find_overlaps(world, profile, attempts))
    invariants.enforce_invariant(world, "decisions", _find_ignored_rejections(world, profile, attempts))
    invariants.enforce_invariant(world, "latch", _find_repeated_offers(offers, links))
    invariants.enforce_invariant(world, "cooldown", _find_early_offers(world, profile, offers, links, cooldown_minutes))


def _find_overlaps(world: BaseWorld, profile: HandOverSection, attempts: list[HandOverAttempt]) -> Iterator[str]:
    for attempt in attempts:
        evaluator = EventEvaluator(attempt, world.host.turn_log.events, profile, PluginState())
        status, reason, evidence = evaluator.check_overlap()
        if status == "failed":
            yield "\n".join(["expected the old turn to end before its successor begins", f"but {reason}", *evidence])


def _find_ignored_rejections(
    world: BaseWorld, profile: HandOverSection, attempts: list[HandOverAttempt]
) -> Iterator[str]:
    max_delay_seconds = profile.timings.compute_delay_range(profile.timings.max_deferrals)[1]
    for attempt in attempts:
        if not attempt.offer:
            continue
        offered_at, started_at = to_seconds(attempt.offer.timestamp_ms), to_seconds(attempt.started_ms)
        # Ignore rejections of earlier cards: at the offer's timestamp, or over `max_delay_seconds` before the start.
        actions = world.web.list_actions_between(max(offered_at + 0.0005, started_at - max_delay_seconds), started_at)
        decisions = [
            action
            for action in actions
            if action.option == CARD_OPTION and (action.intent == "approve" or action.timestamp < started_at)
        ]
        if decisions and decisions[-1].intent == "reject":
            start_time = format_iso_time(attempt.started_ms)
            yield f"expected no hand-over from a card that was rejected\nbut one began: {start_time}"


def _find_repeated_offers(offers: list[CardOffer], links: list[ChainLink]) -> Iterator[str]:
    hand_over_seconds_by_session = {link.old_session: link.at_seconds for link in reversed(links)}
    for offer in offers:
        if to_seconds(offer.timestamp_ms) > hand_over_seconds_by_session.get(offer.session_id, float("inf")):
            yield f"expected no card for a session that was handed over\nbut one was offered: {offer.evidence}"


def _find_early_offers(
    world: BaseWorld, profile: HandOverSection, offers: list[CardOffer], links: list[ChainLink], cooldown_minutes: float
) -> Iterator[str]:
    min_interval_seconds = cooldown_minutes * 60 - TOLERANCE_SECONDS
    for offer in offers:
        offered_at = to_seconds(offer.timestamp_ms)
        for link in (link for link in links if 0 < offered_at - link.at_seconds < min_interval_seconds):
            if profile.cooldown_survives_restart or not world.lifecycle.was_unloaded(link.at_seconds, offered_at):
                yield (
                    f"expected no card for {cooldown_minutes:g} minutes after a hand-over"
                    f"\nbut one was offered after {format_duration(offered_at - link.at_seconds)}"
                )
