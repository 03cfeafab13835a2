"""Tests of the simulated host's legacy API, over HTTP and WebSocket."""

import json
import subprocess
import sys

import aiohttp
import pytest

from dshsim import Ask, CouldNotRun, NeedApproval, Say, Tool
from dshsim.cordis.local_context import LocalContext
from dshsim.host.host import HostDirectories
from dshsim.host.shapes import SHAPES
from dshsim.host.simulated.host import SimulatedHost
from dshsim.kernel.http_client import create_client_session

BASE_URL = "http://127.0.0.1:3080"
JSON_HEADERS = {"content-type": "application/json"}


class LegacyApiClient:
    """A client of the legacy API of `host`, on the in-memory network."""

    def __init__(self, kernel, host, ctx):
        self.kernel, self.host, self.ctx = kernel, host, ctx
        self.session = kernel.call_on_loop(lambda: create_client_session(kernel))

    def send_request(self, method, path, **options):
        async def fetch_response():
            async with self.session.request(method, BASE_URL + path, **options) as response:
                return response.status, await response.text()

        return self.kernel.run_until_complete(fetch_response())

    def post_json(self, path, body):
        return json.loads(self.send_request("POST", path, json=body, headers=JSON_HEADERS)[1])

    def call_method(self, method, **payload):
        """Call the RPC `method` with `payload`, and return its value or its error code."""
        body = {"type": "client-request", "rpcId": "r1", "method": method, "payload": payload}
        result = self.post_json(f"/api/{method}", body)["result"]
        return result["value"] if result["ok"] else result["error"]["code"]

    def start_turn(self, *script):
        session_id = self.call_method("session.create")["sessionId"]
        self.host.model.add_script("go", script)
        self.send_prompt(session_id, "go")
        self.kernel.advance_time(0.9)
        return session_id

    def send_prompt(self, session_id, text, mode="queue"):
        return self.call_method(
            "session.prompt", sessionId=session_id, mode=mode, content=[{"type": "text", "text": text}]
        )

    def send_response(self, rpc_id, **result):
        """Respond to the server request `rpc_id` with `result`. Return "accepted" or the reason for the rejection."""
        receipt = self.post_json("/api/respond", {"type": "client-response", "rpcId": rpc_id, "result": result})
        return receipt.get("reason", "accepted")

    def open_mux(self):
        """Connect to the event multiplexer. Return the WebSocket and a list that collects its frames."""
        socket, frames = self.kernel.run_until_complete(self.session.ws_connect(f"{BASE_URL}/api/events.mux")), []

        async def read_frames():
            async for message in socket:
                frames.append(message.json())  # noqa: PERF401

        self.kernel.spawn_task(read_frames())
        self.kernel.run_until_idle()
        return socket, frames


@pytest.fixture
def client(kernel, tmp_path):
    host, ctx = (
        SimulatedHost(kernel, HostDirectories(tmp_path, tmp_path, tmp_path), SHAPES["remote"]),
        LocalContext(kernel),
    )
    kernel.run_until_complete(host.start(ctx, {}, {}))
    client = LegacyApiClient(kernel, host, ctx)
    yield client
    kernel.halt_error = None
    kernel.run_until_complete(client.session.close())


@pytest.mark.parametrize(
    ("method", "path", "options", "expected_response"),
    [
        ("POST", "/api/host.describe", {"headers": {"host": "elsewhere.example"}}, (403, "forbidden")),
        ("POST", "/api/host.describe", {"headers": {"origin": "http://elsewhere.example"}}, (403, "forbidden")),
        ("GET", "/api/events.mux", {}, (426, "upgrade required")),
        ("GET", "/api/host.describe", {}, (404, "not found")),
        ("POST", "/api/host.describe", {"data": "{}"}, (415, "content type must be application/json")),
        ("POST", "/api/host.describe", {"data": "{", "headers": JSON_HEADERS}, (400, "body is not JSON")),
        ("POST", "/api/host.describe", {"data": "[" * 100_000, "headers": JSON_HEADERS}, (400, "body is not JSON")),
        ("POST", "/api/no.such", {"data": "{}", "headers": JSON_HEADERS}, (404, "not found")),
    ],
)
def test_invalid_http_request_gets_an_error_status(client, method, path, options, expected_response):
    assert client.send_request(method, path, **options) == expected_response


