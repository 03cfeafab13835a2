"""An MCP client, such as another agent, that accesses DSH through the plugin's MCP server."""

from dshsim.roles.mcp.approvals import ApprovalDriver
from dshsim.roles.mcp.boilerplate import BoilerplateSeeder
from dshsim.roles.mcp.callbacks import CallbackDriver
from dshsim.roles.mcp.contract import ToolContractAssertions
from dshsim.roles.mcp.files import WorkspaceFileDriver
from dshsim.roles.mcp.model_selection import ModelSelectionDriver
from dshsim.roles.mcp.search import SessionSearchDriver
from dshsim.roles.mcp.session_list import SessionListDriver
from dshsim.roles.mcp.sessions import McpSessionDriver
from dshsim.roles.mcp.tasks import TaskDriver
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.simulation.base_world import BaseWorld


class McpClient(ToolClient):
    """A `ToolClient` with a driver for each group of tools, exposed as `world.mcp`."""

    def __init__(self, world: BaseWorld) -> None:
        super().__init__(world)
        # The lambdas defer access to `callbacks` and `sessions`, which depend on `tasks` and are created later.
        self.tasks: TaskDriver = TaskDriver(
            self, lambda: self.callbacks.pop_arguments(), lambda target: self.sessions.resolve_session_id(target)
        )
        self.listing = SessionListDriver(self)
        self.sessions: McpSessionDriver = McpSessionDriver(self, self.tasks, self.listing)
        self.models = ModelSelectionDriver(self, self.tasks, self.sessions)
        self.callbacks: CallbackDriver = CallbackDriver(self, self.tasks)
        self.approvals = ApprovalDriver(self, self.tasks)
        self.contract = ToolContractAssertions(self)
        self.files = WorkspaceFileDriver(self)
        self.search = SessionSearchDriver(self, self.listing)
        self.boilerplate = BoilerplateSeeder(self, self.listing, self.search)
