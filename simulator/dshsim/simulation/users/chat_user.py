"""The actions of a user in a chat."""

import functools
import math
from typing import Literal

from dshsim.channels.chat import Button, Message
from dshsim.errors import NotApplicable, UsageError
from dshsim.host.script import Action, Ask, NeedApproval, Recorded
from dshsim.simulation.request import Request
from dshsim.simulation.text_matching import quote_text
from dshsim.simulation.users.actor import ActionIntent, ButtonClick
from dshsim.simulation.users.attribution import find_stale_click, list_own_messages
from dshsim.simulation.users.buttons import describe_buttons, find_button
from dshsim.simulation.users.chat_expectations import ChatExpectations
from dshsim.simulation.users.option_buttons import find_option_button

InputMethod = Literal["text", "button"]


class ChatUser(ChatExpectations):
    """A simulated user of a chat service, returned by `World.user`.

    Each action first advances the virtual clock by the reaction time. The base classes provide assertions and state.
    """

    @functools.cached_property
    def _opening_commands(self) -> list[str]:
        """The profile's opening commands that have not been sent yet."""
        return list(self._runtime.profile.opening.commands)

    def send(self, *script: Action, text: str | None = None) -> Request:
        """Send the message `text` (default: generated), and return a `Request` for which the agent executes `script`.

        Raise `NotApplicable` if the request needs a capability that the profile does not claim, and `UsageError` if
        `script` has an item that is not a script action.
        """
        claims = self._runtime.profile.claims
        for action_class, is_claimed, claim_name in (
            (Ask, claims.questions, "questions"),
            (NeedApproval, claims.approvals, "approvals"),
        ):
            if not is_claimed and any(isinstance(action, action_class) for action in script):
                raise NotApplicable(f"the profile does not claim {claim_name}")
        if not claims.approvals and any(isinstance(action, Recorded) and action.reason for action in script):
            raise NotApplicable("the profile does not claim approvals")
        if not claims.several_questions and any(isinstance(action, Ask) and action.also for action in script):
            raise NotApplicable("the profile does not claim several_questions")
        # The members of a group may share a session.
        requests = self.requests if self.name in self._request_log.unauthorized_senders else self.requests_in_chat
        if not claims.queue and any(request.turn and not request.turn.ending for request in requests):
            raise NotApplicable("the profile does not claim to queue a request that is sent during a turn")
        self._send_opening_commands()
        return self._send_request(script, text, self._type_text)

    def say(self, text: str) -> None:
        """Send `text` as a chat message, without a script or a `Request`."""
        self._send_text(text, "say")

    def send_sticker(self) -> None:
        """Send a sticker, which has no text."""
        self._send_opening_commands()
        self.perform_action(lambda: self._channel.send_sticker(self.chat, self.person), "sticker")

    def choose(self, option: str, *, by: InputMethod | None = None) -> None:
        """Wait for a question that offers `option`, and select that option.

        `by` forces the input method, "text" or "button"; by default, a button is clicked if there is one. Raise
        `NotApplicable` if that method is unavailable, `UsageError` if no scripted question has `option`, and
        `SubjectFault` if the question is not asked.
        """
        options, asked_at = self._request_to_answer.expect_option(option)
        typed_text = self._runtime.render_template(
            self._profile_words.choose, number=options.index(option) + 1, label=option
        )

        def find_current_button() -> tuple[Message, Button] | None:
            messages = [message for message in self.chat.messages if message.changed_at >= asked_at]
            return find_option_button(messages, options, option, typed_text)

        self.perform_action(lambda: self._click_or_type(find_current_button(), typed_text, by), "choose", option)

    def choose_several(self, *options: str) -> None:
        """Wait for a question that offers `options`, and select them with `words.choose_several`.

        Raise `UsageError` if the question lacks one of them, and `NotApplicable` if the profile has no such template.
        """
        offered_options, _ = self._request_to_answer.expect_option(options[0])
        if unknown_options := [option for option in options if option not in offered_options]:
            raise UsageError(f'the question that offers "{options[0]}" has no option "{unknown_options[0]}"')
        option_numbers = [offered_options.index(option) + 1 for option in options]
        self._send_text(
            self._render_command(
                "choose_several", self._profile_words.choose_several, numbers=option_numbers, labels=options
            ),
            "choose",
        )

    def decide(self, *, allow: bool, by: InputMethod | None = None) -> None:
        """Allow the pending approval if `allow` is true, and reject it otherwise.

        `by` forces the input method, "text" or "button"; by default, a button is clicked if there is one. Raise
        `NotApplicable` if that method is unavailable.
        """
        profile_words = self._profile_words
        button_labels = [
            profile_words.approve_button or profile_words.approve,
            profile_words.reject_button or profile_words.reject,
        ]
        label, typed_text = (
            (button_labels[0], profile_words.approve) if allow else (button_labels[1], profile_words.reject)
        )
        self.perform_action(
            lambda: self._click_or_type(
                find_button(list_own_messages(self), [label, typed_text], button_labels), typed_text, by
            ),
            "approve" if allow else "reject",
        )

    def repeat_click(self) -> None:
        """Click the button of the user's latest choice or decision again.

        Raise `UsageError` if there was none, and `NotApplicable` if it was typed or the button was removed or reused.
        """
        action = find_stale_click(self)
        assert action.click
        message, button = action.click.message, action.click.button
        self.perform_action(lambda: self._click_button(message, button), action.intent, action.option)

    def cancel(self) -> None:
        """Send the profile's `words.cancel` command. Raise `NotApplicable` if the profile has none."""
        self._send_text(self._render_command("cancel", self._profile_words.cancel), "cancel")

    def steer(self, text: str) -> None:
        """Send `text` to the running turn with `words.steer`. Raise `NotApplicable` if the profile has no template."""
        self._send_text(self._render_command("steer", self._profile_words.steer, text=text), "steer")

    @property
    def _request_to_answer(self) -> Request:
        """The latest request or, if it is queued, the earlier request with a pending call.

        For a group member without requests, it is another member's request with a pending call.
        """
        if not self.requests and (
            pending_requests := [request for request in self.requests_in_chat if request.waiting_call]
        ):
            return pending_requests[-1]
        earlier_requests = () if self.request.turn else self.requests
        return next((request for request in earlier_requests if request.waiting_call), self.request)

    def _send_opening_commands(self) -> None:
        commands, self._opening_commands = self._opening_commands, []
        for command in commands:
            self._send_text(self._runtime.render_template(command), "open")

    def _send_text(self, text: str, intent: ActionIntent) -> None:
        self._send_opening_commands()
        self.perform_action(lambda: self._type_text(text), intent)

    def _click_button(self, message: Message, button: Button) -> None:
        self.actions[-1].click = ButtonClick(message, button, message.text, message.changed_at)
        self._channel.click_button(self.chat, self.person, message, button)

    def _type_text(self, text: str) -> None:
        self.actions[-1].typed_text = text
        self._channel.send_user_text(self.chat, self.person, text, mentions_bot=self.chat.is_group)

    def _click_or_type(
        self, button: tuple[Message, Button] | None, text: str, input_method: InputMethod | None
    ) -> None:
        """Click `button` if it is not None and `input_method` allows it. Otherwise type `text`."""
        since = min((request.sent_at for request in self.requests_in_chat if not request.has_ended), default=math.inf)
        unmatched_labels = "" if button else describe_buttons(self.chat.messages, since)
        if input_method == "button" and not button:
            raise NotApplicable(
                "the plugin offers no button for that" + (unmatched_labels and f", only {unmatched_labels}")
            )
        if input_method == "text" and button and not self._runtime.profile.claims.text_beside_buttons:
            raise NotApplicable("the plugin offers a button, and the profile does not claim text_beside_buttons")
        if button and input_method != "text":
            self._click_button(*button)
            return
        if unmatched_labels and input_method is None:
            fallback_description = (
                f"{self.name} types {quote_text(text)}, because no button matches it: {unmatched_labels}"
            )
            self._runtime.kernel.trace.record("chat", fallback_description)
            self._runtime.kernel.trace.add_note(
                f"{fallback_description}. The labels are set under [words] in the profile."
            )
        self._type_text(text)

    def _render_command(self, command_name: str, template: str, **template_variables: object) -> str:
        if not template:
            raise NotApplicable(f"the profile gives no words.{command_name}")
        return str(self._runtime.render_template(template, **template_variables))
