"""Correct alternatives to the default implementation. Each is selected by a profile in `variant_profiles/`."""

from pathlib import Path

from dshsim.roles.hand_over.reference.countdown import CountdownController
from dshsim.roles.hand_over.reference.executor import HandOverExecutor
from dshsim.roles.hand_over.reference.material_builder import HandOverMaterial, MaterialBuilder
from dshsim.roles.hand_over.reference.note_store import NoteStore
from dshsim.roles.hand_over.reference.ritual import RitualRunner
from dshsim.roles.hand_over.reference.storage import PluginStorage, get_unix_ms


class _PackFirstExecutor(HandOverExecutor):
    """Builds the material before the stop, so that a build failure stops no turn, and again after the ritual."""

    async def prepare_hand_over(self, old_session_id: str, cwd: str) -> tuple[str, str, HandOverMaterial]:
        self.material_builder.build_material(old_session_id)
        return await super().prepare_hand_over(old_session_id, cwd)


class _NoRitualExecutor(HandOverExecutor):
    async def prepare_hand_over(self, old_session_id: str, cwd: str) -> tuple[str, str, HandOverMaterial]:
        return self.stop_old_turn(old_session_id), "skipped", self.material_builder.build_material(old_session_id)

    async def send_initial_message(self, new_session_id: str, text: str) -> None:
        """Send `text` to `new_session_id` with the plugin as its source, bypassing the session controller."""
        message_source = {"kind": "reference-hand-over", "form": "recall"}
        content = [{"type": "text", "text": text}]
        self._require_agent(new_session_id).followup(
            {"id": f"opening-{get_unix_ms()}", "role": "user", "source": message_source, "content": content}
        )


class _CompactMaterialBuilder(MaterialBuilder):
    def build_initial_message(
        self, note_store: NoteStore, message_texts: list[str], transcript_path: Path
    ) -> list[str]:
        return [
            "[hand-over]",
            f"Transcript: {transcript_path}",
            "Recent thread:",
            *self.format_recent_messages(message_texts),
        ]


class _NoLedgerStorage(PluginStorage):
    default_config = PluginStorage.default_config | {"waterLevelAutoHandoff": False}


class _NoLogStorage(PluginStorage):
    def write_log_line(self, text: str) -> None:
        pass


class _AlternateTimingStorage(PluginStorage):
    default_config = PluginStorage.default_config | {
        "autoContinueCooldownMinutes": 90,
        "autoContinueRefreshTimeoutSeconds": 240,
    }


class _AlternateTimingCountdown(CountdownController):
    countdown_ms = 120_000
    heartbeat_ms = 4000
    deferral_ms = 90_000
    max_deferrals = 8
    rejection_cooldown_ms = 200_000


class _AlternateTimingRitual(RitualRunner):
    max_timeout_seconds = 1200


VARIANTS: dict[str, tuple[type, ...]] = {
    "packs-first": (_PackFirstExecutor,),
    "no-ritual": (_NoRitualExecutor, _CompactMaterialBuilder, _NoLedgerStorage),
    "no-log": (_NoLogStorage,),
    "other-timings": (_AlternateTimingStorage, _AlternateTimingCountdown, _AlternateTimingRitual),
}
