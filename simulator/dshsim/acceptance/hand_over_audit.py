"""Evaluates the hand-overs on a real machine from the plugin's log and the session files."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import msgspec

from dshsim.acceptance.json_text import parse_object
from dshsim.acceptance.ledger import LedgerEntry
from dshsim.acceptance.ledger.writer import generate_entry_path, write_entries
from dshsim.acceptance.log_file import read_log
from dshsim.acceptance.plugin_info import PluginInfo, PluginQuery, find_plugin, list_hand_over_log_files, resolve_plugin
from dshsim.acceptance.session import AcceptanceSession, read_attachments
from dshsim.acceptance.session_logs import SessionLogIndex
from dshsim.acceptance.terminal import print_lines
from dshsim.errors import ExitStatus, UsageError
from dshsim.roles.hand_over.evaluation.diagnosis import diagnose_missing_card
from dshsim.roles.hand_over.evaluation.log_evaluator import evaluate_card, find_unverified_combinations
from dshsim.roles.hand_over.evaluation.log_parser import LoggedCard, LogLine, format_iso_time, parse_cards
from dshsim.roles.hand_over.evaluation.records import HandOverEvaluation
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.simulation.outcome import Criterion
from dshsim.utils.text import sanitize_text
from dshsim.utils.text_files import read_text

_MAX_EVIDENCE_LINES = 12
_MAX_QUOTE_LENGTH = 600


@dataclass(frozen=True)
class EvaluatedHandOver:
    card: LoggedCard
    evaluation: HandOverEvaluation

    @property
    def iso_timestamp(self) -> str:
        return format_iso_time((self.card.start_line or self.card.messages[0].line).timestamp_ms)

    def build_entry(self, session: AcceptanceSession, notes: str | None) -> LedgerEntry:
        evaluation_fields = msgspec.to_builtins(self.evaluation)
        return session.build_entry(check="hand-over", time=self.iso_timestamp, notes=notes, **evaluation_fields)


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """The inputs of `dshsim accept judge`."""

    dsh_home: Path | None
    log_path: Path | None
    config_path: Path | None
    """The plugin's config. If this or `log_path` is None, the profile's file name in `dsh_home` is used."""
    session_paths: Sequence[Path]
    zone: tzinfo | None
    since_ms: float
    max_count: int
    diagnoses_missing_card: bool
    """Whether to diagnose a missing card even if the log has earlier cards."""


def resolve_dsh_home(dsh_home: Path | None, log_path: Path | None) -> Path | None:
    """Return `dsh_home`, which must exist. Without it and `log_path`, default to `$DSH_HOME` or `~/.dsh`."""
    if not dsh_home and not log_path:
        dsh_home = Path(os.environ.get("DSH_HOME") or Path.home() / ".dsh")
    if dsh_home and not dsh_home.is_dir():
        raise UsageError(f"{dsh_home}: there is no such directory. Give DSH's home with --home, or the log with --log.")
    return dsh_home


def resolve_hand_over_plugin(
    query: PluginQuery, log_path: Path | None, dsh_home: Path | None
) -> tuple[PluginInfo, HandOverSection]:
    """Return the plugin and its `[hand_over]` section. Without a profile, the log's name may select a built-in one."""
    plugin = resolve_plugin(query, None)
    if section := plugin.profile.get_section(HandOverSection):
        return plugin, section
    log_names_by_profile = list_hand_over_log_files()
    existing_log_names = (
        [log_path.name]
        if log_path
        else [name for name in log_names_by_profile.values() if _find_existing_path(dsh_home, name)]
    )
    profile_names = [name for name, log_name in log_names_by_profile.items() if log_name in existing_log_names]
    if len(profile_names) == 1 and not (query.path or query.profile):
        # With the package's name, --plugin-version also selects that version's built-in profile.
        package_name = query.name or find_plugin(None, profile_names[0], None, None).name
        plugin = find_plugin(None, profile_names[0], package_name, query.version)
    if not (section := plugin.profile.get_section(HandOverSection)):
        raise UsageError(
            "accept judge needs a profile with [hand_over], which defines the plugin's log messages."
            " Specify the plugin's directory, or --profile with a file or one of:"
            f" {', '.join(log_names_by_profile)}."
        )
    return plugin, section


