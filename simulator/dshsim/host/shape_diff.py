"""The differences between two shapes, limited to the names that a plugin has accessed."""

import dataclasses
from collections.abc import Collection, Iterator

from dshsim.host.shapes import Shape
from dshsim.host.surface import Surface

_FULLY_RECORDED_EVENT_PREFIXES = ("agent/", "api-session/", "user-questions/")
"""Event prefixes for which a surface lists every event. Other events are listed only if they fired in the recording."""


def list_shape_differences(
    failing_shape: Shape, passing_shape: Shape, accessed_names: Collection[str], error_message: str
) -> list[str]:
    """Return the differences that may explain why a plugin fails on `failing_shape` but not on `passing_shape`.

    Only `accessed_names` are compared, and a missing export must occur in `error_message`. Surface differences
    precede trait differences.
    """
    surface_differences = (
        difference
        for accessed_name in accessed_names
        for difference in _iter_surface_differences(
            accessed_name, failing_shape.surface, passing_shape.surface, error_message
        )
    )
    return list(
        dict.fromkeys([*surface_differences, *_iter_trait_differences(failing_shape, passing_shape, accessed_names)])
    )


def _iter_surface_differences(
    accessed_name: str, failing_surface: Surface, passing_surface: Surface, error_message: str
) -> Iterator[str]:
    service_name = accessed_name.partition(".")[0]
    if service_name in passing_surface.services and service_name not in failing_surface.services:
        yield f"it uses the service {service_name}, which is missing here"
    elif passing_surface.has_member(accessed_name) and not failing_surface.has_member(accessed_name):
        yield f"it reads {accessed_name}, which is missing here"
    elif accessed_name in passing_surface.endpoints and accessed_name not in failing_surface.endpoints:
        yield f"it calls {accessed_name}, which is missing here"
    elif (
        accessed_name in passing_surface.endpoints
        and failing_surface.endpoints[accessed_name] != passing_surface.endpoints[accessed_name]
    ):
        yield (
            f"it calls {accessed_name}, whose arguments here are"
            f" ({', '.join(failing_surface.endpoints[accessed_name])})"
        )
    elif (
        accessed_name.startswith(_FULLY_RECORDED_EVENT_PREFIXES)
        and accessed_name in passing_surface.context_events
        and accessed_name not in failing_surface.context_events
    ):
        yield f"it listens for {accessed_name}, which is never sent here"
    elif (passing_exports := passing_surface.exports.get(accessed_name)) is not None:
        if (failing_exports := failing_surface.exports[accessed_name]) is None:
            yield f"it imports {accessed_name}, which is missing here"
        else:
            missing_exports = (
                export_name
                for export_name in passing_exports
                if export_name not in failing_exports and export_name in error_message
            )
            yield from (
                f"it imports {export_name} from {accessed_name}, which is missing here"
                for export_name in missing_exports
            )


def _iter_trait_differences(
    failing_shape: Shape, passing_shape: Shape, accessed_names: Collection[str]
) -> Iterator[str]:
    for trait in dataclasses.fields(failing_shape.traits):
        failing_value = getattr(failing_shape.traits, trait.name)
        accessed_name = next((name for name in trait.metadata["related_names"] if name in accessed_names), None)
        if accessed_name and failing_value != getattr(passing_shape.traits, trait.name):
            yield f"it uses {accessed_name}; {_format_trait_difference(trait.metadata['description'], failing_value)}"


def _format_trait_difference(description: str, failing_value: object) -> str:
    if isinstance(failing_value, bool):
        return f"{'here, unlike there' if failing_value else 'there, unlike here'}, {description}"
    return f"here, {description} is {failing_value}"
