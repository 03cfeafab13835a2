"""Infers a plugin's profile by running candidate drafts in a simulated world."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dshsim.errors import DshsimError
from dshsim.host.script import NeedApproval, Say, Work
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE
from dshsim.loader.subject import PluginSource
from dshsim.scaffold.bot_patterns import BotPatterns
from dshsim.scaffold.connection_search import ConnectionSearch
from dshsim.scaffold.probe_runner import OBSERVATION_SECONDS, Probe, ProbeRunner, probe_idle_and_unload
from dshsim.scaffold.profile_draft import ProfileDraft
from dshsim.scaffold.source_analyzer import SourceAnalyzer
from dshsim.simulation.default_hosts import DefaultHostSelection
from dshsim.simulation.users.chat_user import ChatUser
from dshsim.simulation.world import World

_TYPICAL_REQUEST_PROBE_COUNT = 10
"""The probes for the allow-list and the commands. It only affects the time left."""
_CANCEL_COMMANDS = ("/stop", "/cancel", "/abort", "/interrupt")
_DECISION_PATTERNS = {
    "approve": re.compile(r"(?i)(?<![a-z])/?(?:(?:allow|approve)(?: once)?|yes|y)(?![a-z])|允许(?:一次)?|批准|同意"),
    "reject": re.compile(r"(?i)(?<![a-z])/?(?:deny|reject|no|n)(?![a-z])|拒绝"),
}


class ProfileProber:
    def __init__(self, runner: ProbeRunner, source: PluginSource, default_hosts: DefaultHostSelection) -> None:
        self._runner = runner
        self._source_analyzer = SourceAnalyzer(source)
        self._default_hosts = default_hosts
        self._release_hosts = [host for host in default_hosts.selected if host in SHAPE_NAME_BY_RELEASE.values()]
        self._current_host = self._release_hosts[0]
        """The host on which probes run. It advances until a request reaches the agent."""

    def complete_draft(self, draft: ProfileDraft) -> ProfileDraft:
        """Return `draft` with the bot, credentials, allow-list, commands and start-up errors that probing detects."""
        draft = replace(draft, needs_web_app=self._run_probe(draft, _probe_custom_profile) is not None)
        search = ConnectionSearch(self._runner, self._source_analyzer, draft, self._release_hosts)
        if connection := search.find_connection():
            draft, self._current_host = connection
            assert draft.bot
            self._runner.begin_stage(
                f"It connects on {self._current_host}. Trying a request, an approval and a cancel...",
                _TYPICAL_REQUEST_PROBE_COUNT + len(self._default_hosts.selected),
            )
            draft = self._detect_command_texts(self._find_host_reaching_agent(self._minimize_draft(draft), draft.bot))
        self._runner.begin_stage("Starting it on each simulated host...", len(self._default_hosts.selected))
        known_errors = {} if connection else search.start_errors
        start_errors = {
            host: self._find_start_error(draft, host, known_errors) for host in self._default_hosts.selected
        }
        bot = draft.bot or next(iter(self._source_analyzer.detected_bots), None)
        return replace(
            draft,
            bot=bot,
            other_bots=[other_bot for other_bot in self._source_analyzer.detected_bots if other_bot != bot],
            fallback_credentials=next(iter(self._source_analyzer.infer_credential_setups(bot)), {})
            if bot and not connection
            else {},
            connection_error=search.first_error,
            required_config_keys=self._source_analyzer.required_keys,
            not_simulated_reason=self._runner.not_simulated_reason,
            start_errors=start_errors,
        )

    def _find_start_error(self, draft: ProfileDraft, host: str, known_errors: Mapping[str, str | None]) -> str | None:
        if reason := self._default_hosts.out_of_range.get(host):
            return reason
        if host in known_errors:
            return known_errors[host]
        error = self._runner.run_probe(draft, host, probe_idle_and_unload)
        return self._runner.format_error(error) if error else None

    def _minimize_draft(self, draft: ProfileDraft) -> ProfileDraft:
        for setting in draft.prerequisite_settings:
            reduced_draft = replace(
                draft,
                prerequisite_settings=[
                    other_setting for other_setting in draft.prerequisite_settings if other_setting is not setting
                ],
            )
            draft = self._find_passing_draft([reduced_draft], World.start) or draft
        return draft

    def _find_host_reaching_agent(self, draft: ProfileDraft, bot: BotPatterns) -> ProfileDraft:
        """Return a draft with which a request reaches the agent on the current or a later host, or else `draft`.

        A plugin for an older API may connect on a newer host, and fail only when it handles a request.
        """
        for host in self._release_hosts[self._release_hosts.index(self._current_host) :]:
            self._current_host = host
            if self._run_probe(draft, World.start) is None:
                candidate_draft = self._find_draft_reaching_agent(draft, bot)
                if candidate_draft.reaches_agent:
                    return candidate_draft
        return draft

    def _find_draft_reaching_agent(self, draft: ProfileDraft, bot: BotPatterns) -> ProfileDraft:
        """Return a draft that serves both users, else one that serves only Ann (a single owner), else `draft`."""
        allow_lists = [
            draft.allow_list,
            *(
                allow_list
                for allow_list in self._source_analyzer.iter_allow_list_setups(bot)
                if allow_list != draft.allow_list
            ),
        ]
        single_owner_draft: ProfileDraft | None = None
        for allow_list, needs_session in itertools.product(allow_lists, (False, True)):
            candidate_draft = replace(draft, allow_list=allow_list, needs_session=needs_session, reaches_agent=True)
            served_names: list[str] = []
            if self._run_probe(candidate_draft, functools.partial(_probe_requests, served_names)) is None:
                return candidate_draft
            single_owner_draft = single_owner_draft or (candidate_draft if served_names else None)
        return single_owner_draft or draft

    def _detect_command_texts(self, draft: ProfileDraft) -> ProfileDraft:
        if not draft.reaches_agent:
            return draft
        offered_texts: dict[str, list[str]] = {}
        self._run_probe(draft, lambda world: offered_texts.update(_find_decision_texts(world)))
        draft = replace(draft, ignores_approvals=bool(offered_texts) and not any(offered_texts.values()))
        for command_name, candidate_texts, probe in (
            ("approve", offered_texts.get("approve", []), _build_decision_probe(allow=True)),
            ("reject", offered_texts.get("reject", []), _build_decision_probe(allow=False)),
            ("cancel", self._source_analyzer.filter_referenced_commands(_CANCEL_COMMANDS), _probe_cancellation),
        ):
            draft = (
                self._find_passing_draft(
                    (
                        replace(draft, command_texts={**draft.command_texts, command_name: text})
                        for text in candidate_texts
                    ),
                    probe,
                )
                or draft
            )
        return draft

    def _find_passing_draft(self, drafts: Iterable[ProfileDraft], probe: Probe) -> ProfileDraft | None:
        return next((draft for draft in drafts if self._run_probe(draft, probe) is None), None)

    def _run_probe(self, draft: ProfileDraft, probe: Probe) -> DshsimError | None:
        return self._runner.run_probe(draft, self._current_host, probe)


def _probe_custom_profile(world: World) -> None:
    if world.host.custom_profile:
        world.host.custom_profile.require_mountable()


def _probe_requests(served_names: list[str], world: World) -> None:
    """Send a request as Ann and then as Bo, and append each name to `served_names` when its turn has ended."""
    for name in "Ann", "Bo":
        world.user(name).send(Say("Hello.")).expect_ending()
        served_names.append(name)


def _trigger_approval(world: World) -> ChatUser:
    # Create Bo's chat too, because a plugin may send the approval to every user on its allow-list.
    ann, _ = world.user("Ann"), world.user("Bo")
    ann.send(NeedApproval("make deploy")).expect_waiting()
    world.wait()
    return ann


def _find_decision_texts(world: World) -> dict[str, list[str]]:
    """Return the candidate texts for each decision: the button labels, best match first, or else words in the chat."""
    messages = _trigger_approval(world).messages
    button_labels = [button.label for message in messages for button in message.buttons]
    chat_text = "\n".join(message.text for message in messages)
    return {
        # Prefer later matches: the instruction follows the description, which may contain the same words.
        decision: sorted(button_labels, key=lambda label: not pattern.search(label))
        or list(dict.fromkeys(pattern.findall(chat_text)[::-1]))
        for decision, pattern in _DECISION_PATTERNS.items()
    }


def _build_decision_probe(*, allow: bool) -> Probe:
    def probe_decision(world: World) -> None:
        ann = _trigger_approval(world)
        ann.decide(allow=allow)
        ann.request.expect_decision(allowed=allow)

    return probe_decision


def _probe_cancellation(world: World) -> None:
    ann = world.user("Ann")
    ann.send(Work(600)).expect_start()
    ann.cancel()
    ann.request.expect_ending("aborted", within=OBSERVATION_SECONDS)