@pytest.mark.parametrize(
    ("body", "expected_rpc_id", "expected_message"),
    [
        ([], "invalid-request", "invalid client-request message"),
        ({"rpcId": "r9"}, "r9", "invalid client-request message"),
        (
            {"type": "client-request", "rpcId": "r9", "method": "a", "payload": {}},
            "r9",
            'method "a" does not match path "session.history"',
        ),
        (
            {"type": "client-request", "rpcId": "r9", "method": "session.history", "payload": {}},
            "r9",
            "invalid payload for session.history",
        ),
    ],
)
def test_invalid_envelope_gets_a_bad_request_result(client, body, expected_rpc_id, expected_message):
    response = client.post_json("/api/session.history", body)
    assert (response["rpcId"], response["result"]["error"]["code"]) == (expected_rpc_id, "bad-request")
    assert response["result"]["error"]["message"] == expected_message


def test_unsimulated_method_raises_could_not_run(client):
    with pytest.raises(CouldNotRun, match=r"session\.fork"):
        client.call_method("session.fork")


def test_workspaces_and_sessions_are_created_validated_and_listed(client, tmp_path):
    assert client.call_method("workspace.create", path=str(tmp_path / "missing")) == "workspace-invalid-path"
    workspace_id = client.call_method("workspace.create", path=str(tmp_path))["workspace"]["workspaceId"]
    assert client.call_method("workspace.create", path=str(tmp_path))["created"] is False
    first_id, second_id = (
        client.call_method("session.create", workspaceId=workspace_id)["sessionId"] for _ in range(2)
    )
    assert client.call_method("workspace.list")["items"][0]["sessionIds"] == [second_id, first_id]
    assert client.call_method("session.create", workspaceId=workspace_id, sessionId=first_id)["sessionId"] == first_id
    assert client.call_method("session.create", cwd="/other", sessionId=first_id) == "session-conflict"
    assert client.call_method("session.create", cwd="/other", workspaceId=workspace_id) == "bad-request"
    assert client.call_method("session.create", workspaceId="none") == "workspace-not-found"
    assert client.call_method("session.create", agentPreset="none") == "agent-preset-not-found"
    client.kernel.advance_time(1)
    client.send_prompt(second_id, "hello")
    assert client.call_method("session.rename", sessionId=first_id, title=" A  name ")["title"] == "A name"
    session_states = [
        (item["sessionId"], item["running"], item["blank"]) for item in client.call_method("session.list")["items"]
    ]
    assert session_states == [(second_id, True, False), (first_id, False, True)]


def test_prompts_are_validated(client):
    session_id = client.call_method("session.create")["sessionId"]
    prompt = {"sessionId": session_id, "mode": "queue", "content": [{"type": "text", "text": "hi"}]}
    assert client.call_method("session.prompt", **prompt, clientTimeZone="CST") == "invalid-time-zone"
    assert client.call_method("session.prompt", **prompt, clientTimeZone="Asia/Taipei", unknown=1) == {"accepted": True}
    assert client.call_method("session.prompt", **prompt | {"content": [{"type": "image"}]}) == "attachment-error"
    assert client.call_method("session.prompt", **prompt | {"content": [{"type": "text"}]}) == "bad-request"


def test_selected_model_is_used_by_the_next_request(client):
    session_id = client.start_turn(Say("one"))
    client.call_method(
        "session.selectModel", sessionId=session_id, provider="deepseek-official", model="deepseek-v4-pro"
    )
    client.send_prompt(session_id, "again")
    client.kernel.advance_time(5)
    events = [item["event"] for item in client.call_method("session.history", sessionId=session_id)["events"]]
    models = [event["data"]["model"] for event in events if event["type"] == "request/context"]
    assert models == ["deepseek-v4-flash", "deepseek-v4-pro"]


