"""Assertions on the content of a user's chat."""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from dshsim.channels.chat import format_message
from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.host.shapes import LOG_READER_MEMBERS
from dshsim.simulation.request import Request
from dshsim.simulation.text.added_text import find_added_text
from dshsim.simulation.text.markdown import compile_markdown
from dshsim.simulation.text.pattern import compile_command
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.text_matching import quote_text, remove_invisible_characters, strip_layout
from dshsim.simulation.users.chat_reader import ChatReader
from dshsim.simulation.users.chat_view import get_visible_text
from dshsim.simulation.users.drafts import find_retained_drafts
from dshsim.simulation.users.participant import ChatParticipant

_STREAM_PREFIX_LENGTH = 12


class ChatExpectations(ChatParticipant):
    """The assertions and text queries of a `ChatUser`."""

    @functools.cached_property
    def reader(self) -> ChatReader:
        return ChatReader(self._runtime, self._request_log.requests, self)

    @functools.cached_property
    def _confirmed_texts(self) -> list[str]:
        """The texts that an assertion has found in the chat."""
        return []

    def can_see_text(self, text: str, *, since: float = 0) -> bool:
        """Return whether `text` is in a message that was sent or edited at `since` or later."""
        return self.reader.can_see_text(text, since=since)

    def expect(self, *texts: str) -> None:
        """Wait until each of `texts` is in a message or on a button of the current turn.

        Raise `SubjectFault` on timeout, and `UsageError` if the chat has no messages.
        """
        self._require_sent_message()
        for text in texts:
            # If `text` is in the latest request's reply, ignore the replies to earlier queued requests.
            request = self.requests[-1] if self.requests else None
            if request and not any(
                strip_layout(text) in strip_layout(reply_text) for reply_text in request.reply_texts
            ):
                request = None
            since = self.reader.get_turn_start()
            self._wait_for_text(text, since, functools.partial(self.reader.is_visible_in_turn, text, since, request))

    def expect_not(self, *texts: str) -> None:
        """Wait until the agent is idle, and raise `SubjectFault` if the chat has shown any of `texts`.

        The whole chat history is searched, or only the current turn for a text that an earlier assertion has found.
        Raise `UsageError` if the chat has no messages.
        """
        self._require_sent_message()
        self._request_log.wait_until_idle()
        for text in texts:
            is_confirmed = search_patterns(self.reader.compile_text(text), self._confirmed_texts).is_complete
            if self.has_seen(text, since=self.reader.get_turn_start() if is_confirmed else 0):
                raise self._create_unexpected_text_error(text)

    def expect_nothing_of(self, request: Request) -> None:
        """Wait until the agent is idle, and raise `SubjectFault` if the chat has shown any text of `request`.

        If the chat had no activity of its own since `request` was sent, any bot message fails the assertion.
        Raise `UsageError` if the chat has no messages.
        """
        self._require_sent_message()
        self._request_log.wait_until_idle()
        source_texts = list(self.iter_source_texts())
        for text in request.visible_texts:
            is_source_text = (
                request not in self.requests_in_chat
                and search_patterns(self.reader.compile_text(text), source_texts).is_complete
            )
            if not is_source_text and self.has_seen(text, since=request.sent_at):
                raise self._create_unexpected_text_error(text)
        has_own_activity = any(
            user_request.turn and user_request.turn.ended_at > request.sent_at for user_request in self.requests
        ) or any(message.author and message.sent_at >= request.sent_at for message in self.chat.messages)
        shown_texts = [text for timestamp, text in self.chat.bot_text_history if timestamp >= request.sent_at]
        if shown_texts and not has_own_activity:
            raise SubjectFault(
                f"expected {self.name}'s chat to stay silent\nbut the bot wrote {quote_text(shown_texts[0])}"
            )

    def expect_question(self) -> None:
        """Wait until the latest request has a pending question, and the chat shows it once with all its options.

        Raise `SubjectFault` otherwise, or `UsageError` if an approval is pending instead.
        """
        call = self.request.expect_waiting()
        if not call.is_question:
            raise UsageError(f"{self.name}'s turn waits for an approval, not for an answer")
        self._expect_interaction_shown(call.started_at, call.display_text, *call.options)

    def expect_approval(self, *, with_command: bool = True) -> None:
        """Wait until the latest request has a pending approval, and the chat shows its command once.

        If `with_command` is false, the agent's justification is accepted in place of the command.
        Raise `SubjectFault` otherwise, or `UsageError` if a question is pending instead.
        """
        call = self.request.expect_waiting()
        if not call.needs_approval:
            raise UsageError(f"{self.name}'s turn waits for an answer, not for an approval")
        justification = "" if with_command else call.arguments.get("justification", "")
        can_see_text = functools.partial(self.can_see_text, since=call.started_at)
        if justification:
            self._runtime.try_wait_until(lambda: can_see_text(call.display_text) or can_see_text(justification))
        self._expect_interaction_shown(
            call.started_at,
            justification
            if justification and can_see_text(justification) and not can_see_text(call.display_text)
            else call.display_text,
        )

    def expect_streaming(self) -> None:
        """Raise `SubjectFault` unless the start of the latest request's reply is shown while the agent is writing.

        Raise `NotApplicable` if the profile does not claim `streams`, and `UsageError` if the script has no reply.
        """
        if not self._runtime.profile.claims.streams:
            raise NotApplicable("the profile does not claim to stream replies")
        text, turn = self._require_reply_texts(self.request)[0], self.request.expect_start()
        reply_prefix, patterns = text[:_STREAM_PREFIX_LENGTH], compile_markdown(text)

        def is_prefix_shown() -> bool:
            prefix_length = min(len("".join(reply_prefix.split())), len(patterns[0].characters))
            return self.reader.has_shown(
                lambda texts: search_patterns(patterns[:1], texts).length >= prefix_length, turn.started_at
            )

        self._runtime.wait_until(lambda: turn.texts or turn.ending or is_prefix_shown(), "the agent to speak")
        if turn.texts or turn.ending:
            raise SubjectFault(
                f"expected {self.name} to see {quote_text(reply_prefix)} while the agent wrote"
                "\nbut it had finished first"
            )

    @contextlib.contextmanager
    def skip_if_deferred_to_web(self, call_text: str) -> Iterator[None]:
        """Convert a `SubjectFault` to `NotApplicable` if the plugin left the call with `call_text` to the web UI.

        Deferring is permitted if the host has no log reader, because the plugin cannot attribute the call to a chat.
        """
        try:
            yield
        except SubjectFault:
            runtime = self._runtime
            lacks_log_reader = (
                not runtime.host.has_log_reader and runtime.kernel.trace.accessed_names.keys() & LOG_READER_MEMBERS
            )
            if (
                lacks_log_reader
                and runtime.host.web.pending_interactions
                and not (runtime.kernel.halt_error or self.has_seen(call_text))
            ):
                raise NotApplicable("with no way to read the log, a plugin may leave this to the web user") from None
            raise

    def has_seen(self, text: str, *, since: float = 0, until: float = math.inf) -> bool:
        """Return whether `text` was in the chat between `since` and `until`.

        Raise `CouldNotRun` if only a draft preview contained it.
        """
        return self.reader.has_shown(functools.partial(self.reader.contains_text, text), since, until)

    def has_seen_fragment(self, fragment: str, *, since: float = 0) -> bool:
        """Return whether `fragment` was in the chat at `since` or later, ignoring layout and word boundaries."""
        return self.reader.has_shown(lambda texts: strip_layout(fragment) in "".join(map(strip_layout, texts)), since)

    def expect_reply(self, *requests: Request) -> None:
        """Assert that the turns of `requests` complete, and that the chat has each scripted reply once and in order.

        `requests` defaults to the latest request. Raise `SubjectFault` on a mismatch, `UsageError` if no reply is
        scripted, and `NotApplicable` if `claims.final_text_only` prevents checking an earlier reply.
        """
        requests = requests or (self.request,)
        all_texts = self._require_reply_texts(*requests)
        first_reply_index = -1 if self._runtime.profile.claims.final_text_only else 0
        for request in requests:
            request.expect_ending()
        scripted_replies = [(request, text) for request in requests for text in request.reply_texts[first_reply_index:]]
        # Check the earlier texts only after the quiet period, because progress edits show text temporarily.
        self._expect_final_text(*scripted_replies[-1])
        self._runtime.wait()
        replies = self.reader.join_adjacent_texts(scripted_replies)
        for request, text in replies:
            expectation_message = f"expected {self.name} to be left with {quote_text(text)}, once"
            if not self.has_reply(request, text):
                raise SubjectFault(
                    f"{expectation_message}\nbut {self.reader.describe_missing_text(text, request.started_at)}"
                )
            if duplicate_part := self.find_duplicate(text):
                raise SubjectFault(f"{expectation_message}\nbut {quote_text(duplicate_part)} was there again")
        if not self.chat_view.is_in_order([compile_markdown(text) for _, text in replies], requests[0].started_at):
            raise SubjectFault(f"expected {self.name} to see the agent's text in order\nbut it was in another order")
        self._confirmed_texts += all_texts
        if len(scripted_replies) < len(all_texts):
            raise NotApplicable("the final text arrived, and the profile claims final_text_only")

    def expect_reply_below_questions(self) -> None:
        """Call `expect_reply`, and raise `SubjectFault` unless the last reply is below the request's questions."""
        self.expect_reply()
        # A question that is no longer in the chat is excluded from the order check.
        since = self.request.started_at
        questions = [ask.question for ask in self.request.questions if self.can_see_text(ask.question, since=since)]
        if not self.chat_view.is_in_order([*map(compile_markdown, [*questions, self.request.reply_texts[-1]])], since):
            raise SubjectFault(f"expected {self.name} to find the reply below the question\nbut it was above it")

    def expect_no_draft(self) -> None:
        """Assert that no progress card retains a copy of the reply, unless the profile claims `keeps_draft`."""
        self.expect_reply()
        for text in () if self._runtime.profile.claims.keeps_draft else self.request.reply_texts:
            if duplicate_part := self._find_duplicate_part(text):
                raise SubjectFault(
                    f"expected {self.name} to be left with no draft of the reply"
                    f"\nbut a progress card kept {quote_text(duplicate_part)}"
                    "\nIf that is meant, set claims.keeps_draft = true in the profile."
                )

    def expect_undecorated_reply(self) -> None:
        """Assert that the reply's messages add no text except page markers, the request and `words.decoration`."""
        self.expect_reply()
        request = self.request
        messages = self.chat_view.list_messages(request.started_at)
        draft_messages = find_retained_drafts(messages, [request])
        # A card does not count as a draft if it has the only complete copy of the reply.
        if self.reader.contains_text(
            request.reply_texts[-1],
            [get_visible_text(message) for message in messages if message not in draft_messages],
        ):
            messages = [message for message in messages if message not in draft_messages]
        texts = [remove_invisible_characters(message.text) for message in messages]
        mention_pattern = f"@{re.escape(self.person.display_name)}"
        if added_text := find_added_text(
            request.reply_texts, texts, [self._profile_words.decoration, mention_pattern], request.text
        ):
            raise SubjectFault(
                f"expected {self.name} to see the reply with nothing added"
                f"\nbut the plugin added {quote_text(added_text)}"
                "\nIf that is meant, set words.decoration in the profile to a regular expression that matches it."
            )

    def find_duplicate(self, text: str) -> str | None:
        """Return a part of the reply `text` that occurs more often than the script and injected faults explain.

        Retained drafts are ignored unless `claims.keeps_draft` is false, because they would fail every test case.
        """
        duplicate_part = self._find_duplicate_part(text)
        if not duplicate_part or self._runtime.profile.claims.keeps_draft is False:
            return duplicate_part
        messages = self.messages
        draft_messages = find_retained_drafts(
            messages, (request for request in self.requests_in_chat if text in request.reply_texts)
        )
        # A card does not count as a draft if it has the only complete copy of the reply.
        if draft_messages and self.reader.contains_text(
            text, [get_visible_text(message) for message in messages if message not in draft_messages]
        ):
            return self._find_duplicate_part(text, *map(format_message, draft_messages))
        return duplicate_part

    def can_see_command(self, command: str, *, since: float = 0) -> bool:
        """Return whether a message changed at `since` or later shows `command`, verbatim or as a JSON string."""
        return search_patterns(
            compile_command(command), self.chat_view.list_texts(since, viewer=self.person)
        ).is_complete

    def has_reply(self, request: Request, text: str) -> bool:
        """Return whether the chat has a copy of `text` that belongs only to the turn of `request`."""
        candidate_texts = text, self.reader.get_step_text(request, text)
        return any(self.reader.find_reply(request, candidate_text) is not None for candidate_text in candidate_texts)

    def expect_failure_notice(self) -> None:
        """Wait until the chat shows the latest turn's error or a match of the profile's `words.failure`.

        Raise `SubjectFault` on timeout.
        """
        pattern_description = f"/{self._profile_words.failure}/ (words.failure in the profile)"
        self._runtime.wait_until(
            self._find_failure_notice,
            f"{self.name} to be told that the turn failed",
            instead=lambda: f"nothing that the plugin added matches {pattern_description}",
        )

    def expect_no_failure_notice(self) -> None:
        """Wait until the agent is idle, and raise `SubjectFault` if the latest request has a failure notice."""
        self._request_log.wait_until_idle()
        if failure_notice := self._find_failure_notice():
            raise SubjectFault(
                f"expected {self.name} to be told of no failure\nbut the chat says {quote_text(failure_notice)}"
            )

    def _expect_final_text(self, request: Request, text: str) -> None:
        try:
            self._wait_for_text(text, request.started_at, functools.partial(self.has_reply, request, text))
        except SubjectFault:
            if self.tolerance.is_unknown_outcome_reported(request):
                raise NotApplicable(
                    f"a send got a server error and {self.name} was told, as claims.reports_unknown_outcome allows"
                ) from None
            raise

    def _wait_for_text(self, text: str, since: float, condition: Callable[[], bool]) -> None:
        self._runtime.wait_until(
            condition,
            f"{self.name} to see {quote_text(text)}",
            instead=functools.partial(self.reader.describe_missing_text, text, since),
        )
        self._confirmed_texts.append(text)

    def _create_unexpected_text_error(self, text: str) -> SubjectFault:
        return SubjectFault(f"expected {self.name} not to see {quote_text(text)}\nbut it was shown in the chat")

    def _find_failure_notice(self) -> str | None:
        request = self.request
        error = request.turn.error if request.turn else ""
        for message, added_text in self.iter_added_texts(request, request.sent_at):
            if re.search(self._profile_words.failure, added_text) or (error and error in added_text):
                return message.text
        return None

    def _find_duplicate_part(self, text: str, *allowed_texts: str) -> str | None:
        tolerated_texts = [*allowed_texts, *[text] * self._channel.faults.tolerated_duplicate_count]
        return self.chat_view.find_duplicate(
            text, lambda: [*self.iter_source_texts(), *tolerated_texts, *self.reader.list_context_texts()]
        )

    def _require_reply_texts(self, *requests: Request) -> list[str]:
        if texts := [text for request in requests for text in request.reply_texts]:
            return texts
        raise UsageError(f"the script of {self.name}'s request has no reply. Script one before the request is sent.")

    def _require_sent_message(self) -> None:
        if not self.chat.messages:
            raise UsageError(
                f"{self.name}'s chat has no messages to check. Send a message first, or correct the user name."
            )

    def _expect_interaction_shown(self, since: float, text: str, *options: str) -> None:
        with self.skip_if_deferred_to_web(text):
            for expected_text in text, *options:
                self._wait_for_text(
                    expected_text, since, functools.partial(self.can_see_text, expected_text, since=since)
                )
        counts_by_text = Counter(self.chat_view.list_texts(since))
        copy_count = max(
            (
                occurrence_count
                for shown_text, occurrence_count in counts_by_text.items()
                if self.reader.contains_text(text, [shown_text])
            ),
            default=0,
        )
        if copy_count > 1 and copy_count > sum(
            [*request.visible_texts, *request.justifications].count(text)
            for request in self.requests
            if request.turn and request.turn.ended_at >= since
        ):
            raise SubjectFault(
                f"expected {self.name} to be asked about {quote_text(text)} once\nbut the message was repeated"
            )
