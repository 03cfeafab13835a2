"""The schema of `dshsim.toml`: how a plugin is loaded and configured, its claims, and its chat phrases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, cast, get_args, get_origin

import msgspec
from msgspec import field

from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.profile.section import ProfileSection, RoleSection, Table, compile_pattern

PROFILE_FILE_NAME = "dshsim.toml"
SHARED_CHECK_NAMES = (
    "activation",
    "fibers",
    "tools",
    "reply",
    "artifacts",
    "progress",
    "requests",
    "stop",
    "asked",
    "ownership",
    "decisions",
    "answers",
    "access",
    "credentials",
    "retries",
    "leftovers",
)


class PluginSection(ProfileSection, frozen=True):
    package: str = ""
    versions: str = ""
    marker: dict[str, str] = {}
    extends: str = ""
    untested: bool = False
    entry: str | list[str] = []
    companions: list[str] = field(default_factory=list, name="with")
    stateless: bool = False
    """Ignored. Accepted for compatibility with released profiles."""
    web_app: bool | None = None
    programs: list[str] = []
    stand_ins: dict[str, list[str]] = {}


class ClaimsSection(ProfileSection, frozen=True):
    hosts: list[str] = []
    questions: bool = True
    approvals: bool = True
    queue: bool = True
    streams: bool = False
    groups: bool = False
    several_people: bool = True
    allow_list: bool | None = None
    several_questions: bool = False
    text_beside_buttons: bool = False
    stores_sessions: bool = False
    reads_log: bool = False
    mirrors_web_turns: bool = False
    keeps_draft: bool | None = None
    final_text_only: bool = False
    reports_unknown_outcome: bool = False


class WordsSection(ProfileSection, frozen=True):
    choose: str = "{{ number }}"
    choose_several: str = ""
    approve: str = "yes"
    reject: str = "no"
    approve_button: str = ""
    reject_button: str = ""
    cancel: str = ""
    steer: str = ""
    failure: str = "(?i)fail|error|失败|错误|出错|异常|❌|⚠"
    progress: str = r"(?i)^\W*(正在|thinking|working|processing).{0,60}(…|\.\.\.)\W*$"
    acknowledgement: str = ""
    decoration: str = ""
    unknown_outcome: str = "(?i)unconfirmed|not be confirmed|may not have|uncertain|无法确认|未能确认|不确定"

    def __post_init__(self) -> None:
        compile_pattern("failure", self.failure)
        compile_pattern("unknown_outcome", self.unknown_outcome)
        compile_pattern("progress", self.progress)
        compile_pattern("acknowledgement", self.acknowledgement)
        compile_pattern("decoration", self.decoration)


class OpeningSection(ProfileSection, frozen=True):
    session: bool = False
    commands: list[str] = []


class ChecksSection(ProfileSection, frozen=True):
    known_names: ClassVar[Sequence[str]] = SHARED_CHECK_NAMES
    off: list[str] = []

    def __post_init__(self) -> None:
        if unknown_names := [name for name in self.off if name not in self.known_names]:
            raise ValueError(str(create_unknown_name_error("check", unknown_names[0], self.known_names)))


class SetupSection(ProfileSection, frozen=True):
    config: Table = {}
    env: dict[Annotated[str, msgspec.Meta(pattern="^[^=]+$")], str] = {}
    credentials: dict[str, str] = {}
    files: dict[str, str | Table] = {}


class ChannelSection(SetupSection, frozen=True):
    allow_list: SetupSection | None = None
    claims: Table = {}
    """Overrides of the profile's `[claims]` for this channel."""
    words: Table = {}
    """Overrides of the profile's `[words]` for this channel."""


class Profile(ProfileSection, frozen=True):
    """The sections that all roles share. `build_profile_class` adds the section of each role."""

    section_names_by_role: ClassVar[Mapping[str, str]] = {}
    plugin: PluginSection = field(default_factory=PluginSection)
    claims: ClaimsSection = field(default_factory=ClaimsSection)
    words: WordsSection = field(default_factory=WordsSection)
    opening: OpeningSection = field(default_factory=OpeningSection)
    checks: ChecksSection = field(default_factory=ChecksSection)
    setup: SetupSection = field(default_factory=SetupSection)
    hosts: dict[str, SetupSection] = {}
    channels: dict[str, ChannelSection] = {}
    allow_list: SetupSection | None = None
    steps: dict[str, list[str]] = {}

    @property
    def roles(self) -> list[str]:
        return [role for role, section_name in self.section_names_by_role.items() if getattr(self, section_name)]

    def list_role_sections(self) -> list[RoleSection]:
        """Return the role sections that are present."""
        sections = (getattr(self, section_name) for section_name in self.section_names_by_role.values())
        return [section for section in sections if isinstance(section, RoleSection)]

    def get_section[T: RoleSection](self, section_class: type[T]) -> T | None:
        """Return the role section of `section_class`, or None if the profile does not claim that role."""
        return next((section for section in self.list_role_sections() if isinstance(section, section_class)), None)

    def resolve_for_channel(self, channel: str | None) -> Profile:
        """Return a copy of the profile with the `claims` and `words` overrides of `channel` applied."""
        channel_section = self.channels.get(channel or "") or ChannelSection()
        claims, words = (
            msgspec.to_builtins(self.claims) | channel_section.claims,
            msgspec.to_builtins(self.words) | channel_section.words,
        )
        merged_profile = msgspec.convert({"claims": claims, "words": words}, Profile)
        return msgspec.structs.replace(self, claims=merged_profile.claims, words=merged_profile.words)


