"""Merges the results of shards, or of separate runs of one plugin, into one `Results`."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec

from dshsim.errors import UsageError
from dshsim.results.model import GateState, Results, Shard, compute_run_kind


def merge_results(results_by_path: Mapping[Path, Results]) -> Results:
    """Return the merged results of `results_by_path`, with the gate not yet evaluated.

    Raise `UsageError` if the plugins, revisions or seeds differ, or if a case occurs twice.
    """
    first_results, *_ = results_by_path.values()
    paths_by_case_id: dict[str, Path] = {}
    first_values: dict[str, tuple[Path, object]] = {}
    for path, run_results in results_by_path.items():
        for label, value in _get_run_identity(run_results).items():
            first_path, first_value = first_values.setdefault(label, (path, value))
            if value != first_value:
                raise UsageError(
                    f"{path}: its {label} is {value}, but that of {first_path} is {first_value}."
                    " Merge only results of one plugin, revision and seed."
                )
        for case in run_results.cases:
            if (earlier_path := paths_by_case_id.setdefault(case.id, path)) != path:
                raise UsageError(f"{path}: {case.id} is in {earlier_path} too. Specify each shard or run once.")
    cases = sorted(
        (case for run_results in results_by_path.values() for case in run_results.cases), key=lambda case: case.id
    )
    selections = [selection for run_results in results_by_path.values() for selection in run_results.selections]
    revisions = [
        run_results.subject.revision for run_results in results_by_path.values() if run_results.subject.revision
    ]
    revision = max(revisions, key=lambda revision: (revision.dirty, bool(revision.commit)), default=None)
    if revision:
        companion_digests = {
            companion_name: digest
            for run_revision in revisions
            for companion_name, digest in run_revision.companion_digests.items()
        }
        revision = msgspec.structs.replace(revision, companion_digests=companion_digests)
    return msgspec.structs.replace(
        first_results,
        subject=msgspec.structs.replace(first_results.subject, revision=revision),
        started_at=min(
            filter(None, (run_results.started_at for run_results in results_by_path.values())), default=None
        ),
        selections=[selection for index, selection in enumerate(selections) if selection not in selections[:index]],
        kind=compute_run_kind(cases),
        complete=all(run_results.complete for run_results in results_by_path.values()),
        shard=None,
        gate=GateState(gaps=_find_gaps(results_by_path)),
        cases=cases,
    )


def _get_run_identity(results: Results) -> dict[str, object]:
    subject, revision = results.subject, results.subject.revision
    values_by_label: dict[str, object] = {
        "plugin": subject.name,
        "plugin's version": subject.version or "none",
        "defect": subject.defect or "none",
        "version of dshsim": results.dshsim_version,
        "seed": results.seed,
    }
    # A tarball, or a checkout on a machine without git, has no commit to compare.
    values_by_label |= {"plugin's commit": revision.commit} if revision and revision.commit else {}
    # Separate runs may load different companions.
    companion_digests = revision.companion_digests if revision else {}
    values_by_label |= {
        f"digest of the companion {companion_name}": digest for companion_name, digest in companion_digests.items()
    }
    return values_by_label | {"plugin's digest": revision.digest if revision else "not recorded"}


def _find_gaps(results_by_path: Mapping[Path, Results]) -> list[str]:
    gaps = [gap for run_results in results_by_path.values() for gap in run_results.non_shard_gaps]
    shards_by_plan: dict[tuple[str, int], list[tuple[Shard, Results]]] = defaultdict(list)
    for run_results in results_by_path.values():
        if run_results.shard:
            shards_by_plan[run_results.shard.plan, run_results.shard.count].append((run_results.shard, run_results))
    for (_, shard_count), shards in shards_by_plan.items():
        total_case_count, present_indices = shards[0][0].total, {shard.index for shard, _ in shards}
        case_count = sum(len(run_results.cases) for _, run_results in shards)
        if missing_shards := [
            f"{index}/{shard_count}" for index in range(1, shard_count + 1) if index not in present_indices
        ]:
            hint = " The shards may have been run with different options or features." * (len(shards_by_plan) > 1)
            gaps.append(f"Missing from a run of {total_case_count} cases: shard {', '.join(missing_shards)}.{hint}")
        elif case_count != total_case_count:
            gaps.append(f"The {shard_count} shards hold {case_count} of their {total_case_count} cases.")
    return gaps