def _find_existing_path(dsh_home: Path | None, name: str) -> Path | None:
    return dsh_home / name if dsh_home and (dsh_home / name).exists() else None


def audit_hand_overs(request: AuditRequest, profile: HandOverSection) -> list[EvaluatedHandOver]:
    """Evaluate the logged hand-overs that `request` selects, print the evaluations, and return them."""
    dsh_home = request.dsh_home
    log_path = request.log_path or _find_existing_path(dsh_home, profile.log_file)
    # A missing log is not an error: the plugin has logged nothing, which the diagnosis reports.
    log_lines = read_log(log_path, profile.log, request.zone) if log_path else []
    session_index = SessionLogIndex(
        [*request.session_paths, *([dsh_home / "sessions"] if dsh_home and (dsh_home / "sessions").is_dir() else [])]
    )
    cards = [
        card for card in parse_cards(log_lines, profile.log) if card.messages[-1].line.timestamp_ms >= request.since_ms
    ]
    started_cards = [card for card in cards if card.start_line]
    hand_overs = [_evaluate_logged_card(card, session_index, profile) for card in started_cards[-request.max_count :]]

    log_summary = f"{log_path}: {len(cards)} card(s) and {len(started_cards)} hand-over(s)"
    print_lines(log_summary if log_path else f"{dsh_home} has no {profile.log_file}", "")
    if hand_overs:
        _print_evaluations(hand_overs, cards)
    elif cards:
        print_lines("The last card was rejected, or is still open:", f"      {cards[-1].messages[0].line}")
    if omitted_count := len(started_cards) - len(hand_overs):
        print_lines(f"Not judged: {omitted_count} earlier hand-over(s). Choose with --last or --since.")
    if request.diagnoses_missing_card or not cards:
        config_path = request.config_path or _find_existing_path(dsh_home, profile.config_file)
        _print_missing_card_diagnosis(
            log_lines if log_lines and log_lines[-1].timestamp_ms >= request.since_ms else [],
            session_index,
            profile,
            config_path,
        )
    _print_unverified_combinations(hand_overs)
    for warning in session_index.warnings:
        print_lines(f"Note: {warning}")
    return hand_overs


def compute_audit_exit_status(hand_overs: Sequence[EvaluatedHandOver]) -> ExitStatus:
    verdicts = {hand_over.evaluation.verdict for hand_over in hand_overs}
    if "failed" in verdicts:
        return ExitStatus.FAILURE
    return ExitStatus.INCOMPLETE if not hand_overs or "unverified" in verdicts else ExitStatus.SUCCESS


def record_evaluations(
    session: AcceptanceSession,
    hand_overs: Sequence[EvaluatedHandOver],
    notes: str | None,
    attachment_paths: Sequence[Path],
) -> None:
    """Write a ledger entry for each of `hand_overs`, unless the ledger has an equal one."""
    attachments = read_attachments(attachment_paths)
    entries_by_timestamp = {entry.timestamp: entry for entry in session.ledger.entries if entry.check == "hand-over"}
    for entry in [hand_over.build_entry(session, notes) for hand_over in hand_overs]:
        existing_entry = entries_by_timestamp.get(entry.timestamp)
        if existing_entry and not attachments and msgspec.structs.replace(existing_entry, attachments=[]) == entry:
            print_lines(f"In the ledger already: the hand-over of {entry.display_time}")
        else:
            write_entries(path := generate_entry_path(session.ledger.directory, entry), [entry], attachments)
            print_lines(f"Saved: {path}")


def _evaluate_logged_card(
    card: LoggedCard, session_index: SessionLogIndex, hand_over_profile: HandOverSection
) -> EvaluatedHandOver:
    evaluation = evaluate_card(
        card, session_index.read_session_events(card.old_session, card.new_session), hand_over_profile
    )
    criteria = [
        Criterion(
            criterion.name, criterion.status, _sanitize_quote(criterion.reason), _truncate_evidence(criterion.evidence)
        )
        for criterion in evaluation.criteria
    ]
    return EvaluatedHandOver(
        card, msgspec.structs.replace(evaluation, reason=_sanitize_quote(evaluation.reason), criteria=criteria)
    )