def test_history_pages_start_at_message_boundaries(client):
    session_id = client.start_turn(Tool(seconds=1), Say("ab"))
    client.kernel.advance_time(5)

    def get_page_summary(**paging_options):
        page = client.call_method("session.history", sessionId=session_id, **paging_options)
        sequence_numbers = [item["event"]["seq"] for item in page["events"]]
        return sequence_numbers[0], sequence_numbers[-1], page["hasMore"], "projections" in page

    # The expected values were recorded on real DSH, from a log with the same structure.
    assert get_page_summary(maxMessages=1) == (25, 33, True, True)
    assert get_page_summary(maxMessages=2) == (13, 33, True, True)
    assert get_page_summary(maxMessages=50) == (0, 33, False, True)
    assert get_page_summary(maxMessages=1, beforeSeq=20) == (13, 19, True, False)


def test_history_preserves_non_ascii_text_and_lone_surrogates(client):
    session_id = client.start_turn(Say("好 🙂 \ud83d"))
    events = [item["event"] for item in client.call_method("session.history", sessionId=session_id)["events"]]
    (message,) = (event["data"]["message"] for event in events if event["type"] == "assistant/message")
    assert message["content"] == [{"type": "text", "text": "好 🙂 \ud83d"}]


def test_steering_adds_a_step_to_the_same_turn(client):
    session_id = client.start_turn(Say("first", seconds=2))
    client.host.model.add_script("turn left", [Say("second")])
    client.send_prompt(session_id, "turn left", "steer")
    client.kernel.advance_time(10)
    assert [(turn.prompts, turn.texts) for turn in client.host.turn_log.turns] == [
        (["go", "turn left"], ["first", "second"])
    ]


def test_late_client_receives_a_pending_question_with_its_original_id(client):
    _, early_client_frames = client.open_mux()
    client.start_turn(Ask("Which?", ["a", "b"]))
    socket, late_client_frames = client.open_mux()
    assert [frame["method"] for frame in late_client_frames] == ["session/subscribed", "question/requested"]
    assert late_client_frames[1] in early_client_frames
    client.kernel.run_until_complete(socket.send_str("hello"))
    assert socket.close_code == aiohttp.WSCloseCode.POLICY_VIOLATION


@pytest.mark.parametrize(
    "answers",
    [
        [],
        [{"id": "other", "selected": ["a"]}],
        [{"id": "q1", "selected": ["c"]}],
        [{"id": "q1", "selected": ["a", "b"]}],
        [{"id": "q1", "selected": ["a"], "custom": "too"}],
        [{"id": "q1", "selected": [], "custom": " "}],
        [{"id": "q1"}],
    ],
)
def test_question_rejects_invalid_answers_and_accepts_a_valid_one_once(client, answers):
    session_id = client.start_turn(Ask("Which?", ["a", "b"]))
    _, frames = client.open_mux()

    def submit_answers(answers):
        return client.send_response(
            frames[1]["rpcId"], ok=True, value={"sessionId": session_id, "answer": {"answers": answers}}
        )

    valid_answers = [{"id": "q1", "selected": ["b"]}]
    assert [submit_answers(answers), submit_answers(valid_answers), submit_answers(valid_answers)] == [
        "bad-response",
        "accepted",
        "not-pending",
    ]
    assert (frames[2]["method"], frames[2]["payload"]["outcome"]) == ("question/resolved", "answered")
    assert client.host.turn_log.turns[0].calls[0].answer["selected"] == ["b"]


def test_cancelled_question_fails_its_tool_call_and_the_turn_continues(client):
    client.start_turn(Ask("Which?"), Say("anyway"))
    rpc_id = client.open_mux()[1][1]["rpcId"]
    assert client.send_response(rpc_id, ok=False, error={"code": "cancelled", "message": ""}) == "bad-response"
    assert (
        client.send_response(rpc_id, ok=False, error={"code": "cancelled", "message": "", "details": {}}) == "accepted"
    )
    client.kernel.advance_time(5)
    turn = client.host.turn_log.turns[0]
    assert (turn.calls[0].result, turn.texts, turn.ending) == (
        "Error: the user cancelled ask_user_question",
        ["anyway"],
        "completed",
    )


