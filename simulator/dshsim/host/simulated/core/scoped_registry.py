"""A registry of named entries, such as tools, scoped to all agents, to agents with a preset, or to one agent."""

from collections.abc import Callable
from typing import Any

from dshsim.cordis import Context, Dispose, JsError

PRESET_SCOPE = object()
"""The scope that all presets share, because every preset has the same entries."""


class ScopedRegistry[T]:
    """Named entries by scope. An entry in a narrower scope shadows one of the same name in a wider scope."""

    def __init__(self, entry_kind: str, conflict_hint: str, on_change: Callable[[], object]) -> None:
        self._entry_kind = entry_kind
        self._conflict_hint = conflict_hint
        self._on_change = on_change
        self._entries_by_scope: dict[object, list[tuple[str, T]]] = {}

    def add_built_in(self, scope: object, name: str, value: T) -> None:
        """Add the host-provided `value` to `scope` under `name`, permanently."""
        self._entries_by_scope.setdefault(scope, []).append((name, value))

    def register(self, owner_context: Context, name: str, value: T, *, allow_shadowing: bool = False) -> Dispose:
        """Register `value` in the scope of `owner_context`, and return a function that removes it.

        A duplicate `name` in that scope raises `JsError`. With `allow_shadowing`, it shadows the earlier entry instead.
        """
        scope = owner_context.agent
        scope_entries = self._entries_by_scope.setdefault(scope, [])
        if not allow_shadowing and name in dict(scope_entries):
            message_suffix = "in this scope" if scope else f"({self._conflict_hint})"
            raise JsError(f'{self._entry_kind} "{name}" is already registered {message_suffix}')
        entry = name, value
        scope_entries.append(entry)

        def remove_entry() -> None:
            scope_entries[:] = [other_entry for other_entry in scope_entries if other_entry is not entry]
            self._on_change()

        dispose_effect = owner_context.effect(lambda: remove_entry)
        self._on_change()
        return dispose_effect

    def get_visible_entries(self, agent: Any = None) -> dict[str, T]:
        has_preset = agent is not None and agent._driver.preset is not None
        visible_scopes = [None, *[PRESET_SCOPE] * has_preset, *[agent] * (agent is not None)]
        return {name: value for scope in visible_scopes for name, value in self._entries_by_scope.get(scope, ())}


def format_per_agent_hint(entry_kind: str) -> str:
    return f"for a per-agent {entry_kind}, register through that agent's `agent.ctx` instead"
