"""MCP over HTTP, using the official SDK. The SDK is slow to import, so this module is loaded when a bridge starts."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from dshsim.cordis import Json

_UNAUTHORIZED_RESPONSE = {"jsonrpc": "2.0", "id": None, "error": {"code": -32001, "message": "Unauthorized"}}


async def run_server(
    port: int,
    schemas_by_tool: Mapping[str, Json],
    handle_tool_call: Callable[[str, Json], Awaitable[tuple[str, bool]]],
    is_authorized: Callable[[str], bool],
) -> None:
    """Serve the tools in `schemas_by_tool` on `port` until cancelled.

    `handle_tool_call` returns a result's text and `isError` flag. `is_authorized` checks the Authorization header.
    """

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[types.Tool(name=tool_name, input_schema=schemas_by_tool[tool_name]) for tool_name in schemas_by_tool]
        )

    async def call_tool(_: object, call_parameters: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result_text, is_error = await handle_tool_call(call_parameters.name, call_parameters.arguments or {})
        except Exception as error:
            # The SDK would replace the cause with "Internal server error".
            asyncio.get_running_loop().call_exception_handler({"message": "a tool failed", "exception": error})
            raise
        return types.CallToolResult(content=[types.TextContent(text=result_text)], is_error=is_error)

    server: Server[Any] = Server("reference-bridge", on_list_tools=list_tools, on_call_tool=call_tool)
    session_manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)

    async def handle_asgi_request(scope: Scope, receive: Receive, send: Send) -> None:
        if not is_authorized(Headers(scope=scope).get("authorization", "")):
            await JSONResponse(_UNAUTHORIZED_RESPONSE, 401)(scope, receive, send)
        else:
            await session_manager.handle_request(scope, receive, send)

    # `uvicorn.Server` is not used, because it replaces the process's signal handlers.
    server_config = uvicorn.Config(
        handle_asgi_request, log_config=None, access_log=False, ws="none", lifespan="off", proxy_headers=False
    )
    server_config.load()
    server_state = ServerState()
    http_server = await asyncio.get_running_loop().create_server(
        lambda: H11Protocol(server_config, server_state, {}), port=port
    )
    async with session_manager.run():
        with contextlib.closing(http_server):
            try:
                await http_server.serve_forever()
            finally:
                for connection in list(server_state.connections):
                    connection.transport.close()
