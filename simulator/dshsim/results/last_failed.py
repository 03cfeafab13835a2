"""The ids of the cases that failed when they last ran, which `--last-failed` selects.

results.json cannot provide them, because a filtered or stopped run omits the failures that it did not reach.
"""

import contextlib
from pathlib import Path

import msgspec

from dshsim.results.model import Results
from dshsim.utils.text_files import replace_file

FILE_NAME = ".dshsim-last-failed.json"


class _LastFailed(msgspec.Struct):
    subject: str
    ids: set[str]


def read_failed_ids(directory: Path, subject_name: str) -> set[str]:
    """Return the failed ids of `subject_name` in the output `directory`. The set is empty if no file is readable."""
    with contextlib.suppress(OSError, ValueError):
        last_failed = msgspec.json.decode((directory / FILE_NAME).read_bytes(), type=_LastFailed)
        if last_failed.subject == subject_name:
            return last_failed.ids
    return set()


def update_failed_ids(directory: Path, results: Results) -> None:
    """Store the failures of `results` in `directory`, with the earlier failures of the cases that did not run."""
    failed_ids = read_failed_ids(directory, results.subject.name) - {case.id for case in results.cases}
    failed_ids |= {case.id for case in results.cases if case.has_failed}
    if failed_ids:
        last_failed = _LastFailed(results.subject.name, failed_ids)
        replace_file(directory / FILE_NAME, [msgspec.json.encode(last_failed, order="deterministic")])
    else:
        (directory / FILE_NAME).unlink(missing_ok=True)
