"""Detection of the cards that the plugin offers, from its log or by polling its state route."""

from collections.abc import Callable

from dshsim.roles.hand_over.evaluation.event_evaluator import CardOffer
from dshsim.roles.hand_over.evaluation.log_parser import format_iso_time
from dshsim.roles.hand_over.log_follower import LogFollower
from dshsim.roles.hand_over.panel import PluginPanelClient
from dshsim.simulation.base_world import BaseWorld

PAGE_POLL_SECONDS = 1
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.05, 5
_MAX_POLL_FRACTION = 0.005
"""The fraction of the elapsed wait to which the poll interval may grow, if that exceeds `_MAX_POLL_SECONDS`."""
_ACTIVITY_WINDOW_MS = 3000
"""The duration of polling after a host event. A card always follows a host event."""


class OfferTracker:
    """The tracker of offered cards, exposed as `world.hand_over.offers`.

    Offers are read from the log, which has exact times and needs no request. If no log line matches, the state route
    is polled instead.
    """

    def __init__(self, world: BaseWorld, panel_client: PluginPanelClient, log_follower: LogFollower) -> None:
        self._world = world
        self._panel_client = panel_client
        self._log_follower = log_follower
        self._page_offers: dict[tuple[str, str], CardOffer] = {}
        self._last_page_read_unix_ms = 0

    def get_all(self) -> list[CardOffer]:
        """Return the cards offered so far, oldest first."""
        return self._list_logged_offers() or list(self._page_offers.values())

    def read_page(self) -> tuple[object, object]:
        """Return the id and the session of the card that the page shows, or None for both."""
        card_id, session_id = self._panel_client.read_state_fields("card_id", "card_session")
        now_ms = self._last_page_read_unix_ms = self._world.kernel.unix_ms
        if card_id is not None:
            offer = CardOffer(str(session_id), now_ms, f"{format_iso_time(now_ms)} the page shows the card {card_id}")
            self._page_offers.setdefault((str(card_id), offer.session_id), offer)
        return card_id, session_id

    def poll_until(
        self, condition: Callable[[], object], timeout: float, *, get_watched_value: Callable[[], object] = bool
    ) -> bool:
        """Poll `condition` for up to `timeout` seconds with exponential backoff, and return whether it became true.

        `condition` is also evaluated whenever the result of `get_watched_value` changes.
        """
        started_at, interval_seconds = self._world.now, _MIN_POLL_SECONDS
        has_logged_offers = self._has_logged_offers()
        while True:
            if not has_logged_offers and self._is_page_stale():
                self.read_page()
            if condition():
                return True
            if self._world.now >= started_at + timeout:
                return False
            previous_value = get_watched_value()
            self._world.kernel.run_until(lambda: get_watched_value() != previous_value, timeout=interval_seconds)  # noqa: B023
            has_logged_offers = self._has_logged_offers()
            log_poll_seconds = max(_MAX_POLL_SECONDS, _MAX_POLL_FRACTION * (self._world.now - started_at))
            interval_seconds = min(2 * interval_seconds, log_poll_seconds if has_logged_offers else PAGE_POLL_SECONDS)

    def _has_logged_offers(self) -> bool:
        return any(card.find_message("armed") for card in self._log_follower.cards)

    def _list_logged_offers(self) -> list[CardOffer]:
        armed_messages = (message for card in self._log_follower.cards if (message := card.find_message("armed")))
        return [
            CardOffer(message.fields["session"], message.line.timestamp_ms, str(message.line))
            for message in armed_messages
        ]

    def _is_page_stale(self) -> bool:
        if self._world.kernel.unix_ms < self._last_page_read_unix_ms + PAGE_POLL_SECONDS * 1000:
            return False
        since_ms = self._last_page_read_unix_ms - _ACTIVITY_WINDOW_MS
        return any(events and events[-1]["time"] >= since_ms for events in self._world.host.turn_log.events.values())
