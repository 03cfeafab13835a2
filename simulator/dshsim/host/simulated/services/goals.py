"""The `goals` service, for sessions without a goal. Goal creation is not simulated."""

from dshsim.cordis import JsError, Service, create_not_simulated_error
from dshsim.host.simulated.core.agent import Agent
from dshsim.host.simulated.core.session_manager import SessionManager
from dshsim.host.simulated.js_messages import create_undefined_property_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime


class GoalService(Service):
    def __init__(self, runtime: HostRuntime, session_manager: SessionManager) -> None:
        super().__init__(*runtime.get_host_object_args("goals"))
        self._drivers = session_manager.drivers

    def get(self, agent: object) -> None:
        if agent is None:
            raise create_undefined_property_error("id")
        agent_id = agent.id if isinstance(agent, Agent) else agent.get("id") if isinstance(agent, dict) else None
        driver = self._drivers.get(to_js_string(agent_id))
        if driver is None or driver.agent is not agent:
            message = f'agent "{to_js_string(agent_id)}" is not live in this registry'
            raise JsError(message, name="GoalError", code="GOAL_AGENT_NOT_LIVE")
        if driver.log.get_latest_data("goal/change") is not None:
            raise create_not_simulated_error("the goal in a session's log")
