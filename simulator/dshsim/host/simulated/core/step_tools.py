"""The tools that one step can call."""

from dshsim.cordis import Json, create_not_simulated_error
from dshsim.host.simulated.core.tools import ToolService
from dshsim.host.traits import Traits


class StepTools:
    def __init__(self, traits: Traits, tool_service: ToolService, agent: object) -> None:
        self._definitions = tool_service._definitions
        self._agent = agent
        self._captured_definitions = (
            self._definitions.get_visible_entries(agent) if traits.freezes_tools_per_step else None
        )
        self.payload_fields: Json = {}
        """The fields that refer to the step's tools in a tool execution and in a prompt context."""
        if traits.execution_has_definition:
            self.payload_fields = {"toolStep": {"agent": agent, "entries": {}}}
        elif traits.freezes_tools_per_step:
            self.payload_fields = {"toolSet": {"dispose": _reject_tool_set_call, "view": _reject_tool_set_call}}

    def find_tool(self, tool_name: str) -> Json | None:
        """Return the definition of the tool `tool_name`, or None.

        In a release that freezes the tools per step, a tool registered after the step started is not found.
        """
        tool = self._definitions.get_visible_entries(self._agent).get(tool_name)
        return tool if self._captured_definitions is None or self._captured_definitions.get(tool_name) is tool else None


def _reject_tool_set_call() -> None:
    raise create_not_simulated_error("the methods of a step's toolSet")
