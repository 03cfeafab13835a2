"""In-process execution of steps and built-in scenarios, which is much faster than one `dshsim run` per defect."""

import contextlib
import functools

from dshsim.errors import NotApplicable, SubjectFault
from dshsim.roles.registry import ROLES
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepRegistry

STEP_REGISTRY = StepRegistry(ROLES.steps, {})


def run_steps(world, *step_texts):
    """Run the steps `step_texts` in `world`, and return `world`."""
    step_context = StepContext(world)
    for step_text in step_texts:
        STEP_REGISTRY.require_step(step_text)(step_context)
    return world


@functools.cache
def load_case_steps(role):
    """Return the step phrases of each built-in case of `role`, keyed by `SCENARIO_ID.EXAMPLE_NUMBER`."""
    return {
        f"{scenario.id}.{example_number}": [step.name for step in scenario.template.render(example).steps]
        for scenario in find_scenarios([BUILT_IN_FEATURES_DIRECTORY / role])
        for example_number, example in enumerate(scenario.examples or [{}], start=1)
    }


def run_role_cases(role, *id_fragments, host, **settings):
    """Run each case of `role` whose id contains one of `id_fragments`. Return one exception, or None, per case."""
    case_errors = []
    with contextlib.closing(WorkerContext(ROLES, Settings(**settings), role)) as worker_context:
        for id_fragment in id_fragments:
            selected_cases = [
                step_texts for case_id, step_texts in load_case_steps(role).items() if id_fragment in case_id
            ]
            assert selected_cases, f"no case id of the role {role!r} contains {id_fragment!r}"
            for step_texts in selected_cases:
                with contextlib.closing(World(worker_context, MatrixEntry(host, None))) as world:
                    try:
                        case_errors.append(run_steps(world, *step_texts).finish_case())
                    except (SubjectFault, NotApplicable) as error:
                        case_errors.append(error)
    return case_errors
