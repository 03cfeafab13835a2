"""The state that a worker shares between test cases: the subject, temporary directories, hosts and channels."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from dshsim.channels import CHANNELS
from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.host.registry import is_real_host, normalize_host_name
from dshsim.profile.schema import Profile
from dshsim.settings import Settings
from dshsim.simulation.default_hosts import select_default_hosts
from dshsim.simulation.lifecycle import WorkerResources
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.role_set import RoleSet, SimulatedRole


class WorkerContext:
    """One loaded subject, with the hosts and channels on which it runs."""

    def __init__(self, roles: RoleSet[SimulatedRole], settings: Settings, role: str | None = None) -> None:
        """Load the subject that `settings` specify or, if they specify none, the reference plugin of `role`."""
        self.settings = settings
        self.roles = roles
        self.subject = roles.find_subject(
            settings.plugin,
            entry=settings.entry,
            profile=settings.profile,
            defect=settings.defect,
            companions=settings.companions,
            role=role,
        )
        self.subject.process_pool.is_enabled = not settings.isolate
        self.source = self.subject.source
        self.profile = self.source.profile
        try:
            claimed_hosts = _normalize_names(normalize_host_name, self.profile.claims.hosts)
            _normalize_names(normalize_host_name, self.profile.hosts)
            claimed_channels = _normalize_names(_normalize_channel_name, self.profile.channels)
        except UsageError as error:
            raise UsageError(f"{self.source.profile_path}: {error}") from None
        # A real host is large and slow, so it runs only if --host selects it.
        simulated_hosts = [host_name for host_name in claimed_hosts if not is_real_host(host_name)]
        self.default_hosts = None if settings.host else select_default_hosts(self.source, simulated_hosts)
        self.hosts = (
            self.default_hosts.selected if self.default_hosts else _normalize_names(normalize_host_name, settings.host)
        )
        self.channels = _normalize_names(_normalize_channel_name, settings.channel) or claimed_channels
        self.resources = WorkerResources(self.subject, settings.watchdog)
        self.temporary_directories = self.resources.temporary_directories

    def replace_profile(self, profile: Profile, profile_path: Path) -> None:
        """Use `profile` for later cases, keeping the Node process. `hosts` and `channels` do not change."""
        self.source = self.subject.source = replace(self.source, profile=profile, profile_path=profile_path)
        self.profile = profile
        self.resources.startup_timeout_errors.clear()

    def list_matrix_entries(self, tags: Collection[str] = ()) -> list[MatrixEntry]:
        """Return the combinations of host and channel for a scenario with `tags`."""
        hosts = _filter_by_tags("host", self.hosts, tags, normalize_host_name)
        if not _uses_channel(self.roles, tags):
            # --channel deselects the scenarios that use no channel.
            return [] if self.settings.channel else [MatrixEntry(host, None) for host in hosts]
        channels = _filter_by_tags("channel", self.channels, tags, _normalize_channel_name) if self.channels else [None]
        matrix_entries = itertools.starmap(MatrixEntry, itertools.product(hosts, channels))
        return [
            matrix_entry
            for matrix_entry in matrix_entries
            if "sparse" not in tags or hosts[0] == matrix_entry.host or channels[0] == matrix_entry.channel
        ]

    def is_host_representative(self, tags: Collection[str], matrix_entry: MatrixEntry) -> bool:
        """Return whether `tags` restrict the scenario on `matrix_entry.channel` to the first default host."""
        if self.default_hosts is None:
            return False
        if (
            "sparse" in tags
            and matrix_entry.channel != next(iter(self.list_matrix_entries(tags)), matrix_entry).channel
        ):
            return True
        return _should_select_first_only("host", tags)

    def is_single_host_by_default(self, tags: Collection[str], matrix_entry: MatrixEntry) -> bool:
        """Return the value that `is_host_representative` has in a run without --host and --channel."""
        channels = _filter_by_tags("channel", list(self.profile.channels), tags, _normalize_channel_name)
        return _should_select_first_only("host", tags) or (
            "sparse" in tags and matrix_entry.channel not in (None, *channels[:1])
        )

    def close(self) -> None:
        self.subject.process_pool.close()
        self.subject.restore_patches()
        self.temporary_directories.close()


class WorkerContextRegistry:
    """The plugin's `WorkerContext` or, without a plugin and a defect, one for each reference subject."""

    def __init__(self, roles: RoleSet[SimulatedRole], settings: Settings) -> None:
        self.main_context = WorkerContext(roles, settings)
        self.uses_reference_subjects = not (settings.plugin or settings.defect)
        self._contexts_by_role = dict.fromkeys(self.main_context.profile.roles, self.main_context)

    def get_context_for_tags(self, tags: Collection[str]) -> WorkerContext | None:
        """Return the context for a scenario with `tags`, or None if the plugin does not claim the scenario's role."""
        role_name = parse_role_tag(self.main_context.roles, tags)
        if role_name and role_name not in self._contexts_by_role and self.uses_reference_subjects:
            self._contexts_by_role[role_name] = WorkerContext(
                self.main_context.roles, self.main_context.settings, role_name
            )
        return self._contexts_by_role.get(role_name) if role_name else self.main_context

    def find_unclaimed_tag(self, tags: Collection[str]) -> str | None:
        """Return the reason that `tags` yield no test case, or None if a case exists or an option deselects it."""
        worker_context = self.get_context_for_tags(tags)
        if worker_context is None:
            role_name = parse_role_tag(self.main_context.roles, tags)
            return f"it is tagged @for:{role_name}, and the profile does not claim that role"
        if worker_context.settings.channel and not _uses_channel(worker_context.roles, tags):
            return None
        for axis_name, available_names, requested_names, normalize_name, unclaimed_reason in (
            (
                "host",
                worker_context.hosts,
                worker_context.settings.host,
                normalize_host_name,
                "no such host is among the default hosts",
            ),
            (
                "channel",
                worker_context.channels,
                worker_context.settings.channel,
                _normalize_channel_name,
                "the profile claims no such channel",
            ),
        ):
            axis_tags = sorted(f"@{tag}" for tag in tags if tag.startswith(f"{axis_name}:"))
            if (
                axis_tags
                and not requested_names
                and not _filter_by_tags(axis_name, available_names, tags, normalize_name)
            ):
                return f"it is tagged {' '.join(axis_tags)}, and {unclaimed_reason}"
        return None

    def close(self) -> None:
        for worker_context in {self.main_context, *self._contexts_by_role.values()}:
            worker_context.close()


