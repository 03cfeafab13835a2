"""The data model of `results.json`, the record of a run from which every report is generated.

Commands that run no cases import this module too, so pytest and the hosts are imported lazily.
"""

import codecs
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
lazy import pytest

from dshsim.errors import ExitStatus, NotApplicable, UpstreamBugError, UpstreamLimitError, UsageError
from dshsim.results.checksums import append_checksum
from dshsim.results.transcript import CaseTranscript
from dshsim.settings import MAX_SHARDS
from dshsim.simulation.outcome import ChainLink, Criterion
from dshsim.utils.text_files import read_bytes, replace_file
lazy from dshsim.host.registry import is_real_host

Verdict = Literal["passed", "half-passed", "failed", "known-failure", "not-applicable", "could-not-run"]
FailureVerdict = Literal["failed", "could-not-run"]
RunKind = Literal["simulated", "real-host", "mixed"]
FindingKind = Literal["defect", "misleading", "performance", "upstream-limit"]
RESULTS_FILE_NAME = "results.json"
TRACES_DIRECTORY = "traces"
REFERENCE_SUBJECTS_NAME = "the reference subjects"
FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20
SHARD_GAP_PREFIX = "This is only shard"


class FailureEvidence(msgspec.Struct, kw_only=True):
    step: str = ""
    chats: dict[str, list[str]] = {}
    timeline: list[str] = []
    notes: list[str] = []
    drift: list[str] = []
    """If the same scenario passes on another host, the differences in the host APIs that the plugin accessed."""
    repeat: str = ""
    trace_file: str = ""


class FailureSignature(msgspec.Struct, kw_only=True):
    """The step and the symptom of a failure, independent of the seed. Baseline entries are matched against it."""

    step: str
    """The text of the failing step. Empty if the failure occurred after the last step."""
    symptom: str
    violated_checks: list[str] | None = None
    """The invariants that are violated after the failure. They are evaluated only in a run with a baseline."""


class KnownFailure(msgspec.Struct, kw_only=True):
    """The baseline entry that applies to a case."""

    reason: str
    """Free text or a URL."""
    accepts: FailureVerdict
    differs: str = ""
    """How the failure differs from the one that the entry accepts. If not empty, the case keeps its own verdict."""


class CaseResult(msgspec.Struct, kw_only=True):
    id: str
    title: str
    feature: str = ""
    """The name of the scenario's feature."""
    requirements: list[str]
    role: str | None = None
    host: str
    host_version: str | None = None
    """The version of the real DSH that started for this case. None on a simulated host."""
    host_is_representative: bool = False
    """Whether the scenario's tags run it only on the first default host, which represents all hosts."""
    host_is_explicit: bool = False
    """Whether --host or --channel has inverted `host_is_representative` relative to a default run."""
    channel: str | None
    verdict: Verdict
    message: str
    finding: FindingKind | None = None
    measured: list[str] = []
    criteria: list[Criterion] = []
    chain: list[ChainLink] = []
    virtual_seconds: float
    wall_seconds: float
    trace_digest: str
    stand_ins: list[str] = []
    bad_input: bool = False
    """Whether the case could not run because its scenario or profile is invalid."""
    plugin_started: bool | None = None
    """Whether the plugin loaded, activated and connected. Null if the case does not determine this."""
    request_reached_agent: bool | None = None
    """Whether a turn received any request from a chat. Null if none was sent."""
    evidence: FailureEvidence | None = None
    story: CaseTranscript | None = None
    source: str | None = None
    """The file that defines a user's check, relative to the working directory of the run."""
    failure: FailureSignature | None = None
    known: KnownFailure | None = None
    """The matching baseline entry. Set on a known failure, and on a failure that differs from its entry."""

    @property
    def check(self) -> str:
        return extract_check_id(self.id, self.host, self.channel)

    @property
    def has_failed(self) -> bool:
        """Whether the case failed or could not run, and no baseline accepts that."""
        return self.verdict in ("failed", "could-not-run")

    @property
    def failure_verdict(self) -> FailureVerdict | None:
        """The verdict without a baseline, or None if it is not one that a baseline can accept."""
        if self.verdict == "known-failure" and self.known:
            return self.known.accepts
        return self.verdict if self.verdict in ("failed", "could-not-run") else None


class Revision(msgspec.Struct, kw_only=True):
    commit: str | None = None
    """The git commit. Null if git does not track the plugin, as with a tarball."""
    dirty: bool = False
    """Whether a tracked file of the plugin differs from the commit, or one of its code files is untracked."""
    digest: str
    """The digest of package.json, the entry files and the files that they import by relative paths."""
    companion_digests: dict[str, str] = {}
    """The digest of each companion plugin, by name."""


