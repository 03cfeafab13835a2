"""Validation of the `[resume]` profile section, and the built-in profile of dsh-client-auto-continue."""

import contextlib

import pytest

from dshsim.errors import UsageError
from dshsim.roles.registry import ROLES
from dshsim.roles.resume.profile import ResumeSection
from dshsim.settings import Settings
from dshsim.simulation.worker_context import WorkerContext


@pytest.mark.parametrize(
    ("section_text", "expected_message"),
    [
        ("backoff_factor = 2", "backoff_factor multiplies cooldown_seconds"),
        ("cooldown_seconds = 9\nbackoff_ceiling_seconds = 8", "less than cooldown_seconds"),
        ("permanent = [502]", "502 is both"),
        ("max_in_a_row = 51", "resume.max_in_a_row"),
        ("grace_seconds = nan", "resume.grace_seconds"),
        ("loop_guard = { text = 'x', same_mesages = 3 }", 'Did you mean "same_messages"'),
    ],
)
def test_invalid_section_raises_usage_error(write_plugin, section_text, expected_message):
    with pytest.raises(UsageError, match=f"dshsim.toml: .*{expected_message}"):
        WorkerContext(ROLES, Settings(plugin=write_plugin("", f"[resume]\ntext = 'x'\n{section_text}")))


def test_built_in_profile_is_selected_by_package_name(write_plugin):
    plugin_directory = write_plugin("")
    (plugin_directory / "package.json").write_text(
        '{"name": "dsh-client-auto-continue", "version": "0.8.1", "main": "index.mjs"}'
    )
    with contextlib.closing(WorkerContext(ROLES, Settings(plugin=plugin_directory))) as worker_context:
        section = worker_context.profile.get_section(ResumeSection)
    assert [section.compute_interval(resume_count) for resume_count in range(6)] == [20, 40, 80, 160, 300, 300]
