"""The base classes and validation functions of profile sections."""

import re
from collections.abc import Iterable
from typing import Any, get_args

import msgspec

from dshsim.errors import create_unknown_name_error

Table = dict[str, Any]


class ProfileSection(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The base class of profile sections.

    Validate constraints that types cannot express in `__post_init__`, and raise a `ValueError` that names the key.
    """


class RoleSection(ProfileSection, frozen=True):
    """The top-level section by which a profile claims a role."""

    def get_credentials(self) -> Table:
        """Return the section's credentials, which reports redact, under keys such as `token`."""
        return {}


def compile_pattern(key: str, pattern: str) -> re.Pattern[str]:
    """Compile `pattern`. Raise a `ValueError` that names the profile key `key` if it is invalid."""
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{key} is not a regular expression: {error}") from None


def require_known_names(name_kind: str, names: Iterable[str], literal_type: object) -> None:
    """Raise `ValueError` if one of `names` is not a member of `literal_type`. The message includes `name_kind`."""
    for name in names:
        if name not in get_args(literal_type):
            raise ValueError(str(create_unknown_name_error(name_kind, name, get_args(literal_type))))
