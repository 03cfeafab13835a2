"""Measurement of a session's context window usage."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dshsim.cordis import Json
from dshsim.roles.hand_over.reference.note_store import NoteStore
from dshsim.roles.hand_over.reference.storage import PluginStorage

DEFAULT_WINDOW_TOKENS = 131_072
_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class ContextUsage:
    """A session's token count and the size of its context window."""

    session_id: str
    token_count: int
    window_tokens: int
    is_model_known: bool

    @property
    def ratio(self) -> float:
        return self.token_count / self.window_tokens


class ContextMeter:
    """Records the context usage of each session, and emits one advisory per session at the advisory threshold."""

    def __init__(self, storage: PluginStorage) -> None:
        self.storage = storage
        self.usage_by_session: dict[str, ContextUsage] = {}
        self._advised_session_ids: set[str] = set()

    def measure_usage(self, agent: Any, pending_messages: Sequence[Json]) -> ContextUsage:
        """Measure and record the usage of `agent`, including the next step's `pending_messages` (not yet logged)."""
        session = agent.session
        token_count = agent.ctx.get("tokenMeter").measure(session)["totalTokens"]
        token_count += (
            sum(len(json.dumps(message["content"], ensure_ascii=False)) for message in pending_messages)
            // _CHARACTERS_PER_TOKEN
        )
        usage = self.build_usage(session, token_count)
        self.usage_by_session[usage.session_id] = usage
        if (
            usage.is_model_known
            and usage.ratio >= self.advisory_threshold
            and usage.session_id not in self._advised_session_ids
        ):
            self._emit_advisory(usage, session.header["cwd"])
        return usage

    def build_usage(self, session: Any, token_count: int) -> ContextUsage:
        reported_window_tokens = (session.request_context() or {}).get("contextWindow")
        return ContextUsage(
            session.id,
            token_count,
            self.window_override or reported_window_tokens or DEFAULT_WINDOW_TOKENS,
            bool(reported_window_tokens),
        )

    @property
    def window_override(self) -> int:
        return int(self.storage.config["waterLevelWindowTokens"])

    @property
    def advisory_threshold(self) -> float:
        return float(self.storage.config["waterLevelThreshold"])

    def _emit_advisory(self, usage: ContextUsage, cwd: str) -> None:
        self._advised_session_ids.add(usage.session_id)
        self.storage.write_log_line(
            f"water level advisory: ratio={usage.ratio:.2f} tokens={usage.token_count}/{usage.window_tokens}"
        )
        if self.storage.is_notes_enabled and self.storage.config["waterLevelAutoHandoff"]:
            NoteStore(self.storage, cwd).add_ledger(
                f"The context is {usage.ratio:.0%} full, and the model has left no ledger."
            )
