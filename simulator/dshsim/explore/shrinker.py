"""Minimizes the steps of a failure while preserving its symptom."""

import itertools
import re
from collections.abc import Callable, Iterator

from dshsim.explore.causes import compute_sizes_by_step_kind, get_step_kind
from dshsim.steps.trial import (
    ALL_CHECKS_STEP,
    OPTION_MARKUP,
    PASTED_CODE_SUFFIX,
    QUESTION_MARKUP,
    TrialFailure,
    TrialRunner,
)

StepSequence = tuple[str, ...]


_MINIMAL_REPLY_STEP = "the agent will say something"
_MINIMAL_APPROVAL_STEP = 'the agent will need approval to run "npm publish"'
_GLOBAL_SUBSTITUTIONS = (
    ("Bo", "Ann"),
    (QUESTION_MARKUP, ""),
    (OPTION_MARKUP, ""),
    ("in the new session", "in the old session"),
    ("the other session", "the old session"),
    ("hold 60000 tokens", "hold 800000 tokens"),
)
_SHRINK_TARGETS_BY_UNIT = {"seconds": (1, 6, 20, 61, 301, 601), "characters": (2100,)}
_AMOUNT_PATTERN = re.compile(r"([\d.]+) (seconds|characters)")
_WAIT_STEP_PATTERN = re.compile(r"([\d.]+) seconds pass")
_MAX_STEPS_FOR_PAIR_REMOVAL = 12


def shrink_failure(trial_runner: TrialRunner, failure: TrialFailure, is_timed_out: Callable[[], bool]) -> TrialFailure:
    """Return the simplest failure with the symptom of `failure`, using `trial_runner` until `is_timed_out()`."""
    attempted_sequences = {failure.steps}
    for iter_candidates in (
        _iter_kind_removals,
        _iter_slice_removals,
        _iter_simplifications,
        _iter_pair_removals,
        _iter_slice_removals,
        _iter_simplifications,
        _iter_slice_removals,
    ):
        candidate_index = 0
        while not is_timed_out() and (
            steps := next(itertools.islice(iter_candidates(failure.steps), candidate_index, None), None)
        ):
            replayed_failure = (
                None if steps in attempted_sequences else trial_runner.replay_steps(failure.matrix_entry, steps)
            )
            attempted_sequences.add(steps)
            if replayed_failure and replayed_failure.symptom == failure.symptom:
                failure, candidate_index = replayed_failure, 0
            else:
                candidate_index += 1
    return failure


def _iter_kind_removals(steps: StepSequence) -> Iterator[StepSequence]:
    """Yield `steps` without each step kind. The largest kind is first, because long waits make replays slow."""
    sizes_by_kind = compute_sizes_by_step_kind(steps[:-1])
    for removed_kind in sorted(sizes_by_kind, key=lambda step_kind: -sizes_by_kind[step_kind]):
        yield (*(step for step in steps[:-1] if get_step_kind(step) != removed_kind), steps[-1])


def _iter_slice_removals(steps: StepSequence) -> Iterator[StepSequence]:
    """Yield `steps` without each contiguous slice. The last step is kept, because a scenario needs a check."""
    *action_steps, check_step = steps
    for slice_length in sorted({len(action_steps) // 2, 4, 3, 2, 1} - {0}, reverse=True):
        for end_index in range(len(action_steps), slice_length - 1, -1 if slice_length < 3 else -2):
            yield (*action_steps[: end_index - slice_length], *action_steps[end_index:], check_step)


def _iter_pair_removals(steps: StepSequence) -> Iterator[StepSequence]:
    step_indexes = range(len(steps) - 1 if len(steps) <= _MAX_STEPS_FOR_PAIR_REMOVAL else 0)
    for index_pair in itertools.combinations(step_indexes, 2):
        yield tuple(step for step_index, step in enumerate(steps) if step_index not in index_pair)


def _iter_simplifications(steps: StepSequence) -> Iterator[StepSequence]:
    yield (*steps[:-1], ALL_CHECKS_STEP)
    for old_text, new_text in _GLOBAL_SUBSTITUTIONS:
        yield tuple(step.replace(old_text, new_text) for step in steps)
    wait_steps = [
        (step_index, float(match[1]))
        for step_index, step in enumerate(steps)
        if (match := _WAIT_STEP_PATTERN.fullmatch(step))
    ]
    for (first_index, first_seconds), (second_index, second_seconds) in itertools.pairwise(wait_steps):
        merged_step = f"{first_seconds + second_seconds:g} seconds pass"
        yield (*steps[:first_index], *steps[first_index + 1 : second_index], merged_step, *steps[second_index + 1 :])
    for step_index, step in enumerate(steps):
        for simplified_step in _iter_step_simplifications(step):
            yield (*steps[:step_index], simplified_step, *steps[step_index + 1 :])


def _iter_step_simplifications(step: str) -> Iterator[str]:
    if step.startswith("the agent will say "):
        yield _MINIMAL_REPLY_STEP
    if " seconds to say something with " in step:
        yield re.sub(r"take [\d.]+ seconds to ", "", step)
        yield re.sub("something with .*", '"The work is under way."', step)
    if " to run a script of " in step:
        yield _MINIMAL_APPROVAL_STEP
    if step.endswith(PASTED_CODE_SUFFIX):
        yield step.removesuffix(PASTED_CODE_SUFFIX)
    if step.startswith("Bo "):
        yield step.replace("Bo", "Ann")
    if amount_match := _AMOUNT_PATTERN.search(step):
        for smaller_amount in (
            target_amount
            for target_amount in _SHRINK_TARGETS_BY_UNIT[amount_match[2]]
            if target_amount < float(amount_match[1])
        ):
            yield step.replace(amount_match[0], f"{smaller_amount} {amount_match[2]}", 1)
