"""The state machine of the hand-over card: idle -> armed -> executing -> idle."""

import asyncio
import math
from dataclasses import dataclass

from dshsim.cordis import JsError, Json
from dshsim.roles.hand_over.reference.context_meter import ContextUsage
from dshsim.roles.hand_over.reference.executor import HandOverExecutor
from dshsim.roles.hand_over.reference.storage import PluginStorage, get_unix_ms

_ACTIVITY_WINDOW_MS = 30_000


@dataclass
class PendingCard:
    """An armed card that awaits the user's decision. Timestamps are Unix milliseconds."""

    usage: ContextUsage
    armed_at: int
    expires_at: int
    should_wait_for_idle: bool
    countdown_task: asyncio.Task[None] | None = None


class CountdownController:
    """Arms the card and runs its countdown. All sessions share one instance, whose state is lost on restart."""

    countdown_ms = 35_000
    heartbeat_ms = 15_000
    deferral_ms = 20_000
    max_deferrals = 5
    rejection_cooldown_ms = 600_000

    def __init__(self, storage: PluginStorage, executor: HandOverExecutor) -> None:
        self.storage = storage
        self.card: PendingCard | None = None
        self.last_run_at = self.rejected_card_armed_at = self.last_active_at = 0
        self.last_outcome: Json | None = None
        self._executor = executor
        self._execution_task: asyncio.Task[Json] | None = None
        self._started_at = get_unix_ms()
        self._initial_ratio_by_session: dict[str, float] = {}

    @property
    def is_executing(self) -> bool:
        return bool(self._execution_task and not self._execution_task.done())

    @property
    def threshold(self) -> float:
        return float(self.storage.config["autoContinueThreshold"])

    def evaluate_usage(self, usage: ContextUsage, *, is_mid_turn: bool) -> None:
        """Arm a card if `usage` is over the threshold. If `is_mid_turn`, session activity defers the card's expiry."""
        self.last_active_at = get_unix_ms()
        if not self.storage.is_enabled:
            return
        if not usage.is_model_known:
            self.storage.write_log_line("auto-continue not armed: session model unknown")
        elif self.is_over_threshold(usage) and not (
            self.card or self.is_executing or self._is_suppressed(usage.session_id)
        ):
            card = self.card = PendingCard(usage, get_unix_ms(), get_unix_ms() + self.countdown_ms, is_mid_turn)
            card.countdown_task = asyncio.create_task(self.run_countdown(card))
            self.storage.write_log_line(
                f"auto-continue armed: sid={usage.session_id} ratio={usage.ratio:.2f}"
                f" awaitIdle={str(is_mid_turn).lower()} expiresAt={card.expires_at}"
            )

    def is_over_threshold(self, usage: ContextUsage) -> bool:
        """Return whether `usage` has reached the hand-over threshold.

        For a successor session that starts above the threshold, the threshold is added to its initial ratio.
        Otherwise, every successor would be handed over again.
        """
        initial_ratio = self._initial_ratio_by_session.setdefault(usage.session_id, usage.ratio)
        is_large_successor = initial_ratio >= self.threshold and self.storage.is_successor(usage.session_id)
        return usage.ratio >= (min(initial_ratio + self.threshold, 1) if is_large_successor else self.threshold)

    def is_in_cooldown(self) -> bool:
        return bool(get_unix_ms() - self.last_run_at < self.storage.config["autoContinueCooldownMinutes"] * 60_000)

    async def run_countdown(self, card: PendingCard) -> None:
        """Start the hand-over when `card` expires, after at most `max_deferrals` deferrals for an active turn."""
        await self._sleep_until_heartbeat(card.expires_at)
        for deferral_count in range(1, self.max_deferrals + 1):
            if not self.should_defer(card):
                break
            self.storage.write_log_line(f"auto-continue deferred (turn still active): count={deferral_count}")
            card.expires_at = get_unix_ms() + self.deferral_ms
            await self._sleep_until_heartbeat(card.expires_at)
        self.storage.write_log_line("auto-continue deadline reached, executing host-side")
        self._start_hand_over(card)

    def should_defer(self, card: PendingCard) -> bool:
        return card.should_wait_for_idle and get_unix_ms() - self.last_active_at < _ACTIVITY_WINDOW_MS

    async def accept_card(self, card: PendingCard) -> Json:
        self.storage.write_log_line(f"auto-continue agreed by user: edge={card.armed_at} sid={card.usage.session_id}")
        return await asyncio.shield(self._start_hand_over(card))

    def reject_card(self, card: PendingCard) -> None:
        self.storage.write_log_line(f"auto-continue rejected at edge {card.armed_at}")
        self.rejected_card_armed_at = card.armed_at
        self.clear_card()

    def clear_card(self) -> None:
        card, self.card = self.card, None
        if card and card.countdown_task:
            card.countdown_task.cancel()

    def stop(self) -> None:
        self.clear_card()
        if self._execution_task:
            self._execution_task.cancel()

    def _is_suppressed(self, session_id: str) -> bool:
        was_recently_rejected = get_unix_ms() - self.rejected_card_armed_at < self.rejection_cooldown_ms
        return was_recently_rejected or self.is_in_cooldown() or self.storage.is_handed_over(session_id)

    async def _sleep_until_heartbeat(self, min_timestamp_ms: int) -> None:
        heartbeat_count = math.ceil((min_timestamp_ms - self._started_at) / self.heartbeat_ms)
        await asyncio.sleep((self._started_at + heartbeat_count * self.heartbeat_ms - get_unix_ms()) / 1000)

    def _start_hand_over(self, card: PendingCard) -> asyncio.Task[Json]:
        async def execute_hand_over() -> Json:
            try:
                self.last_outcome = await self._executor.run_hand_over(card.usage.session_id)
            except JsError as error:
                self.storage.write_log_line(f"hostAutoContinue error: {error}")
                return {"ok": False, "error": str(error)}
            self.last_run_at = get_unix_ms()
            return {"ok": True, **self.last_outcome}

        self.clear_card()
        self._execution_task = asyncio.create_task(execute_hand_over())
        return self._execution_task
