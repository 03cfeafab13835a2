"""Defects of hand-over plugins, each a small override of the correct implementation."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dshsim.cordis import Context, JsError, Json
from dshsim.roles.hand_over.reference.context_meter import DEFAULT_WINDOW_TOKENS, ContextMeter, ContextUsage
from dshsim.roles.hand_over.reference.countdown import CountdownController, PendingCard
from dshsim.roles.hand_over.reference.executor import HandOverExecutor
from dshsim.roles.hand_over.reference.factory import HandOverComponents, start_plugin
from dshsim.roles.hand_over.reference.material_builder import HandOverMaterial, MaterialBuilder
from dshsim.roles.hand_over.reference.note_store import NoteStore
from dshsim.roles.hand_over.reference.ritual import RitualRunner
from dshsim.roles.hand_over.reference.storage import PluginStorage, get_unix_ms

DEFECTS: dict[str, type] = {}


def build_apply_with_defect(defect_name: str) -> Callable[[Context, Mapping[str, Any]], None]:
    """Return the plugin's `apply` function with the defect `defect_name` injected."""
    return lambda ctx, config: start_plugin(ctx, config, HandOverComponents.from_overrides(DEFECTS[defect_name]))


def _register_defect[Component: type](defect_name: str) -> Callable[[Component], Component]:
    def register_class(component_class: Component) -> Component:
        DEFECTS[defect_name] = component_class
        return component_class

    return register_class


@_register_defect("ignores-switch")
class _AlwaysEnabled(PluginStorage):
    """Sessions are handed over although hand-over is disabled."""

    is_enabled = True


@_register_defect("handoff-coupled")
class _RequiresNotesEnabled(PluginStorage):
    """Disabling the plan and ledger also disables hand-over."""

    @property
    def is_enabled(self) -> bool:
        return super().is_enabled and self.is_notes_enabled


@_register_defect("config-read-once")
class _ReadsConfigOnce(PluginStorage):
    """Changes to the config file have no effect until a restart."""

    def load_config(self) -> None:
        if not hasattr(self, "config"):
            super().load_config()


@_register_defect("no-continued-latch")
class _IgnoresCompletedHandOvers(PluginStorage):
    """A session that has been handed over is offered a hand-over again."""

    def is_handed_over(self, session_id: str) -> bool:
        return False


@_register_defect("latch-in-memory")
class _LosesHandOversOnRestart(PluginStorage):
    """The record of completed hand-overs is lost on restart."""

    def __init__(self, directory: Path) -> None:
        (directory / "memory" / "auto-continue-done.json").unlink(missing_ok=True)
        super().__init__(directory)


@_register_defect("notes-rejected")
class _RejectsNotes(PluginStorage):
    """The note tool rejects every write in its result text, but the ritual is still reported as complete."""

    def validate_note(self, text: str) -> str:
        return "Rejected: a section is missing."


@_register_defect("stop-not-logged")
class _OmitsStopLine(PluginStorage):
    """The stop of the old turn is not logged, so manual acceptance cannot pass."""

    def write_log_line(self, text: str) -> None:
        if "stopped old turn" not in text:
            super().write_log_line(text)


@_register_defect("arms-on-unknown-model")
class _UsesDefaultWindow(ContextMeter):
    """The model is looked up once, before it is available, so a small default context window is always used."""

    def build_usage(self, session: Any, token_count: int) -> ContextUsage:
        return ContextUsage(session.id, token_count, self.window_override or DEFAULT_WINDOW_TOKENS, is_model_known=True)


@_register_defect("threshold-moves-advisory")
class _SharesThreshold(ContextMeter):
    """Lowering the hand-over threshold also triggers the advisory and the automatic ledger."""

    @property
    def advisory_threshold(self) -> float:
        return float(self.storage.config["autoContinueThreshold"])


@_register_defect("ignores-window-override")
class _IgnoresWindowOverride(ContextMeter):
    """The configured context window size is ignored."""

    window_override = 0


@_register_defect("ignores-cooldown")
class _NoCooldown(CountdownController):
    """A card is offered again immediately after a hand-over."""

    def is_in_cooldown(self) -> bool:
        return False


