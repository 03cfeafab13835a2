"""Tests of `LongestFirstScheduling`, with fake workers on a simulated clock."""

import itertools
from types import SimpleNamespace

import pytest

from dshsim.runner.cost_model import CaseEstimate
from dshsim.runner.scheduler import LongestFirstScheduling


class FakeWorker:
    """A worker that, as in xdist, starts a test only when it has received the next test or the shutdown command."""

    def __init__(self, name):
        self.gateway = SimpleNamespace(id=name)
        self.queue, self.finished_indices = [], []
        self.shutting_down = False
        self.clock = 0

    def send_runtest_some(self, indices):
        assert not self.shutting_down
        self.queue += indices

    def shutdown(self):
        self.shutting_down = True


def start_scheduler(estimates, worker_count, should_sort=True):
    options = {"tx": [f"{worker_count}*popen"], "maxschedchunk": None}
    config = SimpleNamespace(getvalue=options.get, getoption=options.get)
    scheduler = LongestFirstScheduling(config, None, estimates, should_sort=should_sort)
    workers = [FakeWorker(f"gw{index}") for index in range(worker_count)]
    for worker in workers:
        scheduler.add_node(worker)
        scheduler.add_node_collection(worker, list(map(str, range(len(estimates)))))
    scheduler.schedule()
    return scheduler, workers


def run_workers(scheduler, workers, durations):
    """Run the tests in the order of their end times. `durations` has the actual seconds of each test."""
    while busy_workers := [worker for worker in workers if worker.queue]:
        worker = min(busy_workers, key=lambda worker: worker.clock + durations[worker.queue[0]])
        assert len(worker.queue) > 1 or worker.shutting_down
        index = worker.queue.pop(0)
        worker.clock += durations[index]
        worker.finished_indices.append(index)
        scheduler.mark_test_complete(worker, index)
    assert scheduler.tests_finished
    assert not scheduler.has_pending


def run_schedule(estimates, worker_count, *, durations=None, should_sort=True):
    scheduler, workers = start_scheduler(estimates, worker_count, should_sort)
    run_workers(scheduler, workers, durations or [estimate.seconds for estimate in estimates])
    assert sorted(index for worker in workers for index in worker.finished_indices) == list(range(len(estimates)))
    return workers


def build_estimates(*seconds, process_key="", process_start_seconds=1):
    return [CaseEstimate(case_seconds, process_key, process_start_seconds) for case_seconds in seconds]


@pytest.mark.parametrize("case_count", [0, 1, 2, 3, 5])
def test_few_cases_run_once_and_on_separate_workers(case_count):
    workers = run_schedule(build_estimates(*[0.01] * case_count), 3)
    assert sum(bool(worker.finished_indices) for worker in workers) == min(case_count, 3)


def test_longest_cases_start_first_and_workers_end_together():
    workers = run_schedule(build_estimates(*[0.2] * 100, 9, 30, 10, 11), 2)
    assert [worker.finished_indices[0] for worker in workers] == [101, 103]
    assert workers[0].clock == pytest.approx(workers[1].clock, abs=0.5)


def test_long_case_does_not_wait_behind_another_one():
    workers = run_schedule(build_estimates(30, 10, 10, 10, *[0.2] * 4), 2)
    assert max(worker.clock for worker in workers) < 31


def test_workers_end_together_although_the_estimates_are_wrong():
    durations = [5 if index < 20 else 0.1 for index in range(400)]
    workers = run_schedule(build_estimates(*[0.2] * 400), 4, durations=durations)
    assert max(worker.clock for worker in workers) - min(worker.clock for worker in workers) <= 0.5


def test_workers_rarely_change_their_process():
    estimates = [CaseEstimate(seconds, host, 3) for seconds in (1, 1.5) * 50 for host in "abc"]
    for worker in run_schedule(estimates, 2):
        process_keys = (estimates[index].process_key for index in worker.finished_indices)
        assert len(list(itertools.groupby(process_keys))) == 2


def test_unsorted_schedule_keeps_the_order_of_the_collection():
    estimates = [CaseEstimate(index % 7, str(index % 3), 1) for index in range(50)]
    for worker in run_schedule(estimates, 2, should_sort=False):
        assert worker.finished_indices == sorted(worker.finished_indices)


def test_queue_of_a_crashed_worker_runs_on_another_worker():
    scheduler, (crashed_worker, worker) = start_scheduler(build_estimates(*[0.1] * 20), 2)
    assert scheduler.remove_node(crashed_worker) == "0"
    run_workers(scheduler, [worker], [0.1] * 20)
    assert sorted(worker.finished_indices) == list(range(1, 20))
