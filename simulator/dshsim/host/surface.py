"""The API surface of a DSH release: the names that a plugin can access, as recorded by `dshsim surface`."""

import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import msgspec

from dshsim.cordis.objects import MemberKinds
from dshsim.utils.compact_json import encode_compact_json

SURFACES_DIRECTORY = Path(__file__).parent / "surfaces"


class Surface(msgspec.Struct, dict=True):
    """The services, members, endpoints, events and module exports of one release."""

    services: list[str]
    methods: dict[str, list[str]]
    detachable: dict[str, list[str]]
    """The methods that work when they are called without their object."""
    properties: dict[str, list[str]]
    endpoints: dict[str, list[str]]
    """The argument names of each gateway endpoint."""
    context_events: list[str]
    session_events: list[str]
    """Like `context_events`, only the events that fired during the recording."""
    exports: dict[str, dict[str, str | float | bool | None] | None]
    """The exports of each module, with their values if those are short constants. None for a missing module."""

    @functools.cached_property
    def members(self) -> dict[str, MemberKinds]:
        return {
            owner_label: {**dict.fromkeys(methods, "method"), **dict.fromkeys(self.properties[owner_label], "property")}
            for owner_label, methods in self.methods.items()
        }

    @property
    def member_names(self) -> Iterator[str]:
        return (f"{owner_label}.{name}" for owner_label, members in self.members.items() for name in members)

    def has_member(self, member: str) -> bool:
        """Return whether the qualified name `member`, such as `session.events`, exists."""
        owner_label, _, name = member.rpartition(".")
        return name in self.members.get(owner_label, ())

    def apply_changes(
        self, removed_services: Iterable[str], removed_members: Iterable[str], added_properties: Iterable[str]
    ) -> Self:
        """Return a copy without `removed_services` and `removed_members`, and with `added_properties`."""
        removed_names = {*removed_members}

        def filter_members(names_by_owner: dict[str, list[str]]) -> dict[str, list[str]]:
            return {
                owner_label: [name for name in member_names if f"{owner_label}.{name}" not in removed_names]
                for owner_label, member_names in names_by_owner.items()
            }

        services = [name for name in self.services if name not in removed_services]
        modified_surface = msgspec.structs.replace(
            self, services=services, methods=filter_members(self.methods), properties=filter_members(self.properties)
        )
        for owner_label, _, name in (
            member.rpartition(".") for member in added_properties if member not in removed_names
        ):
            modified_surface.properties[owner_label].append(name)
        return modified_surface

    def get_names_by_kind(self) -> dict[str, set[str]]:
        """Return all names in this surface, grouped by kind, for comparison with another surface."""
        exports = {
            module_name: export_names for module_name, export_names in self.exports.items() if export_names is not None
        }
        return {
            "services": {*self.services},
            "members": {*self.member_names},
            "gateway endpoints": {
                f"{name}({', '.join(argument_names)})" for name, argument_names in self.endpoints.items()
            },
            "context events": {*self.context_events},
            "session events": {*self.session_events},
            "modules": {*exports},
            "exports": {
                f"{module_name}: {name}" for module_name, export_names in exports.items() for name in export_names
            },
        }

    def to_json_text(self) -> str:
        """Return compact JSON with one line per owner or module, so that two recordings can be diffed."""

        def format_field(value: object) -> str:
            if not isinstance(value, dict):
                return encode_compact_json(value)
            return (
                "{\n"
                + ",\n".join(
                    f"  {json.dumps(key)}:{encode_compact_json(entry_value)}" for key, entry_value in value.items()
                )
                + "\n }"
            )

        return (
            "{\n"
            + ",\n".join(f' "{name}":{format_field(getattr(self, name))}' for name in self.__struct_fields__)
            + "\n}\n"
        )


@functools.cache
def get_surface_path(release: str) -> Path:
    return SURFACES_DIRECTORY / f"{release}.json"


@functools.cache
def load_surface(release: str) -> Surface:
    return msgspec.json.decode(get_surface_path(release).read_bytes(), type=Surface)


def load_all_surfaces() -> list[Surface]:
    return [load_surface(path.stem) for path in sorted(SURFACES_DIRECTORY.glob("*.json"))]
