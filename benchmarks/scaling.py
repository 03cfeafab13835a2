"""Benchmarks of run time at ten times the input size."""

import functools
from collections.abc import Callable
from pathlib import Path

from cases import SMALL_PLUGIN_PATH, run_text_turn
from gate import print_memory, run_with_memory_sampling
from measurement import (
    SHAPE_NAME,
    create_temporary_directory,
    measure_median,
    measure_seconds,
    open_worker_context,
    open_world,
    print_ratio,
    read_cases,
)

from dshsim import Say, Work, World
from dshsim.settings import Settings

MAX_TIME_RATIO = 12
"""The largest accepted time ratio for ten times the input size: linear scaling, plus 20% for noise."""
_SCENARIO_OUTLINE = """Feature: Many
  Scenario Outline: A reply
    Given the agent will say "Reply <n>."
    When Ann sends a request
    Then Ann sees the whole reply, once
    Examples:
      | n |
"""


def measure_run(plugin_path: Path, case_count: int) -> tuple[float, float]:
    """Return the wall seconds and peak MB of `case_count` cases on `plugin_path` in one worker."""
    with create_temporary_directory() as working_directory:
        example_rows = "".join(f"      | {case_index} |\n" for case_index in range(case_count))
        (working_directory / "many.feature").write_text(_SCENARIO_OUTLINE + example_rows)
        options = "--features=.", f"--host={SHAPE_NAME}", "--channel=telegram", "--jobs=1"
        measurements = run_with_memory_sampling(working_directory, plugin_path, *options)
        assert [case.verdict for case in read_cases(working_directory)] == ["passed"] * case_count
    return measurements


def measure_case_seconds(
    plugin_path: Path | None, run_workload: Callable[[World, int], None], input_size: int
) -> float:
    """Return the seconds for `run_workload` at `input_size`, including the invariant checks and excluding start-up."""
    settings = Settings(plugin_path, host=[SHAPE_NAME], channel=["telegram"])
    with open_worker_context(settings) as worker_context, open_world(worker_context) as world:
        world.start()
        return measure_seconds(lambda: (run_workload(world, input_size), world.finish_case()))


def measure_store_creation(session_count: int) -> float:
    """Return the seconds to generate a store of `session_count` sessions, without starting a host or a plugin."""
    settings = Settings(host=[SHAPE_NAME], channel=["telegram"])
    with open_worker_context(settings) as worker_context, open_world(worker_context) as world:
        world.store.fill(v4=session_count // 2, v3=session_count // 4, legacy=session_count // 4, projects=30)
        worker_context.temporary_directories.reset({})
        return measure_seconds(lambda: [setup_hook() for setup_hook in world.lifecycle.setup_hooks])


def run_chats(world: World, chat_count: int) -> None:
    for user_index in range(chat_count):
        user = world.user(f"Person{user_index}")
        user.send(Say(world.text()))
        user.expect_reply()


def send_requests(world: World, request_count: int) -> None:
    for _ in range(request_count):
        run_text_turn(world)


def run_turn_steps(world: World, step_count: int) -> None:
    world.user("Ann").send(Work(step_count, every=1), Say(world.text()))
    world.user("Ann").expect_reply()


def wait_hours(world: World, hour_count: int) -> None:
    world.wait(3600 * hour_count)


def benchmark_workload(label: str, measure_workload: Callable[[int], float], input_size: int) -> None:
    small_seconds = measure_median(3, lambda: measure_workload(input_size))
    large_seconds = measure_workload(10 * input_size)
    print_ratio(f"{10 * input_size:,} {label}, beside {input_size}", large_seconds, small_seconds, MAX_TIME_RATIO)


def benchmark_scaling() -> None:
    small_seconds, _ = measure_run(SMALL_PLUGIN_PATH, 100)
    large_seconds, peak_megabytes = measure_run(SMALL_PLUGIN_PATH, 1000)
    print_ratio("1,000 cases of a small JavaScript plugin, beside 100", large_seconds, small_seconds, MAX_TIME_RATIO)
    print_memory("  Peak memory of the worker with its Node process", peak_megabytes)
    for label, plugin_path, run_workload, input_size in (
        ("chats in one case", None, run_chats, 30),
        ("requests in one chat", None, send_requests, 30),
        ("steps of one turn", None, run_turn_steps, 300),
        ("virtual hours of the reference bridge", None, wait_hours, 2),
        ("virtual hours of a small JavaScript plugin", SMALL_PLUGIN_PATH, wait_hours, 2),
    ):
        benchmark_workload(label, functools.partial(measure_case_seconds, plugin_path, run_workload), input_size)
    benchmark_workload("generated sessions", measure_store_creation, 400)
