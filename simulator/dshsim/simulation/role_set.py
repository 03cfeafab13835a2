"""The simulation's interface to roles. Callers inject a `RoleSet`, so this package imports no role registry."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Final

from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.profile.schema import ProfileExtension, build_profile_class
lazy from dshsim.loader.discovery import load_source
lazy from dshsim.loader.javascript_subject import JsSubject
lazy from dshsim.loader.python_subject import PythonSubject

if TYPE_CHECKING:
    from dshsim.loader.subject import Subject
    from dshsim.simulation.base_world import BaseWorld


@dataclass(frozen=True)
class DefectCatalog:
    """The defects of a reference plugin."""

    classes_by_name: Mapping[str, type]
    """The defect classes by defect name. The docstring of each class describes the defect."""
    build_apply: Callable[[str], Callable[..., object]]
    """A factory that returns the plugin's `apply` function with the named defect."""


@dataclass(frozen=True, kw_only=True)
class SimulatedRole(ProfileExtension):
    """The reference plugin and the hooks of a role."""

    directory: Path
    """The role's directory, which contains the reference plugin in `reference/`."""
    load_defects: Callable[[], DefectCatalog]
    uses_channel: bool = False
    """Whether the role's scenarios run once per channel."""
    on_host_started: Callable[[BaseWorld], None] | None = None
    """The callback that runs before the plugin is first loaded, if its profile claims the role."""
    expect_recovery: Callable[[BaseWorld], None] | None = None
    """The callback that implements the step "the plugin still serves"."""

    @property
    def reference_directory(self) -> Path:
        return self.directory.resolve() / "reference"


class RoleSet[R: SimulatedRole]:
    """An ordered set of roles. The first one is the default."""

    def __init__(self, *roles: R) -> None:
        self.default: Final = roles[0]
        self.profile_class = build_profile_class(roles)
        self._roles_by_name: Mapping[str, R] = {role.name: role for role in roles}

    def __iter__(self) -> Iterator[R]:
        return iter(self._roles_by_name.values())

    def get_role(self, name: str) -> R:
        """Return the role `name`, ignoring case. Raise `UsageError` if it is unknown."""
        if role := self._roles_by_name.get(name.lower()):
            return role
        raise create_unknown_name_error("role", name, self._roles_by_name)

    def list_defects(self) -> dict[str, type]:
        """Return the defect classes of all reference plugins, by name."""
        return {
            defect_name: defect_class
            for role in self
            for defect_name, defect_class in role.load_defects().classes_by_name.items()
        }

    def find_subject(
        self,
        plugin: Path | None,
        *,
        entry: Path | None,
        profile: Path | None,
        defect: str | None,
        companions: Sequence[Path] = (),
        role: str | None = None,
    ) -> Subject:
        """Load the subject at `plugin`, or else the reference plugin that has `defect`, or else that of `role`.

        `entry`, `profile` and `companions` are passed to `load_source`.
        """
        if plugin and defect:
            raise UsageError("--defect is for the reference subjects only. Leave out either it or the plugin.")
        if entry and not plugin:
            raise UsageError("--entry names a file of a plugin. Pass the plugin's directory too.")
        reference_role = self._find_role_for_defect(defect) if defect else self.get_role(role or self.default.name)
        source = load_source(
            self.profile_class,
            plugin or reference_role.reference_directory,
            entry=entry,
            profile=profile,
            companions=companions,
        )
        if source.entry.suffix != ".py":
            return JsSubject(source)
        apply = reference_role.load_defects().build_apply(defect) if defect else None
        return PythonSubject(replace(source, defect=defect), apply)

    def _find_role_for_defect(self, defect: str) -> R:
        if role := next((role for role in self if defect in role.load_defects().classes_by_name), None):
            return role
        raise create_unknown_name_error("defect", defect, self.list_defects())
