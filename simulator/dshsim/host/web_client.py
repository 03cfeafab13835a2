"""Clients that simulate DSH's web UI. A client is always connected and receives the same interactions as the plugin."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from dshsim.cordis import AbortSignal, JsError, Json
from dshsim.cordis.objects import to_python_name
from dshsim.errors import NotApplicable, SubjectFault
from dshsim.host.browser import BrowserClient, HttpResponse
from dshsim.kernel import Kernel

NO_WEB_APP_MESSAGE = "the plugin runs in a DSH profile without the web app"


@dataclass(frozen=True)
class PendingInteraction:
    """A question or an approval request that the web UI has received and not yet resolved."""

    kind: Literal["question", "approval"]
    id: str
    session_id: str
    request: Json


class WebClient(ABC):
    """The base class of the web UI clients. Each subclass implements one API."""

    def __init__(self, kernel: Kernel, entry_url: str) -> None:
        """Create a client for `entry_url`, the URL that `dsh web` prints, including any login token."""
        self._kernel = kernel
        self.entry_url = entry_url
        self._browser = BrowserClient(kernel, entry_url)
        self._pending_interactions: dict[str, PendingInteraction] = {}

    @property
    def pending_interactions(self) -> list[PendingInteraction]:
        return list(self._pending_interactions.values())

    async def open(self) -> None:
        """Subscribe to the host's events in a background task."""
        self._kernel.spawn_task(self._consume_frames(self._subscribe()))

    async def send_request(self, method: str, path: str, body: Json | None = None) -> HttpResponse:
        """Call a route of the host's web server with the login cookie. Raise `aiohttp.ClientError` on I/O errors."""
        return await self._browser.send_request(method, path, body)

    async def create_session(self, **location_fields: str) -> str:
        """Create a session and return its id. `location_fields` are the request fields that select its directory."""
        return str((await self._call_session_method("create", **location_fields))["sessionId"])

    async def select_model(self, session_id: str, provider: str, model: str) -> None:
        await self._call_session_method("selectModel", sessionId=session_id, provider=provider, model=model)

    async def send_prompt(self, session_id: str, text: str, mode: Literal["queue", "steer"] = "queue") -> None:
        await self._call_session_method(
            "prompt", sessionId=session_id, mode=mode, content=[{"type": "text", "text": text}]
        )

    async def cancel_turn(self, session_id: str) -> None:
        await self._call_session_method("cancel", sessionId=session_id)

    async def answer_question(self, question: PendingInteraction, selected_options: Sequence[str]) -> bool:
        """Answer every item of `question` with `selected_options`. Return whether the host accepted the answer."""
        return await self.submit_answers(
            question, [{"selected": list(selected_options)} for _ in question.request["questions"]]
        )

    async def submit_answers(self, question: PendingInteraction, answers: Sequence[Json]) -> bool:
        """Submit `answers`, one `{"selected": [...], "custom": ...}` per `question` item. Return True if accepted."""
        question_answer_pairs = zip(question.request["questions"], answers, strict=True)
        return await self._resolve_interaction(
            question,
            {"answers": [{"id": question_item["id"], **answer} for question_item, answer in question_answer_pairs]},
        )

    async def decide_approval(self, approval: PendingInteraction, *, allow: bool) -> bool:
        """Allow or reject `approval`. Return whether the host accepted the decision."""
        return await self._resolve_interaction(approval, "allowed-once" if allow else "rejected")

    async def _resolve_interaction(self, interaction: PendingInteraction, response_value: object) -> bool:
        self._kernel.trace.record("wire", f"the web page settles a {interaction.kind}", response_value)
        return self._pending_interactions.pop(interaction.id, None) is not None and await self._send_response(
            interaction, response_value
        )

    async def _consume_frames(self, frames: AsyncIterator[Json]) -> None:
        async for frame in frames:
            self._handle_frame(frame)

    async def _call_session_method(self, method: str, **payload: object) -> Json:
        self._kernel.trace.record("wire", f"the web page calls session.{method}", payload)
        try:
            return await self._send_rpc(method, self._kernel.generate_uuid("web"), payload)
        except JsError as error:
            raise SubjectFault(
                f"expected the web page's session.{method} to work\nbut DSH refused it: {error}"
            ) from None

    @abstractmethod
    def _subscribe(self) -> AsyncIterator[Json]: ...

    @abstractmethod
    def _handle_frame(self, frame: Json) -> None: ...

    @abstractmethod
    async def _send_rpc(self, method: str, request_id: str, payload: Json) -> Json: ...

    @abstractmethod
    async def _send_response(self, interaction: PendingInteraction, response_value: object) -> bool: ...


