"""Runs the worker processes of a search, and aggregates their progress."""

import contextlib
import multiprocessing
import multiprocessing.connection
import time
from collections.abc import Callable, Iterable
from typing import Any

from dshsim.explore.causes import merge_causes
from dshsim.explore.worker import SearchProgress, run_worker
from dshsim.settings import Settings


def run_search(
    settings: Settings,
    *,
    duration_seconds: float,
    worker_count: int,
    max_cause_count: int | None,
    on_progress: Callable[[SearchProgress], None],
) -> SearchProgress:
    """Search with `worker_count` processes, passing updates to `on_progress`, and return the final progress.

    The search ends after `duration_seconds`, after `max_cause_count` causes, or on Ctrl-C.
    """
    # Spawn instead of forking, because a worker must not share a Node process or a frozen clock.
    spawn_context, deadline = multiprocessing.get_context("spawn"), time.perf_counter() + duration_seconds
    progress_by_pipe: dict[Any, SearchProgress] = {}
    worker_processes = []
    for worker_index in range(worker_count):
        parent_pipe, child_pipe = spawn_context.Pipe()
        worker_processes.append(
            spawn_context.Process(target=run_worker, args=(settings, worker_index, deadline, child_pipe))
        )
        worker_processes[-1].start()
        child_pipe.close()
        progress_by_pipe[parent_pipe] = SearchProgress()
    open_pipes, has_sent_stop = list(progress_by_pipe), False
    while open_pipes:
        try:
            _receive_progress(open_pipes, progress_by_pipe)
            on_progress(total_progress := _aggregate_progress(progress_by_pipe.values()))
            should_stop = max_cause_count is not None and len(total_progress.causes) >= max_cause_count
        except KeyboardInterrupt:
            should_stop = True
        for pipe in open_pipes if should_stop and not has_sent_stop else ():
            with contextlib.suppress(OSError):
                pipe.send("stop")
        has_sent_stop |= should_stop
    for worker_process in worker_processes:
        worker_process.join()
    total_progress = _aggregate_progress(progress_by_pipe.values())
    if any(worker_process.exitcode for worker_process in worker_processes):
        total_progress.blocking_reasons["a worker died. If it printed a traceback, please report it"] += 1
    return total_progress


def _receive_progress(open_pipes: list[Any], progress_by_pipe: dict[Any, SearchProgress]) -> None:
    pipe: Any
    for pipe in multiprocessing.connection.wait(open_pipes, timeout=1):
        try:
            progress_by_pipe[pipe] = pipe.recv()
        except EOFError, ConnectionError:
            open_pipes.remove(pipe)


def _aggregate_progress(progress_reports: Iterable[SearchProgress]) -> SearchProgress:
    total_progress = SearchProgress()
    for worker_progress in progress_reports:
        total_progress.case_count += worker_progress.case_count
        total_progress.evaluated_count += worker_progress.evaluated_count
        total_progress.virtual_seconds += worker_progress.virtual_seconds
        total_progress.matrix_entries |= worker_progress.matrix_entries
        total_progress.step_kinds |= worker_progress.step_kinds
        total_progress.step_kind_pairs |= worker_progress.step_kind_pairs
        total_progress.blocking_reasons += worker_progress.blocking_reasons
        total_progress.causes += worker_progress.causes
        total_progress.usage_error = total_progress.usage_error or worker_progress.usage_error
    total_progress.causes = merge_causes(total_progress.causes)
    return total_progress
