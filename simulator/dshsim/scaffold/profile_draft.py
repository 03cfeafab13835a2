"""The settings that `dshsim init` has inferred for a plugin, and the rendering of templates from them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from dshsim.profile.section import Table
from dshsim.scaffold.bot_patterns import BotPatterns
from dshsim.scaffold.source_analyzer import LIST_ITEM_KEY, merge_all_tables

# Use other delimiters, because profiles and workflows contain `{{ }}` themselves.
_TEMPLATE_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class ProfileDraft:
    entry: str | None = None
    needs_web_app: bool = False
    """Whether the bundle implies a profile without the web app, but mounts a package of the web app."""
    bot: BotPatterns | None = None
    other_bots: list[BotPatterns] = field(default_factory=list)
    credentials: Table = field(default_factory=dict)
    fallback_credentials: Table = field(default_factory=dict)
    """The highest-ranked credential setup, which is suggested if none connected."""
    connection_error: str | None = None
    allow_list: Table = field(default_factory=dict)
    prerequisite_settings: list[Table] = field(default_factory=list)
    required_config_keys: list[str] = field(default_factory=list)
    """The config keys that the plugin's schema requires."""
    apply_returns: bool = True
    needs_session: bool = False
    reaches_agent: bool = False
    ignores_approvals: bool = False
    command_texts: dict[str, str] = field(default_factory=dict)
    not_simulated_reason: str | None = None
    """The message of the first probe that used an API that is not simulated. No profile can fix that."""
    start_errors: dict[str, str | None] = field(default_factory=dict)
    """The start-up error on each host, or None where the plugin starts."""

    @property
    def compatible_hosts(self) -> list[str]:
        return [host for host, error_message in self.start_errors.items() if error_message is None]

    @property
    def setup_values(self) -> dict[str, str]:
        """The TOML-formatted values of the setup, by dotted key."""
        return dict(_flatten_table(merge_all_tables([*self.prerequisite_settings, self.credentials, self.allow_list])))

    @property
    def fallback_values(self) -> dict[str, str]:
        return dict(_flatten_table(self.fallback_credentials))

    @property
    def missing_config_keys(self) -> list[str]:
        existing_values = self.setup_values | self.fallback_values
        return [
            key
            for name in self.required_config_keys
            if (key := _format_toml_key("config", *name.split("."))) not in existing_values
        ]

    def render_template(self, template_name: str, **variables: object) -> str:
        return _TEMPLATE_ENVIRONMENT.get_template(f"{template_name}.jinja").render(
            draft=self, format_toml=_format_toml_value, **variables
        )


def _format_toml_key(*key_path: str) -> str:
    return ".".join(name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _format_toml_value(name) for name in key_path)


def _flatten_table(table: Table, *key_path: str) -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict) and LIST_ITEM_KEY not in value:
            yield from _flatten_table(value, *key_path, name)
        else:
            yield _format_toml_key(*key_path, name), _format_toml_value(value)


def _format_toml_value(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if LIST_ITEM_KEY in value:
        return f"[{_format_toml_value(value[LIST_ITEM_KEY])}]"
    return "{ " + ", ".join(f"{key} = {formatted_value}" for key, formatted_value in _flatten_table(value)) + " }"