@dataclass(frozen=True, kw_only=True)
class ProfileExtension:
    """The additions of one role to the profile schema."""

    name: str
    """The role's name, as in the tag `@for:NAME`."""
    section_name: str
    """The top-level key by which a profile claims the role."""
    section_class: type[RoleSection] | None = None
    """The class of the role's section, or None if `section_name` is a field of `Profile`."""
    check_names: Sequence[str] = ()
    """The role's invariants, which `checks.off` may name."""


def build_profile_class(extensions: Sequence[ProfileExtension]) -> type[Profile]:
    """Return a subclass of `Profile` with the sections and check names of `extensions`."""

    class ExtendedChecksSection(ChecksSection, frozen=True):
        known_names = tuple(
            dict.fromkeys([*SHARED_CHECK_NAMES, *(name for extension in extensions for name in extension.check_names)])
        )

    struct_fields: list[tuple[str, Any, object]] = [("checks", ExtendedChecksSection, ExtendedChecksSection())]
    struct_fields += [
        (extension.section_name, extension.section_class | None, None)
        for extension in extensions
        if extension.section_class
    ]
    class_namespace = {"section_names_by_role": {extension.name: extension.section_name for extension in extensions}}
    return cast(
        "type[Profile]",
        msgspec.defstruct("Profile", struct_fields, bases=(Profile,), namespace=class_namespace, frozen=True),
    )


def parse_profile(profile_class: type[Profile], table: Table, profile_path: Path) -> Profile:
    """Convert `table` to `profile_class`. Raise `UsageError`, naming `profile_path`, if it is invalid."""
    profile = _convert_profile(profile_class, table, profile_path)
    for channel_name, channel_section in profile.channels.items():
        if "hosts" in channel_section.claims:
            raise UsageError(
                f"{profile_path}: in channels.{channel_name}.claims: hosts cannot be set per channel."
                " Set it under [claims]."
            )
        _convert_profile(
            Profile,
            {"claims": channel_section.claims, "words": channel_section.words},
            profile_path,
            "channels",
            channel_name,
        )
    return profile


def _convert_profile(profile_class: type[Profile], table: Table, profile_path: Path, *key_path: str) -> Profile:
    try:
        return msgspec.convert(table, profile_class)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{profile_path}: {_format_validation_error(table, profile_class, str(error), *key_path)}"
        ) from None


def _format_validation_error(value: object, expected_type: Any, error_message: str, *key_path: str) -> str:
    """Return `error_message` with the key path of the invalid part of `value`, which msgspec omits for a `dict`."""
    if isinstance(expected_type, UnionType) and get_args(expected_type)[-1] is type(None):
        expected_type = get_args(expected_type)[0]
    is_section = isinstance(expected_type, type) and issubclass(expected_type, ProfileSection)
    types_by_key = (
        {field_info.encode_name: field_info.type for field_info in msgspec.structs.fields(expected_type)}
        if is_section
        else {}
    )
    for key, item in (
        value.items() if isinstance(value, dict) and (is_section or get_origin(expected_type) is dict) else ()
    ):
        if is_section and key not in types_by_key:
            error_message = str(create_unknown_name_error("key", key, types_by_key))
            break
        item_type = types_by_key[key] if is_section else get_args(expected_type)[1]
        try:
            msgspec.convert(item, item_type)
        except msgspec.ValidationError as error:
            return _format_validation_error(item, item_type, str(error), *key_path, key)
    if expected_type is str and isinstance(value, int | float):
        error_message += ". Put it in quotes."
    return f"in {'.'.join(key_path)}: {error_message}" if key_path else error_message


def merge_tables(base_table: Table, overrides: Table, source: Path | None = None, *key_path: str) -> Table:
    """Return `overrides` merged recursively over `base_table`.

    A table whose keys are all indexes is merged into an array. Any other value replaces the base value.
    `source` is the file that `overrides` came from. With `key_path`, it identifies the location in error messages.
    """
    return base_table | {
        key: _merge_value(base_table.get(key), value, source, *key_path, key) for key, value in overrides.items()
    }


def _merge_value(base_value: object, override_value: object, source: Path | None, *key_path: str) -> object:
    match base_value, override_value:
        case dict(table), dict(overrides):
            return merge_tables(table, overrides, source, *key_path)
        case list(array), dict(overrides) if overrides and all(map(str.isdecimal, overrides)):
            elements_by_index = {str(index): element for index, element in enumerate(array)}
            if unknown_indexes := [index for index in overrides if index not in elements_by_index]:
                raise UsageError(
                    f"{source}: in {'.'.join(key_path)}: index {unknown_indexes[0]} is out of range for an array of"
                    f" length {len(array)}. Indexes start at 0. To add an element, specify the whole array."
                )
            return list(merge_tables(elements_by_index, overrides, source, *key_path).values())
        case [dict(), *_], dict(overrides) if overrides:
            key = next(key for key in overrides if not key.isdecimal())
            raise UsageError(
                f'{source}: in {".".join(key_path)}: this is an array of tables, and "{key}" is not an index.'
                f" Write {key_path[-1]}.0.KEY to change a key of its first element, or specify the whole array."
            )
    return override_value
