"""Validation of the `[hand_over]` profile section, and the built-in profile of dsh-auto-memory."""

import json

import pytest

from dshsim import UsageError
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.registry import ROLES

REFERENCE_PLUGIN_DIRECTORY = ROLES.get_role("hand-over").reference_directory


@pytest.mark.parametrize(
    ("version", "name_suffix", "ritual_timeout_seconds", "has_ritual", "has_fallback"),
    [
        ("2.5.2", "-pre", 90, True, True),
        ("2.5.3", "", 90, True, True),
        ("3.0.0", "-pre", 90, True, True),
        ("3.2.5", "", 90, True, True),
        ("3.2.6", "", 90, True, False),
        ("3.3.14", "", 120, True, False),
        ("3.4.10", "", 240, True, True),
        ("3.4.11", "", 600, False, True),
    ],
)
def test_dsh_auto_memory_profile_matches_the_version_and_name_suffix(
    tmp_path, version, name_suffix, ritual_timeout_seconds, has_ritual, has_fallback
):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "index.js").write_text(
        f"const route = '/api/dsh-auto-memory{name_suffix}/auto-continue-state';"
    )
    manifest = {"name": "@a9i5k4/dsh-auto-memory", "version": version, "main": "lib/index.js"}
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    profile = ROLES.find_subject(tmp_path, entry=None, profile=None, defect=None).source.profile
    features = profile.get_section(HandOverSection).features
    assert (features.ritual, features.ritual_fallback) == (has_ritual, has_fallback)
    assert profile.get_section(HandOverSection).timings.ritual_timeout_seconds == ritual_timeout_seconds
    assert profile.get_section(HandOverSection).log_file == f"dsh-auto-memory{name_suffix}-diagnose.log"
    assert profile.get_section(HandOverSection).notes.write_plan.tool == "memory_note" + name_suffix.replace("-", "_")


@pytest.mark.parametrize(
    ("profile_text", "expected_message"),
    [
        ("[hand_over.log]\narmd = 'x'", 'in hand_over.log: unknown key "armd". Did you mean "armed"'),
        ("[hand_over.features]\nmaterial = ['plans']", 'Did you mean "plan"'),
        ("[hand_over.timings]\nheartbeat_seconds = 0", "in hand_over.timings.heartbeat_seconds"),
        ("[hand_over.timings]\nritual_timeout_seconds = 700", r"\(700\) must not exceed max_ritual_timeout_seconds"),
        ("[hand_over.log]\narmed = '('", "armed is not a regular expression"),
        ("[hand_over.log]\narmed = 'armed'", r"armed needs the group \(\?P<session>"),
        ("[plugin]\nextends = 'dsh-auto-memry'", 'Did you mean "dsh-auto-memory"'),
    ],
)
def test_invalid_section_raises_usage_error(tmp_path, profile_text, expected_message):
    (tmp_path / "p.toml").write_text(profile_text)
    with pytest.raises(UsageError, match=f"p.toml: .*{expected_message}"):
        ROLES.find_subject(REFERENCE_PLUGIN_DIRECTORY, entry=None, profile=tmp_path / "p.toml", defect=None)
