"""The schema of `tests/corpus/NAME.toml`, which `tests/corpus/README.md` documents."""

import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from _pytest.mark.expression import Expression

from dshsim.channels import CHANNELS
from dshsim.errors import UsageError, create_unknown_name_error
from dshsim.host.shapes import SHAPES
from dshsim.utils.text_files import read_toml

REPOSITORY_ROOT = Path(__file__).parents[2]
CORPUS_DIRECTORY = REPOSITORY_ROOT / "tests" / "corpus"

type NonEmptyText = Annotated[str, msgspec.Meta(min_length=1)]
type CommitHash = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}$")]
type CasePattern = Annotated[str, msgspec.Meta(pattern=r"^[^\[\]]+(\[[^\[\]]+\])?$")]
type CasePatterns = Annotated[list[CasePattern], msgspec.Meta(min_length=1)]


class Cause(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A plugin bug that explains expected failures. `message` is a regex for their failure messages."""

    symptom: NonEmptyText
    source: NonEmptyText
    message: NonEmptyText
    verdict: Literal["failed", "half-passed", "could-not-run"] = "failed"


class Entry(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The fields that runs and pairs share."""

    hosts: Annotated[list[str], msgspec.Meta(min_length=1)]
    channels: list[str] = []
    features: list[str] = []
    entry: str | None = None

    def __post_init__(self) -> None:
        for name_kind, listed_names, known_names in (
            ("shape", self.hosts, [*SHAPES]),
            ("channel", self.channels, [*CHANNELS]),
        ):
            if unknown_names := {*listed_names} - {*known_names}:
                raise ValueError(str(create_unknown_name_error(name_kind, min(unknown_names), known_names)))


class Run(Entry, kw_only=True):
    """An entry that runs one revision, with the expected verdict counts and the expected failures by cause."""

    revision: str
    select: str = ""
    passed: int
    not_applicable: int = 0
    failures: dict[str, CasePatterns] = {}


class Pair(Entry, kw_only=True):
    """An entry whose `cases` must fail on the `buggy` revision and pass on the `fixed` revision."""

    bug: NonEmptyText
    buggy: str
    fixed: str
    cases: CasePatterns
    message: NonEmptyText
    verdict: Literal["failed", "half-passed"] = "failed"
    unfixed: list[CasePattern] = []


class Plugin(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The contents of one corpus file."""

    repository: Annotated[str, msgspec.Meta(pattern=r"^https://")]
    packages: Annotated[list[str], msgspec.Meta(min_length=1)]
    notes: str = ""
    revisions: dict[str, CommitHash]
    causes: dict[str, Cause] = {}
    runs: dict[str, Run] = {}
    pairs: dict[str, Pair] = {}

    def __post_init__(self) -> None:
        used_revisions = {run.revision for run in self.runs.values()}
        used_revisions |= {revision for pair in self.pairs.values() for revision in (pair.buggy, pair.fixed)}
        cause_names = {cause_name for run in self.runs.values() for cause_name in run.failures}
        for table_name, used_names, definitions in (
            ("revisions", used_revisions, self.revisions),
            ("causes", cause_names, self.causes),
        ):
            if undefined_names := used_names - definitions.keys():
                raise ValueError(f"{min(undefined_names)!r} is not defined in [{table_name}]")
            if unused_names := definitions.keys() - used_names:
                raise ValueError(f"no entry uses {min(unused_names)!r} of [{table_name}]")
        if duplicate_names := self.runs.keys() & self.pairs.keys():
            raise ValueError(f"{min(duplicate_names)!r} names both a run and a pair")
        message_sections: list[tuple[str, Cause | Pair]] = [*self.causes.items(), *self.pairs.items()]
        for section_name, section in message_sections:
            try:
                re.compile(section.message)
            except re.PatternError as error:
                raise ValueError(f"the message of {section_name!r} is not a regular expression: {error}") from None
        for section_name, run in self.runs.items():
            try:
                Expression.compile(run.select)
            except SyntaxError as error:
                raise ValueError(f"the select of {section_name!r} is not a -k expression: {error.msg}") from None


def read_corpus(directory: Path = CORPUS_DIRECTORY) -> dict[str, Plugin]:
    """Return the plugins in `directory`, keyed by file stem, which is also the NAME in a checkout's NAME@VERSION."""
    if not (toml_paths := sorted(directory.glob("*.toml"))):
        raise UsageError(f"{directory}: no *.toml file found. --corpus takes a directory such as tests/corpus.")
    return {path.stem: _read_plugin(path) for path in toml_paths}


def _read_plugin(path: Path) -> Plugin:
    try:
        return msgspec.convert(read_toml(path), Plugin)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. See tests/corpus/README.md.") from None
