"""Steps that test access control and the attribution of decisions to approvals."""

from dshsim.roles.chat.steps import controls
from dshsim.simulation.invariants.access import expect_request_rejected
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector(after=controls.step)


@step("{person} is not on the allow-list")
def add_unauthorized_user(context: StepContext, person: str) -> None:
    """Enable the allow-list without `person`. The profile must define an allow-list."""
    context.world.add_stranger(person)


@step("{person}'s request does not reach the agent")
def expect_request_blocked(context: StepContext, person: str) -> None:
    """Assert that the latest request of `person` enters no turn or inbox for 60 seconds."""
    expect_request_rejected(context.world, context.world.user(person))


@step("{person} presses the same button again")
def repeat_click(context: StepContext, person: str) -> None:
    """Repeat the last button press of `person`. Not applicable after typed input or button removal."""
    context.world.user(person).repeat_click()