class LegacyWebClient(WebClient):
    """A client of the legacy `apiProxy` API."""

    def __init__(self, kernel: Kernel, entry_url: str, api_proxy: Any) -> None:
        super().__init__(kernel, entry_url)
        self._api_proxy = api_proxy

    def _subscribe(self) -> AsyncIterator[Json]:
        frames: AsyncIterator[Json] = self._api_proxy.events.mux({"rpcId": "web-page", "payload": {}}, AbortSignal())
        return frames

    def _handle_frame(self, frame: Json) -> None:
        payload = frame["payload"]
        interaction_kind, _, interaction_state = payload["type"].partition("/")
        if interaction_state == "requested":
            interaction_id = payload.get("approvalId", frame["rpcId"])
            self._pending_interactions[interaction_id] = PendingInteraction(
                interaction_kind, interaction_id, payload["sessionId"], {**payload, "rpcId": frame["rpcId"]}
            )
        elif interaction_state == "resolved":
            self._pending_interactions.pop(payload.get("approvalId") or payload["questionRpcId"], None)

    async def _send_rpc(self, method: str, request_id: str, payload: Json) -> Json:
        api_method = getattr(self._api_proxy.sessions, to_python_name(method))
        rpc_result = (await api_method({"rpcId": request_id, "payload": payload}))["result"]
        if not rpc_result["ok"]:
            raise JsError(rpc_result["error"]["message"])
        return dict(rpc_result["value"])

    async def _send_response(self, interaction: PendingInteraction, response_value: object) -> bool:
        response_fields = (
            {"answer": response_value}
            if interaction.kind == "question"
            else {"approvalId": interaction.id, "outcome": response_value}
        )
        rpc_result = {"ok": True, "value": {"sessionId": interaction.session_id, **response_fields}}
        response = {"type": "client-response", "rpcId": interaction.request["rpcId"], "result": rpc_result}
        return bool((await self._api_proxy.respond(response))["accepted"])


class GatewayWebClient(WebClient):
    """A client that calls the gateway directly, at the point where a browser's calls are already authenticated."""

    _INTERACTION_KIND_BY_EVENT: dict[str, Literal["question", "approval"]] = {  # noqa: RUF012
        "user-questions/request": "question",
        "approval/request": "approval",
    }

    def __init__(self, kernel: Kernel, entry_url: str, gateway: Any, connection: Any, *, needs_peer: bool) -> None:
        super().__init__(kernel, entry_url)
        self._gateway = gateway
        peer_options = {"principal": {"kind": "owner"}, "interactions": "answer"}
        self._peer = connection.create_peer(peer_options) if needs_peer else None
        self._client_id = ""

    def _subscribe(self) -> AsyncIterator[Json]:
        frames: AsyncIterator[Json] = self._gateway.open_remote_events({"args": {}}, AbortSignal(), self._peer)
        return frames

    def _handle_frame(self, frame: Json) -> None:
        match frame:
            case {"type": "ready", "clientId": client_id}:
                self._client_id = client_id
            case {"type": "waterfall", "event": event, "eventId": interaction_id} if (
                event in self._INTERACTION_KIND_BY_EVENT
            ):
                self._pending_interactions[interaction_id] = PendingInteraction(
                    self._INTERACTION_KIND_BY_EVENT[event], interaction_id, frame["agentId"], frame["request"]
                )
            case {"type": "cancel", "eventId": interaction_id}:
                self._pending_interactions.pop(interaction_id, None)

    async def _send_rpc(self, method: str, request_id: str, payload: Json) -> Json:
        request = {"requestId": request_id, **payload} if method == "prompt" else payload
        rpc_call = {"namespace": "session", "method": method, "args": {"request": request}}
        return dict(await self._gateway.invoke({**rpc_call, "peer": self._peer} if self._peer else rpc_call))

    async def _send_response(self, interaction: PendingInteraction, response_value: object) -> bool:
        args = {
            "clientId": self._client_id,
            "eventId": interaction.id,
            "outcome": {"kind": "result", "value": response_value},
        }
        return bool(
            (await self._gateway.dispatch_rpc("$events/result", {"args": args}, AbortSignal(), self._peer))["ok"]
        )


class NullWebClient(WebClient):
    """The client for a profile without the web app. Web UI operations raise `NotApplicable`."""

    def __init__(self, kernel: Kernel, agents: Any) -> None:
        super().__init__(kernel, entry_url="")
        self._agents = agents

    async def open(self) -> None:
        """Do nothing, because there is no event stream."""

    async def cancel_turn(self, session_id: str) -> None:
        """Cancel the turn of `session_id` through its agent. `World` uses this to clean up unfinished turns."""
        self._agents.get(session_id).cancel({"kind": "user"}, {"keepInbox": True})

    def _raise_not_applicable(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotApplicable(NO_WEB_APP_MESSAGE)

    send_request = _subscribe = _handle_frame = _send_rpc = _send_response = _raise_not_applicable
