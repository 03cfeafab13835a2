"""The interactive wizard that guides a tester through the pending checks, one channel at a time."""

import functools
import itertools
import locale
import os
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dshsim.acceptance.ledger import (
    ACCEPTANCE_CHECKS,
    AcceptanceCheck,
    Ledger,
    LedgerSummary,
    SummaryCell,
    summarize_ledger,
)
from dshsim.acceptance.ledger.writer import generate_entry_path, write_entries
from dshsim.acceptance.plugin_info import PluginInfo, PluginQuery, resolve_plugin
from dshsim.acceptance.session import AcceptanceSession, SessionOptions, create_session, open_ledger, read_attachments
from dshsim.acceptance.status import compute_acceptance_exit_status, print_ledger_summary
from dshsim.acceptance.terminal import print_lines, prompt_input
from dshsim.channels import CHANNELS
from dshsim.errors import ExitStatus, UsageError
from dshsim.profile.templates import render_templates
from dshsim.simulation.outcome import CriterionStatus

AcceptanceTask = tuple[str, AcceptanceCheck, SummaryCell]
_VerdictChoices = dict[str, tuple[CriterionStatus, str]]
"""The verdict and the reply method for each input key."""
_SKIP_KEY, _SKIP_CHANNEL_KEY, _QUIT_KEY = "s", "c", "q"


@functools.cache
def load_wizard_messages(language: str) -> dict[str, Any]:
    messages: dict[str, Any] = tomllib.loads(Path(__file__).with_name("script.toml").read_text())[language]
    return messages


def prompt_required_input(prompt: str, default: str) -> str:
    while not (answer := prompt_input(f"{prompt} [{default}]:" if default else f"{prompt}:") or default):
        pass
    return answer


def detect_system_language() -> str:
    locale_name = os.environ.get("LC_ALL") or os.environ.get("LANG") or locale.setlocale(locale.LC_CTYPE)
    return "zh" if locale_name.lower().startswith(("zh", "chinese")) else "en"


def run_wizard(
    ledger: Ledger,
    plugin: PluginInfo,
    query: PluginQuery,
    session_options: SessionOptions,
    *,
    channels: Sequence[str],
    checks: Sequence[str],
    language: str,
    repeats_recorded_checks: bool,
) -> ExitStatus:
    """Prompt for the verdicts of `checks` on `channels`, and print the ledger's summary.

    If `checks` or `channels` is empty, it defaults to those that `plugin` claims.
    """
    last_entry = next((entry for entry in reversed(ledger.entries) if not entry.automated_host), None)
    messages = load_wizard_messages(language)
    session = create_session(
        session_options,
        ledger,
        plugin,
        lambda field_name: prompt_required_input(messages[field_name], getattr(last_entry, field_name, "")),
    )
    if not plugin.profile_path:
        # The name and the version that the tester has just entered may have a built-in profile.
        plugin = resolve_plugin(replace(query, name=session.plugin, version=session.plugin_version), ledger)
    channels = channels or [channel for channel in CHANNELS if channel in (plugin.profile.channels or CHANNELS)]

    def read_summary() -> LedgerSummary:
        return summarize_ledger(open_ledger(ledger.directory), session.plugin_version, session.dsh_version)

    def list_tasks(summary: LedgerSummary) -> list[AcceptanceTask]:
        return [
            (channel, check, summary.channels[channel][check])
            for channel in dict.fromkeys(channels)
            for check in ACCEPTANCE_CHECKS
            if (check in checks if checks else plugin.is_check_claimed(channel, check))
        ]

    tasks = [
        task for task in list_tasks(read_summary()) if repeats_recorded_checks or task[2].state in ("pending", "stale")
    ]
    AcceptanceWizard(session, plugin, language).run(tasks)
    print_lines("")
    print_ledger_summary(summary := read_summary(), plugin)
    return compute_acceptance_exit_status(cell for _, _, cell in list_tasks(summary))


