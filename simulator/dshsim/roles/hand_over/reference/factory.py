"""Construction of the plugin's components and their registration with the host."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dshsim.cordis import Context, Json
from dshsim.roles.hand_over.reference.context_meter import ContextMeter
from dshsim.roles.hand_over.reference.countdown import CountdownController
from dshsim.roles.hand_over.reference.executor import HandOverExecutor
from dshsim.roles.hand_over.reference.material_builder import MaterialBuilder
from dshsim.roles.hand_over.reference.note_store import build_note_tool
from dshsim.roles.hand_over.reference.ritual import RitualRunner
from dshsim.roles.hand_over.reference.routes import build_routes
from dshsim.roles.hand_over.reference.storage import PluginStorage


@dataclass(frozen=True)
class HandOverComponents:
    """The class to instantiate for each component of the plugin."""

    storage_class: type[PluginStorage] = PluginStorage
    context_meter_class: type[ContextMeter] = ContextMeter
    countdown_class: type[CountdownController] = CountdownController
    executor_class: type[HandOverExecutor] = HandOverExecutor
    ritual_class: type[RitualRunner] = RitualRunner
    material_builder_class: type[MaterialBuilder] = MaterialBuilder

    @classmethod
    def from_overrides(cls, *override_classes: type) -> HandOverComponents:
        """Return the default components, with each of `override_classes` replacing its base class."""
        default_fields = asdict(cls()).items()
        classes_by_field: Json = {
            field_name: override_class
            for override_class in override_classes
            for field_name, default_class in default_fields
            if issubclass(override_class, default_class)
        }
        return cls(**classes_by_field)


def start_plugin(ctx: Context, config: Mapping[str, Any], components: HandOverComponents) -> None:
    """Instantiate `components` with `config`, and register the plugin's listeners, tool and routes on `ctx`."""
    storage = components.storage_class(Path(config["home"]))
    context_meter = components.context_meter_class(storage)
    executor = components.executor_class(
        ctx, storage, components.ritual_class(ctx, storage), components.material_builder_class(storage)
    )
    countdown_controller = components.countdown_class(storage, executor)

    def handle_pre_step(step_event: Json, call_next: Callable[[], Any]) -> Any:
        countdown_controller.evaluate_usage(
            context_meter.measure_usage(step_event["agent"], step_event["messages"]), is_mid_turn=True
        )
        return call_next()

    def handle_turn_stopping(turn_event: Json) -> None:
        countdown_controller.evaluate_usage(context_meter.measure_usage(turn_event["agent"], ()), is_mid_turn=False)

    ctx.on("agent/pre-step", handle_pre_step)
    ctx.on("agent/turn-stopping", handle_turn_stopping)
    ctx.get("tools").register(build_note_tool(storage))
    for route in build_routes(storage, context_meter, countdown_controller):
        unregister_route = ctx.get("webServer").register(route)
        ctx.effect(lambda: unregister_route)  # noqa: B023
    ctx.effect(lambda: countdown_controller.stop)
