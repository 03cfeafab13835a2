"""DSH's version check: the DSH versions that a plugin's package.json declares, and which releases enforce them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from packaging.version import Version

from dshsim.node.semver import match_ranges
from dshsim.profile.section import Table

_MIN_PEER_CHECK_VERSION = Version("0.1.7-rc.1")
_MIN_ENGINE_CHECK_VERSION = Version("0.2.1-alpha.4")
_MIN_PLATFORM_CHECK_VERSION = Version("0.2.2-alpha.2")
_PLATFORMS = str.split("aix android cygwin darwin freebsd haiku linux netbsd openbsd sunos win32 wsl")
_ENGINES_KEY = "engines.dsh"
_WORKSPACE_RANGES = ("workspace:^", "workspace:~", "workspace:*")
_PRERELEASE_NAMES = {"a": "alpha", "b": "beta", "rc": "rc"}


@dataclass(frozen=True)
class VersionRanges:
    """The version ranges of one package.json field, keyed by `engines.dsh` or by peer name."""

    ranges: dict[str, str] = field(default_factory=dict)
    format_error: str | None = None
    """The error message if the field is malformed, in which case DSH rejects the plugin."""

    def find_unsatisfied_ranges(self, versions: Sequence[str]) -> dict[str, str]:
        """Map each of `versions` that the field excludes to the unmet ranges, as JSON, or to `format_error`."""
        if self.format_error:
            return dict.fromkeys(versions, self.format_error)
        is_match_by_pair = match_ranges(map(format_npm_version, versions), self.ranges.values())
        unmet_ranges_by_version = {}
        for version in versions:
            npm_version = format_npm_version(version)
            if unmet_ranges := {
                key: version_range
                for key, version_range in self.ranges.items()
                if not is_match_by_pair[npm_version, version_range]
            }:
                unmet_ranges_by_version[version] = json.dumps(unmet_ranges, separators=(",", ":"))
        return unmet_ranges_by_version


@dataclass(frozen=True)
class DshRequirements:
    """The DSH versions and the platforms that a package.json declares."""

    engines: VersionRanges | None = None
    peers: VersionRanges = field(default_factory=VersionRanges)
    has_valid_platforms: bool = True

    @classmethod
    def parse(cls, package: Table) -> Self:
        engines, peers = _parse_engines(package.get("engines", {})), _parse_peers(package.get("peerDependencies", {}))
        return cls(engines, peers, _has_valid_platforms(package))

    @property
    def declared_ranges(self) -> VersionRanges:
        """The effective ranges: `engines.dsh` if present, otherwise the peer dependencies."""
        return self.engines or self.peers

    def find_rejection_reason(self, plugin_id: str, version: str) -> str | None:
        """Return why DSH `version` would not load the plugin `plugin_id` (NAME@VERSION), or None if it would."""
        if Version(version) < _MIN_PEER_CHECK_VERSION:
            return None
        if Version(version) >= _MIN_PLATFORM_CHECK_VERSION and not self.has_valid_platforms:
            return f"dsh.bundle.platforms must be a non-empty array with only these names: {', '.join(_PLATFORMS)}"
        reads_engines = Version(version) >= _MIN_ENGINE_CHECK_VERSION
        checked_ranges = self.declared_ranges if reads_engines else self.peers
        if checked_ranges.format_error:
            return f"its declared dsh requirements cannot be validated: {checked_ranges.format_error}"
        if unmet_ranges := checked_ranges.find_unsatisfied_ranges([version]).get(version):
            field_label = "requirements" if reads_engines else "peerDependencies"
            return (
                f"Plugin {plugin_id} is incompatible with dsh {format_npm_version(version)}:"
                f" {field_label} {unmet_ranges}"
            )
        return None


def format_npm_version(version: str) -> str:
    """Convert `version` from PyPI's format, such as 0.2.1rc2, to npm's, 0.2.1-rc.2."""
    parsed_version = Version(version)
    prerelease_suffix = (
        f"-{_PRERELEASE_NAMES[parsed_version.pre[0]]}.{parsed_version.pre[1]}" if parsed_version.pre else ""
    )
    return f"{parsed_version.major}.{parsed_version.minor}.{parsed_version.micro}{prerelease_suffix}"


def _has_valid_platforms(package: Table) -> bool:
    match package:
        case {"dsh": {"bundle": {"platforms": platforms}}}:
            return (
                isinstance(platforms, list)
                and bool(platforms)
                and all(platform_name in _PLATFORMS for platform_name in platforms)
            )
    return True


def _parse_engines(engines: object) -> VersionRanges | None:
    match engines:
        case {"dsh": str(version_range)}:
            return VersionRanges({_ENGINES_KEY: version_range})
        case {"dsh": _}:
            return VersionRanges(format_error=f"{_ENGINES_KEY} must be a string")
        case dict():
            return None
    return VersionRanges(format_error="engines must be an object")


def _parse_peers(peers: object) -> VersionRanges:
    if not isinstance(peers, dict) or not all(isinstance(version_range, str) for version_range in peers.values()):
        return VersionRanges(format_error="peerDependencies must be an object of names and ranges")
    return VersionRanges(
        {
            peer_name: version_range
            for peer_name, version_range in peers.items()
            if f"{peer_name}-".startswith("@deepseek-ai/dsh-") and version_range not in _WORKSPACE_RANGES
        }
    )
