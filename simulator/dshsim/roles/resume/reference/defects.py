"""Defects of resume plugins, each a small override of the correct code. They prove that scenarios can fail."""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from dshsim.cordis import Context, Json
from dshsim.roles.resume.reference.resume_plugin import ResumePlugin
from dshsim.roles.resume.reference.scheduler import ResumeScheduler

DEFECTS: dict[str, type[Any]] = {}
_ECHO_WINDOW_SECONDS = 600


def build_apply_with_defect(defect_name: str) -> Callable[[Context, Mapping[str, Any]], Awaitable[None]]:
    """Return the plugin's `apply` function with the defect `defect_name` injected."""
    defect_class = DEFECTS[defect_name]
    if issubclass(defect_class, ResumeScheduler):
        return lambda ctx, config: ResumePlugin(ctx, config, defect_class).start()
    return lambda ctx, config: defect_class(ctx, config).start()


class _DefectMixin:
    config: Mapping[str, Any]
    config_overrides: Mapping[str, object]
    """Values merged over the config, for a defect that consists only of a wrong setting."""

    def __init_subclass__(cls, name: str, **config_overrides: object) -> None:
        DEFECTS[f"resume-{name}"], cls.config_overrides = cls, config_overrides

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.config = {**self.config, **self.config_overrides}


class _NoGracePeriod(_DefectMixin, ResumeScheduler, name="without-grace", grace=0):
    """The resume message is sent immediately after a turn fails, with no grace period."""


class _DoublesGracePeriod(_DefectMixin, ResumeScheduler, name="late", grace=10):
    """The resume message is sent after twice the grace period."""


class _SendsWrongText(_DefectMixin, ResumeScheduler, name="with-wrong-text", text="undefined"):
    """The resume message contains "undefined" instead of the configured text."""


class _ResumesAfterSuccess(_DefectMixin, ResumeScheduler, name="after-success"):
    """A turn that completes successfully is also resumed."""

    def handle_turn_success(self) -> None:
        self.schedule_resume(self.config["text"])


class _ResumesAfterStop(_DefectMixin, ResumeScheduler, name="after-stop"):
    """A turn that the user stops is treated as failed."""

    def should_resume(self, end_reason: Json) -> bool:
        return end_reason.get("kind") == "aborted" or super().should_resume(end_reason)


class _ResumesAfterRetry(_DefectMixin, ResumeScheduler, name="after-retry"):
    """A request that DSH retries automatically is treated as a failed turn."""

    def handle_event(self, event_type: str, event_data: Json) -> None:
        super().handle_event(event_type, event_data)
        if event_type == "llm/retry":
            self.cancel_timer()
            self.schedule_resume(self.config["text"])


class _ResumesAfterPermanentError(_DefectMixin, ResumeScheduler, name="after-permanent-error"):
    """A turn is resumed after a permanent error, such as a rejected API key."""

    def should_resume(self, end_reason: Json) -> bool:
        return "error" in end_reason


class _KeepsTimerOnTurnStart(_DefectMixin, ResumeScheduler, name="over-the-user"):
    """A pending resume message is sent although the user has started a new turn."""

    def handle_event(self, event_type: str, event_data: Json) -> None:
        if event_type == "turn/start":
            self.repetitions_by_kind = {}
        else:
            super().handle_event(event_type, event_data)


class _NoCooldown(_DefectMixin, ResumeScheduler, name="without-cooldown"):
    """A successful turn ends the cooldown."""

    def handle_turn_success(self) -> None:
        super().handle_turn_success()
        self.last_sent_at = -math.inf


class _RestartsCooldownOnFailure(_DefectMixin, ResumeScheduler, name="cools-from-failure"):
    """The cooldown restarts at each failure."""

    def schedule_resume(self, text: str) -> None:
        self.last_sent_at = self.now if math.isfinite(self.last_sent_at) else self.last_sent_at
        super().schedule_resume(text)


class _NoBackOff(_DefectMixin, ResumeScheduler, name="without-back-off", factor=1):
    """The cooldown does not increase after consecutive failures."""


class _UnboundedBackOff(_DefectMixin, ResumeScheduler, name="without-ceiling", ceiling=math.inf):
    """The back-off has no upper limit."""


class _NoAttemptLimit(_DefectMixin, ResumeScheduler, name="for-ever", limit=math.inf):
    """The number of consecutive resumes is unlimited."""


class _NoResetOnSuccess(_DefectMixin, ResumeScheduler, name="counts-past-success"):
    """A successful turn does not reset the count of consecutive resumes."""

    def handle_turn_success(self) -> None:
        pass


class _NoResetOnUserMessage(_DefectMixin, ResumeScheduler, name="counts-past-user"):
    """A user message does not reset the count of consecutive resumes."""

    def handle_user_message(self) -> None:
        pass


class _DetectsEchoByText(_DefectMixin, ResumeScheduler, name="knows-echo-by-text"):
    """For ten minutes after a resume, a user message with the resume text is treated as the plugin's message."""

    def is_user_message(self, message: Json) -> bool:
        has_resume_text = message["content"][0].get("text") == self.config["text"]
        return super().is_user_message(message) and not (
            has_resume_text and self.now - self.last_sent_at <= _ECHO_WINDOW_SECONDS
        )


class _NoLoopGuard(_DefectMixin, ResumeScheduler, name="misses-loops", repeats=math.inf):
    """The loop guard never triggers."""


class _ResetsOnAnyCall(_DefectMixin, ResumeScheduler, name="counts-any-call-as-progress"):
    """Every tool call, even a repeated one, resets the count of identical messages."""

    def handle_event(self, event_type: str, event_data: Json) -> None:
        if event_type == "tool/call":
            self.repetitions_by_kind.pop("message", None)
        super().handle_event(event_type, event_data)


class _LowLoopThreshold(_DefectMixin, ResumeScheduler, name="sees-loops-early", repeats=2):
    """The loop guard triggers one repetition too early."""


class _CancelsOncePerTurn(_DefectMixin, ResumeScheduler, name="disarms-on-failed-cancel"):
    """The loop guard triggers only once per turn, even if the cancellation fails."""

    def cancel_turn(self) -> None:
        if "tripped" not in self.repetitions_by_kind:
            self.repetitions_by_kind["tripped"] = None, 1
            super().cancel_turn()


class _SharesScheduler(_DefectMixin, ResumePlugin, name="shares-state"):
    """All sessions share one timer, one cooldown and one resume count."""

    def get_scheduler(self, session_id: str) -> ResumeScheduler:
        scheduler = super().get_scheduler("")
        scheduler.session_id = session_id
        return scheduler


class _LeaksTimers(_DefectMixin, ResumePlugin, name="after-unloading"):
    """Unloading the plugin does not cancel its timers."""

    def stop(self) -> None:
        pass


class _StartsOnce(_DefectMixin, ResumePlugin, name="dies-on-reload"):
    """The duplicate-instance flag persists after unloading, so the plugin does not start after a reload."""

    async def start(self) -> None:
        if not self.ctx.get("resumerHasStarted"):
            (await self.ctx.create_sibling(())).provide({"resumerHasStarted": True})
            await super().start()


class _ScansOnlyLiveSessions(_DefectMixin, ResumePlugin, name="scans-live-sessions"):
    """Only live sessions are scanned at start-up, so no session is recovered after a restart."""

    async def recover_session(self, session_id: str, *, is_live: bool) -> None:
        if is_live:
            await super().recover_session(session_id, is_live=is_live)