@_register_defect("cooldown-never-ends")
class _InfiniteCooldown(CountdownController):
    """The cooldown after the first hand-over never expires, even after a restart."""

    def is_in_cooldown(self) -> bool:
        return self.storage.next_sequence_number > 1


@_register_defect("chained-continuation")
class _ChainsHandOvers(CountdownController):
    """A new session is handed over again because its first message alone exceeds the threshold."""

    def is_over_threshold(self, usage: ContextUsage) -> bool:
        return usage.ratio >= self.threshold


@_register_defect("arms-only-mid-turn")
class _IgnoresTurnEnd(CountdownController):
    """Usage is ignored at the end of a turn, so a single-step turn gets no card."""

    def evaluate_usage(self, usage: ContextUsage, *, is_mid_turn: bool) -> None:
        if is_mid_turn:
            super().evaluate_usage(usage, is_mid_turn=True)


@_register_defect("countdown-never-ends")
class _InfiniteCountdown(CountdownController):
    """An unanswered card never expires."""

    async def run_countdown(self, card: PendingCard) -> None:
        pass


@_register_defect("countdown-cuts-in")
class _NeverDefers(CountdownController):
    """The countdown is not deferred while a turn is active."""

    def should_defer(self, card: PendingCard) -> bool:
        return False


@_register_defect("countdown-restarts")
class _RestartsCountdown(CountdownController):
    """A step between expiry and the next heartbeat restarts the countdown, so an active turn is never stopped."""

    def evaluate_usage(self, usage: ContextUsage, *, is_mid_turn: bool) -> None:
        if self.card and get_unix_ms() >= self.card.expires_at:
            self.clear_card()
        super().evaluate_usage(usage, is_mid_turn=is_mid_turn)


@_register_defect("rejection-ignored")
class _IgnoresRejection(CountdownController):
    """Rejecting the card hides it but does not cancel the countdown."""

    def reject_card(self, card: PendingCard) -> None:
        card.countdown_task = None
        super().reject_card(card)


@_register_defect("old-turn-not-stopped")
class _SkipsTurnStop(HandOverExecutor):
    """The old turn keeps running concurrently with the new session."""

    def stop_old_turn(self, old_session_id: str) -> str:
        return "no-old-session"


@_register_defect("queue-runs-on")
class _KeepsInbox(HandOverExecutor):
    """A request queued behind the old turn still runs, concurrently with the new session."""

    def stop_old_turn(self, old_session_id: str) -> str:
        self.session_controller.cancel({"sessionId": old_session_id})
        self.storage.write_log_line(f"auto-continue: stopped old turn sid={old_session_id}")
        return "ok"


@_register_defect("status-read-after-cancel")
class _ReadsStatusEarly(HandOverExecutor):
    """The agent's status is read before the cancellation takes effect, so a stopped turn gets no new session."""

    def stop_old_turn(self, old_session_id: str) -> str:
        stop_result = super().stop_old_turn(old_session_id)
        if self._require_agent(old_session_id).status == "running":
            raise JsError("the old turn is still running")
        return stop_result


@_register_defect("stale-material")
class _UsesStaleMaterial(HandOverExecutor):
    """The material is built only before the ritual, so the new session receives the previous plan and ledger."""

    async def prepare_hand_over(self, old_session_id: str, cwd: str) -> tuple[str, str, HandOverMaterial]:
        material = self.material_builder.build_material(old_session_id)
        return self.stop_old_turn(old_session_id), await self.ritual_runner.run_ritual(old_session_id, cwd), material


@_register_defect("stops-every-session")
class _StopsAllSessions(HandOverExecutor):
    """The running turns of all sessions are stopped, not only that of the old session."""

    def stop_old_turn(self, old_session_id: str) -> str:
        for agent in self.ctx.get("agents").list():
            self.session_controller.cancel({"sessionId": agent.id})
        return super().stop_old_turn(old_session_id)


