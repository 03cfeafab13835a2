"""Actions and assertions for the card that offers a hand-over, and for the context level that triggers the card."""

import json
import re

from dshsim.errors import SubjectFault, UsageError
from dshsim.roles.hand_over.evaluation.diagnosis import diagnose_missing_card
from dshsim.roles.hand_over.evaluation.event_evaluator import CardOffer
from dshsim.roles.hand_over.feature_flags import require_features
from dshsim.roles.hand_over.invariants import CARD_OPTION
from dshsim.roles.hand_over.lineage import LineageTracker, to_ms, to_seconds
from dshsim.roles.hand_over.log_follower import LogFollower
from dshsim.roles.hand_over.notes import HandOverNotesDriver
from dshsim.roles.hand_over.offers import OfferTracker
from dshsim.roles.hand_over.panel import PluginPanelClient
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.hand_over.sessions import HandOverSessionDriver, SessionLabel
from dshsim.simulation.base_world import BaseWorld

_CARD_TIMEOUT_SECONDS = 600
_LEVEL_TOLERANCE = 0.005


class HandOverCardDriver:
    """The driver of hand-over cards, exposed as `world.hand_over.cards`."""

    def __init__(
        self,
        world: BaseWorld,
        profile: HandOverSection,
        panel_client: PluginPanelClient,
        log_follower: LogFollower,
        offer_tracker: OfferTracker,
        lineage_tracker: LineageTracker,
        session_driver: HandOverSessionDriver,
        notes_driver: HandOverNotesDriver,
    ) -> None:
        self._world = world
        self._notes_driver = notes_driver
        self._profile = profile
        self._panel_client = panel_client
        self._log_follower = log_follower
        self._offer_tracker = offer_tracker
        self._lineage_tracker = lineage_tracker
        self._session_driver = session_driver
        self._handled_offer_count = 0
        """The number of offers that earlier steps have expected or decided."""
        self._rejected_card_id: object = None

    @property
    def offered_at(self) -> float:
        """The virtual time of the latest card."""
        if not (offers := self._offer_tracker.get_all()):
            raise UsageError(
                'no card has been offered yet. Add the step "a card is offered for the old session" first.'
            )
        return to_seconds(offers[-1].timestamp_ms)

    def expect(self, label: SessionLabel) -> None:
        """Wait for a new card for session `label`, and assert that the page shows it unless its hand-over has begun."""
        session_id, expectation = self._session_driver.get_session_id(label), f"expected a card for the {label} session"

        def find_offers() -> list[CardOffer]:
            return [
                offer
                for offer in self._offer_tracker.get_all()[self._handled_offer_count :]
                if offer.session_id == session_id
            ]

        if not self._offer_tracker.poll_until(find_offers, _CARD_TIMEOUT_SECONDS):
            raise SubjectFault(f"{expectation}\nbut none came in 10 minutes. {self._diagnose_missing_card(session_id)}")
        offer, self._handled_offer_count = find_offers()[-1], len(self._offer_tracker.get_all())
        if (
            self._lineage_tracker.is_pending(offer)
            and (shown_session_id := self._offer_tracker.read_page()[1]) != session_id
        ):
            raise SubjectFault(
                f"{expectation}\nbut the page showed {'one for another session' if shown_session_id else 'none'}"
            )

    def expect_none(self, *, so_far: bool = False) -> None:
        """Assert that no card was offered except those that earlier steps handled.

        Wait until the world is idle first, unless `so_far` is true.
        """
        if not so_far:
            self._world.wait_until_idle()
        card_id, _ = self._offer_tracker.read_page()
        offer_descriptions = [
            f": {offer.evidence}" for offer in self._offer_tracker.get_all()[self._handled_offer_count :]
        ]
        if offer_descriptions or card_id is not None:
            raise SubjectFault(f"expected no card\nbut one was offered{''.join(offer_descriptions[:1])}")

    def expect_after_restart(self, label: SessionLabel) -> None:
        """Assert that session `label` gets a card or, if `hand_over.cooldown_survives_restart`, that none appears."""
        self.expect_none() if self._profile.cooldown_survives_restart else self.expect(label)

    def decide(self, *, agree: bool) -> None:
        """Accept the card as the web user if `agree`, else reject it. If the page shows no card, wait for one."""
        if self._offer_tracker.read_page()[0] is None:
            self.expect("old")
        self._world.web.perform_action(lambda: None, "approve" if agree else "reject", CARD_OPTION)
        card_id, _ = self._offer_tracker.read_page()
        self._handled_offer_count = len(self._offer_tracker.get_all())
        if card_id is None:
            raise SubjectFault("expected the card to be there for the web user\nbut it had gone")
        self._rejected_card_id = None if agree else card_id
        self._panel_client.decide(card_id, agree=agree)

    def expect_rejection_kept(self) -> None:
        """Assert that the page shows no card, and that the plugin reports the rejected card's id."""
        shown_card_id, rejected_card_id = self._panel_client.read_state_fields("card_id", "rejected_card_id")
        if shown_card_id is not None or rejected_card_id != self._rejected_card_id:
            actual_description = (
                "it was still shown"
                if shown_card_id is not None
                else f"the plugin gave {rejected_card_id} as the rejected one"
            )
            raise SubjectFault(
                f"expected the card {self._rejected_card_id} to be withdrawn as rejected\nbut {actual_description}"
            )

    def expect_level(self, label: SessionLabel, ratio: float) -> None:
        """Assert that the plugin reports `ratio` of the context window as the level of session `label`."""
        reported_level = self._panel_client.get_level(self._session_driver.get_session_id(label))
        if not (isinstance(reported_level, int | float) and abs(reported_level - ratio) <= _LEVEL_TOLERANCE):
            raise SubjectFault(
                f"expected the {label} session's level to be {ratio:g}\nbut the plugin gave {reported_level}"
            )

    def expect_advisory(self, given: bool) -> None:
        """Assert that the plugin logged an advisory and wrote an automatic ledger if `given`, and neither otherwise."""
        if given:
            require_features(self._profile, "automatic_ledger", "log")
        self._world.wait_until_idle()
        is_logged = any(re.search(self._profile.log.advisory, line.text) for line in self._log_follower.lines)
        ledger_count = len(self._notes_driver.ledger_paths)
        if (is_logged, bool(ledger_count)) != (given, given):
            raise SubjectFault(
                f"expected {'an advisory and an' if given else 'no advisory and no'} automatic ledger"
                f"\nbut the plugin had logged {'one' if is_logged else 'none'}, and written {ledger_count} ledger(s)"
            )

    def _diagnose_missing_card(self, session_id: str) -> str:
        (is_enabled,), setting_keys, links = (
            self._panel_client.read_state_fields("enabled"),
            self._profile.settings,
            self._lineage_tracker.links,
        )
        if is_enabled is False and self._panel_client.get_setting("enabled") is True:
            notes_setting = self._panel_client.get_setting("notes")
            return (
                f"The plugin reports that hand-over is switched off although {setting_keys.enabled} is true in"
                f" {self._profile.config_file}. Either it has not read that file, or another setting disables it:"
                f" {setting_keys.notes} is {'not set' if notes_setting is None else json.dumps(notes_setting)}"
            )
        cause = diagnose_missing_card(
            self._log_follower.lines,
            self._world.host.turn_log.events[session_id],
            self._profile,
            is_enabled=is_enabled,
            cooldown_minutes=self._panel_client.cooldown_minutes,
            handed_over_ms=to_ms(links[-1].at_seconds) if links else None,
            now_ms=self._world.kernel.unix_ms - _CARD_TIMEOUT_SECONDS * 1000,
        )
        return f"When the wait began, {cause}"
