"""DSH's retry of a failed model request: the first listener of `agent/request-error` or `agent/request-finish`."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from dshsim.cordis import AbortedError, FrozenObject, Json, await_value
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.js_messages import stringify_json
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.traits import Traits


def build_retry_policy(traits: Traits) -> FrozenObject:
    retryable_codes = ["EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT"]
    retryable_codes += ["INVALID_TOOL_ARGUMENTS"] if traits.retries_invalid_arguments else []
    return FrozenObject(
        mode="normal",
        maxRetries=5,
        retryableCodes=sorted(retryable_codes),
        initialDelayMs=500,
        maxDelayMs=10_000,
        jitterRatio=0.1,
    )


async def retry_with_backoff(
    runtime: HostRuntime, log: SessionLog, failure_payload: Json, call_next: Callable[[], Any]
) -> Any:
    """Record a retry of `failure_payload` in `log`, wait for the backoff delay, and return a retry action.

    Defer to `call_next` if the retry policy allows no retry.
    """
    retry_policy = build_retry_policy(runtime.traits)
    step_position = {"turn": failure_payload["turn"], "step": failure_payload["step"]}
    previous_retry = log.get_latest_data("llm/retry") or {}
    if not step_position.items() <= previous_retry.items():
        previous_retry = {"retry": 0, "retryId": runtime.generate_uuid()}
    if (
        failure_payload["failure"]["code"] not in retry_policy["retryableCodes"]
        or previous_retry["retry"] >= retry_policy["maxRetries"]
    ):
        return await await_value(call_next())

    jitter_factor = 1 + retry_policy["jitterRatio"] * runtime.kernel.get_rng("retry").uniform(-1, 1)
    delay_ms = min(
        min(retry_policy["initialDelayMs"] * 2 ** previous_retry["retry"], retry_policy["maxDelayMs"]) * jitter_factor,
        retry_policy["maxDelayMs"],
    )
    attempt_fields = {"retryId": previous_retry["retryId"], **step_position, "retry": previous_retry["retry"] + 1}
    policy_fields = {
        "provider": failure_payload["provider"],
        "mode": retry_policy["mode"],
        "policyKey": stringify_json([*retry_policy.values()]),
    }
    log.append(
        "llm/retry",
        {
            **attempt_fields,
            **policy_fields,
            "maxRetries": retry_policy["maxRetries"],
            "delayMs": delay_ms,
            "failure": failure_payload["failure"],
        },
    )
    with contextlib.suppress(AbortedError):
        await failure_payload["signal"].race(asyncio.sleep(int(delay_ms) / 1000))
        log.append("llm/retry-started", attempt_fields)
        return {"kind": "retry"}
    return None
