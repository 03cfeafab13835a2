"""Defects in the server: authorization, tool listing, argument validation, start-up and shutdown."""

import copy
from typing import Any

from dshsim.cordis import Json
from dshsim.roles.mcp.reference.bridge import McpBridge
from dshsim.roles.mcp.reference.defects.registry import register_defect


@register_defect("token-unchecked")
class _SkipsAuthorization(McpBridge):
    """Every client is authorized, regardless of its token."""

    def is_authorized(self, authorization_header: str) -> bool:
        return True


@register_defect("tool-unlisted")
class _OmitsTool(McpBridge):
    """One tool is never registered."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.schemas_by_tool = {
            tool_name: schema for tool_name, schema in self.schemas_by_tool.items() if tool_name != "config_get"
        }


@register_defect("bounds-unchecked")
class _SkipsBoundsCheck(McpBridge):
    """Numeric arguments outside the range in the tool's schema are accepted."""

    def find_validation_error(self, tool_name: str, args: Json) -> str | None:
        validation_error = super().find_validation_error(tool_name, args)
        return (
            None
            if validation_error and ("minimum" in validation_error or "maximum" in validation_error)
            else validation_error
        )


@register_defect("callback-url-required")
class _RequiresCallbackUrl(McpBridge):
    """The schema requires a callback URL, so a call that relies on the preset's URL is rejected."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.schemas_by_tool = copy.deepcopy(self.schemas_by_tool)
        self.schemas_by_tool["task_inbox"]["properties"]["callback"]["required"] = ["url"]


@register_defect("unregistered-provider-silent")
class _SkipsProviderCheck(McpBridge):
    """An unregistered provider is not reported at start-up, so the first task fails with an unclear error."""

    def check_provider(self) -> None:
        pass


@register_defect("keeps-serving")
class _LeaksServer(McpBridge):
    """Unloading leaves the port open, so after a reload the new instance cannot listen."""

    async def stop(self) -> None:
        pass
