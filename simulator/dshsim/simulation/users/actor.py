"""The base class of chat users and the web user, and the record of their actions."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

from dshsim.channels.chat import Button, Message
from dshsim.cordis import await_value
from dshsim.errors import SubjectFault, UsageError
from dshsim.host.script import Action, Script
from dshsim.host.turns import ToolCall
from dshsim.simulation.request import Request, RequestLog
from dshsim.simulation.runtime import CaseRuntime

REACTION_SECONDS = 1
"""The simulated reaction time before each user action."""


ActionIntent = Literal["open", "request", "choose", "approve", "reject", "cancel", "steer", "sticker", "say"]


class ButtonClick(NamedTuple):
    """A click on a button, with a snapshot of the message's `text` and `changed_at` at the time of the click."""

    message: Message
    button: Button
    text: str
    changed_at: float


@dataclass(eq=False)
class UserAction:
    """The record of one action of a user."""

    timestamp: float
    intent: ActionIntent
    """The purpose of the action. The intent `say` is free text with an unknown meaning."""
    option: str = ""
    waiting_calls: Sequence[ToolCall] = ()
    """The questions and approvals that were pending, in any session."""
    typed_text: str = ""
    click: ButtonClick | None = None


class Actor(ABC):
    """A simulated user who sends requests and resolves questions and approvals."""

    def __init__(self, runtime: CaseRuntime, request_log: RequestLog, name: str) -> None:
        self.name = name
        self.requests: list[Request] = []
        self.actions: list[UserAction] = []
        self._runtime = runtime
        self._request_log = request_log

    @property
    def request(self) -> Request:
        """The user's latest request. Raises `UsageError` if there is none."""
        if not self.requests:
            raise UsageError(f"{self.name} has not sent a request yet")
        return self.requests[-1]

    @property
    def unshared_requests(self) -> list[Request]:
        """The requests whose turn received no other prompt, such as a steering message."""
        return [request for request in self.requests if request.turn and len(request.turn.prompts) == 1]

    @abstractmethod
    def choose(self, option: str) -> None:
        """Answer the pending question with `option`."""

    @abstractmethod
    def decide(self, *, allow: bool) -> None:
        """Allow the pending approval if `allow` is true, and reject it otherwise."""

    @abstractmethod
    def cancel(self) -> None:
        """Cancel the running turn."""

    def list_actions_between(self, start_time: float, end_time: float) -> list[UserAction]:
        """Return the user's actions with a timestamp from `start_time` to `end_time`, inclusive."""
        get_timestamp = attrgetter("timestamp")
        return self.actions[
            bisect.bisect_left(self.actions, start_time, key=get_timestamp) : bisect.bisect_right(
                self.actions, end_time, key=get_timestamp
            )
        ]

    def has_cancelled(self, start_time: float, end_time: float) -> bool:
        return any(action.intent == "cancel" for action in self.list_actions_between(start_time, end_time))

    def approve(self) -> None:
        """Allow the pending approval. Equivalent to `decide(allow=True)`."""
        self.decide(allow=True)

    def reject(self) -> None:
        """Reject the pending approval. Equivalent to `decide(allow=False)`."""
        self.decide(allow=False)

    def _send_request(self, script: Script, text: str | None, deliver_text: Callable[[str], object]) -> Request:
        for action in script:
            if not isinstance(action, Action):
                raise UsageError(
                    f"send() takes script actions such as Say(...), got {action!r}. Pass the message as text=."
                )

        def submit_request() -> object:
            self.requests.append(self._request_log.add_request(self.name, text or self._runtime.text(), script))
            return deliver_text(self.request.text)

        self.perform_action(submit_request, "request")
        return self.request

    def perform_action(self, action: Callable[[], object], intent: ActionIntent, option: str = "") -> object:
        """Wait for the reaction time, record a `UserAction` with `intent` and `option`, and return `action()`.

        An awaitable result is awaited. Raise `SubjectFault` if that times out.
        """

        async def run_action() -> object:
            return await await_value(action())

        runtime = self._runtime
        should_skip_delay, runtime.should_skip_reaction_delay = runtime.should_skip_reaction_delay, False
        runtime.wait(0 if should_skip_delay else REACTION_SECONDS)
        turns = (request.turn for request in self._request_log.open_requests if request.turn)
        self.actions.append(
            UserAction(runtime.now, intent, option, [call for turn in turns for call in turn.pending_user_calls])
        )
        try:
            return self._runtime.kernel.run_until_complete(run_action())
        except TimeoutError as error:
            raise SubjectFault(f"expected DSH to answer {self.name}\nbut it was {error}") from None