class AcceptanceWizard:
    def __init__(self, session: AcceptanceSession, plugin: PluginInfo, language: str) -> None:
        self._session = session
        self._plugin = plugin
        self._messages = load_wizard_messages(language)

    def run(self, tasks: Sequence[AcceptanceTask]) -> None:
        """Prompt for the verdict of each of `tasks`. Raise `EOFError` if the tester quits."""
        print_lines(self._messages["heading"].format(count=len(tasks), **vars(self._session)))
        for channel, channel_tasks in itertools.groupby(tasks, lambda task: task[0]):
            for task_index, (_, check, cell) in enumerate(channel_tasks):
                print_lines("", f"== {channel}: {self._messages[check]['title']} ==")
                commands = () if task_index else self._plugin.profile.opening.commands
                for command in commands:
                    print_lines(self._messages["opening"].format(command=command))
                if self._run_check(channel, check, cell) == _SKIP_CHANNEL_KEY:
                    break

    def _run_check(self, channel: str, check: AcceptanceCheck, cell: SummaryCell) -> str:
        words = self._plugin.profile.resolve_for_channel(channel).words
        reply_texts = {
            "choose": render_templates(words.choose, {"number": 1, "label": "Red"}, self._plugin.profile_path),
            "approve": words.approve,
            "reject": words.reject,
        }
        self._print_instructions(channel, check, cell, reply_texts)
        choices = self._build_choices(check, reply_texts)
        for input_key, (verdict, reply_method) in choices.items():
            print_lines(
                f"  {input_key}  "
                + (self._messages["passed_by"].format(method=reply_method) if reply_method else self._messages[verdict])
            )
        print_lines(f"  {self._messages['moves']}")
        while (input_key := prompt_input(self._messages["verdict"]).lower()) not in (
            *choices,
            _SKIP_KEY,
            _SKIP_CHANNEL_KEY,
            _QUIT_KEY,
        ):
            print_lines(f"  {' / '.join([*choices, _SKIP_KEY, _SKIP_CHANNEL_KEY, _QUIT_KEY])}")
        if input_key == _QUIT_KEY:
            raise EOFError
        if input_key in choices:
            self._record_verdict(channel, check, *choices[input_key])
        return input_key

    def _print_instructions(
        self, channel: str, check: AcceptanceCheck, cell: SummaryCell, reply_texts: dict[str, str]
    ) -> None:
        messages, check_messages, claims = (
            self._messages,
            self._messages[check],
            self._plugin.profile.resolve_for_channel(channel).claims,
        )
        template_values = {"marker": f"dshsim-accept-{channel}.tmp", **reply_texts}
        if cell.state == "stale" and cell.entry:
            print_lines(
                messages["stale"].format(plugin_version=cell.entry.plugin_version, dsh_version=cell.entry.dsh_version)
            )
        if not (claims.approvals if check == "approval" else claims.questions):
            print_lines(messages["unclaimed"])
        print_lines(
            messages["send"],
            "",
            check_messages["prompt"].format(**template_values),
            "",
            check_messages["act"].format(**template_values),
            messages["look"],
        )
        print_lines(*(f"  - {criterion.format(**template_values)}" for criterion in check_messages["look"]), "")

    def _build_choices(self, check: AcceptanceCheck, reply_texts: dict[str, str]) -> _VerdictChoices:
        """Return the choices for `check`. Each includes the reply method, so one key press completes an entry."""
        typed_methods = {
            reply_kind: self._messages["typed"].format(text=text) for reply_kind, text in reply_texts.items()
        }
        methods_by_check = {
            "question": {"y": typed_methods["choose"], "b": self._messages["button"]},
            "approval": {"y": typed_methods["approve"], "r": typed_methods["reject"], "b": self._messages["button"]},
            "final-reply": {"y": ""},
        }
        passing_choices: _VerdictChoices = {
            input_key: ("passed", reply_method) for input_key, reply_method in methods_by_check[check].items()
        }
        return {**passing_choices, "n": ("failed", ""), "x": ("not-applicable", "")}

    def _record_verdict(
        self, channel: str, check: AcceptanceCheck, verdict: CriterionStatus, reply_method: str
    ) -> None:
        """Record `verdict`, then prompt for notes and attachments. Each answer is saved at once, to survive a kill."""
        build_entry = functools.partial(
            self._session.build_entry, channel=channel, check=check, verdict=verdict, reply_method=reply_method
        )
        entry = build_entry()
        path = generate_entry_path(self._session.ledger.directory, entry)
        write_entries(path, [entry])
        print_lines(self._messages["saved"].format(path=path))
        if notes := prompt_input(self._messages["failure_notes" if verdict == "failed" else "notes"]):
            entry = build_entry(notes=notes, time=entry.time)
            write_entries(path, [entry])
        attachments: list[tuple[str, bytes]] = []
        # Terminals quote the path of a dragged-in file.
        while attachment_path := prompt_input(self._messages["attachment"]).strip("\"'"):
            try:
                attachments += read_attachments([Path(attachment_path).expanduser()])
            except (UsageError, RuntimeError, ValueError) as error:
                print_lines(str(error))
            else:
                write_entries(path, [entry], attachments)
