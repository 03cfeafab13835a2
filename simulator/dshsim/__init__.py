"""A test harness and conformance simulator for DeepSeek Harness plugins. In pytest, use the `world` fixture."""

# Lazy, because every pytest run in the environment imports this package.
lazy from dshsim.errors import CouldNotRun, NotApplicable, SubjectFault, UsageError
lazy from dshsim.host.script import Ask, Fail, NeedApproval, Say, Think, Tool, Use, Work
lazy from dshsim.host.turns import ToolCall, Turn
lazy from dshsim.simulation.request import Request
lazy from dshsim.simulation.users.chat_user import ChatUser
lazy from dshsim.simulation.users.web_user import WebUser
lazy from dshsim.simulation.world import World
lazy from dshsim.steps.custom import step

__all__ = [
    "Ask",
    "ChatUser",
    "CouldNotRun",
    "Fail",
    "NeedApproval",
    "NotApplicable",
    "Request",
    "Say",
    "SubjectFault",
    "Think",
    "Tool",
    "ToolCall",
    "Turn",
    "UsageError",
    "Use",
    "WebUser",
    "Work",
    "World",
    "step",
]
