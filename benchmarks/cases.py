"""Benchmarks of the time per short case, without start-up, on simulated and real DSH."""

import statistics
from collections.abc import Callable
from pathlib import Path

from measurement import (
    BENCHMARKS_DIRECTORY,
    DSHSIM_COMMAND,
    SHAPE_NAME,
    VERDICT_EXIT_CODES,
    create_temporary_directory,
    measure_command,
    measure_interleaved_medians,
    measure_median,
    measure_seconds,
    open_worker_context,
    open_world,
    print_duration,
    print_ratio,
    read_cases,
    run_command,
)

from dshsim import Ask, Say, World
from dshsim.node.installation import find_node
from dshsim.settings import Settings

SMALL_PLUGIN_PATH = BENCHMARKS_DIRECTORY.parent / "tests" / "plugins" / "small-bridges" / "ordinary.mjs"
SHORT_CASES_EXPRESSION = "(questions/ or approvals/) and not long"
_SMALL_CASE_COUNT, _SMALL_WARM_UP_COUNT = 200, 20
_IMPORT_SOURCE = """
const startedAt = performance.now();
await import(require('node:url').pathToFileURL(process.argv[1]));
console.log((performance.now() - startedAt) / 1000);
process.exit();
"""


def run_text_turn(world: World) -> None:
    world.user("Ann").send(Say("Done."))
    world.user("Ann").expect_reply()


def run_question_turn(world: World) -> None:
    ann = world.user("Ann")
    ann.send(Ask("Which environment?", ["staging", "production"]), Say(world.text()))
    ann.expect_question()
    ann.choose("production")
    ann.expect_reply()


def measure_case_seconds(
    settings: Settings, run_scenario: Callable[[World], None], case_count: int, warm_up_count: int
) -> float:
    """Return the mean seconds of `case_count` whole cases of `run_scenario`, after `warm_up_count` unmeasured ones."""

    def run_case() -> None:
        with open_world(worker_context) as world:
            run_scenario(world)
            world.finish_case()
            world.kernel.trace.compute_digest(worker_context.temporary_directories.root)

    with open_worker_context(settings) as worker_context:
        return statistics.mean([measure_seconds(run_case) for _ in range(warm_up_count + case_count)][warm_up_count:])


def benchmark_short_case(plugin_path: Path) -> None:
    """Compare the time that one more built-in case adds to a run with the first import of the plugin's bundle."""
    with create_temporary_directory() as working_directory:
        import_command = find_node(), "--eval", f"(async () => {{{_IMPORT_SOURCE}}})()", plugin_path / "lib/index.js"
        import_seconds = measure_median(5, lambda: float(run_command(working_directory, *import_command)))

        def measure_run(keyword_expression: str) -> float:
            options = f"--host={SHAPE_NAME}", "--jobs=1", f"-k={keyword_expression}"
            return measure_command(
                working_directory, *DSHSIM_COMMAND, "run", plugin_path, *options, exit_codes=VERDICT_EXIT_CODES
            )

        run_seconds = measure_run(SHORT_CASES_EXPRESSION)
        cases = [case for case in read_cases(working_directory) if case.verdict != "not-applicable"]
        start_up_seconds = measure_median(3, lambda: measure_run(cases[0].id))
    print_duration("The first import of dsh-im's bundle", import_seconds)
    case_seconds = (run_seconds - start_up_seconds) / (len(cases) - 1)
    print_ratio(f"A short case, mean of {len(cases)} on nine channels", case_seconds, import_seconds, 0.15)


def benchmark_real_case(plugin_path: Path, dsh_directory: Path) -> None:
    def measure_real_case(case_count: int, warm_up_count: int, *, isolate: bool) -> float:
        settings = Settings(plugin_path, host=[f"real:{dsh_directory}"], channel=["telegram"], isolate=isolate)
        return measure_case_seconds(settings, run_question_turn, case_count, warm_up_count)

    isolated_seconds = measure_real_case(5, 1, isolate=True)
    print_duration("A question on real DSH with dsh-im, with a boot of its own", isolated_seconds)
    print_ratio("The same in a reused process", measure_real_case(30, 1, isolate=False), isolated_seconds, 0.25)


def benchmark_small_case(dsh_directory: Path) -> None:
    testkit_command = find_node(), BENCHMARKS_DIRECTORY / "agent-loop-testkit.mjs"
    settings = Settings(SMALL_PLUGIN_PATH, host=[SHAPE_NAME])
    testkit_seconds, case_seconds = measure_interleaved_medians(
        3,
        lambda: float(run_command(dsh_directory, *testkit_command, _SMALL_CASE_COUNT, _SMALL_WARM_UP_COUNT)),
        lambda: measure_case_seconds(settings, run_text_turn, _SMALL_CASE_COUNT, _SMALL_WARM_UP_COUNT),
    )
    print_duration("A context, an agent and a text turn with DSH's agent-loop-testkit", testkit_seconds)
    print_ratio("A case with one text turn and a small JavaScript plugin", case_seconds, testkit_seconds, 0.5)
