"""Pending questions and approvals, which any client of the legacy API can answer. The first valid answer is used."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

import msgspec

from dshsim.cordis import AbortSignal, Json
from dshsim.host.simulated.core.questions import create_question_aborted_error, create_question_error
from dshsim.host.simulated.legacy.mux import EventMux
from dshsim.host.web_client import PendingInteraction
from dshsim.kernel import Kernel


class _Answer(TypedDict):
    id: str
    selected: list[str]
    custom: NotRequired[str]


class _AnswerList(TypedDict):
    answers: list[_Answer]


class _QuestionResponse(TypedDict):
    sessionId: str
    answer: _AnswerList


class _ApprovalResponse(TypedDict):
    sessionId: str
    approvalId: str
    outcome: Literal["allowed-once", "rejected"]


@dataclass
class _PendingInteraction:
    interaction: PendingInteraction
    frame: Json
    result_future: asyncio.Future[Any]
    remove_abort_listener: Callable[[], None]


class InteractionBroker:
    def __init__(self, kernel: Kernel, mux: EventMux) -> None:
        self._kernel = kernel
        self._mux = mux
        self._pending_interactions: dict[str, _PendingInteraction] = {}

    @property
    def pending_frames(self) -> list[Json]:
        """The request frames to replay to a new client, with their original IDs: questions first, then approvals."""
        return [
            pending_entry.frame
            for pending_entry in sorted(
                self._pending_interactions.values(),
                key=lambda pending_entry: pending_entry.interaction.kind != "question",
            )
        ]

    def ask_question(self, request: Json) -> asyncio.Future[Any]:
        if "agent" not in request:
            raise create_question_error("web user interaction requires an agent-owned session", "ASK_MISSING_AGENT")
        return self._open_interaction(
            "question", request["agent"].id, request.get("signal"), questions=request["questions"]
        )

    def request_approval(self, request: Json, approval_id: str) -> asyncio.Future[Any]:
        request_fields = {
            field_name: request[field_name] for field_name in ("toolName", "callId", "reason") if field_name in request
        }
        return self._open_interaction(
            "approval", request["agent"].id, request.get("signal"), approvalId=approval_id, **request_fields
        )

    def respond(self, rpc_id: object, rpc_result: Json) -> Json:
        pending_entry = self._pending_interactions.get(str(rpc_id))
        if pending_entry is None:
            return {"accepted": False, "reason": "not-pending"}
        try:
            is_accepted = self._try_accept_response(pending_entry, rpc_result)
        except msgspec.ValidationError:
            is_accepted = False
        return {"accepted": True} if is_accepted else {"accepted": False, "reason": "bad-response"}

    def _open_interaction(
        self,
        kind: Literal["question", "approval"],
        session_id: str,
        signal: AbortSignal | None,
        **payload_fields: object,
    ) -> asyncio.Future[Any]:
        frame = self._mux.build_frame(f"{kind}/requested", session_id, **payload_fields)
        interaction = PendingInteraction(kind, frame["rpcId"], session_id, frame["payload"])
        remove_abort_listener = (signal or AbortSignal()).on_abort(
            lambda: self._resolve_interaction(
                pending_entry, "cancelled", create_question_aborted_error() if kind == "question" else "cancelled"
            )
        )
        pending_entry = self._pending_interactions[interaction.id] = _PendingInteraction(
            interaction, frame, self._kernel.loop.create_future(), remove_abort_listener
        )
        self._mux.send(frame)
        return pending_entry.result_future

    def _try_accept_response(self, pending_entry: _PendingInteraction, rpc_result: Json) -> bool:
        request = pending_entry.interaction.request
        if pending_entry.interaction.kind == "approval":
            approval_response = msgspec.convert(
                rpc_result.get("value") if rpc_result.get("ok") else None, _ApprovalResponse
            )
            if (approval_response["sessionId"], approval_response["approvalId"]) != (
                request["sessionId"],
                request["approvalId"],
            ):
                return False
            self._resolve_interaction(pending_entry, approval_response["outcome"], approval_response["outcome"])
        elif rpc_result.get("ok"):
            response = msgspec.convert(rpc_result.get("value"), _QuestionResponse)
            answers, questions = response["answer"]["answers"], request["questions"]
            are_answers_valid = len(answers) == len(questions) and all(
                map(_is_valid_answer, answers, questions, strict=False)
            )
            if response["sessionId"] != request["sessionId"] or not are_answers_valid:
                return False
            self._resolve_interaction(pending_entry, "answered", response["answer"])
        elif rpc_result.get("error", {}).get("code") == "cancelled":
            self._resolve_interaction(
                pending_entry,
                "cancelled",
                create_question_error("the user cancelled ask_user_question", "ASK_CANCELLED"),
            )
        else:
            return False
        return True

    def _resolve_interaction(self, pending_entry: _PendingInteraction, outcome: str, value_or_error: object) -> None:
        interaction = pending_entry.interaction
        del self._pending_interactions[interaction.id]
        pending_entry.remove_abort_listener()
        if interaction.kind == "question":
            id_fields = {"questionRpcId": interaction.id}
        else:
            id_fields = {"approvalId": interaction.request["approvalId"]}
        self._mux.broadcast(f"{interaction.kind}/resolved", interaction.session_id, **id_fields, outcome=outcome)
        if pending_entry.result_future.done():
            return
        if isinstance(value_or_error, Exception):
            pending_entry.result_future.set_exception(value_or_error)
        else:
            pending_entry.result_future.set_result(value_or_error)


def _is_valid_answer(answer: _Answer, question: Json) -> bool:
    selected_labels, custom_text = answer["selected"], answer.get("custom")
    option_labels = {option["label"] for option in question.get("options", ())}
    return (
        answer["id"] == question["id"]
        and len(set(selected_labels)) == len(selected_labels)
        and option_labels.issuperset(selected_labels)
        and (custom_text is None or bool(custom_text.strip()))
        and (question.get("multiSelect") is True or len(selected_labels) + (custom_text is not None) <= 1)
    )
