"""Request schemas of the gateway's endpoints. Unknown keys are dropped, as in DSH's schemas."""

from typing import Any, Literal, NotRequired, TypedDict


class CreateSessionRequest(TypedDict, total=False):
    workspaceId: str
    cwd: str
    sessionId: str
    agentPreset: str


class SessionRequest(TypedDict):
    sessionId: str


class ContentPart(TypedDict):
    type: Literal["text", "image", "file"]
    text: NotRequired[str]


class PromptRequest(SessionRequest):
    requestId: str
    mode: Literal["queue", "steer"]
    content: list[ContentPart]
    clientTimeZone: NotRequired[str]


class SelectModelRequest(SessionRequest):
    provider: str
    model: str
    reasoningEffort: NotRequired[str]


class RenameRequest(SessionRequest):
    title: str


class ListSessionsRequest(TypedDict, total=False):
    cursor: str


class SessionAddress(TypedDict):
    kind: Literal["session", "subagent"]
    sessionId: NotRequired[str]


class HistoryWindowRequest(TypedDict):
    address: SessionAddress
    maxMessages: NotRequired[float]
    turnWindow: NotRequired[Any]


class FollowRequest(HistoryWindowRequest, total=False):
    assistantStream: Any
    activate: bool


class PageRequest(HistoryWindowRequest):
    throughSeq: float
    beforeSeq: NotRequired[float]


class EventsRequest(HistoryWindowRequest, total=False):
    throughSeq: float
    beforeSeq: float


class CreateWorkspaceRequest(TypedDict):
    path: str


def has_required_fields(request: Any) -> bool:
    """Return whether `request` has `sessionId` in a session address and `text` in each text part.

    The schemas cannot express these two rules.
    """
    address = request.get("address", {})
    return ("sessionId" in address or address.get("kind") != "session") and all(
        "text" in content_part for content_part in request.get("content", ()) if content_part["type"] == "text"
    )
