"""The `dshsim explore` state machine of the chat role: chat and web user actions, agent scripts and fault injection."""

import itertools
from collections.abc import Sequence

from hypothesis.stateful import precondition, rule

from dshsim.channels.channel import Channel
from dshsim.host.script import Ask, NeedApproval
from dshsim.simulation.allow_list import has_allow_list
from dshsim.simulation.content import CONTENT_KINDS
from dshsim.simulation.fault_injector import FAULT_KINDS
from dshsim.simulation.request import Request
from dshsim.steps.state_machine import RoleStateMachine
from dshsim.steps.trial import OPTION_MARKUP, PASTED_CODE_SUFFIX, QUESTION_MARKUP

_COMMON_TIMEOUTS_SECONDS = (30, 60, 300, 600)
_MAX_TIMEOUT_SECONDS = 900
_LONG_CONTENT_KIND = "a long code block"
_SHORT_CONTENT_KINDS = [kind for kind in CONTENT_KINDS if kind != _LONG_CONTENT_KIND]


class ChatStateMachine(RoleStateMachine):
    """Generates random test cases for an IM bridge plugin."""

    long_wait_one_in = 3
    _has_long_reply = False

    @property
    def user_names(self) -> Sequence[str]:
        return ("Ann", "Bo") if self.world.profile.claims.several_people else ("Ann",)

    @property
    def running_requests(self) -> list[tuple[str, Request]]:
        """The name and the latest request of each user whose latest request has a running turn."""
        latest_requests = ((user.name, user.request) for user in self.world.users.values() if user.requests)
        return [
            (user_name, request) for user_name, request in latest_requests if request.turn and not request.turn.ending
        ]

    def generate_setup_steps(self) -> Sequence[str]:
        self._part_counter = itertools.count(1)
        claims = self.world.profile.claims
        supports_groups = claims.groups and claims.several_people and "groups" in self.world.channel.features
        has_unauthorized_user = has_allow_list(self.world) and self.sample_boolean(4)
        member_names = "Ann, Bo and Eve" if has_unauthorized_user else "Ann and Bo"
        group_steps = [f"{member_names} are in a group"] * (supports_groups and self.sample_boolean(3))
        return ["Eve is not on the allow-list"] * has_unauthorized_user + group_steps

    def send_initial_requests(self) -> None:
        """Send the same kind of request from one or two users, to detect a plugin that confuses concurrent requests."""
        action_kind = self.choose_one(self.action_kinds)
        for user_name in self.user_names[: self.choose_one((1, 2))]:
            self._send_request(user_name, action_kind)

    def list_timeouts(self) -> Sequence[float]:
        service_timeouts = [
            limit.value for limit in self.world.channel.limits.values() if limit.unit.startswith("seconds")
        ]
        return [
            *_COMMON_TIMEOUTS_SECONDS,
            *sorted(
                {
                    timeout_seconds
                    for timeout_seconds in service_timeouts
                    if 60 <= timeout_seconds <= _MAX_TIMEOUT_SECONDS
                }
            ),
        ]

    @property
    def action_kinds(self) -> Sequence[str]:
        """The kinds of script action that the profile's claims allow. A repeated kind is chosen more often."""
        claims = self.world.profile.claims
        return [*["ask"] * 2 * claims.questions, *["approval"] * 2 * claims.approvals, "work", "long", "fail", "text"]

    def generate_script(self, *initial_action_kinds: str) -> list[str]:
        """Return the steps of an agent script: `initial_action_kinds`, then random actions, then a reply."""
        extra_action_count = self.choose_one((0, 0, 1) if initial_action_kinds else (1, 0, 1, 2))
        action_steps = [
            self._generate_script_step(action_kind)
            for action_kind in (
                *initial_action_kinds,
                *(self.choose_one(self.action_kinds) for _ in range(extra_action_count)),
            )
        ]
        # At most one long reply per test case: several would exhaust WeChat's send quota with any plugin.
        is_long = not self._has_long_reply and self.sample_boolean(4)
        self._has_long_reply |= is_long
        long_replies = (
            "4500 characters with emoji",
            "9000 characters in Chinese",
            f"something with {_LONG_CONTENT_KIND}",
        )
        short_replies = "something", "something in Chinese", f"something with {self.choose_one(_SHORT_CONTENT_KINDS)}"
        reply_phrase = self.choose_one(long_replies if is_long else short_replies)
        return [*action_steps, f"the agent will say {reply_phrase}"]

    @rule()
    def send_chat_request(self) -> None:
        user_name = self.choose_one(self.user_names)
        if self.world.profile.claims.queue or user_name not in dict(self.running_requests):
            self._send_request(user_name)

    @rule()
    def send_web_request(self) -> None:
        user_names = [user.name for user in self.world.users.values() if user.requests and user.request.turn]
        session_suffix = self.choose_one([*(f" in {user_name}'s session" for user_name in user_names), ""])
        self.run_user_action(*self.generate_script(), f"the web user sends a request{session_suffix}")

    @precondition(lambda self: self.running_requests)
    @rule()
    def respond_in_chat(self) -> None:
        user_name, request = self.choose_one(self.running_requests)
        resolved_count = sum(call.result is not None for call in request.interactions)
        match [action for action in request.script if isinstance(action, Ask | NeedApproval)][resolved_count:]:
            case [Ask(options=options), *_]:
                self.run_user_action(f'{user_name} chooses "{self.choose_one(options)}"')
            case [NeedApproval(), *_]:
                self.run_user_action(f"{user_name} {self.choose_one(('approves', 'rejects'))}")

    @precondition(lambda self: self.world.host.web.pending_interactions if self.world.lifecycle.is_started else False)
    @rule()
    def respond_as_web_user(self) -> None:
        interaction = self.world.host.web.pending_interactions[-1]
        if interaction.kind == "question":
            self.run_user_action(f'the web user chooses "{interaction.request["questions"][0]["options"][0]["label"]}"')
        else:
            self.run_user_action(f"the web user {self.choose_one(('approves', 'rejects'))}")

    @rule()
    def send_unsolicited_message(self) -> None:
        action_phrases = "approves", "sends a sticker", "approves", "rejects"
        self.run_user_action(f"{self.choose_one(self.user_names)} {self.choose_one(action_phrases)}")

    @precondition(lambda self: self.world.unauthorized_users)
    @rule()
    def send_as_unauthorized_user(self) -> None:
        command_phrases = ["cancels the turn"] * bool(self.world.profile.words.cancel)
        self.run_user_action(f"Eve {self.choose_one(('sends a request', 'approves', 'rejects', *command_phrases))}")

    @precondition(lambda self: self.running_requests)
    @rule()
    def interrupt_running_request(self) -> None:
        """Run one of the other message rules, to raise their probability while a request is running."""
        self.choose_one((self.send_unsolicited_message, self.send_command, self.respond_in_chat))()
        if self.sample_boolean(2):
            self.send_chat_request()

    @precondition(lambda self: self.running_requests)
    @rule()
    def respond_near_timeout(self) -> None:
        self.wait_near_timeout()
        if self.running_requests:
            self.respond_in_chat()

    @rule()
    def send_command(self) -> None:
        command_words = self.world.profile.words
        if command_phrases := [
            *["cancels the turn"] * 2 * bool(command_words.cancel),
            *["steers the turn"] * bool(command_words.steer),
        ]:
            self.run_user_action(f"{self.choose_one(self.user_names)} {self.choose_one(command_phrases)}")

    @rule()
    def inject_send_error(self) -> None:
        send_phrase = self.choose_one(("the next send", "the final send", "send number 2"))
        self.inject_fault(f"{send_phrase} will be {self.choose_one(FAULT_KINDS)}")

    @rule()
    def inject_duplicate_delivery(self) -> None:
        self.inject_fault("the next message will be delivered twice")

    @precondition(lambda self: self.world.channel.is_listening)
    @rule()
    def inject_connection_fault(self) -> None:
        fault_steps = [
            "the bot's connections are reset",
            "the bot's connections go silent",
            f"the service cannot be reached for {self.choose_one((10, 120))} seconds",
        ]
        can_expire_token = type(self.world.channel).expire_token is not Channel.expire_token
        self.inject_fault(self.choose_one(fault_steps + ["the bot's token expires"] * can_expire_token))

    def _send_request(self, user_name: str, *initial_action_kinds: str) -> None:
        self.run_user_action(
            *self.generate_script(*initial_action_kinds),
            f"{user_name} sends a request{PASTED_CODE_SUFFIX * self.sample_boolean(5)}",
        )

    def _generate_script_step(self, action_kind: str) -> str:
        part_number, has_markup = next(self._part_counter), self.sample_boolean(3)
        match action_kind:
            case "ask":
                question = f"Plan for part {part_number}{QUESTION_MARKUP * has_markup}?"
                options_phrase = f'"red {part_number}{OPTION_MARKUP * has_markup}" and "blue {part_number}"'
                return f'the agent will ask "{question}" with the options {options_phrase}'
            case "approval" if has_markup:
                return "the agent will need approval to run a script of 300 characters"
            case "approval":
                return f'the agent will need approval to run "npm publish part-{part_number}"'
            case "work":
                return f"the agent will work for {self.choose_one((20, 4))} seconds"
            case "long":
                return f"the agent will work for {self.generate_duration_near_timeout()}"
            case "fail":
                failure_phrase = self.choose_one(("fail 2 times", "keep failing"))
                return f"the model will {failure_phrase} with status {self.choose_one((502, 401))}"
        text = (
            f"something with {self.choose_one(_SHORT_CONTENT_KINDS)}"
            if has_markup
            else f'"Part {part_number} of the work is under way."'
        )
        return f"the agent will take {self.choose_one((8, 30))} seconds to say {text}"
