"""The user of DSH's web UI, who accesses the host directly, bypassing the plugin."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from dshsim.cordis import Json
from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.host.script import Action
from dshsim.host.web_client import NO_WEB_APP_MESSAGE, PendingInteraction, WebClient
from dshsim.simulation.request import Request, RequestLog
from dshsim.simulation.runtime import CaseRuntime
from dshsim.simulation.users.actor import ActionIntent, Actor
from dshsim.simulation.users.chat_user import ChatUser

_MAX_DRAIN_ITERATIONS = 30


class WebUser(Actor):
    """The simulated user of DSH's web UI, available as `World.web`.

    Its actions raise `NotApplicable` if the host runs without the web app.
    """

    def __init__(self, runtime: CaseRuntime, request_log: RequestLog, chat_users: Mapping[str, ChatUser]) -> None:
        super().__init__(runtime, request_log, "the web user")
        self._chat_users = chat_users

    def send(self, *script: Action, text: str | None = None, in_session_of: Actor | None = None) -> Request:
        """Send the message `text` (default: generated), and return a `Request` for which the agent executes `script`.

        The message goes to the session of the latest request of the user `in_session_of`, or else to a new session.
        """
        session_id = in_session_of.request.expect_start().session_id if in_session_of else None
        return self.send_to_session(session_id, *script, text=text)

    def send_to_session(self, session_id: str | None, *script: Action, text: str | None = None) -> Request:
        """Send `text` with `script` as `send` does, to the session `session_id` or, if None, to a new session."""
        self._require_web_page()

        async def send_prompt(text: str) -> None:
            await self._web_page.send_prompt(session_id or await self._web_page.create_session(), text)

        return self._send_request(script, text, send_prompt)

    def choose(self, option: str) -> None:
        """Wait until the web UI shows a question that offers `option`, and select that option.

        Raise `UsageError` if no scripted question has `option`, and `SubjectFault` on timeout.
        """
        matching_requests = [request for request in self._request_log.requests if option in request.options]
        if not matching_requests:
            raise UsageError(f'no question has the option "{option}"')
        question = self._expect_pending("question", matching_requests)
        self._submit_response(lambda: self._web_page.answer_question(question, [option]), "choose")

    def decide(self, *, allow: bool) -> None:
        """Wait until the web UI shows an approval, and allow or reject it according to `allow`.

        Raise `SubjectFault` on timeout.
        """
        approval = self._expect_pending("approval", self._request_log.requests)
        self._submit_response(
            lambda: self._web_page.decide_approval(approval, allow=allow), "approve" if allow else "reject"
        )

    def cancel(self) -> None:
        """Cancel the newest running turn of any user. Raise `SubjectFault` if no turn runs within the timeout."""
        self._require_web_page()
        self._cancel_newest_turn()

    def _cancel_newest_turn(self) -> None:
        def list_running_session_ids() -> list[str]:
            return [turn.session_id for turn in self._runtime.turns if turn.ending is None]

        session_id = self._runtime.wait_until(
            list_running_session_ids, "a turn to be running for the web user to cancel"
        )[-1]
        self.perform_action(lambda: self._web_page.cancel_turn(session_id), "cancel")

    def drain_turns(self) -> None:
        """Dismiss pending questions and approvals, and cancel other running turns, until the agent is idle."""
        runtime = self._runtime

        def is_idle() -> bool:
            return all(turn.ending for turn in runtime.turns)

        for _ in range(_MAX_DRAIN_ITERATIONS):
            runtime.try_wait_until(lambda: self._web_page.pending_interactions or is_idle())
            if pending_interactions := self._web_page.pending_interactions:
                self._dismiss_interaction(pending_interactions[0])
            elif not is_idle():
                self._cancel_newest_turn()
            runtime.wait()
            if is_idle():
                return

    @property
    def _web_page(self) -> WebClient:
        return self._runtime.host.web

    def _require_web_page(self) -> None:
        if self._runtime.host.custom_profile:
            raise NotApplicable(NO_WEB_APP_MESSAGE)

    def _dismiss_interaction(self, interaction: PendingInteraction) -> None:
        if interaction.kind == "question":
            self.perform_action(lambda: self._web_page.answer_question(interaction, selected_options=()), "choose")
        else:
            self.perform_action(lambda: self._web_page.decide_approval(interaction, allow=False), "reject")

    def _expect_pending(self, kind: str, requests: Sequence[Request]) -> PendingInteraction:
        """Wait for a pending interaction of `kind` in the latest unfinished request in `requests`, and return it."""
        self._require_web_page()

        def find_open_request() -> Request | None:
            return next((request for request in reversed(requests) if not request.has_ended), None)

        def find_pending_interaction() -> PendingInteraction | None:
            session_id = request.turn.session_id if (request := find_open_request()) and request.turn else None
            return next(
                (
                    interaction
                    for interaction in self._web_page.pending_interactions
                    if (interaction.kind, interaction.session_id) == (kind, session_id)
                ),
                None,
            )

        try:
            return self._runtime.wait_until(
                find_pending_interaction,
                f"the web page to show a waiting {kind}",
                instead=lambda: "it showed none",
            )
        except SubjectFault:
            if not self._runtime.kernel.halt_error and self._is_asked_in_chat(find_open_request()):
                raise NotApplicable(f"the plugin asks its own turn's {kind} in the chat alone") from None
            raise

    def _is_asked_in_chat(self, request: Request | None) -> bool:
        if not (request and (call := request.waiting_call)):
            return False
        senders = (user for user in self._chat_users.values() if request in user.requests)
        return any(user.has_seen(text) for user in senders for text in (call.display_text, *request.justifications))

    def _submit_response(self, respond: Callable[[], Awaitable[bool]], intent: ActionIntent) -> None:
        if not self.perform_action(respond, intent):
            raise SubjectFault("expected the web user's response to count\nbut something else had settled the request")


class NamedWebUser(WebUser):
    """A named user of DSH's web UI who uses a single session. Shares the requests and actions of `web_user`."""

    def __init__(self, web_user: WebUser, name: str) -> None:
        super().__init__(web_user._runtime, web_user._request_log, web_user._chat_users)
        self.name, self.requests, self.actions = name, web_user.requests, web_user.actions
        self._first_request: Request | None = None

    def send(self, *script: Action, text: str | None = None, in_session_of: Actor | None = None) -> Request:
        request = self.send_to_session(self._session_id if self._first_request else None, *script, text=text)
        self._first_request = self._first_request or request
        return request

    def steer(self, text: str) -> None:
        session_id = self._session_id
        self.perform_action(lambda: self._web_page.send_prompt(session_id, text, "steer"), "steer")

    def expect_pending(self, kind: str) -> PendingInteraction:
        return self._expect_pending(kind, self.requests)

    def submit_answers(self, answers: Sequence[Json]) -> None:
        question = self.expect_pending("question")
        self._submit_response(lambda: self._web_page.submit_answers(question, answers), "choose")

    @property
    def _session_id(self) -> str:
        return (self._first_request or self.request).expect_start().session_id

    def _expect_pending(self, kind: str, requests: Sequence[Request]) -> PendingInteraction:
        """Ignore queued `requests`, which would otherwise hide the request with the pending interaction."""
        return super()._expect_pending(kind, [request for request in requests if request.turn] or requests)
