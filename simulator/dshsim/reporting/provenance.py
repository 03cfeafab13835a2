"""Formats the provenance of a run: the subject, its revision, the start time and the case selection."""

from dshsim.results.model import CaseSelection, Results, Revision, SubjectInfo
from dshsim.utils.text import sanitize_line

DEFAULT_SELECTION = "all built-in scenarios"
_MAX_TEXT_LENGTH = 1000


def format_subject(subject: SubjectInfo) -> str:
    defect_suffix = f" with the defect {subject.defect}" if subject.defect else ""
    return sanitize_line(f"{subject.name} {subject.version}".strip() + defect_suffix, _MAX_TEXT_LENGTH)


def format_revision(revision: Revision) -> str:
    commit_prefix = f"commit {revision.commit[:12]}{' (dirty)' * revision.dirty}, " if revision.commit else ""
    companions_suffix = "".join(
        f", with {companion_name} {digest}" for companion_name, digest in revision.companion_digests.items()
    )
    return f"{commit_prefix}digest {revision.digest}{companions_suffix}"


def format_selection(selection: CaseSelection) -> str:
    return " ".join(selection.options) or DEFAULT_SELECTION


def list_provenance(results: Results) -> dict[str, str]:
    """Return the provenance texts of `results` by label. The mapping is empty for results of 0.5.0 and earlier."""
    revision, shard = results.subject.revision, results.shard
    selections_text = " + ".join(map(format_selection, results.selections))
    texts_by_label = {
        "Revision": format_revision(revision) if revision else "",
        "Started": results.started_at or "",
        "Selection": selections_text + (f", shard {shard.index}/{shard.count}" if shard and selections_text else ""),
    }
    return {label: sanitize_line(text, _MAX_TEXT_LENGTH) for label, text in texts_by_label.items() if text}
