"""Steps that test DSH's session store by calling its services as a plugin would."""

from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step.check("every path that the host locates exists")
def expect_located_paths(context: StepContext) -> None:
    """Assert that `sessionPersistence.locate` returns an existing path for each listed session."""
    context.world.store.probe.expect_located_paths()


@step("sessions are started in {number} more projects")
def create_projects(context: StepContext, number: int) -> None:
    """Add `number` project directories by starting one web session in each."""
    context.world.store.probe.start_projects(number)


@step("the cost of stat is measured")
def measure_stat_cost(context: StepContext) -> None:
    """Measure one `sessionPersistence.stat`: virtual time on simulated hosts, file operations on real hosts."""
    context.world.store.probe.measure_stat()


@step.check("the cost of stat has grown at most {fraction} times")
def expect_bounded_stat_growth(context: StepContext, fraction: float) -> None:
    """Assert that the last `stat` measurement is at most `fraction` times the first."""
    context.world.store.probe.expect_steady_stat(fraction)


@step.check("one call lists every stored session within {duration}, or on a real host {number} file operations")
def expect_bulk_listing(context: StepContext, duration: float, number: int) -> None:
    """Limit `sessionPersistence.list`, with sizes, and `sessionQuery.listSessions` to `duration` or `number` calls."""
    context.world.store.probe.expect_bulk_listing(duration, number)


@step("the host's file operations are counted")
def start_counting_file_operations(context: StepContext) -> None:
    """Start counting a real host's `fs.promises` calls in the store."""
    context.world.store.probe.start_counting()


@step.check("the host has made at most {number} file operations")
def expect_max_file_operations(context: StepContext, number: int) -> None:
    """Assert at most `number` file operations since counting started, and report the count."""
    context.world.store.probe.expect_operations(number)


@step("reading the store takes time")
def add_disk_latency(context: StepContext) -> None:
    """Delay each store file operation by 1 virtual millisecond. Simulated hosts keep their own costs."""
    context.world.store.probe.calls.slow_down_disk()


@step.check('the host\'s search finds every stored session that mentions "{text}"')
def expect_host_search_hits(context: StepContext, text: str) -> None:
    """Assert that `sessionQuery.searchSessions` finds each session with `text`. Unmigratable logs may be omitted."""
    context.world.store.probe.expect_search(text)