def test_approval_decision_must_match_the_pending_approval(client):
    session_id = client.start_turn(NeedApproval("ls"))
    frame = client.open_mux()[1][1]
    decision = {"sessionId": session_id, "approvalId": frame["payload"]["approvalId"], "outcome": "rejected"}
    for invalid_fields in {"sessionId": "other"}, {"approvalId": frame["rpcId"]}, {"outcome": "cancelled"}:
        assert client.send_response(frame["rpcId"], ok=True, value=decision | invalid_fields) == "bad-response"
    assert (
        client.send_response(frame["rpcId"], ok=False, error={"code": "cancelled", "message": "", "details": {}})
        == "bad-response"
    )
    assert client.send_response(frame["rpcId"], ok=True, value=decision) == "accepted"


def test_plugin_rpc_channel_is_served_until_the_plugin_is_unloaded(client):
    plugin = LocalContext(client.kernel, client.ctx)
    plugin.get("connection").rpc.handle(
        "/bot", lambda endpoint, payload, signal: {"ok": True, "value": [endpoint, payload]}, {}
    )
    body = {"type": "client-request", "rpcId": "r1", "method": "status", "payload": 1}
    assert client.post_json("/bot/status", body)["result"]["value"] == ["status", 1]
    client.kernel.run_until_complete(plugin.dispose())
    assert client.send_request("POST", "/bot/status", json=body, headers=JSON_HEADERS)[0] == 405


def test_rpc_handler_that_returns_none_gives_a_response_without_a_result(client):
    client.ctx.get("connection").rpc.handle("/bot", lambda *_: None, {})
    body = {"type": "client-request", "rpcId": "r1", "method": "status", "payload": {}}
    assert client.post_json("/bot/status", body) == {"type": "server-response", "rpcId": "r1"}


def test_non_json_rpc_result_raises_could_not_run(client):
    client.ctx.get("connection").rpc.handle("/own", lambda: b"bytes", {})
    with pytest.raises(CouldNotRun, match="a result of /own/get that is not plain data"):
        client.post_json("/own/get", {"type": "client-request", "rpcId": "r", "method": "get", "payload": {}})


def test_simulated_host_does_not_import_unused_modules(tmp_path):
    source = """if True:
        import pathlib, sys
        from dshsim.cordis.local_context import LocalContext
        from dshsim.host.host import HostDirectories
        from dshsim.host.registry import create_host
        from dshsim.kernel import Kernel
        host = create_host("remote", kernel := Kernel(), HostDirectories(*[pathlib.Path.cwd()] * 3), None)
        kernel.run_until_complete(host.start(LocalContext(kernel), {}, {}))
        print(*sys.modules)
    """
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, text=True).split())
    unused_modules = {
        "aiohttp",
        "dshsim.host.real",
        "dshsim.host.simulated.modern",
        "dshsim.node",
        "httpx",
        "yaml",
        "PIL",
        "sqlite3",
    }
    assert loaded_modules & {*unused_modules, "dshsim.host.simulated.legacy"} == {"dshsim.host.simulated.legacy"}


@pytest.mark.parametrize("path", ["/", "/plugins/a/client.js", "/api/session.export"])
def test_unsimulated_route_raises_could_not_run(client, path):
    with pytest.raises(CouldNotRun, match=f" {path}, which real DSH has"):
        client.send_request("GET", path)


def test_python_plugin_route_is_served_until_it_is_removed(client):
    async def echo_request(request, response):
        body = b"".join([chunk async for chunk in request])
        response.write_head(201, {"content-type": "text/plain"})
        response.end(f"{request.method} {request.url} {body.decode()}")

    remove_route = client.ctx.get("webServer").register({"kind": "exact", "path": "/hook", "handler": echo_request})
    assert client.send_request("POST", "/hook?a=1", data="hi") == (201, "POST /hook?a=1 hi")
    remove_route()
    assert client.send_request("POST", "/hook", data="hi")[0] == 405
