"""`dshsim accept`: records and summarizes manual acceptance. An action's modules are imported on first use."""

import argparse
import contextlib
import functools
from datetime import tzinfo

from dshsim.acceptance.terminal import print_lines, prompt_input
from dshsim.errors import ExitStatus, UsageError, create_unknown_name_error
from dshsim.utils.interrupts import get_interrupt_status
from dshsim.utils.redaction import redact_text
lazy from dshsim.acceptance import hand_over_audit
lazy from dshsim.acceptance.config_editor import ConfigEditor, restore_on_exit
lazy from dshsim.acceptance.ledger import ACCEPTANCE_CHECKS, read_ledger, summarize_ledger
lazy from dshsim.acceptance.plugin_info import PluginQuery, resolve_plugin
lazy from dshsim.acceptance.session import (
    AcceptanceSession,
    SessionOptions,
    create_session,
    open_ledger,
    record_verdict,
)
lazy from dshsim.acceptance.status import compute_acceptance_exit_status, list_relevant_cells, print_ledger_summary
lazy from dshsim.acceptance.wizard import detect_system_language, load_wizard_messages, run_wizard
lazy from dshsim.channels import CHANNELS
lazy from dshsim.utils.time_parsing import parse_time, parse_time_zone

_VERDICT_ONLY_OPTIONS = "reply_method", "time", "notes", "attach", "automated_host"
_DEFAULT_HAND_OVER_COUNT, _MAX_HAND_OVER_COUNT = 20, 1000


def main(options: argparse.Namespace) -> int:
    match options.action:
        case "channels":
            return _run_channels(options)
        case "status":
            return _run_status(options)
        case "judge":
            return _run_judge(options)
        case "config":
            _run_config(options)
        case "restore":
            _restore_config(ConfigEditor(options.file))
    return ExitStatus.SUCCESS


def _run_channels(options: argparse.Namespace) -> int:
    if unknown_channel := next((name for name in options.channel if name not in CHANNELS), None):
        raise create_unknown_name_error("channel", unknown_channel, CHANNELS)
    ledger, query = open_ledger(options.ledger), _build_plugin_query(options)
    plugin = resolve_plugin(query, ledger)
    if options.verdict:
        _record_verdict(options, create_session(_build_session_options(options), ledger, plugin))
        return ExitStatus.SUCCESS
    if unused_option := next((name for name in _VERDICT_ONLY_OPTIONS if getattr(options, name)), None):
        raise UsageError(
            f"--{unused_option.replace('_', '-')} applies only to an entry recorded from options. Add --verdict."
        )
    language = options.lang or detect_system_language()
    try:
        return run_wizard(
            ledger,
            plugin,
            query,
            _build_session_options(options),
            channels=options.channel,
            checks=options.check or (),
            language=language,
            repeats_recorded_checks=options.again,
        )
    except (EOFError, KeyboardInterrupt) as error:
        print_lines("", load_wizard_messages(language)["stopped"])
        return ExitStatus.INCOMPLETE if isinstance(error, EOFError) else get_interrupt_status()


def _record_verdict(options: argparse.Namespace, session: AcceptanceSession) -> None:
    if bool(options.channel) == bool(options.automated_host):
        raise UsageError("--verdict needs either --channel or --automated-host.")
    if options.verdict != "passed" and not options.check:
        raise UsageError(f"--verdict {options.verdict} needs --check: {', '.join(ACCEPTANCE_CHECKS)}.")
    entry_fields = {
        name: getattr(options, name) for name in ("verdict", "reply_method", "time", "notes", "automated_host")
    }
    path, entries = record_verdict(session, options.channel, options.check or (), options.attach, **entry_fields)
    print_lines(*(f"{entry.channel or entry.automated_host}, {entry.check}: {entry.verdict}" for entry in entries))
    print_lines(f"Saved: {path}")


def _run_status(options: argparse.Namespace) -> ExitStatus:
    ledger = read_ledger(options.ledger)
    plugin = resolve_plugin(_build_plugin_query(options), ledger)
    if plugin.name and ledger.plugin not in (None, plugin.name):
        raise UsageError(
            f"{options.ledger}: the ledger is about {ledger.plugin}, not {plugin.name}. Give another --ledger."
        )
    summary = summarize_ledger(ledger, plugin.version, options.dsh_version)
    print_ledger_summary(summary, plugin)
    return compute_acceptance_exit_status(list_relevant_cells(summary, plugin))


