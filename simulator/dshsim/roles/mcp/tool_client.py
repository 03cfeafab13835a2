"""The client that connects to the plugin's MCP server and calls its tools."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import get_args
from urllib.parse import urlsplit

import msgspec

from dshsim.cordis import Json
from dshsim.errors import NotApplicable, SubjectFault, UsageError, create_unknown_name_error
from dshsim.loader.subject import LIFECYCLE_TIMEOUT_SECONDS
from dshsim.node.link import NodeLink
from dshsim.profile.schema import SetupSection
from dshsim.roles.mcp.call import Call, map_names
from dshsim.roles.mcp.connection import McpConnection
from dshsim.roles.mcp.profile import McpSection, SettingName, ToolPurpose
from dshsim.simulation.base_world import BaseWorld

DEFAULT_TIMEOUT_SECONDS = 60
"""The default call timeout, as in the official TypeScript SDK."""


class ToolClient:
    """An MCP client. `send` and `call` take the plugin's names; `use` takes dshsim's names, which the profile maps."""

    def __init__(self, world: BaseWorld) -> None:
        self.world = world
        self.profile = self.require_claim(world.profile.get_section(McpSection), "mcp")
        self.timeout: float = DEFAULT_TIMEOUT_SECONDS
        self.token = self.profile.token
        self.calls: list[Call] = []
        self.canonical_names = {
            plugin_name: canonical_name for canonical_name, plugin_name in self.profile.names.items()
        }
        parsed_url = urlsplit(self.profile.url)
        self._address = parsed_url.hostname or "", parsed_url.port or 0
        self._connections: dict[str, McpConnection] = {}

    @staticmethod
    def require_claim[T](value: T | None, key: str) -> T:
        """Return `value`, the profile's entry for `key`. Raise `NotApplicable` if `value` is empty."""
        if not value:
            raise NotApplicable(f"the profile does not claim {key}")
        return value

    @property
    def last_call(self) -> Call:
        if not self.calls:
            raise UsageError("the client has not called a tool yet")
        return self.calls[-1]

    def send(self, tool: str, arguments: Mapping[str, object] | None = None, *, timeout: float | None = None) -> Call:
        """Call `tool` with `arguments`, and return the in-flight call. `timeout` defaults to `self.timeout` seconds."""
        return self._send_call(tool, dict(arguments or {}), timeout, {})

    def call(self, tool: str, arguments: Mapping[str, object] | None = None, *, timeout: float | None = None) -> Call:
        """Call `tool` with `arguments`, wait up to `timeout` seconds, and return the call, whatever its outcome."""
        return self.send(tool, arguments, timeout=timeout).wait()

    def use(self, purpose: ToolPurpose, *, timeout: float | None = None, **arguments: object) -> Call:
        """Like `send`, but call the tool that `mcp.tools` maps `purpose` to, and return the in-flight call.

        `mcp.names` is applied to `arguments` and to the result. `timeout` defaults to `self.timeout` seconds.
        """
        return self._send_call(
            self.get_tool_name(purpose), map_names(arguments, self.profile.names), timeout, self.canonical_names
        )

    def get_tool_name(self, purpose: ToolPurpose) -> str:
        """Return the plugin's tool name for `purpose`. Raise `NotApplicable` if `mcp.tools` has none."""
        if purpose not in get_args(ToolPurpose):
            raise create_unknown_name_error("purpose", purpose, get_args(ToolPurpose))
        return self.require_claim(self.profile.tools.get(purpose), f"mcp.tools.{purpose}")

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """Deliver the calls sent in the `with` block together, so each runs to its first wait before any continues."""
        kernel = self.world.kernel
        kernel.run_until_complete(self._get_connection().wait_for_session())
        with kernel.network.pause_delivery(*self._address):
            yield
            kernel.run_until_idle()
        if isinstance(kernel.loop.peer, NodeLink):
            # Otherwise Node would finish one request's file operations before reading the next request.
            kernel.loop.peer.post_message("prioritizeNetworkEvents")

    def schemas(self) -> dict[str, Json]:
        """Return the input schema of each tool that the plugin lists, keyed by tool name."""
        return self.world.kernel.run_until_complete(
            self._get_connection().fetch_schemas(), timeout=DEFAULT_TIMEOUT_SECONDS * 60
        )

    def configure(self, setting: SettingName, value: object) -> None:
        """Set the config key or environment variable that `mcp.settings` maps `setting` to, to `value`.

        Call this before the plugin starts.
        """
        key_path = self.require_claim(self.profile.settings.get(setting), f"mcp.settings.{setting}")
        setup_overrides = functools.reduce(
            lambda nested_value, key: {key: nested_value}, reversed(key_path.split(".")), value
        )
        try:
            self.world.lifecycle.override_setup(msgspec.convert(setup_overrides, SetupSection))
        except msgspec.ValidationError:
            raise UsageError(f'the profile\'s mcp.settings.{setting} takes a table, so write "config.KEY"') from None

    def expect_unauthorized(self) -> None:
        """Assert that the server rejects the handshake with HTTP status 401 or 403."""
        self.require_claim(self.profile.token, "mcp.token")
        connection = self._get_connection()
        session = self.world.kernel.run_until_complete(connection.wait_for_session())
        if session or not {401, 403}.intersection(connection.http_statuses):
            actual_description = connection.handshake_error or "it got a session"
            raise SubjectFault(f"expected the client to be turned away with HTTP status 401\nbut {actual_description}")

    def _send_call(self, tool: str, arguments: Json, timeout: float | None, name_mapping: Mapping[str, str]) -> Call:
        connection, token = self._get_connection(), self.token
        call = Call(self.world, tool, arguments, self.timeout if timeout is None else timeout, name_mapping)

        async def execute_with_reconnect() -> None:
            await connection.execute_call(call, allow_expired_session=True)
            if call.outcome is None:
                # The session expired, e.g. after a reload. The protocol requires the client to open a new session.
                await self._connect(token).execute_call(call)

        self.calls.append(call)
        self.world.kernel.spawn_task(execute_with_reconnect())
        return call

    def _get_connection(self) -> McpConnection:
        if self.token not in self._connections:
            self.world.wait_until(
                lambda: self.world.kernel.network.is_listening(*self._address),
                f"the plugin to serve {self.profile.url}",
                within=LIFECYCLE_TIMEOUT_SECONDS,
                instead=lambda: "nothing listened there. Check mcp.url in the profile, and the plugin's log",
            )
            self.world.kernel.run_until_complete(self._connect(self.token).wait_for_session())
        return self._connections[self.token]

    def _connect(self, token: str) -> McpConnection:
        connection = self._connections[token] = McpConnection(self.world.kernel, self.profile.url, token)
        self.world.lifecycle.cleanup_stack.callback(self._disconnect, connection)
        return connection

    def _disconnect(self, connection: McpConnection) -> None:
        if not self.world.kernel.halt_error:
            self.world.kernel.run_until_complete(connection.close())
