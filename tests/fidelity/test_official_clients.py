"""Tests of each fake chat service, served on real ports, against an echo bot that uses the service's SDK."""

import contextlib
import json

import pytest

from dshsim.channels import CHANNELS
from tests.support.paths import TESTS_DIRECTORY
from tests.support.serve import PythonProcess, start_server

pytestmark = pytest.mark.node

CLIENTS_DIRECTORY = TESTS_DIRECTORY / "clients"
MESSAGE_TEXT = "你好，今天的构建通过了吗？"
CONNECT_TIMEOUT_SECONDS = 600
"""The timeout for a client to connect, which may include installing its SDK."""


@pytest.mark.parametrize("channel_name", CHANNELS)
def test_official_client_echoes_message_once(channel_name, tmp_path):
    with start_server(tmp_path, "--channel", channel_name) as server:
        channel_info, channel_path = server.describe()["channels"][channel_name], f"/channels/{channel_name}"
        env = {"DSHSIM_SERVED": json.dumps({"bot": channel_info["bot"], "origins": channel_info["origins"]})}
        with contextlib.closing(
            PythonProcess(tmp_path / "client.log", CLIENTS_DIRECTORY / f"{channel_name}.py", env=env)
        ) as client:
            client.wait_until(
                lambda: server.describe()["channels"][channel_name]["listening"],
                "the bot to connect",
                CONNECT_TIMEOUT_SECONDS,
            )
            server.post(f"{channel_path}/say", person="Ann", text=MESSAGE_TEXT)
            client.wait_until(
                lambda: server.post(f"{channel_path}/read", person="Ann", wait_for=f"echo: {MESSAGE_TEXT}", timeout=1)[
                    "found"
                ],
                "the echo",
                60,
            )
            # Wait 0.5 seconds for a duplicate echo.
            server.post(f"{channel_path}/read", person="Ann", after=2, wait_for="", timeout=0.5)
            messages = server.post(f"{channel_path}/read", person="Ann")["messages"]
        assert [(message["person"], message["text"]) for message in messages] == [
            ("Ann", MESSAGE_TEXT),
            (None, f"echo: {MESSAGE_TEXT}"),
        ]
        assert "could-not-run" not in server.output
