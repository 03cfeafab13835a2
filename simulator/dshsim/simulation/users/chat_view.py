"""A cached, searchable view of the bot's current and past messages in one chat."""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from dshsim.channels.chat import Chat, Message, Person, format_message
from dshsim.simulation.request import Request
from dshsim.simulation.text.markdown import compile_markdown, list_repeatable_texts
from dshsim.simulation.text.pattern import TextPattern
from dshsim.simulation.text.search import mask_span, search_patterns
from dshsim.simulation.text_matching import remove_invisible_characters, restore_layout, strip_layout
from dshsim.simulation.users.duplicate_detector import DuplicateDetector

_SHORT_TEXT_LENGTH = 12
"""The length below which a reply may occur by chance in the plugin's own text."""


class MessageExcerpt(NamedTuple):
    """A range of characters in a message."""

    message: Message
    text: str
    """The message's full text when the excerpt was created."""
    start: int
    end: int

    @property
    def is_current(self) -> bool:
        return not self.message.is_deleted and get_visible_text(self.message) == self.text


class ChatView:
    """Queries on the bot's messages in `chat`. The members of a group share one instance."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self._duplicate_detector = DuplicateDetector()
        self._text_history: list[str] = []
        self._excerpts_by_reply: dict[tuple[Request, str], list[MessageExcerpt]] = {}
        self._memoized_values: dict[Hashable, Any] = {}
        self._cached_revision = chat.revision

    def get_or_compute[T](self, cache_key: Hashable, compute_value: Callable[[], T]) -> T:
        """Return `compute_value()`, which is called again for `cache_key` only after the chat has changed."""
        if self._cached_revision != self.chat.revision:
            self._cached_revision, self._memoized_values = self.chat.revision, {}
        if cache_key not in self._memoized_values:
            self._memoized_values[cache_key] = compute_value()
        cached_value: T = self._memoized_values[cache_key]
        return cached_value

    def list_messages(self, since: float = 0, viewer: Person | None = None) -> list[Message]:
        """Return the bot's visible messages that were sent or edited at `since` or later, in reading order."""
        # The history has every version of each bot message that was displayed.
        start_index = bisect.bisect_left(self.chat.bot_text_history, since, key=itemgetter(0))
        return [
            message
            for message in sorted(set(self.chat.bot_message_history[start_index:]), key=attrgetter("number"))
            if not message.is_deleted and message.is_visible_to(viewer)
        ]

    def list_texts(
        self, since: float = 0, masked_excerpts: Iterable[MessageExcerpt] = (), viewer: Person | None = None
    ) -> list[str]:
        """Return the text of each of `list_messages(since, viewer)`, with `masked_excerpts` masked."""
        texts_by_message = {message: get_visible_text(message) for message in self.list_messages(since, viewer)}
        for message, _, start_offset, end_offset in masked_excerpts:
            if message in texts_by_message:
                texts_by_message[message] = mask_span(texts_by_message[message], start_offset, end_offset)
        return list(texts_by_message.values())

    def list_text_history(self, since: float = 0, until: float = math.inf, viewer: Person | None = None) -> list[str]:
        """Return each text shown to `viewer` between `since` and `until`, even if later edited or deleted."""
        bot_text_history, get_timestamp = self.chat.bot_text_history, itemgetter(0)
        self._text_history += [
            remove_invisible_characters(text) for _, text in bot_text_history[len(self._text_history) :]
        ]
        history_indexes = range(
            bisect.bisect_left(bot_text_history, since, key=get_timestamp),
            bisect.bisect_right(bot_text_history, until, key=get_timestamp),
        )
        return [
            self._text_history[history_index]
            for history_index in history_indexes
            if self.chat.bot_message_history[history_index].is_visible_to(viewer)
        ]

    def list_drafts(self, since: float = 0, until: float = math.inf) -> list[str]:
        """Return the text of each draft preview between `since` and `until`."""
        previews = self.chat.draft_previews
        return [remove_invisible_characters(text) for timestamp, text in previews if since <= timestamp <= until]

    def list_notices(self, since: float = 0) -> list[str]:
        """Return the text of each toast, notification, draft and link button's URL at `since` or later."""
        return [remove_invisible_characters(text) for timestamp, text in self.chat.notices if timestamp >= since]

    def find_reply(
        self, request: Request, text: str, list_other_replies: Callable[[], list[list[MessageExcerpt]]]
    ) -> list[MessageExcerpt] | None:
        """Return the first copy of the Markdown `text` since `request` started, outside `list_other_replies()`."""
        reply_excerpts = self._excerpts_by_reply.get((request, text))
        if reply_excerpts is not None and all(excerpt.is_current for excerpt in reply_excerpts):
            return reply_excerpts
        patterns, since = compile_markdown(text), request.started_at

        def find_excerpts(masked_excerpts: Sequence[MessageExcerpt] = ()) -> list[MessageExcerpt] | None:
            messages, match = (
                self.list_messages(since),
                search_patterns(patterns, self.list_texts(since, masked_excerpts)),
            )
            excerpts = [
                MessageExcerpt(messages[message_index], get_visible_text(messages[message_index]), *offsets)
                for message_index, *offsets in match.spans
            ]
            return excerpts if match.is_complete else None

        if (reply_excerpts := self.get_or_compute((patterns, since), find_excerpts)) is None:
            return None
        # The set of required replies also depends on the current time.
        cache_key = request, text, self.chat.kernel.now
        masked_excerpts = self.get_or_compute(
            cache_key, lambda: [excerpt for other_reply in list_other_replies() for excerpt in other_reply]
        )
        if (
            masked_excerpts
            and (reply_excerpts := self.get_or_compute((*cache_key, "masked"), lambda: find_excerpts(masked_excerpts)))
            is None
        ):
            return None
        self._excerpts_by_reply[request, text] = reply_excerpts
        return reply_excerpts

    def is_reply_before(self, request: Request, text: str, timestamp: float) -> bool:
        """Return whether `find_reply` has found `text` of `request` in messages last changed before `timestamp`."""
        for excerpt in (reply_excerpts := self._excerpts_by_reply.get((request, text), ())):
            if excerpt.message.changed_at >= timestamp or not excerpt.is_current:
                return False
        return bool(reply_excerpts)

    def is_in_order(self, expected_patterns: Iterable[Sequence[TextPattern]], since: float) -> bool:
        """Return whether all `expected_patterns` match, in order, in the messages changed at `since` or later."""
        remaining_texts = self.list_texts(since)
        for patterns in expected_patterns:
            match = search_patterns(patterns, remaining_texts)
            if not match.is_complete:
                return False
            for message_index, _, end_offset in match.spans[:1]:
                remaining_texts = [
                    mask_span(remaining_texts[message_index], 0, end_offset),
                    *remaining_texts[message_index + 1 :],
                ]
        return True

    def find_duplicate(self, text: str, list_sources: Callable[[], list[str]]) -> str | None:
        """Return a part of the Markdown `text` that the chat has more often than `list_sources()` do."""
        if len(strip_layout(text)) < _SHORT_TEXT_LENGTH:
            return text if self._is_short_text_duplicated(text, list_sources) else None
        chat_texts = self.get_or_compute("stripped", lambda: [*map(strip_layout, self.list_texts())])

        def list_all_sources() -> list[str]:
            return [*list_sources(), *list_repeatable_texts(text) * (text.count("\n") + text.count("]"))]

        duplicate_part = self._duplicate_detector.find_duplicate_part(text, chat_texts, list_all_sources)
        return duplicate_part and restore_layout(duplicate_part, text)

    def _is_short_text_duplicated(self, text: str, list_sources: Callable[[], list[str]]) -> bool:
        """Return whether `text` is duplicated as a whole line, or in identical copies of one message."""
        expected_text, patterns = strip_layout(text), compile_markdown(text)
        counts_by_text = {
            shown_text: occurrence_count
            for shown_text, occurrence_count in self.get_or_compute(
                "counts", lambda: Counter(self.list_texts())
            ).items()
            if expected_text in strip_layout(shown_text) and search_patterns(patterns, [shown_text]).is_complete
        }
        line_count = sum(
            occurrence_count
            for shown_text, occurrence_count in counts_by_text.items()
            for line in shown_text.split("\n")
            if strip_layout(line) == expected_text
        )
        copy_count = (
            line_count
            if expected_text and line_count
            else max(counts_by_text.values())
            if len(counts_by_text) == 1
            else 0
        )
        return copy_count > 1 and copy_count > sum(
            strip_layout(source_text).count(expected_text) for source_text in list_sources()
        )


def get_visible_text(message: Message) -> str:
    """Return the visible text of `message`, including its button labels."""
    return remove_invisible_characters(format_message(message))
