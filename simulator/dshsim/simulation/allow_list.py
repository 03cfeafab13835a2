"""Detects and enables the plugin's allow-list, for test cases with unauthorized users."""

import re
from collections.abc import Iterator

import msgspec

from dshsim.errors import NotApplicable, UsageError
from dshsim.profile.schema import Profile, SetupSection
from dshsim.simulation.runtime import CaseRuntime

_USER_ID_CALL_PATTERN = re.compile(r"""\buser_id\(\s*(?:\\?["'](\w+))?""")
"""Matches a `user_id(...)` call in a JSON-encoded profile section. Group 1 is its argument, if a string literal."""


def has_allow_list(runtime: CaseRuntime) -> bool:
    """Return `claims.allow_list` if set, or else whether the profile has an `allow_list` section or a `user_id()`."""
    if (is_claimed := runtime.profile.claims.allow_list) is not None:
        return is_claimed
    return bool(_list_setup_overlays(runtime) or list(_iter_allowed_user_names(runtime.profile, runtime.channel.name)))


def enable_allow_list(runtime: CaseRuntime, stranger_name: str) -> None:
    """Apply the profile's `allow_list` sections, which must not contain `stranger_name`."""
    runtime.lifecycle.require_not_started(f"exclude {stranger_name} from the allow-list")
    if not has_allow_list(runtime):
        raise NotApplicable("the profile does not claim an allow-list")
    listed_names = {
        listed_name.casefold() for listed_name in _iter_allowed_user_names(runtime.profile, runtime.channel.name)
    }
    if stranger_name.casefold() in listed_names:
        raise UsageError(
            f'{stranger_name} is on the allow-list: the profile has user_id("{stranger_name}"). Use another name.'
        )
    for setup_overlay in _list_setup_overlays(runtime):
        runtime.lifecycle.override_setup(setup_overlay)


def _list_setup_overlays(runtime: CaseRuntime) -> list[SetupSection]:
    return list(filter(None, (runtime.profile.allow_list, runtime.profile.channels[runtime.channel.name].allow_list)))


def _iter_allowed_user_names(profile: Profile, channel_name: str) -> Iterator[str]:
    """Yield the argument of each `user_id(...)` in the sections that apply on `channel_name`."""
    setup_sections: list[SetupSection | None] = [profile.setup, *profile.hosts.values(), profile.channels[channel_name]]
    yield from _USER_ID_CALL_PATTERN.findall(msgspec.json.encode([*setup_sections, profile.allow_list]).decode())
