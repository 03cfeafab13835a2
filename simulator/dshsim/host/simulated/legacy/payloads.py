"""Payload schemas of the legacy API over HTTP. Unknown keys are dropped, as in DSH's schemas."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, ValidationError, convert

NonEmptyString = Annotated[str, Meta(min_length=1)]


class RpcFailure(TypedDict):
    code: str
    message: str
    details: dict[str, Any]


class RpcResult(TypedDict):
    ok: bool
    value: NotRequired[Any]
    error: NotRequired[RpcFailure]


class ClientResponse(TypedDict):
    type: Literal["client-response"]
    rpcId: str
    result: RpcResult


class EmptyPayload(TypedDict):
    pass


class CreateWorkspacePayload(TypedDict):
    path: NonEmptyString


class CreateSessionPayload(TypedDict, total=False):
    workspaceId: NonEmptyString
    cwd: str
    sessionId: NonEmptyString
    agentPreset: str


class SessionPayload(TypedDict):
    sessionId: NonEmptyString


class HistoryPayload(SessionPayload, total=False):
    beforeSeq: Annotated[int, Meta(ge=0)]
    maxMessages: Annotated[int, Meta(ge=1)]


class ContentPart(TypedDict):
    type: Literal["text", "image"]
    text: NotRequired[str]


class PromptPayload(SessionPayload):
    mode: Literal["queue", "steer"]
    content: list[ContentPart]
    clientTimeZone: NotRequired[str]


class SelectModelPayload(SessionPayload):
    provider: NonEmptyString
    model: NonEmptyString
    reasoningEffort: NotRequired[NonEmptyString]


class RenamePayload(SessionPayload):
    title: str


def validate_payload(payload: object, schema: type) -> Any:
    """Return `payload` converted to `schema`.

    Raise `ValidationError` if it does not match, or if it breaks one of the two rules that a schema cannot express.
    """
    validated_payload: Any = convert(payload, schema)
    if "workspaceId" in validated_payload and "cwd" in validated_payload:
        raise ValidationError("session.create accepts workspaceId or cwd, not both")
    if any(part["type"] == "text" and "text" not in part for part in validated_payload.get("content", ())):
        raise ValidationError("a text part needs its text")
    return validated_payload
