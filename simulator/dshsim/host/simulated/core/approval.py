"""The `approval` service, which logs a request, dispatches it to the listeners, and logs the outcome."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from dshsim.cordis import AbortedError, AbortSignal, JsError, Json, Service, returns_promise
from dshsim.host.simulated.core.session import SessionLog, copy_as_lossless_json
from dshsim.host.simulated.js_messages import create_type_error
from dshsim.host.simulated.runtime import HostRuntime

_APPROVAL_OUTCOMES = ("allowed-once", "rejected", "cancelled", "unavailable")
_POLICY_DESCRIPTIONS = {"ask": "ask the user for approval", "never": "never ask the user for approval"}
_NO_OPEN_TURN_MESSAGE = (
    "approval.request() outside an open turn: the approval/asked + approval/decided audit pair must be turn-enclosed"
    " (a bare event between turns is crash-tail garbage on reload). Ask from inside the turn that needs the decision."
)


def get_approval_policy(log: SessionLog) -> str:
    return str((log.get_latest_data("approval/policy") or {}).get("policy", "ask"))


class ApprovalService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("approval"))
        self._runtime = runtime

    def set_policy(self, agent: Any, policy: str) -> None:
        driver = agent._driver
        if (previous_policy := get_approval_policy(driver.log)) == policy:
            return
        if policy not in ("ask", "never"):
            raise create_type_error('approval policy must be one of "ask" or "never"')
        driver.log.append("approval/policy", {"policy": policy})
        notice_text = f'The approval policy changed from "{previous_policy}" to "{policy}" (changed by the user).'
        if self._runtime.traits.policy_notice_has_descriptions:
            previous_description, new_description = _POLICY_DESCRIPTIONS[previous_policy], _POLICY_DESCRIPTIONS[policy]
            notice_text = f'The user changed the approval policy from "{previous_description}" to "{new_description}".'
        message_source = self._runtime.build_host_source("user-approval", "user-approval")
        driver.send(
            self._runtime.create_message("user", [{"type": "text", "text": notice_text}], message_source),
            "next-step",
            wake=False,
        )

    def request(self, request: Json) -> Awaitable[str]:
        log: SessionLog = request["agent"]._driver.log
        if not log.has_open_turn:
            return returns_promise(_raise_no_open_turn_error)()
        request_fields = {
            field_name: request[field_name] for field_name in ("toolName", "callId", "reason") if field_name in request
        }
        event_data = copy_as_lossless_json(
            {"id": self._runtime.generate_uuid(), **request_fields}, 'session event "approval/asked"'
        )
        log.append("approval/asked", event_data)
        return self._resolve_request(log, request, event_data["id"])

    async def _resolve_request(self, log: SessionLog, request: Json, approval_id: str) -> str:
        signal = request.get("signal") or AbortSignal()
        try:
            signal.raise_if_aborted()
            # Shielded: on abort DSH stops awaiting the listeners, but does not cancel them.
            outcome = (
                "rejected"
                if get_approval_policy(log) == "never"
                else await signal.race(asyncio.shield(self._dispatch_request(request)))
            )
        except AbortedError:
            outcome = "cancelled"
        log.append("approval/decided", {"id": approval_id, "outcome": outcome})
        return outcome

    async def _dispatch_request(self, request: Json) -> str:
        try:
            outcome = await self._runtime.ctx.waterfall(
                "approval/request",
                request,
                default_handler=returns_promise(lambda: "unavailable"),
                target_agent=request["agent"],
            )
        except JsError:
            return "unavailable"
        return outcome if outcome in _APPROVAL_OUTCOMES else "unavailable"


def _raise_no_open_turn_error() -> str:
    raise JsError(_NO_OPEN_TURN_MESSAGE)
