"""Builds the configs, environment variables, credentials and files of a case from the plugins' profiles."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from dshsim.loader.subject import PluginSource
from dshsim.profile.schema import SetupSection, merge_tables
from dshsim.profile.section import Table
from dshsim.profile.templates import render_templates


@dataclass
class CaseSetup:
    configs: list[Table] = field(default_factory=list)
    """The config of each plugin, in load order."""
    env: dict[str, str] = field(default_factory=dict)
    credentials: dict[str, str] = field(default_factory=dict)
    files: Table = field(default_factory=dict)


def build_case_setup(
    subject: PluginSource,
    select_host_setups: Callable[[Mapping[str, SetupSection]], list[SetupSection]],
    channel: str | None,
    overrides: Sequence[SetupSection],
    template_variables: Mapping[str, object],
) -> CaseSetup:
    """Merge and render the setup sections of `subject` and its companions. On a conflict, the later value is used.

    A companion's `[channels]` does not apply, because a case has only one bot.
    """
    setup = CaseSetup()
    for plugin_source in subject.load_order:
        profile = plugin_source.profile
        subject_sections = (profile.channels.get(channel or ""), *overrides) if plugin_source is subject else ()
        sections = filter(None, (profile.setup, *select_host_setups(profile.hosts), *subject_sections))
        merged_setup = functools.reduce(
            functools.partial(merge_tables, source=plugin_source.profile_path), map(msgspec.structs.asdict, sections)
        )
        setup.configs.append(
            render_templates(
                merged_setup["config"], template_variables, plugin_source.profile_path, should_convert_numbers=True
            )
        )
        setup.env |= render_templates(merged_setup["env"], template_variables, plugin_source.profile_path)
        setup.credentials |= render_templates(
            merged_setup["credentials"], template_variables, plugin_source.profile_path
        )
        rendered_files = render_templates(
            merged_setup["files"], template_variables, plugin_source.profile_path, should_convert_numbers=True
        )
        setup.files = merge_tables(setup.files, rendered_files, plugin_source.profile_path)
    return setup