def _print_evaluations(hand_overs: Sequence[EvaluatedHandOver], cards: Sequence[LoggedCard]) -> None:
    """Print `hand_overs`. `cards` contains every offered card, including those that led to no hand-over."""
    first_cards_by_session = {card.old_session: card for card in reversed(cards) if card.old_session}
    for hand_over in hand_overs:
        card, evaluation = hand_over.card, hand_over.evaluation
        print_lines(
            f"Hand-over at {hand_over.iso_timestamp},"
            f" from {card.old_session or '?'} to {card.new_session or 'no session'}",
            f"  {evaluation.verdict}: {evaluation.reason}",
            f"  round {evaluation.round or 'unknown'},"
            f" with the old session {evaluation.click or 'in an unknown state'}",
        )
        for criterion in evaluation.criteria:
            print_lines(f"  {criterion.name:<9} {criterion.status:<14} {criterion.reason}")
            for line in criterion.evidence:
                print_lines(f"      {line}")
        if (next_card := first_cards_by_session.get(card.new_session)) and (
            completion_message := card.find_message("handed_over")
        ):
            offer_line = next_card.messages[0].line
            delay_seconds = (offer_line.timestamp_ms - completion_message.line.timestamp_ms) / 1000
            print_lines(
                f"  The new session was itself armed {delay_seconds:.0f} s later:",
                f"      {_sanitize_quote(str(offer_line))}",
            )
        print_lines("")
    verdict_counts = Counter(hand_over.evaluation.verdict for hand_over in hand_overs)
    print_lines(
        f"Judged {len(hand_overs)}: "
        + ", ".join(f"{hand_over_count} {verdict}" for verdict, hand_over_count in verdict_counts.items())
    )


def _print_unverified_combinations(hand_overs: Sequence[EvaluatedHandOver]) -> None:
    combinations = find_unverified_combinations(hand_over.evaluation for hand_over in hand_overs)
    print_lines(
        "Still unverified: "
        + (
            "; ".join(f"round {round_name}, {old_session_state}" for round_name, old_session_state in combinations)
            or "nothing"
        )
    )


def _print_missing_card_diagnosis(
    lines: Sequence[LogLine],
    session_index: SessionLogIndex,
    hand_over_profile: HandOverSection,
    config_path: Path | None,
) -> None:
    """Print why no card had been offered at the time of the last of `lines`."""
    settings = parse_object(read_text(config_path), config_path) if config_path else {}
    enabled_setting, cooldown_setting = (
        settings.get(hand_over_profile.settings.enabled),
        settings.get(hand_over_profile.settings.cooldown_minutes),
    )
    completion_timestamps = [
        message.line.timestamp_ms
        for card in parse_cards(lines, hand_over_profile.log)
        if (message := card.find_message("handed_over"))
    ]
    cause = diagnose_missing_card(
        lines,
        events := session_index.read_latest_session_events(),
        hand_over_profile,
        is_enabled=enabled_setting if isinstance(enabled_setting, bool) else None,
        cooldown_minutes=cooldown_setting
        if isinstance(cooldown_setting, int | float)
        else hand_over_profile.cooldown_minutes,
        handed_over_ms=max(completion_timestamps, default=None),
        now_ms=lines[-1].timestamp_ms if lines else 0,
    )
    print_lines(f"Why no card came: {_sanitize_quote(cause)}.")
    if lines and not events:
        print_lines(
            "Not checked: whether the model has been identified since. Specify the session file with --session."
        )
    if enabled_setting is None:
        hint = f"{config_path} does not have it" if config_path else "specify the config with --config"
        print_lines(f"The setting {hand_over_profile.settings.enabled} was not checked: {hint}.")
    elif enabled_setting:
        print_lines(
            f"The setting was read from {config_path}."
            f" GET {hand_over_profile.routes.state} returns its effective value."
        )


def _truncate_evidence(evidence_lines: Sequence[str]) -> list[str]:
    if (omitted_count := len(evidence_lines) - _MAX_EVIDENCE_LINES) > 0:
        evidence_lines = [
            *evidence_lines[: _MAX_EVIDENCE_LINES // 2],
            f"… {omitted_count} more lines …",
            *evidence_lines[-_MAX_EVIDENCE_LINES // 2 :],
        ]
    return list(map(_sanitize_quote, evidence_lines))


def _sanitize_quote(text: str) -> str:
    return sanitize_text(text, max_length=_MAX_QUOTE_LENGTH)
