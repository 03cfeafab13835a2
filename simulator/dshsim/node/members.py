"""Describes the members of a host object to JavaScript, and dispatches reads, calls and assignments to them."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from dshsim.cordis import HostObject, Json, Service, constant
from dshsim.cordis.objects import (
    ReadOnlyDeclaration,
    call_with_js_arity,
    create_not_simulated_error,
    get_public_members,
    to_js_name,
    to_python_name,
)


def describe_host_object(host_object: HostObject) -> Json:
    """Return the class descriptor of `host_object`. It includes unsimulated members, so that their use is reported."""
    object_spec = host_object._object_spec
    kinds_by_name = dict(object_spec.members or {})
    members = {to_js_name(name): member for name, member in get_public_members(_get_class(host_object)).items()}
    for name, member in members.items():
        kinds_by_name[name] = "property" if isinstance(member, property) else "method"
    return {
        "label": object_spec.label,
        "methods": [name for name, member_kind in kinds_by_name.items() if member_kind == "method"],
        "receiverMethods": sorted(object_spec.methods_requiring_receiver),
        "properties": [name for name, member_kind in kinds_by_name.items() if member_kind == "property"],
        "asyncMethods": [name for name, member in members.items() if inspect.iscoroutinefunction(member)],
        "readOnlyMembers": {
            name: {"echoedField": declaration.echoed_field}
            for name, member in members.items()
            if (declaration := _get_read_only_declaration(member))
        },
        "isService": isinstance(host_object, Service),
        "isOpaque": object_spec.members is None,
    }


def _get_read_only_declaration(member: object) -> ReadOnlyDeclaration | None:
    return getattr(member.fget if isinstance(member, property) else member, "read_only_declaration", None)


def get_constant_values(host_object: HostObject) -> Json:
    """Return the values of the `constant` members of `host_object`, by JavaScript name."""
    return {name: member.__get__(host_object) for name, member in _list_constant_members(_get_class(host_object))}


def _get_class(host_object: HostObject) -> type:
    return type(host_object)


@functools.cache
def _list_constant_members(host_class: type) -> list[tuple[str, constant]]:
    return [
        (to_js_name(name), member)
        for name, member in get_public_members(host_class).items()
        if isinstance(member, constant)
    ]


def access_member(host_object: HostObject, member_name: str, args: Sequence[object]) -> Any:
    """Read the property `member_name` of `host_object`, or call its method `member_name` with `args`."""
    member = _require_simulated_member(host_object, member_name)
    value = member.__get__(host_object)
    return value if isinstance(member, property) else call_with_js_arity(value, args)


def assign_member(host_object: HostObject, member_name: str, value: object) -> None:
    """Set `member_name` of `host_object` to `value`. Raise `NotSimulated` if it is read-only or not simulated."""
    member = _require_simulated_member(host_object, member_name)
    if isinstance(member, property) and member.fset is None:
        raise create_not_simulated_error(f"assignment to {host_object._object_spec.label}.{member_name}")
    setattr(host_object, to_python_name(member_name), value)


def _require_simulated_member(host_object: HostObject, member_name: str) -> Any:
    # Look up the member on the class, so that a plugin's wrapper of a method can still call the original.
    member = get_public_members(_get_class(host_object)).get(to_python_name(member_name))
    if member is None:
        raise create_not_simulated_error(f"{host_object._object_spec.label}.{member_name}")
    return member
