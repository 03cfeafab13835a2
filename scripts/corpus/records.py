"""Reads and writes `recorded/NAME.json`: each job's latest verdicts, from which the docs page is generated."""

import json
from pathlib import Path

from dshsim.results.model import Verdict
from dshsim.utils.text_files import replace_file
from scripts.corpus.jobs import CaseKey, Job
from scripts.corpus.outcomes import Outcome, Verdicts

_SIMULATED_KEY = "simulated"
type _Record = dict[str, dict[str, Verdict]]
"""Verdicts by host kind (`simulated` or `real:VERSION`), and then by "CHECK SHAPE [CHANNEL]"."""


def read_record(corpus_directory: Path, job: Job) -> Outcome | None:
    """Return the outcome of `job` that is recorded in `corpus_directory`, or None."""
    if not (record := _read_records(corpus_directory, job.plugin_name).get(job.name)):
        return None
    verdicts_by_host = {host: _decode_verdicts(host_verdicts) for host, host_verdicts in record.items()}
    return Outcome(verdicts_by_host.pop(_SIMULATED_KEY), verdicts_by_host)


def write_record(corpus_directory: Path, job: Job, outcome: Outcome, job_names: set[str]) -> None:
    """Record `outcome` for `job` in `corpus_directory`, and delete the records of jobs not in `job_names`.

    Earlier verdicts of real hosts are retained if the simulated verdicts are unchanged.
    """
    previous_outcome = read_record(corpus_directory, job)
    real_verdicts = (
        previous_outcome.real if previous_outcome and previous_outcome.simulated == outcome.simulated else {}
    ) | outcome.real
    records_by_job = {
        job_name: record
        for job_name, record in _read_records(corpus_directory, job.plugin_name).items()
        if job_name in job_names
    }
    records_by_job[job.name] = {
        host: _encode_verdicts(host_verdicts)
        for host, host_verdicts in {_SIMULATED_KEY: outcome.simulated, **real_verdicts}.items()
    }
    record_path = _get_record_path(corpus_directory, job.plugin_name)
    record_path.parent.mkdir(exist_ok=True)
    replace_file(
        record_path, (json.dumps(records_by_job, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()
    )


def _get_record_path(corpus_directory: Path, plugin_name: str) -> Path:
    return corpus_directory / "recorded" / f"{plugin_name}.json"


def _read_records(corpus_directory: Path, plugin_name: str) -> dict[str, _Record]:
    record_path = _get_record_path(corpus_directory, plugin_name)
    return json.loads(record_path.read_bytes()) if record_path.exists() else {}


def _encode_verdicts(verdicts: Verdicts) -> dict[str, Verdict]:
    return {" ".join(filter(None, case_key)): verdict for case_key, verdict in verdicts.items()}


def _decode_verdicts(encoded_verdicts: dict[str, Verdict]) -> Verdicts:
    verdicts = {}
    for encoded_key, verdict in encoded_verdicts.items():
        check_id, shape, *optional_fields = encoded_key.split()
        verdicts[CaseKey(check_id, shape, next(iter(optional_fields), None))] = verdict
    return verdicts
