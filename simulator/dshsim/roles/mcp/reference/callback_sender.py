"""HTTP callbacks that notify a client's server when a task ends."""

import hmac
import json
import ssl
import time

import httpx

from dshsim.cordis import Context, Json
from dshsim.roles.mcp.reference.responses import ToolError
from dshsim.roles.mcp.reference.settings import McpBridgeSettings

CALLBACK_DEFAULTS = {"method": "POST", "timeoutMs": 5000, "events": ["done", "error"]}
# No CA certificates are loaded, because loading them takes longer than a whole test case.
_TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class CallbackSender:
    def __init__(self, ctx: Context, settings: McpBridgeSettings) -> None:
        self.ctx = ctx
        self.settings = settings

    def resolve_options(self, requested_options: Json | None) -> Json | None:
        """Merge `requested_options` over the preset and the defaults. Return None if no callback is configured."""
        preset_options = self.settings.callback_preset
        if requested_options is None and not preset_options:
            return None
        requested_options = requested_options or {}
        merged_mappings = {
            option_name: preset_options.get(option_name, {}) | requested_options.get(option_name, {})
            for option_name in ("headers", "replyContext")
        }
        callback_options = {
            **CALLBACK_DEFAULTS,
            "secret": self.settings.callback_secret,
            **preset_options,
            **requested_options,
            **merged_mappings,
        }
        if "url" not in callback_options:
            raise ToolError("missing required parameter", "callback.url", "the preset has none", "give it in either")
        return callback_options

    async def send_callback(self, callback_options: Json, task_state: Json) -> None:
        """Send `task_state` once to the URL in `callback_options`. A failure is logged and does not affect the task."""
        if not self.is_subscribed(callback_options["events"], task_state["status"]):
            return
        body = json.dumps({**task_state, "replyContext": callback_options["replyContext"]}, ensure_ascii=False)
        headers = {
            **callback_options["headers"],
            "content-type": "application/json",
            **self.build_signature_headers(callback_options["secret"], body),
        }
        try:
            async with httpx.AsyncClient(verify=_TLS_CONTEXT, trust_env=False) as http_client:
                timeout_seconds = callback_options["timeoutMs"] / 1000
                await http_client.request(
                    callback_options["method"],
                    callback_options["url"],
                    content=body,
                    headers=headers,
                    timeout=timeout_seconds,
                )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            self.ctx.log("warn", f"the callback of {task_state['taskId']} failed: {error}")

    def is_subscribed(self, subscribed_events: list[str], task_status: str) -> bool:
        return not subscribed_events or task_status in subscribed_events

    def build_signature_headers(self, secret: str, body: str) -> dict[str, str]:
        if not secret:
            return {}
        timestamp = str(round(time.time() * 1000))
        hmac_digest = hmac.new(secret.encode(), f"{timestamp}.{body}".encode(), "sha256").hexdigest()
        return {"x-timestamp": timestamp, "x-signature": f"sha256={hmac_digest}"}
