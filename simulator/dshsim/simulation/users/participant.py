"""The state of a user in a chat: the messages, the other members and their requests."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, Self, cast

from dshsim.channels.chat import Chat, Message, Person
from dshsim.host.scripted_model import DEFAULT_FINAL_REPLY, UNSCRIPTED_REPLY
from dshsim.simulation.request import Request, RequestLog
from dshsim.simulation.runtime import CaseRuntime
from dshsim.simulation.users.actor import Actor
from dshsim.simulation.users.chat_view import ChatView


class Tolerance(Protocol):
    """The delivery failures that are tolerated in one user's chat. `invariants.tolerance` implements the rules."""

    def try_wait_for_delivery(
        self, request: Request, condition: Callable[[], object], due_at: float | None = None
    ) -> bool: ...

    def is_loss_tolerated(self, request: Request, due_at: float | None = None) -> bool: ...

    def is_unknown_outcome_reported(self, request: Request) -> bool: ...


class ChatParticipant(Actor):
    """A user's membership in a direct chat or a group."""

    def __init__(
        self,
        runtime: CaseRuntime,
        request_log: RequestLog,
        person: Person,
        create_tolerance: Callable[[ChatParticipant], Tolerance],
    ) -> None:
        super().__init__(runtime, request_log, person.name)
        self.person = person
        self._channel = runtime.channel
        self._profile_words = runtime.profile.words
        self.chat_view = ChatView(self._channel.open_chat(person))
        self._group_members: Sequence[Self] = cast("list[Self]", [self])
        self.tolerance = create_tolerance(self)

    @property
    def chat(self) -> Chat:
        return self.chat_view.chat

    @property
    def chat_members(self) -> list[Self]:
        """The users in this chat, including this user."""
        return [user for user in self._group_members if user.chat_view is self.chat_view]

    @property
    def messages(self) -> list[Message]:
        """The bot's current messages in the chat, in reading order and with edits applied."""
        return self.chat_view.list_messages(viewer=self.person)

    @property
    def requests_in_chat(self) -> list[Request]:
        return [request for user in self.chat_members for request in user.requests]

    def iter_source_texts(self) -> Iterator[str]:
        """Yield each text that a user has sent in this chat, or that the agent has produced for it."""
        requests = self.requests_in_chat
        typed_texts = [
            action.typed_text for user in self.chat_members for action in user.actions if action.intent == "say"
        ]
        for request in requests:
            yield from (request.text, *request.visible_texts)
        yield from typed_texts
        # The model has default replies for a message without a script, and for a step after the end of a script.
        session_ids = {request.turn.session_id for request in requests if request.turn}
        reply_counts = Counter(
            text for turn in self._runtime.turns if turn.session_id in session_ids for text in turn.texts
        )
        reply_counts.subtract(text for request in requests for text in request.reply_texts)
        unscripted_count = len(typed_texts) + sum(not request.script for request in requests)
        yield from [UNSCRIPTED_REPLY] * max(unscripted_count, reply_counts[UNSCRIPTED_REPLY])
        yield from [DEFAULT_FINAL_REPLY] * reply_counts[DEFAULT_FINAL_REPLY]

    def join_group(self, chat_view: ChatView, group_members: Sequence[Self]) -> None:
        self.chat_view, self._group_members = chat_view, group_members

    def iter_added_texts(self, request: Request, since: float) -> Iterator[tuple[Message, str]]:
        """Yield each bot message changed at `since` or later, with its text that is not in `request` or the script."""
        for message in self.messages:
            added_text = message.text if message.changed_at >= since else ""
            for source_text in request.text, *request.visible_texts:
                added_text = added_text.replace(source_text, "")
            if added_text:
                yield message, added_text
