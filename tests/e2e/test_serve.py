"""End-to-end tests of `dshsim serve`, with real ports, the wall clock and the control API."""

import asyncio
import contextlib
import gc
import itertools
import json
import os
import re
import signal
import socket
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
from websockets.sync.client import connect

from dshsim.channels import CHANNELS, load_channel_class
from dshsim.cli.commands.serve import _flush_trace
from dshsim.serve.wall_clock import WallClockKernel
from tests.support.serve import start_server

TELEGRAM_PATH = "/channels/telegram"
_request_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("serve"), "--channel", "telegram") as server:
        yield server


@pytest.fixture
def call_bot_api(server):
    """Drop the pending updates, and return a function that calls a Telegram Bot API method."""
    channel = server.describe()["channels"]["telegram"]
    url = f"http://{channel['origins']['api.telegram.org']}/bot{channel['bot']['token']}"

    def call_method(method, **params):
        return server.http.post(f"{url}/{method}", json=params).json()

    call_method("deleteWebhook", drop_pending_updates=True)
    return call_method


def get_updates(call_bot_api):
    """Return the pending updates. Each call uses a new offset, because Telegram throttles a repeated offset."""
    return call_bot_api("getUpdates", offset=next(_request_numbers))["result"]


def call_host(server, method, **payload):
    request = {"type": "client-request", "rpcId": str(next(_request_numbers)), "method": method, "payload": payload}
    return server.post(f"{server.describe()['host']['url']}/api/{method}", **request)["result"]["value"]


def run_turn(server, final_text):
    """Start a turn in a new session, and return its frames as text, up to the first that contains `final_text`."""
    url = server.describe()["host"]["url"].replace("http", "ws", 1)
    with connect(f"{url}/api/events.mux", proxy=None) as event_socket:
        session_id = call_host(server, "session.create")["sessionId"]
        call_host(
            server, "session.prompt", sessionId=session_id, mode="queue", content=[{"type": "text", "text": "Hi"}]
        )
        frames = [""]
        while final_text not in frames[-1]:
            if session_id in (frame := event_socket.recv(60)):
                frames.append(frame)
    return "\n".join(frames)


def test_startup_output_matches_the_control_api_description(server):
    description = server.describe()
    telegram = description["channels"]["telegram"]
    assert list(description["channels"]) == ["telegram"]
    assert (description["host"]["name"], description["host"]["login"]) == ("remote", None)
    for value in (
        description["control"],
        description["host"]["url"],
        *telegram["origins"].values(),
        telegram["bot"]["token"],
    ):
        assert value in server.output


def test_server_listens_on_loopback_only(server):
    process = psutil.Process(server.process.pid)
    connections = [connection for owner in (process, *process.children()) for connection in owner.net_connections()]
    addresses = [connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN]
    assert addresses == ["127.0.0.1"] * 3


def test_server_uses_the_wall_clock(server, call_bot_api):
    started_at = time.time()
    assert call_bot_api("getUpdates", timeout=1)["result"] == []
    assert time.time() - started_at > 0.9
    server.post(f"{TELEGRAM_PATH}/say", person="Ann", text="几点了？")
    [update] = get_updates(call_bot_api)
    assert started_at <= update["message"]["date"] <= time.time()


def test_group_message_reaches_the_bot_only_with_a_mention(server, call_bot_api):
    server.post(f"{TELEGRAM_PATH}/say", person="Ann", group=["Ann", "Bo"], text="between us")
    say_response = server.post(f"{TELEGRAM_PATH}/say", person="Bo", group=["Bo", "Ann"], text="hello", mention=True)
    [message] = [update["message"] for update in get_updates(call_bot_api)]
    assert (message["text"], str(message["from"]["id"])) == ("@dshsim_bot hello", say_response["user_id"])
    read_response = server.post(f"{TELEGRAM_PATH}/read", person="Ann", group=["Ann", "Bo"])
    assert [message["person"] for message in read_response["messages"]] == ["Ann", "Bo"]


def test_click_sends_a_callback_query(server, call_bot_api):
    chat_id = server.post(f"{TELEGRAM_PATH}/say", person="Cy", text="hi")["user_id"]
    for callback_data in "older", "newer":
        keyboard = {"inline_keyboard": [[{"text": "允许", "callback_data": callback_data}]]}
        call_bot_api("sendMessage", chat_id=chat_id, text="May I?", reply_markup=keyboard)
    click_response = server.post(f"{TELEGRAM_PATH}/click", person="Cy", label="允许")
    server.post(f"{TELEGRAM_PATH}/click", person="Cy", label="允许", message=2)
    assert click_response == {"message": {"number": 3, "person": None, "text": "May I?", "buttons": ["允许"]}}
    assert [update["callback_query"]["data"] for update in get_updates(call_bot_api)[1:]] == ["newer", "older"]


