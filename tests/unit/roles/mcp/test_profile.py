"""The `[mcp]` profile section: its validation, its documentation, and the built-in profile of hermes-dsh-bridge."""

import re
from pathlib import Path

import msgspec
import pytest

from dshsim.errors import UsageError
from dshsim.profile.layers import BUILT_IN_PROFILE_DIRECTORY
from dshsim.profile.schema import parse_profile
from dshsim.roles.mcp.profile import McpSection
from dshsim.roles.registry import ROLES
from dshsim.utils.text_files import read_toml
from tests.support.paths import REPOSITORY_ROOT

REFERENCE_PLUGIN_DIRECTORY = ROLES.get_role("mcp").reference_directory
MCP_GUIDE_TEXT = (REPOSITORY_ROOT / "docs/guides/mcp.md").read_text()


@pytest.mark.parametrize(
    ("section", "expected_message"),
    [
        ({"url": "https://example.org/mcp"}, "Give the plugin's own port"),
        ({"url": "http://localhost:port"}, "Port could not be cast"),
        ({"token": "口令"}, "printable ASCII"),
        ({"tools": {"serch": "x"}}, 'Did you mean "search"'),
        ({"settings": {"model": "model"}}, '"config.KEY" or "env.NAME"'),
        ({"words": {"error": "("}}, "in mcp.words: error is not a regular expression"),
        ({"approvals": {"modes": {"files": "x"}}}, "needs request_file"),
    ],
)
def test_invalid_section_raises_usage_error(section, expected_message):
    with pytest.raises(UsageError, match=f"^dshsim.toml: .*{expected_message}"):
        parse_profile(ROLES.profile_class, {"mcp": {"url": "http://localhost:1", **section}}, Path("dshsim.toml"))


def test_hermes_error_pattern_accepts_nested_brackets_and_rejects_a_suffix():
    profile_path = BUILT_IN_PROFILE_DIRECTORY / "hermes-dsh-bridge.toml"
    profile = parse_profile(ROLES.profile_class, read_toml(profile_path), profile_path)
    error_text = "session not found: a1 (没有 (内存); 先调 session_list(limit=5))"
    assert re.fullmatch(profile.get_section(McpSection).words.error, error_text)
    assert not re.fullmatch(profile.get_section(McpSection).words.error, f"{error_text}; 注意 (只能改 live 会话)")
    assert (
        profile.get_section(McpSection).tools.keys()
        == read_toml(REFERENCE_PLUGIN_DIRECTORY / "dshsim.toml")["mcp"]["tools"].keys()
    )


def test_manual_documents_every_profile_key():
    section = parse_profile(
        ROLES.profile_class, read_toml(REFERENCE_PLUGIN_DIRECTORY / "dshsim.toml"), REFERENCE_PLUGIN_DIRECTORY
    ).get_section(McpSection)
    subsections = {
        subsection_name: getattr(section, subsection_name) for subsection_name in ("words", "callbacks", "approvals")
    }
    subsection_keys = [
        f"mcp.{subsection_name}.{field.name}"
        for subsection_name, subsection in subsections.items()
        for field in msgspec.structs.fields(subsection)
    ]
    assert [
        key for key in [*subsection_keys, *section.tools, *section.settings] if f"`{key}`" not in MCP_GUIDE_TEXT
    ] == []