class CaseSelection(msgspec.Struct, kw_only=True):
    """The options that selected the cases of a run. All are empty in a default run."""

    keywords: str = ""
    hosts: list[str] = []
    channels: list[str] = []
    features: list[str] = []
    """The values of --features or, under pytest, the path arguments."""
    pytest_filters: list[str] = []

    @property
    def options(self) -> list[str]:
        values_by_option = {
            "-k": [self.keywords],
            "--host": self.hosts,
            "--channel": self.channels,
            "--features": self.features,
        }
        options = [
            f"{option_flag} {shlex.quote(value)}"
            for option_flag, option_values in values_by_option.items()
            for value in option_values
            if value
        ]
        return options + self.pytest_filters

    @property
    def has_all_scenarios(self) -> bool:
        return not (self.keywords or self.features or self.pytest_filters)


class SubjectInfo(msgspec.Struct, kw_only=True):
    name: str
    version: str
    entry: str
    defect: str | None
    untested_profile: bool = False
    hosts_out_of_range: list[str] = []
    """Claimed hosts that did not run, because the package's declared DSH range excludes them."""
    revision: Revision | None = None
    """Null for the reference subjects, which `dshsim_version` identifies."""


class StaleEntry(msgspec.Struct, kw_only=True):
    """A baseline entry that no longer matches the results. It fails the gate."""

    id: str
    """The id of the entry's case, which may no longer exist."""
    line: int
    why: str
    reason: str


class GateState(msgspec.Struct, kw_only=True):
    """The inputs of the gate other than the verdicts of the cases."""

    baseline: str | None = None
    baseline_ignored: str = ""
    """The reason why the baseline was ignored for this run, or an empty string."""
    stale: list[StaleEntry] = []
    gaps: list[str] = []
    """The reasons why the run is incomplete, such as a missing shard. Any gap prevents the gate from passing."""
    not_covered: int = 0
    """The number of baseline cases that the run did not include."""
    exit_status: int | None = None
    """The exit code, for other programs: 0 if the gate passes. It is recomputed whenever the file is written."""


class Shard(msgspec.Struct, kw_only=True):
    """The position of a shard in a sharded run."""

    index: int
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)]
    total: int
    """The number of cases in all shards."""
    plan: str
    """A digest of the ids of those cases, equal for all shards of one run."""


class _FormatHeader(msgspec.Struct):
    format: int


