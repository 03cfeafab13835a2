"""One MCP session of the official SDK's client, on the in-memory network."""

import asyncio
import contextlib
import logging

import httpx2
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from dshsim.cordis import Json
from dshsim.errors import SubjectFault
from dshsim.kernel import Kernel
from dshsim.kernel.httpx2_client import Httpx2MemoryTransport
from dshsim.roles.mcp.call import Call

HANDSHAKE_TIMEOUT_SECONDS = 20
_MAX_TOOL_PAGES = 100

# Suppress the SDK's tracebacks for errors that `Call.outcome` already reports.
logging.getLogger("mcp.client").addHandler(logging.NullHandler())


class McpConnection:
    def __init__(self, kernel: Kernel, url: str, token: str) -> None:
        self.http_statuses: list[int] = []
        """The status codes of the HTTP responses so far."""
        self.handshake_error = ""
        """The reason for a failed handshake, or an empty string."""
        self._kernel = kernel
        self._session: ClientSession | None = None
        self._handshake_finished, self._close_requested = asyncio.Event(), asyncio.Event()
        # The SDK's context managers must be exited by the task that entered them.
        self._session_task = kernel.spawn_task(
            self._run_session(url, {"authorization": f"Bearer {token}"} if token else {})
        )

    async def wait_for_session(self) -> ClientSession | None:
        """Wait for the handshake, and return the session, or None if the handshake failed."""
        await self._handshake_finished.wait()
        return self._session

    async def close(self) -> None:
        self._close_requested.set()
        await asyncio.wait([self._session_task], timeout=HANDSHAKE_TIMEOUT_SECONDS)
        self._session_task.cancel()

    async def execute_call(self, call: Call, *, allow_expired_session: bool = False) -> None:
        """Send `call` and record its outcome.

        With `allow_expired_session`, record no outcome if the server reports that the session does not exist.
        """
        if not (session := await self.wait_for_session()):
            call.record_outcome("disconnected", self.handshake_error)
            return
        try:
            tool_result = await session.call_tool(call.tool, call.arguments, call.timeout)
        except RequestTimeoutError:
            call.record_outcome("timeout", "the client gave up")
        except (SessionNotFoundError, ConnectionClosedError) as error:
            if not (allow_expired_session and isinstance(error, SessionNotFoundError)):
                call.record_outcome("disconnected", str(error))
        except MCPError as error:
            call.handle_response(f"MCP error {error.code}: {error.message}", is_error=True)
        except (ValueError, RuntimeError) as error:
            call.record_outcome("exception", f"the SDK rejects the result: {error}")
        else:
            block_texts = (
                content_block.text
                for content_block in tool_result.content
                if isinstance(content_block, types.TextContent)
            )
            call.handle_response(
                "\n".join(block_texts), is_error=tool_result.is_error, structured_content=tool_result.structured_content
            )

    async def fetch_schemas(self) -> dict[str, Json]:
        """Return the input schema of each listed tool, keyed by tool name."""
        schemas: dict[str, Json] = {}
        cursor, error_description = None, f"it went on for {_MAX_TOOL_PAGES} pages"
        try:
            for _ in range(_MAX_TOOL_PAGES):
                if not (session := await self.wait_for_session()):
                    error_description = self.handshake_error
                    break
                page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
                schemas |= {tool.name: tool.input_schema for tool in page.tools}
                if not (cursor := page.next_cursor):
                    return schemas
        except (MCPError, ValueError) as error:
            error_description = str(error)
        raise SubjectFault(f"expected the plugin to list its tools\nbut {error_description}")

    async def _run_session(self, url: str, headers: dict[str, str]) -> None:
        async def record_status(response: httpx2.Response) -> None:
            self.http_statuses.append(response.status_code)

        transport = Httpx2MemoryTransport(self._kernel)
        http_client = httpx2.AsyncClient(
            transport=transport, headers=headers, timeout=None, event_hooks={"response": [record_status]}
        )
        async with contextlib.AsyncExitStack() as exit_stack:
            await exit_stack.enter_async_context(http_client)
            streams = await exit_stack.enter_async_context(
                streamable_http_client(
                    url, http_client=http_client, max_sse_event_size=None, keep_open_on_network_error=True
                )
            )
            session = await exit_stack.enter_async_context(
                ClientSession(*streams, HANDSHAKE_TIMEOUT_SECONDS, validate_tool_results=False)
            )
            try:
                await session.initialize()
                self._session = session
            except (MCPError, ValueError, RuntimeError) as error:
                status_suffix = f" with HTTP status {self.http_statuses[-1]}" if self.http_statuses else ""
                self.handshake_error = f"the handshake failed{status_suffix}: {error}"
            self._kernel.trace.record("wire", self.handshake_error or "the client has opened an MCP session")
            self._handshake_finished.set()
            await self._close_requested.wait()
