"""The types of the record that describes one DSH release."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dshsim.cordis import Json
from dshsim.cordis.runtime import CordisRuntime
from dshsim.host.surface import Surface, get_surface_path, load_surface
from dshsim.host.traits import Traits

_DEFAULT_CONTEXT_WINDOW = 1_000_000
_ROOT_SERVICES = ("appExit", "appReady", "cmdlineArgs", "dshHomePath", "dshPath", "launchEnvironment", "profileContext")


@dataclass(frozen=True)
class CatalogModel:
    """One entry of a provider's model catalog."""

    id: str
    name: str
    description: str = ""
    modalities: tuple[str, ...] = ("text",)
    update_modes: Mapping[str, str] = field(default_factory=dict)
    """How the model receives a change of system prompt or tools during a conversation."""
    context_window: int = _DEFAULT_CONTEXT_WINDOW

    @property
    def summary_fields(self) -> Json:
        return {"id": self.id, "name": self.name} | ({"description": self.description} if self.description else {})

    def build_list_entry(self, provider: str) -> Json:
        return {"provider": provider, **self.summary_fields, "inputModalities": [*self.modalities]}


class CordisSetup(NamedTuple):
    """The installed Cordis that is nearest to a release's, and the emulations that cover the difference.

    `CordisRuntime` documents the fields.
    """

    variant: str
    emulations: tuple[str, ...] = ()
    timer_service: str = "timer"


class PackageChange(NamedTuple):
    """The `@deepseek-ai/*` packages that one tag of DSH's repository added and removed, separated by whitespace."""

    version: str
    added: str = ""
    removed: str = ""


@dataclass(frozen=True, kw_only=True)
class Release:
    """The metadata, models, traits and package changes of one DSH release."""

    version: str
    is_installable: bool
    """Whether installation from a package index is tested. Other releases were recorded from source builds."""
    shape_name: str
    """The `--host` name of the shape that simulates the unmodified release."""
    summary: str
    """The shape's distinguishing features, for the list of hosts."""
    titles: tuple[str, str] = ("as {version}", "对应 {version}")
    """The shape's description in reports, in English and in Chinese."""
    cordis: CordisSetup
    models: tuple[CatalogModel, ...]
    """The models of a default installation. The first entry is the default model."""
    signed_out_providers: Mapping[str, str]
    """The names, by id, of the providers that resolve the same models but list none."""
    traits: Traits
    package_changes: tuple[PackageChange, ...]
    """The changes in the tags that no earlier record lists, oldest first. They may include tags after `version`."""

    @property
    def surface(self) -> Surface:
        """The recorded API surface, from `surfaces/VERSION.json`."""
        return load_surface(self.version)

    @functools.cached_property
    def cordis_runtime(self) -> CordisRuntime:
        """The Cordis runtime and modules that a JavaScript plugin uses on this release's shapes."""
        return CordisRuntime(get_surface_path(self.version), *self.cordis, _ROOT_SERVICES)
