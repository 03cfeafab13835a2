"""The HTTP routes that the plugin's card in the web UI calls."""

import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from dshsim.cordis import Json
from dshsim.roles.hand_over.reference.context_meter import ContextMeter
from dshsim.roles.hand_over.reference.countdown import CountdownController
from dshsim.roles.hand_over.reference.storage import PLUGIN_NAME, PluginStorage


def build_routes(
    storage: PluginStorage, context_meter: ContextMeter, countdown_controller: CountdownController
) -> list[Json]:
    """Return the `webServer` routes that expose `storage`, `context_meter` and `countdown_controller`."""

    async def get_state(_: Json) -> Json:
        card = countdown_controller.card
        return {
            "enabled": storage.is_enabled,
            "armed": card and {"edgeAt": card.armed_at, "sessionId": card.usage.session_id, "ratio": card.usage.ratio},
            "executing": countdown_controller.is_executing,
            "rejectedEdgeAt": countdown_controller.rejected_card_armed_at,
            "lastOk": countdown_controller.last_outcome,
        }

    async def apply_decision(decision: Json) -> Json:
        card = countdown_controller.card
        if card is None or decision.get("edgeAt") != card.armed_at:
            return {"ok": False, "error": "stale edge" if card else "no pending auto-continue"}
        if decision.get("action") == "agree":
            return await countdown_controller.accept_card(card)
        countdown_controller.reject_card(card)
        return {"ok": True, "rejected": True}

    async def get_config(_: Json) -> Json:
        storage.load_config()
        return {"config": storage.config}

    async def get_usage(query_parameters: Json) -> Json:
        usage = context_meter.usage_by_session.get(query_parameters.get("sessionId", ""))
        return {
            "waterLevel": usage and {"ratio": usage.ratio, "tokens": usage.token_count, "window": usage.window_tokens}
        }

    handlers_by_route = {
        "auto-continue-state": get_state,
        "auto-continue-decide": apply_decision,
        "config": get_config,
        "handoff-state": get_usage,
    }
    return [
        {"kind": "exact", "path": f"/api/{PLUGIN_NAME}/{route_name}", "handler": _create_http_handler(handler)}
        for route_name, handler in handlers_by_route.items()
    ]


def _create_http_handler(json_handler: Callable[[Json], Awaitable[Json]]) -> Callable[[Any, Any], Awaitable[None]]:
    async def handle_request(request: Any, response: Any) -> None:
        request_body = b"".join([chunk async for chunk in request])
        response_body = await json_handler(
            json.loads(request_body) if request_body else dict(parse_qsl(urlsplit(request.url).query))
        )
        response.write_head(400 if "error" in response_body else 200, {"content-type": "application/json"})
        response.end(json.dumps(response_body))

    return handle_request