def parse_role_tag(role_set: RoleSet[SimulatedRole], tags: Collection[str]) -> str | None:
    """Return the role in the `@for:` tag of `tags`, or None. Raise `UsageError` if there are several."""
    role_names = _normalize_names(
        lambda name: role_set.get_role(name).name,
        sorted(tag.removeprefix("for:") for tag in tags if tag.startswith("for:")),
    )
    if len(role_names) > 1:
        raise UsageError(f"a scenario can have only one @for: role, got {' and '.join(role_names)}")
    return next(iter(role_names), None)


def parse_seed_tag(tags: Collection[str]) -> int | None:
    """Return the seed in the `@seed:` tag of `tags`, or None. Raise `UsageError` if it is invalid or repeated."""
    seed_texts = [tag.removeprefix("seed:") for tag in tags if tag.startswith("seed:")]
    if len(seed_texts) > 1 or not all(re.fullmatch(r"-?[0-9]{1,30}", seed_text) for seed_text in seed_texts):
        raise UsageError(f"a scenario can have only one @seed: tag, with an integer value, got {', '.join(seed_texts)}")
    return int(seed_texts[0]) if seed_texts else None


def _uses_channel(roles: RoleSet[SimulatedRole], tags: Collection[str]) -> bool:
    role_name = parse_role_tag(roles, tags)
    return role_name is None or roles.get_role(role_name).uses_channel


def _normalize_channel_name(channel_name: str) -> str:
    if channel_name not in CHANNELS:
        raise create_unknown_name_error("channel", channel_name, CHANNELS)
    return channel_name


def _normalize_names(normalize_name: Callable[[str], str], names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(normalize_name, names)))


def _filter_by_tags(
    axis_name: str, available_names: list[str], tags: Collection[str], normalize_name: Callable[[str], str]
) -> list[str]:
    if tagged_names := _normalize_names(
        normalize_name, [tag.removeprefix(f"{axis_name}:") for tag in tags if tag.startswith(f"{axis_name}:")]
    ):
        return [name for name in available_names if name in tagged_names]
    return available_names[:1] if _should_select_first_only(axis_name, tags) else available_names


def _should_select_first_only(axis_name: str, tags: Collection[str]) -> bool:
    if any(tag.startswith(f"{axis_name}:") for tag in tags):
        return False
    return f"one-{axis_name}" in tags or ("long" in tags and f"each-{axis_name}" not in tags)
