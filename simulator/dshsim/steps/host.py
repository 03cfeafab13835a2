"""Steps that configure the host and assert on the plugin's use of it."""

from dshsim.errors import NotApplicable, SubjectFault
from dshsim.host.host import SNAPSHOT_TRACE_TEXT
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("the host's {member} {variation}")
def set_host_variation(context: StepContext, member: str, variation: str) -> None:
    """Apply `variation` to the host's `member`. Must be the first step."""
    context.world.vary(member, variation)


@step("the plugin tells its own turns by the session log")
def require_log_reading(context: StepContext) -> None:
    """Require `claims.reads_log`; otherwise the case is not applicable."""
    if not context.world.profile.claims.reads_log:
        raise NotApplicable("the profile does not claim reads_log")


@step.check("the plugin has taken {number} snapshot of the log", "the plugin has taken {number} snapshots of the log")
def expect_snapshot_count(context: StepContext, number: int) -> None:
    """Assert exactly `number` calls of `session.snapshotEvents()`. Requires a simulated host."""
    if context.world.host.real_version:
        raise NotApplicable("a real host does not count snapshots")
    snapshot_count = sum(entry.text == SNAPSHOT_TRACE_TEXT for entry in context.world.kernel.trace.entries)
    if snapshot_count != number:
        raise SubjectFault(
            f"expected the plugin to have taken {number} snapshot(s) of the log\nbut it had taken {snapshot_count}"
        )


@step.check("the plugin has started")
def expect_plugin_started(context: StepContext) -> None:
    """Assert that the plugin loads, activates and connects its bot."""
    context.world.start()