def _run_judge(options: argparse.Namespace) -> ExitStatus:
    if options.last is not None and not 0 < options.last <= _MAX_HAND_OVER_COUNT:
        raise UsageError(f"--last is {options.last}. Give a number from 1 to {_MAX_HAND_OVER_COUNT}.")
    if not options.record and (options.notes or options.attach):
        raise UsageError("--notes and --attach are for the ledger. Add --record.")
    dsh_home = hand_over_audit.resolve_dsh_home(options.home, options.log)
    plugin, hand_over_section = hand_over_audit.resolve_hand_over_plugin(
        _build_plugin_query(options), options.log, dsh_home
    )
    session = (
        create_session(_build_session_options(options), open_ledger(options.ledger), plugin) if options.record else None
    )
    request = hand_over_audit.AuditRequest(
        dsh_home=dsh_home,
        log_path=options.log,
        config_path=options.config,
        session_paths=options.session,
        zone=_parse_zone(options),
        since_ms=_parse_since_ms(options),
        max_count=options.last or _DEFAULT_HAND_OVER_COUNT,
        diagnoses_missing_card=options.no_card,
    )
    hand_overs = hand_over_audit.audit_hand_overs(request, hand_over_section)
    if session and hand_overs:
        if len(hand_overs) > 1 and not (options.since or options.last):
            raise UsageError("nothing was recorded: the log may include other plugin versions. Add --since or --last.")
        hand_over_audit.record_evaluations(session, hand_overs, options.notes, options.attach)
    return hand_over_audit.compute_audit_exit_status(hand_overs)


def _run_config(options: argparse.Namespace) -> None:
    editor = ConfigEditor(options.file)
    if options.keep:
        _apply_config_changes(editor, options.set)
        print_lines("The config stays changed until you run `dshsim accept restore` on it.")
    else:
        with restore_on_exit(functools.partial(_restore_config, editor)), contextlib.suppress(EOFError):
            _apply_config_changes(editor, options.set)
            prompt_input("Have the plugin read it again, and run your test. Then press Enter to restore it:")


def _apply_config_changes(editor: ConfigEditor, assignments: list[str]) -> None:
    key_value_pairs = [
        (key.strip(), value.strip())
        for key, separator, value in (assignment.partition("=") for assignment in assignments)
        if separator
    ]
    if len(key_value_pairs) < len(assignments) or not all(key for key, _ in key_value_pairs):
        raise UsageError("--set takes KEY=VALUE, as in --set autoContinueEnabled=true.")
    existing_backup = editor.backup
    changes = editor.apply_settings(key_value_pairs)
    if backup := editor.backup:
        backup_label = "It was changed already, and its backup is" if existing_backup else "Backed up to"
        print_lines(f"{backup_label} {editor.path.with_name(backup.name)} (sha256 {backup.sha256})")
    for change in changes:
        key, old_value, new_value = change.key, change.old, change.new
        # `redact_text` detects a credential by the key that precedes it.
        old_value_note = (
            f"was {redact_text(f'{key}: {old_value}').removeprefix(f'{key}: ')}"
            if old_value
            else "a new key: check its spelling"
        )
        print_lines(f"  {key}: {new_value} ({old_value_note})")


def _restore_config(editor: ConfigEditor) -> None:
    if not (restore_result := editor.restore_config()):
        print_lines(f"{editor.path}: nothing to restore, because dshsim has no pending change to it.")
        return
    if restore_result.is_identical_to_backup:
        print_lines(
            f"Restored {editor.path} byte for byte (sha256 {restore_result.backup.sha256})."
            " Have the plugin read it again."
        )
    else:
        print_lines(
            f"Restored {editor.path}, and kept the edits that dshsim did not make. Have the plugin read it again."
        )
    for key in restore_result.reverted_keys:
        print_lines(f"  {key}: reverted")
    for key in restore_result.conflicting_keys:
        print_lines(
            f"  {key}: not reverted, because it was changed again."
            f" Its original value is in {restore_result.backup.name}"
        )
    if restore_result.modified_copy_path:
        print_lines(f"As it was during the run: {restore_result.modified_copy_path}")


def _build_plugin_query(options: argparse.Namespace) -> PluginQuery:
    return PluginQuery(options.plugin, options.profile, options.plugin_name, options.plugin_version)


def _build_session_options(options: argparse.Namespace) -> SessionOptions:
    _parse_zone(options)
    is_automated = bool(getattr(options, "automated_host", None))
    return SessionOptions(options.dsh_version, options.tester, options.zone, is_dsh_version_optional=is_automated)


def _parse_zone(options: argparse.Namespace) -> tzinfo | None:
    try:
        return parse_time_zone(options.zone) if options.zone else None
    except ValueError as error:
        raise UsageError(f"--zone: {error}.") from None


def _parse_since_ms(options: argparse.Namespace) -> float:
    try:
        return parse_time(options.since, _parse_zone(options)).timestamp() * 1000 if options.since else float("-inf")
    except ValueError as error:
        raise UsageError(f"--since: {error}.") from None