@_register_defect("inheritance-lost")
class _SkipsInheritance(HandOverExecutor):
    """The new session gets the default workspace, model and permission instead of inheriting them."""

    def build_create_request(self, old_session_id: str, material: HandOverMaterial) -> Json:
        return {}

    async def inherit_settings(self, old_session: Any, new_session_id: str, material: HandOverMaterial) -> str:
        return "workspace-write"


@_register_defect("successor-misnamed")
class _UsesGenericTitle(HandOverExecutor):
    """The new session's title does not identify it as a continuation."""

    def format_title(self, material: HandOverMaterial) -> str:
        return "New session"


@_register_defect("stamp-only-criterion")
class _AcceptsAnyFileChange(RitualRunner):
    """Any change to the note files is treated as completion of the ritual, regardless of its source."""

    async def read_events(self, session_id: str) -> None:
        return None

    def get_fallback_result(self) -> str:
        return "updated"


@_register_defect("needs-inspect")
class _RequiresInspect(RitualRunner):
    """The hand-over fails if the host's sessionController.inspect is missing or throws."""

    async def read_events(self, session_id: str) -> Sequence[Json]:
        has_inspect = getattr(self.ctx.get("sessionController"), "inspect", None)
        if not has_inspect or (events := await super().read_events(session_id)) is None:
            raise JsError("sessionController.inspect is unavailable")
        return events


@_register_defect("any-event-is-an-answer")
class _AcceptsAnyEvent(RitualRunner):
    """Any new log event, even a retry, is treated as completion of the ritual."""

    def is_answered(self, events: Sequence[Json], request_id: str) -> bool:
        return bool(events)


@_register_defect("interrupted-text-is-an-answer")
class _AcceptsInterruptedText(RitualRunner):
    """The stopped turn's interrupted reply is treated as completion of the ritual."""

    def is_answered(self, events: Sequence[Json], request_id: str) -> bool:
        is_interrupted = any(event["data"].get("interrupted") for event in events)
        return is_interrupted or super().is_answered(events, request_id)


@_register_defect("ritual-timeout-aborts")
class _AbortsOnTimeout(RitualRunner):
    """A ritual timeout aborts the hand-over, so the old turn is stopped and no new session is created."""

    def handle_timeout(self) -> str:
        raise JsError("the ritual timed out")


@_register_defect("ritual-timeout-fixed")
class _FixedTimeout(RitualRunner):
    """The ritual timeout is always 90 seconds, regardless of the setting."""

    timeout_seconds = 90


@_register_defect("ritual-timeout-unbounded")
class _UnboundedTimeout(RitualRunner):
    """A ritual timeout above the maximum of 600 seconds is accepted."""

    @property
    def timeout_seconds(self) -> float:
        return float(self.storage.config["autoContinueRefreshTimeoutSeconds"])


@_register_defect("silent-carrier-downgrade")
class _OmitsNotesDisabledNotice(MaterialBuilder):
    """The new session's first message omits the notice that the plan and ledger are disabled."""

    def format_notes_disabled_notice(self, note_store: NoteStore) -> list[str]:
        return []


@_register_defect("expands-dollar-patterns")
class _ExpandsDollarPatterns(MaterialBuilder):
    """The notes are inserted as with JavaScript's `replace`, which expands `$&` to the placeholder."""

    def format_note_layers(self, note_store: NoteStore) -> list[str]:
        return [layer_text.replace("$&", "{notes}") for layer_text in super().format_note_layers(note_store)]


@_register_defect("leaks-disabled-ledger")
class _LeaksDisabledNotes(MaterialBuilder):
    """The plan and ledger on disk are included in the material although they are disabled."""

    def format_notes_disabled_notice(self, note_store: NoteStore) -> list[str]:
        return [*super().format_notes_disabled_notice(note_store), note_store.plan, note_store.ledger]


@_register_defect("packs-wrong-session")
class _ReadsLargestLog(MaterialBuilder):
    """The material is built from the largest log, which may belong to another session."""

    def find_log_file(self, session_id: str) -> Path:
        return max(self.storage.directory.glob("sessions/*/*/*.zstd"), key=lambda path: path.stat().st_size)
