"""Tests of the built-in profiles of early dsh-im versions."""

import json

import pytest

from dshsim.roles.registry import ROLES


@pytest.mark.parametrize(("version", "cancel_command"), [("0.7.1", ""), ("0.11.0", ""), ("0.12.0", "/stop")])
def test_dsh_im_profile_has_no_cancel_command_before_0_12(version, cancel_command, tmp_path):
    (tmp_path / "package.json").write_text(json.dumps({"name": "@xmanrui/dsh-im", "version": version}))
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "index.js").touch()
    profile = ROLES.find_subject(tmp_path, entry=None, profile=None, defect=None).source.profile
    assert [profile.resolve_for_channel(channel).words.cancel.strip() for channel in ("telegram", "slack")] == [
        cancel_command,
        cancel_command,
    ]