class Results(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    kind: RunKind = "simulated"
    """Whether no cases, all cases or some cases ran on real DSH. Chat clients are always simulated."""
    dshsim_version: str
    subject: SubjectInfo
    seed: int
    started_at: str | None = None
    """The start time in UTC, in ISO 8601 format. After a merge, the start time of the earliest run."""
    selections: list[CaseSelection] = []
    """The case selection of the run or, after a merge, each distinct selection."""
    complete: bool = False
    """False if the run was interrupted, or pytest itself failed."""
    shard: Shard | None = None
    gate: GateState = msgspec.field(default_factory=GateState)
    cases: list[CaseResult] = []
    checksum: str = ""
    """The checksum of the rest of the file. dshsim does not overwrite a file that no longer matches it."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the results from `path`, which is the file or its directory. Raise `UsageError` if that fails."""
        path = path / RESULTS_FILE_NAME if path.is_dir() else path
        try:
            path.stat()
            json_bytes = read_bytes(path, MAX_BYTES).removeprefix(codecs.BOM_UTF8)
            if (format_version := msgspec.json.decode(json_bytes, type=_FormatHeader).format) > FORMAT_VERSION:
                raise UsageError(
                    f"{path}: has format {format_version}, and this dshsim reads format {FORMAT_VERSION}."
                    " Upgrade dshsim."
                )
            return msgspec.json.decode(json_bytes, type=cls)
        except OSError as error:
            raise UsageError(f'{path}: {error.strerror}. Specify the --out directory of a "dshsim run".') from None
        except MemoryError:
            raise UsageError(f"{path}: too large for the available memory. Use a machine with more.") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f'{path}: not the results of a run: {error}. Write it again with "dshsim run".') from None

    @property
    def verdict_counts(self) -> Counter[Verdict]:
        return Counter(case.verdict for case in self.cases)

    @property
    def stand_ins(self) -> list[str]:
        return sorted({package_name for case in self.cases for package_name in case.stand_ins})

    @property
    def is_partial(self) -> bool:
        """Whether every merged run was filtered by options. False if no selection is recorded."""
        return bool(self.selections) and all(selection.options for selection in self.selections)

    @property
    def has_all_scenarios(self) -> bool:
        """Whether any merged run selected all scenarios. True if no selection is recorded."""
        return not self.selections or any(selection.has_all_scenarios for selection in self.selections)

    @property
    def non_shard_gaps(self) -> list[str]:
        """The gaps, except the one that marks the results as a single shard."""
        return [gap for gap in self.gate.gaps if not (self.shard and gap.startswith(SHARD_GAP_PREFIX))]

    @property
    def vacuous_reason(self) -> str:
        """The reason why the run shows no working behaviour, regardless of the baseline, or an empty string."""
        verdict_counts = self.verdict_counts
        if not verdict_counts["passed"] + verdict_counts["half-passed"]:
            return "nothing passed"
        # A bot that ignores every message passes the scenarios that expect no response.
        if verdict_counts["known-failure"] and {case.request_reached_agent for case in self.cases} - {None} == {False}:
            return "no request from a chat reached the agent"
        return ""

    @property
    def exit_status(self) -> ExitStatus:
        """The exit code of the gate, which is never SUCCESS for an incomplete run or a single shard."""
        return self.run_exit_status or (ExitStatus.INCOMPLETE if self.gate.gaps else ExitStatus.SUCCESS)

    @property
    def run_exit_status(self) -> ExitStatus:
        """Like `exit_status`, but a shard is evaluated on its own cases, all of which may be not applicable."""
        if any(case.bad_input for case in self.cases):
            return ExitStatus.USAGE_ERROR
        if self.gate.stale or self.verdict_counts["failed"]:
            return ExitStatus.FAILURE
        has_full_coverage = (self.shard.total if self.shard else not self.vacuous_reason) and not self.non_shard_gaps
        is_success = has_full_coverage and self.complete and not self.verdict_counts["could-not-run"]
        return ExitStatus.SUCCESS if is_success else ExitStatus.INCOMPLETE

    def write(self, directory: Path) -> None:
        """Write `results.json`, with its checksum, into `directory`."""
        self.gate.exit_status = int(self.exit_status)
        replace_file(
            directory / RESULTS_FILE_NAME, append_checksum(self._iter_json_chunks(), b',\n  "checksum": "%s"\n}\n')
        )

    def _iter_json_chunks(self) -> Iterator[bytes]:
        """Yield the JSON up to the end of `cases`, one case at a time. A single string would double peak memory."""
        yield _encode_indented_json(msgspec.structs.replace(self, cases=[], checksum="")).rpartition(b"[]")[0] + b"["
        for index, case in enumerate(self.cases):
            yield (b"," * bool(index) + b"\n" + _encode_indented_json(case)).replace(b"\n", b"\n    ")
        yield b"\n  ]"


def _encode_indented_json(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))


def extract_check_id(case_id: str, host: str, channel: str | None) -> str:
    """Return `case_id` without `host` and `channel`. The other parameters of a Python test are kept."""
    matrix_id = f"{host}-{channel}" if channel else host
    if case_id.endswith(f"[{matrix_id}]"):
        return case_id.removesuffix(f"[{matrix_id}]")
    return re.sub(rf"(?<=[\[-]){re.escape(matrix_id)}-|-{re.escape(matrix_id)}(?=]$)", "", case_id, count=1)


def compute_run_kind(cases: Iterable[CaseResult]) -> RunKind:
    real_host_flags = {is_real_host(case.host) for case in cases}
    return "mixed" if len(real_host_flags) > 1 else "real-host" if any(real_host_flags) else "simulated"


def compute_verdict(error: BaseException | None) -> Verdict:
    """Return the verdict of a case that raised `error`, which is None if it passed."""
    if error is None:
        return "passed"
    if isinstance(error, NotApplicable):
        return "not-applicable"
    return "failed" if isinstance(error, AssertionError | pytest.fail.Exception) else "could-not-run"


def classify_finding(error: BaseException | None, tags: Collection[str]) -> FindingKind | None:
    """Return the kind of finding for a case with `tags` that raised `error`, or None if there is no finding."""
    if isinstance(error, UpstreamLimitError | UpstreamBugError):
        return "upstream-limit"
    if compute_verdict(error) != "failed":
        return None
    return "misleading" if "misleading" in tags else "performance" if "performance" in tags else "defect"


def compute_exit_status(verdicts: Collection[Verdict]) -> ExitStatus:
    if "failed" in verdicts:
        return ExitStatus.FAILURE
    has_pass = "passed" in verdicts or "half-passed" in verdicts
    return ExitStatus.INCOMPLETE if "could-not-run" in verdicts or not has_pass else ExitStatus.SUCCESS
