"""Model selection for API sessions: the explicitly selected model, else the last used one, else the default."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from dshsim.cordis import Json, await_value
from dshsim.host import catalog
from dshsim.host.simulated.core.agent import AgentDriver
from dshsim.host.simulated.core.model_selection import (
    extract_selection,
    get_last_used_selection,
    get_recorded_selection,
    record_selection,
)
from dshsim.host.simulated.js_messages import create_remote_error
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.web.model_services import DefaultModelStore

_SAVE_DELAY_SECONDS = 0.001


class ModelSelector:
    def __init__(self, runtime: HostRuntime, default_model_store: DefaultModelStore) -> None:
        self._runtime = runtime
        self._default_model_store = default_model_store
        self._unlogged_selections: dict[AgentDriver, Json] = {}
        self._drivers_with_switch_listener: set[AgentDriver] = set()
        self._save_timer: asyncio.TimerHandle | None = None

    @property
    def default_selection(self) -> Json:
        return self._default_model_store.selection

    @property
    def agent_options(self) -> Json:
        return (
            self.default_selection
            if self._runtime.traits.agent_owns_model_selection
            else _extract_route(self.default_selection)
        )

    def attach_driver(self, driver: AgentDriver) -> None:
        """Make `driver` use this selector instead of its agent's options, even if a plugin created the agent."""
        driver.select_model = functools.partial(self._get_step_selection, driver)

    def get_current_selection(self, driver: AgentDriver) -> Json:
        traits = self._runtime.traits
        if traits.logs_model_selection:
            recorded_selection = get_recorded_selection(
                driver.log, with_default_effort=not traits.agent_owns_model_selection
            )
        else:
            recorded_selection = self._unlogged_selections.get(driver) or get_last_used_selection(
                driver.log, with_default_effort=True
            )
        return recorded_selection or self.default_selection

    def is_provider_available(self, selection: Json) -> bool:
        return selection["provider"] in catalog.get_provider_names_by_id(self._runtime.shape)

    def select_model(self, driver: AgentDriver, request: Json) -> Json:
        """Select the model in `request` for `driver`, save it as the default, and return the selection."""
        traits, selection = self._runtime.traits, extract_selection(request)
        if not traits.agent_owns_model_selection:
            selection.setdefault("reasoningEffort", catalog.DEFAULT_EFFORT)
        if error_message := self._find_unavailable_reason(selection):
            raise create_remote_error("session/model-unavailable", error_message, **_extract_route(selection))
        if traits.agent_owns_model_selection:
            record_selection(driver.log, selection)
        elif traits.logs_model_selection:
            self.attach_driver(driver)
            driver.log.append("model/selection", selection)
        else:
            self.attach_driver(driver)
            self._unlogged_selections[driver] = selection
        self._save_as_default(selection)
        return selection

    def _save_as_default(self, selection: Json) -> None:
        if self._runtime.traits.awaits_saved_default:
            self._default_model_store.save_selection(selection)
            return
        if self._save_timer:
            self._save_timer.cancel()
        previous_default = self.default_selection

        def save_if_default_unchanged() -> None:
            if self.default_selection is previous_default:
                self._default_model_store.save_selection(selection)

        self._save_timer = self._runtime.kernel.loop.call_later(_SAVE_DELAY_SECONDS, save_if_default_unchanged)

    def _find_unavailable_reason(self, selection: Json) -> str | None:
        provider, model = selection["provider"], selection["model"]
        if self._runtime.traits.selects_only_listed_model and not any(
            listed_model["id"] == model for listed_model in catalog.list_models(self._runtime.shape, provider)
        ):
            return "Select an available model before sending a message."
        if not self.is_provider_available(selection):
            return f'no adapter registered for provider "{provider}"'
        return catalog.find_reasoning_effort_error(selection)

    def _get_step_selection(self, driver: AgentDriver) -> Json:
        selection = self.get_current_selection(driver)
        # DSH adds this listener at startup. Deferring it to the first switch avoids an agent context for most sessions.
        if (
            self._runtime.traits.logs_model_switch_notice
            and driver not in self._drivers_with_switch_listener
            and _find_previous_route(driver, selection)
        ):
            self._drivers_with_switch_listener.add(driver)
            driver.ctx.on("agent/pre-step", functools.partial(self._inject_switch_notice, driver), prepend=True)
        return selection

    async def _inject_switch_notice(self, driver: AgentDriver, step_payload: Json, call_next: Callable[[], Any]) -> Any:
        step_decision, current_route = await await_value(call_next()), driver.selected_route
        messages = step_decision.get("messages") if isinstance(step_decision, dict) else None
        has_no_messages = not messages and (step_payload["step"] == 1 or step_payload["messages"])
        if messages is None or has_no_messages or not (previous_route := _find_previous_route(driver, current_route)):
            return step_decision
        route_keys = ("model",) if previous_route["provider"] == current_route["provider"] else ("provider", "model")
        previous_route_label, current_route_label = (
            "/".join(route[route_key] for route_key in route_keys) for route in (previous_route, current_route)
        )
        notice_text = f"[model changed: assistant turns above this point were generated by {previous_route_label};"
        notice_text += f" the session continues with {current_route_label}]"
        message_source = self._runtime.build_host_source("model-selection", "model-selection")
        message_source |= {"form": "notice", "summary": f"{previous_route_label} → {current_route_label}"}
        notice_message = self._runtime.create_message("user", [{"type": "text", "text": notice_text}], message_source)
        insertion_index = len(messages)
        if self._runtime.traits.agent_owns_model_selection:
            source_forms = [message["source"].get("form") for message in messages]
            insertion_index = source_forms.index("snapshot") if "snapshot" in source_forms else insertion_index
        return {**step_decision, "messages": [*messages[:insertion_index], notice_message, *messages[insertion_index:]]}


def _extract_route(selection: Json) -> Json:
    return {"provider": selection["provider"], "model": selection["model"]}


def _find_previous_route(driver: AgentDriver, selection: Json) -> Json | None:
    """Return the route of the session's last request, or None if there is none or `selection` has the same route."""
    event_data = driver.log.get_latest_data("request/header")
    previous_route = _extract_route(event_data["header"]["config"]) if event_data else None
    return None if previous_route == _extract_route(selection) else previous_route
