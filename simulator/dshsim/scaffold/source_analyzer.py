"""Derives candidate setup tables for a plugin's bot from its source and its `Config` schema."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dshsim.cordis import Json
from dshsim.loader.package import is_source_file
from dshsim.loader.subject import PluginSource
from dshsim.profile.schema import merge_tables
from dshsim.profile.section import Table
from dshsim.scaffold.bot_patterns import BOT_PATTERNS, BotPatterns

LIST_ITEM_KEY = "[]"
"""The placeholder for a list item, in a key path or as the only key of a table."""

KeyPath = tuple[str, ...]

_MAX_SOURCE_BYTES = 16 * 2**20
_MAX_CANDIDATE_COUNT = 4
_EXCLUDED_DIRECTORY_PATTERN = re.compile(r"\..*|node_modules|_*tests?_*|e2e|examples?|coverage")
_SECRET_REFERENCE_PATTERN = re.compile(r"(?i)(ref|env|var|name|credential)$")
_ALLOW_LIST_KEY_PATTERN = (
    r"allow(ed)?_?(list|user|chat|from|sender|open|id)|white_?list|authori[sz]ed|admin|owner|(chat|user)_?id"
)
_LOCATION_SUFFIX_PATTERN = r"(?:file|path|dir|ur[il]|endpoints?)"
"""The end of a key such as `tokenFile`, which holds the location of a credential and not its value."""
# These patterns check a word boundary with a lookbehind after the word: a leading `\b` makes a scan 3 times slower.
_CONFIG_ACCESS_PATTERN = re.compile(
    f"(?:{'|'.join(rf'{name}(?<!\w{name})' for name in ('config', 'cfg', 'options', 'opts', 'settings'))})"
    r"((?:\??\.\w+)+)(?![\w(])"
)
_ENVIRONMENT_ACCESS_PATTERN = re.compile(r"""env(?<!\wenv)(?:\??\.|\[['"])(\w+)""")
_UPPERCASE_NAME_PATTERN = re.compile(r"[A-Z](?<!\w.)(?:[A-Z0-9]*+_[A-Z0-9_]++|(?<=T)OKEN)(?!\w)")
_DESTRUCTURING_PATTERN = re.compile(r"\{([\w\s,]++)(?:=[^{}]*+)?\}\s*+(?:\)|= (?:config|cfg|options|opts))")
_STRING_ID_TEMPLATES = [f"{{{{ user_id('{name}') }}}}" for name in ("Ann", "Bo")]
_NUMERIC_ID_TEMPLATES = [template.replace(" }}", " | number }}") for template in _STRING_ID_TEMPLATES]


class SourceAnalyzer:
    def __init__(self, source: PluginSource) -> None:
        source_text = self._source_text = "\n".join([*source.dependencies, *_read_source(source)])
        self._schema_keys: dict[KeyPath, Json] = {}
        # Without a readable schema, fall back to the properties that the code reads from variables such as `config`.
        accessed_paths = (
            tuple(re.findall(r"\w+", property_chain)) for property_chain in _CONFIG_ACCESS_PATTERN.findall(source_text)
        )
        destructured_paths = (
            (name,)
            for destructured_names in _DESTRUCTURING_PATTERN.findall(source_text)
            for name in re.findall(r"\w+", destructured_names)
        )
        self._key_paths: list[KeyPath] = list(dict.fromkeys([*accessed_paths, *destructured_paths]))
        self._environment_variables = set(_ENVIRONMENT_ACCESS_PATTERN.findall(source_text))
        credential_references = re.findall(r"""(?:resolve|credentialRef)\(\s*['"](\w+)""", source_text)
        quoted_names = set(re.findall(r"""['"`]([A-Z]\w*+)(?=['"`])""", source_text))
        constant_names = (
            set(re.findall(r"(?:const|let|var) ([A-Z]\w*)", source_text)) - quoted_names - self._environment_variables
        )
        uppercase_names = (name for name in _UPPERCASE_NAME_PATTERN.findall(source_text) if name not in constant_names)
        self._credential_names = [(name,) for name in dict.fromkeys([*credential_references, *uppercase_names])]

    def add_schema(self, config_keys: Sequence[Json]) -> None:
        """Use `config_keys`, from the plugin's `Config` schema, instead of the keys that were found in its source."""
        self._schema_keys = {
            tuple(schema_entry["path"]): schema_entry for schema_entry in config_keys if schema_entry["path"]
        }
        self._key_paths = list(self._schema_keys) or self._key_paths

    @functools.cached_property
    def detected_bots(self) -> list[BotPatterns]:
        """The bots of the services that the source references, the most frequently mentioned first."""
        lowercase_source = self._source_text.encode().lower()

        def count_matches(pattern: str) -> int:
            # A search for one literal is 30 times faster than a case-insensitive search for any of several.
            return sum(len(re.findall(alternative.encode(), lowercase_source)) for alternative in pattern.split("|"))

        bots = [bot for bot in BOT_PATTERNS if count_matches(bot.sdk_pattern)]
        return sorted(bots, key=lambda bot: -count_matches(bot.service_name_pattern))

    @property
    def required_keys(self) -> list[str]:
        """The dotted config keys that the schema requires."""
        return [
            ".".join(path)
            for path, schema_entry in self._schema_keys.items()
            if schema_entry["required"] and LIST_ITEM_KEY not in path
        ]

    def infer_prerequisites(self, bot: BotPatterns) -> list[Table]:
        """Return the other settings that `bot` may need: state files, `enabled` flags and directories."""
        enable_flag_paths = [
            path
            for path in self._key_paths
            if re.fullmatch("(?i)enabled?", path[-1])
            and (len(path) == 1 or _has_match(bot.service_name_pattern, ".".join(path)))
        ]
        directory_keys = [name for name in self.required_keys if re.search("(?i)(cwd|dir|workspace|path|root)$", name)]
        file_keys = [name for name in self.required_keys if re.search("(?i)file$", name)]
        return [
            *(_build_config_table(tuple(name.split(".")), f"{{{{ dsh_home }}}}/{name}") for name in file_keys),
            *(_build_config_table(path, True) for path in enable_flag_paths),
            *(_build_config_table(tuple(name.split(".")), "{{ workspace }}") for name in directory_keys),
        ]

    def list_credential_candidates(self, bot: BotPatterns) -> list[list[Table]]:
        """Return, for each credential of `bot`, the tables that may supply it, best first."""
        return [list(self._iter_credential_candidates(bot, key)) for key in bot.credential_patterns]

    def infer_credential_setups(self, bot: BotPatterns) -> list[Table]:
        """Return the candidate tables with all credentials of `bot`. Those that use a single section come first."""
        combinations = itertools.product(*map(enumerate, self.list_credential_candidates(bot)))
        ranked_combinations = sorted(
            combinations,
            key=lambda combination: (
                len({tuple(table) for _, table in combination}),
                sum(rank for rank, _ in combination),
            ),
        )
        return [merge_all_tables(table for _, table in combination) for combination in ranked_combinations]

    def iter_allow_list_setups(self, bot: BotPatterns) -> Iterator[Table]:
        """Yield the candidate tables that put Ann and Bo, or only Ann, on the allow-list for `bot`."""
        for path in _rank_key_paths(self._key_paths, _ALLOW_LIST_KEY_PATTERN, bot):
            for value in self._list_allow_list_values(path, bot):
                yield _build_config_table(path[:-1] if path[-1] == LIST_ITEM_KEY else path, value)
        for (name,) in _rank_key_paths(self._credential_names, _ALLOW_LIST_KEY_PATTERN, bot):
            yield {"env": {name: ",".join(_STRING_ID_TEMPLATES)}}
            yield {"env": {name: _STRING_ID_TEMPLATES[0]}}

    def filter_referenced_commands(self, commands: Iterable[str]) -> list[str]:
        return [command for command in commands if re.search(rf"""[/'"]{command.lstrip("/")}\b""", self._source_text)]

    def _get_key_type(self, path: KeyPath) -> str | None:
        return self._schema_keys[path]["type"] if path in self._schema_keys else None

    def _iter_credential_candidates(self, bot: BotPatterns, credential_key: str) -> Iterator[Table]:
        value_template, variable_name = f"{{{{ bot.{credential_key} }}}}", f"BOT_{credential_key.upper()}"
        string_paths = [path for path in self._key_paths if self._get_key_type(path) in ("string", None)]
        key_pattern = f"^(?!.*{_LOCATION_SUFFIX_PATTERN}$).*(?:{bot.credential_patterns[credential_key]})"
        for path in _rank_key_paths(string_paths, key_pattern, bot):
            if not _SECRET_REFERENCE_PATTERN.search(_get_last_key(path)):
                yield _build_config_table(path, value_template)
            elif not self._schema_keys.get(path, {}).get("default"):
                # DSH also resolves a credential from the environment.
                yield _build_config_table(path, variable_name) | {"env": {variable_name: value_template}}
        for (name,) in _rank_key_paths(self._credential_names, key_pattern, bot):
            for section in ["env"] if name in self._environment_variables else ["credentials", "env"]:
                yield {section: {name: value_template}}

    def _list_allow_list_values(self, path: KeyPath, bot: BotPatterns) -> list[object]:
        key_type = self._get_key_type(path)
        if key_type == "boolean" or (key_type == "number" and not bot.has_numeric_ids):
            return []
        if path[-1] == LIST_ITEM_KEY:
            return [_NUMERIC_ID_TEMPLATES if key_type == "number" else _STRING_ID_TEMPLATES]
        values_by_type: dict[str | None, list[object]] = {
            "number": [_NUMERIC_ID_TEMPLATES[0]],
            "string": [",".join(_STRING_ID_TEMPLATES), _STRING_ID_TEMPLATES[0]],
        }
        return values_by_type.get(
            key_type,
            [_NUMERIC_ID_TEMPLATES, _STRING_ID_TEMPLATES, _NUMERIC_ID_TEMPLATES[0], _STRING_ID_TEMPLATES[0]]
            if bot.has_numeric_ids
            else [_STRING_ID_TEMPLATES, _STRING_ID_TEMPLATES[0]],
        )


def _build_config_table(path: KeyPath, value: object) -> Table:
    table: Table = {path[-1]: value}
    return {"config": functools.reduce(lambda nested_table, key: {key: nested_table}, reversed(path[:-1]), table)}


def merge_all_tables(tables: Iterable[Table]) -> Table:
    return functools.reduce(merge_tables, tables, Table())


def _get_last_key(path: KeyPath) -> str:
    return next((name for name in reversed(path) if name != LIST_ITEM_KEY), "")


def _has_match(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))


def _rank_key_paths(paths: Iterable[KeyPath], key_pattern: str, bot: BotPatterns) -> list[KeyPath]:
    """Return the best candidates for `bot` among the `paths` whose last key matches `key_pattern`, best first."""

    def compute_rank(path: KeyPath) -> list[bool]:
        dotted_key = ".".join(path)
        has_service_name = any(_has_match(other_bot.service_name_pattern, dotted_key) for other_bot in BOT_PATTERNS)
        return [
            not _has_match(bot.service_name_pattern, dotted_key),
            has_service_name,
            not _has_match("bot|app|client|allow", dotted_key),
        ]

    search_key = re.compile(key_pattern, re.IGNORECASE).search
    return sorted((path for path in paths if search_key(_get_last_key(path))), key=compute_rank)[:_MAX_CANDIDATE_COUNT]


def _read_source(source: PluginSource) -> Iterator[str]:
    file_paths = [source.entry]
    for directory, subdirectory_names, file_names in os.walk(source.directory):
        subdirectory_names[:] = sorted(
            name for name in subdirectory_names if not _EXCLUDED_DIRECTORY_PATTERN.fullmatch(name)
        )
        file_paths += [Path(directory, name) for name in sorted(file_names)]
    remaining_bytes = _MAX_SOURCE_BYTES
    for file_path in dict.fromkeys(file_paths):
        if (
            is_source_file(file_path)
            and file_path.is_file()
            and os.access(file_path, os.R_OK)
            and (file_size_bytes := file_path.stat().st_size) <= remaining_bytes
        ):
            remaining_bytes -= file_size_bytes
            yield file_path.read_text(errors="replace")
