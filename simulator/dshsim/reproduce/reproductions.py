"""The named reproductions of real incidents. Each is a directory with a feature and a `repro.toml`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from dshsim.host import REAL_HOST_PREFIX
from dshsim.host.registry import is_real_host
from dshsim.runner.features import find_scenarios, get_data_directory
from dshsim.settings import Settings

REPRODUCTIONS_DIRECTORY = get_data_directory("scenarios")
_NO_OP_PLUGIN_DIRECTORY = REPRODUCTIONS_DIRECTORY / "bystander"
REAL_WATCHDOG_TIMEOUT_SECONDS = 120
"""The watchdog timeout for real hosts and plugins. Real DSH blocks the virtual clock while it reads a large store."""


class IncidentDescription(msgspec.Struct, forbid_unknown_fields=True):
    """The Markdown sections of a bug report that do not depend on the results, in one language."""

    title: str
    expected: str
    cause: str
    workaround: str
    steps: list[str]


class SymptomPattern(msgspec.Struct, forbid_unknown_fields=True):
    """A pattern for the output of a case, and the sentence that describes a match in each language."""

    pattern: str
    """A regular expression for a case's message and measurements. Its named groups are formatted into the sentence."""
    en: str
    zh: str


class Reproduction(msgspec.Struct, forbid_unknown_fields=True):
    """The content of a `repro.toml`."""

    summary: str
    fails_on: list[str]
    passes_on: list[str]
    en: IncidentDescription
    zh: IncidentDescription
    observed: list[SymptomPattern]
    """The symptoms. A case reproduces the incident only if its message matches one of them."""
    is_in_dsh: bool = False
    """Whether the bug is in DSH itself, in which case a no-op plugin is loaded."""
    defect: str | None = None
    plugin: str | None = None
    """The plugin to run, paired with `fixed_plugin`, for a defect that the reference subjects do not implement."""
    fixed_plugin: str | None = None
    fixed_profile: str | None = None
    """The profile of the fixed run, for an incident that a setting resolves. The defect stays enabled."""
    shows_as: Literal["failed", "half-passed"] = "failed"

    def build_settings(self, directory: Path, hosts: list[str], *, is_fixed: bool) -> Settings:
        """Return the settings that run the reproduction in `directory` on `hosts`, with the fix if `is_fixed`."""
        timeout_seconds = REAL_WATCHDOG_TIMEOUT_SECONDS if any(map(is_real_host, hosts)) else Settings.watchdog
        return replace(self._build_subject_settings(directory, is_fixed=is_fixed), host=hosts, watchdog=timeout_seconds)

    def _build_subject_settings(self, directory: Path, *, is_fixed: bool) -> Settings:
        if self.is_in_dsh:
            return Settings(
                plugin=_NO_OP_PLUGIN_DIRECTORY, profile=_NO_OP_PLUGIN_DIRECTORY / "fixed.toml" if is_fixed else None
            )
        if is_fixed and self.fixed_profile:
            return Settings(profile=directory / self.fixed_profile, defect=self.defect)
        plugin_path = self.fixed_plugin if is_fixed else self.plugin
        return Settings(
            plugin=directory / plugin_path if plugin_path else None, defect=None if is_fixed else self.defect
        )


def build_pytest_selection(directory: Path) -> list[str]:
    """Return the pytest options that make a real host run only the `@counted` scenarios in `directory`, if any."""
    if not any("counted" in scenario.tags for scenario in find_scenarios([directory])):
        return []
    return [f"-k=(counted and [{REAL_HOST_PREFIX}) or not (counted or [{REAL_HOST_PREFIX})"]


def find_reproductions() -> dict[str, Reproduction]:
    manifest_paths = sorted(REPRODUCTIONS_DIRECTORY.glob("*/repro.toml"))
    return {path.parent.name: msgspec.toml.decode(path.read_bytes(), type=Reproduction) for path in manifest_paths}
