"""Selects the hosts of a run that has no --host."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from dshsim.errors import CouldNotRun
from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.host.shapes import SHAPES
from dshsim.loader.subject import PluginSource


@dataclass(frozen=True)
class DefaultHostSelection:
    """The hosts that the profile claims, filtered by the plugin's declared DSH version ranges."""

    claimed: list[str]
    """The hosts that the profile claims, newest first."""
    out_of_range: dict[str, str]
    """The claimed hosts that a declared DSH range excludes, each with the reason."""

    @property
    def compatible(self) -> list[str]:
        return [host for host in self.claimed if host not in self.out_of_range]

    @property
    def selected(self) -> list[str]:
        """The compatible hosts, or all claimed hosts if there are none: an empty run would hide the incompatibility."""
        return self.compatible or self.claimed

    @property
    def omitted(self) -> dict[str, str]:
        """Each shape that is not selected, with the reason."""
        return {
            host: self.out_of_range.get(host, "not in the profile's claims.hosts")
            for host in _sort_newest_first(list(SHAPES))
            if host not in self.selected
        }


def select_default_hosts(plugin_source: PluginSource, claimed_shapes: Sequence[str] = ()) -> DefaultHostSelection:
    """Select the hosts for `plugin_source` from `claimed_shapes`, or from all shapes if `claimed_shapes` is empty."""
    claimed_hosts = _sort_newest_first(claimed_shapes or list(SHAPES))
    reasons_by_release: dict[str, str] = {}
    # Evaluating the ranges requires Node. If Node is missing, each test case reports the error.
    with contextlib.suppress(CouldNotRun):
        for loaded_plugin in plugin_source.load_order:
            manifest_label = "package.json" if loaded_plugin is plugin_source else f"the companion {loaded_plugin.name}"
            declared_ranges = loaded_plugin.requirements.declared_ranges
            reason_prefix = f"in {manifest_label}," if declared_ranges.format_error else f"{manifest_label} requires"
            reasons_by_release |= {
                release: f"{reason_prefix} {unsatisfied_range}"
                for release, unsatisfied_range in declared_ranges.find_unsatisfied_ranges(RELEASE_VERSIONS).items()
            }
    releases_by_host = {host: SHAPES[host].release for host in claimed_hosts}
    return DefaultHostSelection(
        claimed_hosts,
        {
            host: reasons_by_release[release]
            for host, release in releases_by_host.items()
            if release in reasons_by_release
        },
    )


def _sort_newest_first(host_names: Sequence[str]) -> list[str]:
    """Sort `host_names` by release, newest first. Shapes of the same release keep their order."""
    return sorted(host_names, key=lambda host_name: -RELEASE_VERSIONS.index(SHAPES[host_name].release))
