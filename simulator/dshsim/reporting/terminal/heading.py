"""Formats the heading of a run, which identifies the subject under test."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from dshsim.loader.subject import PluginSource
from dshsim.profile.layers import BUILT_IN_PROFILE_DIRECTORY
from dshsim.roles.registry import ROLES
from dshsim.simulation.default_hosts import DefaultHostSelection
from dshsim.utils.text import escape_control_characters


def format_heading(source: PluginSource, default_hosts: DefaultHostSelection | None = None) -> str:
    """Return the heading for `source`, including the hosts that `default_hosts` omits."""
    lines = [f"Plugin:  {source.display_name}"]
    if source.defect:
        lines[0] += f", with the defect {source.defect}"
    if all(source.directory != role.reference_directory for role in ROLES):
        profile_path = source.profile_path
        profile_label = (
            "none"
            if profile_path is None
            else f"built in ({profile_path.stem})"
            if profile_path.parent == BUILT_IN_PROFILE_DIRECTORY
            else profile_path
        )
        lines += [f"Entry:   {source.entry}", f"Profile: {profile_label}"]
        if source.profile.plugin.untested:
            lines[-1] += ", UNTESTED: it has never been run on this plugin, so a failure may be the profile's"
    bundle = source.bundle
    lines += [
        f"Build:   {text}"
        for plugin in source.load_order
        for text in plugin.bundle.describe_stale_builds(plugin.directory)
    ]
    lines += [
        f"Row:     {row_name} ({entry_file})"
        for row_name, entry_file in bundle.files.items()
        if entry_file and row_name != bundle.main_name
    ]
    if host_packages := dict.fromkeys(package for _, package in bundle.host_rows):
        lines.append(f"Rows left to the host: {', '.join(host_packages)}")
    lines += [f"With:    {companion.display_name} ({companion.entry})" for companion in source.companions]
    if default_hosts:
        lines += _describe_hosts(default_hosts)
    return escape_control_characters("\n".join(lines))


def _describe_hosts(host_selection: DefaultHostSelection) -> Iterator[str]:
    if not host_selection.compatible:
        yield (
            "Hosts:   none is in the declared DSH range, so all are tried:"
            f" {host_selection.out_of_range[host_selection.claimed[0]]}"
        )
    hosts_by_reason = defaultdict(list)
    for host, reason in host_selection.omitted.items():
        hosts_by_reason[reason].append(host)
    for reason, host_names in hosts_by_reason.items():
        yield f"Omitted: {', '.join(host_names)} ({reason})"


def format_stubbed_packages(packages: Iterable[str]) -> str:
    return f"Not installed, and replaced by stand-ins: {', '.join(sorted(packages))}"