def test_read_waits_for_matching_text_from_the_bot(server, call_bot_api):
    def read_messages(**options):
        return server.post(f"{TELEGRAM_PATH}/read", person="Di", wait_for="ready", **options)

    chat_id = server.post(f"{TELEGRAM_PATH}/say", person="Di", text="ready?")["user_id"]
    with ThreadPoolExecutor() as pool:
        pending_read = pool.submit(read_messages, after=1, timeout=60)
        assert not read_messages(timeout=0.3)["found"]
        call_bot_api("sendMessage", chat_id=chat_id, text="It is ready.")
        reply = {"number": 2, "person": None, "text": "It is ready.", "buttons": []}
        assert pending_read.result() == {"messages": [reply], "found": True}
    assert read_messages(after=2, timeout=0) == {"messages": [], "found": False}


def test_each_script_is_executed_by_one_turn(server):
    scripts = [
        [{"type": "say", "text": "Let me ask."}, {"type": "ask", "question": "Which?", "options": ["Tea", "Milk"]}],
        [{"type": "need_approval", "command": "make deploy"}],
    ]
    assert [server.post("/agent/script", actions=actions)["waiting"] for actions in scripts] == [1, 2]
    first_turn_frames = run_turn(server, "question/requested")
    assert "Let me ask." in first_turn_frames
    assert [
        option["label"]
        for option in json.loads(first_turn_frames.splitlines()[-1])["payload"]["questions"][0]["options"]
    ] == [
        "Tea",
        "Milk",
    ]
    assert "make deploy" in run_turn(server, "approval/requested")
    assert "Noted." in run_turn(server, "turn/end")


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        (f"{TELEGRAM_PATH}/say", b"{", 400, "not valid JSON"),
        (f"{TELEGRAM_PATH}/say", b"[]", 400, "Expected `object`"),
        (f"{TELEGRAM_PATH}/say", b" " * (2**20 + 1), 413, "larger than"),
        (f"{TELEGRAM_PATH}/say", {"person": "Ann"}, 400, "missing required field `text`"),
        (f"{TELEGRAM_PATH}/say", {"person": "Ann", "text": 1}, 400, "$.text"),
        (f"{TELEGRAM_PATH}/say", {"person": "Ann", "text": " "}, 400, "empty message"),
        (f"{TELEGRAM_PATH}/say", {"person": "Ann", "text": "hi", "mentions": True}, 400, "unknown field `mentions`"),
        (f"{TELEGRAM_PATH}/say", {"person": "Ann", "text": "hi", "group": ["Bo"]}, 400, "Ann is not in the group"),
        (f"{TELEGRAM_PATH}/click", {"person": "Ann", "label": "Yes"}, 400, 'no button "Yes"'),
        (f"{TELEGRAM_PATH}/read", {"person": "Ann", "timeout": -1}, 400, "$.timeout"),
        ("/agent/script", {"actions": []}, 400, "$.actions"),
        ("/agent/script", {"actions": [{"type": "sing"}]}, 400, "'sing'"),
        ("/channels/telegarm/say", {}, 404, f'Did you mean "{TELEGRAM_PATH}/say"'),
        ("/", {}, 405, "requires GET"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_returns_an_error_message(server, path, body, status, message):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = server.http.post(path, content=content, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "page.invalid"}, 403),
        ({"Host": "127.0.0.1.page.invalid"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_cross_origin_request_is_rejected(server, headers, status):
    response = server.http.post(f"{TELEGRAM_PATH}/say", json={"person": "Eve", "text": "hi"}, headers=headers)
    assert response.status_code == status
    assert server.http.get("/", headers=headers).is_success == (status == 415)
    assert server.post(f"{TELEGRAM_PATH}/read", person="Eve")["messages"] == []


def test_unmodelled_call_is_reported_and_the_server_continues(server, call_bot_api):
    assert call_bot_api("sendPhoto")["error_code"] == 501
    assert server.http.get(server.describe()["host"]["url"]).status_code == 500
    for message in "could-not-run: the bot used Telegram's sendPhoto", "could-not-run: the plugin used the web page":
        server.wait_until(lambda message=message: message in server.output, message)
    assert call_bot_api("getMe")["ok"]


def test_every_channel_is_served_by_default(tmp_path):
    with start_server(tmp_path) as server:
        channels = server.describe()["channels"]
        assert tuple(channels) == CHANNELS
        for name, channel in channels.items():
            assert tuple(channel["origins"]) == load_channel_class(name).hosts
            assert server.post(f"/channels/{name}/say", person="安", text="hi")["message"]["text"] == "hi"
            group_request = {"person": "安", "group": ["安", "Bo"], "text": "hi", "mention": True}
            status_code = server.http.post(f"/channels/{name}/say", json=group_request).status_code
            assert status_code == (200 if "groups" in load_channel_class(name).features else 400)
        for origin in [origin for channel in channels.values() for origin in channel["origins"].values()]:
            assert server.http.get(f"http://{origin}/nothing").status_code != 500
        assert "dshsim itself failed" not in server.output


def test_login_url_is_printed_and_authenticates_the_client(tmp_path):
    with start_server(tmp_path, "--channel", "telegram", "--host", "format-v4") as server:
        host = server.describe()["host"]
        rpc_request = {
            "type": "client-request",
            "rpcId": "1",
            "method": "session/create",
            "payload": {"args": {"request": {}}},
        }
        assert server.http.post(f"{host['url']}/api/session/create", json=rpc_request).status_code == 401
        assert host["login"] in server.output
        server.http.get(host["login"])
        assert server.post(f"{host['url']}/api/session/create", **rpc_request)["result"]["ok"]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to a single process")
def test_sigint_stops_the_server_cleanly_with_clients_connected(tmp_path):
    with start_server(tmp_path, "--channel", "telegram") as server, ThreadPoolExecutor() as pool:
        host = server.describe()["host"]
        pending_read = pool.submit(server.post, f"{TELEGRAM_PATH}/read", person="Ann", wait_for="never", timeout=60)
        with connect(f"{host['url'].replace('http', 'ws', 1)}/api/events.mux", proxy=None):
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(30) == 0
        assert isinstance(pending_read.exception(), httpx.TransportError)
        assert server.output.partition("Press Ctrl-C to stop.\n")[2].strip().endswith("events.mux opens")
        assert not Path(host["workspace"]).exists()


def find_consecutive_free_ports(port_count):
    while True:
        with contextlib.suppress(OSError, OverflowError), contextlib.ExitStack() as stack:
            first_port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in range(first_port + 1, first_port + port_count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return range(first_port, first_port + port_count)


def test_ports_are_consecutive_from_the_port_option(tmp_path):
    ports = find_consecutive_free_ports(3)
    with start_server(tmp_path, "--channel", "telegram", "--port", ports[0]) as server:
        assert re.findall(r"127\.0\.0\.1:(\d+)", server.output) == list(map(str, ports))


def test_port_in_use_exits_with_code_2(dshsim):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        run = dshsim("serve", "--channel", "telegram", "--port", port)
    assert (run.exit_code, run.output.partition(".")[0]) == (2, f"dshsim: cannot listen on port {port}: it is in use")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--channel=telegarm", 'Did you mean "telegram"'),
        ("--host=real:0.1.5rc1", "only a simulated host"),
        ("--port=65536", "between 1 and 65535"),
    ],
)
def test_invalid_option_exits_with_code_2(dshsim, option, message):
    run = dshsim("serve", "--channel=telegram", option)
    assert run.exit_code == 2
    assert message in run.output


def test_flush_trace_prints_and_discards_entries(capsys):
    kernel = WallClockKernel()
    kernel.trace.record("wire", "a poll", is_routine=True)
    kernel.trace.record("chat", "Ann → bot: \x1b[2J")
    _flush_trace(kernel)
    kernel.close()
    assert capsys.readouterr().out.split(maxsplit=1)[1] == "chat  Ann → bot: \\x1b[2J\n"
    assert kernel.trace.entries == []


def test_closed_connection_is_garbage_collected(kernel):
    kernel.network.listen("service.invalid", 80, asyncio.Protocol)
    connection = kernel.network.connect("service.invalid", 80, asyncio.Protocol())
    kernel.call_on_loop(connection.close)
    connection_ref = weakref.ref(connection)
    del connection
    kernel.network.connect("service.invalid", 80, asyncio.Protocol())
    gc.collect()
    assert connection_ref() is None
