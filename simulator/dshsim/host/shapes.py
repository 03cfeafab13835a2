"""The API shapes of DSH. A shape combines a release's recorded surface with its behavioural traits."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import InvalidVersion, Version

from dshsim.cordis import JsError
from dshsim.cordis.objects import ObjectSpec
from dshsim.errors import NotApplicable, create_unknown_name_error
from dshsim.host.releases import RELEASE_VERSIONS, RELEASES_BY_VERSION
from dshsim.host.releases.record import Release
from dshsim.host.surface import Surface, load_all_surfaces
from dshsim.host.traits import Traits

MISSING_VARIATION = "is missing"
LOG_READER_MEMBERS = ("session.events", "session.snapshotEvents")


def _raise_variation_error() -> None:
    raise JsError("the scenario makes this member throw")


VARIATIONS: dict[str, Callable[[], object] | None] = {
    MISSING_VARIATION: None,
    "throws": _raise_variation_error,
    "returns no array": dict,
}


@dataclass(frozen=True)
class Shape:
    """The API and behaviour of a simulated host: one release, with optional modifications."""

    summary: str
    titles: tuple[str, str]
    """The description in reports, in English and in Chinese."""
    release: str
    """The version of the simulated release."""
    trait_overrides: tuple[tuple[str, object], ...] = ()
    removed_services: tuple[str, ...] = ()
    added_properties: tuple[str, ...] = ()
    member_variations: tuple[tuple[str, str], ...] = ()
    """The (member, variation) pairs. Each variation is a key of `VARIATIONS`."""

    @property
    def release_record(self) -> Release:
        return RELEASES_BY_VERSION[self.release]

    @functools.cached_property
    def traits(self) -> Traits:
        trait_overrides: dict[str, Any] = dict(self.trait_overrides)
        return replace(self.release_record.traits, **trait_overrides)

    @functools.cached_property
    def surface(self) -> Surface:
        return _build_surface(self)

    @property
    def is_legacy(self) -> bool:
        return self.traits.has_legacy_api

    @property
    def has_log_reader(self) -> bool:
        varied_members = {member for member, _ in self.member_variations}
        return any(self.surface.has_member(name) and name not in varied_members for name in LOG_READER_MEMBERS)

    def get_object_spec(self, label: str) -> ObjectSpec:
        """Return the cached `ObjectSpec` of the host object `label`."""
        if label not in self._object_specs:
            self._object_specs[label] = _build_object_spec(self, label)
        return self._object_specs[label]

    @functools.cached_property
    def _object_specs(self) -> dict[str, ObjectSpec]:
        """The specs by label. Equal shapes share the cache, so that each class is adapted to a spec only once."""
        return _OBJECT_SPEC_CACHE.setdefault(self, {})

    def apply_variation(self, member: str, variation: str) -> Shape:
        """Return a copy of this shape with `variation` applied to `member`, which is added if the shape lacks it."""
        if variation not in VARIATIONS:
            raise create_unknown_name_error("variation", variation, VARIATIONS)
        if not self.surface.has_member(member):
            if not any(surface.has_member(member) for surface in load_all_surfaces()):
                raise create_unknown_name_error(
                    "member", member, [name for surface in load_all_surfaces() for name in surface.member_names]
                )
            if (owner_label := member.rpartition(".")[0]) not in self.surface.members:
                raise NotApplicable(f"this host has no {owner_label}")
        return replace(self, member_variations=(*self.member_variations, (member, variation)))


_OBJECT_SPEC_CACHE: dict[Shape, dict[str, ObjectSpec]] = {}


@functools.cache
def _build_surface(shape: Shape) -> Surface:
    missing_members = [member for member, variation in shape.member_variations if variation == MISSING_VARIATION]
    return shape.release_record.surface.apply_changes(shape.removed_services, missing_members, shape.added_properties)


def _build_object_spec(shape: Shape, label: str) -> ObjectSpec:
    member_overrides = {
        member.removeprefix(f"{label}."): override
        for member, variation in shape.member_variations
        if member.rpartition(".")[0] == label and (override := VARIATIONS[variation])
    }
    surface = shape.surface
    bound_methods = {*surface.methods.get(label, ())} - {*surface.detachable.get(label, ())}
    return ObjectSpec(label, surface.members.get(label), member_overrides, bound_methods)


_MODIFIED_SHAPES = {
    "remote": Shape(
        "api-proxy over HTTP and WebSocket alone, with no ctx.apiProxy",
        ("as {version}, over HTTP", "对应 {version}，经 HTTP 访问"),
        "0.1.0-rc.8",
        removed_services=("apiProxy",),
    ),
    "both": Shape(
        "snapshot, plus a session.events that is stale",
        ("both readers, one of them out of date", "两种接口都有，其中一种数据滞后"),
        "0.1.2rc1",
        trait_overrides=(("events_are_stale", True),),
        added_properties=("session.events",),
    ),
    "neither": Shape(
        "snapshot, with no way to read a live session's log",
        ("no way to read a session's log", "无法读取会话日志"),
        "0.1.2rc1",
        member_variations=(("session.snapshotEvents", MISSING_VARIATION), ("session.eventAt", MISSING_VARIATION)),
    ),
}
"""The shapes that differ from the release that they are based on."""


def _iter_named_shapes() -> Iterator[tuple[str, Shape]]:
    """Yield the shape of each release, oldest first, followed by the modified shapes that are based on it."""
    for version, release in RELEASES_BY_VERSION.items():
        yield release.shape_name, Shape(f"DSH {version}: {release.summary}", release.titles, version)
        yield from ((name, shape) for name, shape in _MODIFIED_SHAPES.items() if shape.release == version)


SHAPES = dict(_iter_named_shapes())
SHAPE_NAME_BY_RELEASE = {version: release.shape_name for version, release in reversed(RELEASES_BY_VERSION.items())}
"""The name of each release's unmodified shape, by version, newest first."""


def is_newer_than_shapes(version: str) -> bool:
    """Return whether `version` is valid and later than the newest recorded release."""
    try:
        return Version(version) > Version(RELEASE_VERSIONS[-1])
    except InvalidVersion:
        return False


def find_nearest_shape(version: str) -> Shape:
    """Return the shape of the newest recorded release up to `version`, preferring a prerelease of the same version."""
    parsed_version = Version(version)
    candidate_versions = [
        release_version
        for release_version in RELEASE_VERSIONS
        if Version(release_version).release == parsed_version.release
    ] or RELEASE_VERSIONS
    release_version = next(
        (
            release_version
            for release_version in reversed(candidate_versions)
            if Version(release_version) <= parsed_version
        ),
        candidate_versions[0],
    )
    return SHAPES[SHAPE_NAME_BY_RELEASE[release_version]]
