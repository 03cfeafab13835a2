"""Assertions about the latest hand-over: its timing, its criteria and its ritual."""

import re
from collections.abc import Iterable
from typing import get_args

from dshsim.errors import NotApplicable, SubjectFault
from dshsim.roles.hand_over.evaluation.event_evaluator import EventEvaluator, HandOverAttempt, PluginState
from dshsim.roles.hand_over.evaluation.logged_turns import LoggedTurn
from dshsim.roles.hand_over.evaluation.records import HandOverEvaluation, OldSessionState, Round
from dshsim.roles.hand_over.feature_flags import require_features
from dshsim.roles.hand_over.lineage import TOLERANCE_SECONDS, LineageTracker, to_ms, to_seconds
from dshsim.roles.hand_over.log_follower import LogFollower
from dshsim.roles.hand_over.notes import HandOverNotesDriver
from dshsim.roles.hand_over.offers import PAGE_POLL_SECONDS, OfferTracker
from dshsim.roles.hand_over.panel import PluginPanelClient
from dshsim.roles.hand_over.profile import HandOverSection, MaterialLayer
from dshsim.roles.hand_over.sessions import HandOverSessionDriver
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import quote_text
from dshsim.utils.word_boundaries import contains_text

_RITUAL_POLL_SECONDS = 5
"""The maximum delay between the ritual's timeout and the creation of the new session."""


class LatestHandOverAssertions:
    """The assertions exposed as `world.hand_over.latest`. Each waits for the hand-over, and raises `SubjectFault`."""

    def __init__(
        self,
        world: BaseWorld,
        profile: HandOverSection,
        panel_client: PluginPanelClient,
        log_follower: LogFollower,
        offer_tracker: OfferTracker,
        lineage_tracker: LineageTracker,
        session_driver: HandOverSessionDriver,
        notes_driver: HandOverNotesDriver,
    ) -> None:
        self._world = world
        self._profile = profile
        self._panel_client = panel_client
        self._log_follower = log_follower
        self._offer_tracker = offer_tracker
        self._lineage_tracker = lineage_tracker
        self._session_driver = session_driver
        self._notes_driver = notes_driver

    @property
    def ended_at(self) -> float:
        """The virtual time at which the latest hand-over ended. Reading it waits for the hand-over."""
        self.expect()
        return self._lineage_tracker.links[-1].at_seconds

    def expect(self) -> HandOverAttempt:
        """Wait until a hand-over has produced a new session and none is in progress, and return the latest one."""
        if not (attempts := self._lineage_tracker.wait_for_attempts(min_count=1)):
            raise SubjectFault(
                f"expected a hand-over\nbut after {self._lineage_tracker.timeout:g} s the plugin had made none."
                + self._explain_missing_session()
            )
        attempt = attempts[-1]
        if attempt.opened_ms is None:
            self._require_criteria(self.judge(attempt), ())
        else:
            # A plugin sets the title and updates its state shortly after the first message.
            self._world.advance_clock_to(to_seconds(attempt.opened_ms) + TOLERANCE_SECONDS)
        return attempt

    def judge(self, attempt: HandOverAttempt | None = None) -> HandOverEvaluation:
        """Evaluate `attempt` (default: the latest hand-over), and record its criteria in the case's outcome."""
        evaluation = self._create_evaluator(attempt).evaluate()
        self._world.outcome.criteria = evaluation.criteria
        return evaluation

    def expect_pass(self, *, at_least_half: bool = False) -> None:
        """Assert that the hand-over meets every criterion. With `at_least_half`, accept `half-passed` too."""
        evaluation = self.judge()
        if evaluation.verdict == "half-passed" and at_least_half:
            ritual_criterion = next(criterion for criterion in evaluation.criteria if criterion.name == "3")
            self._world.outcome.half_pass_reason = "\n".join([evaluation.reason, *ritual_criterion.evidence])
        else:
            self._require_criteria(evaluation, ())

    def expect_pass_without_ritual(self) -> None:
        """Assert that the hand-over meets every criterion except criterion 3, the ritual."""
        self._require_criteria(self.judge(), ["3"])

    def expect_case(self, round: Round, click: OldSessionState) -> None:
        """Assert that the hand-over was of `round`, and began with the old session in the state `click`."""
        evaluator = self._create_evaluator()
        if (evaluator.round, evaluator.session_state) != (round, click):
            raise SubjectFault(
                f"expected round {round}, with the old session {click}"
                f"\nbut it was round {evaluator.round}, with the old session {evaluator.session_state}"
            )

    def expect_log_lines(self) -> None:
        """Assert that the plugin's log has the lines that `dshsim accept judge` requires, in any order."""
        require_features(self._profile, "log")
        self.expect()
        for message_kind in "armed", "stopped", "packed", "handed_over":
            if not any(card.find_message(message_kind) for card in self._log_follower.cards):
                raise SubjectFault(
                    f"expected {self._profile.log_file} to have a line that matches hand_over.log.{message_kind}"
                    "\nbut it had none"
                )

    def expect_delay(self, least: float, most: float) -> None:
        """Assert that the hand-over began between `least` and `most` seconds after its card.

        If cards replaced each other without a rejection or an unload, the delay is measured from the first card.
        """
        attempt, world = self.expect(), self._world
        if not attempt.offer:
            raise SubjectFault("expected a card before the hand-over\nbut neither the page nor the log had one")
        last_offer_ms = attempt.offer.timestamp_ms
        rejection_times = (action.timestamp for action in world.web.actions if action.intent == "reject")
        reset_times_ms = [
            *map(to_ms, (*rejection_times, *world.lifecycle.unload_timestamps)),
            *(earlier_attempt.started_ms for earlier_attempt in self._lineage_tracker.find_attempts()),
        ]
        since_ms = max((reset_ms for reset_ms in reset_times_ms if reset_ms < last_offer_ms), default=0)
        first_offer, *renewed_offers = (
            offer
            for offer in self._offer_tracker.get_all()
            if offer.session_id == attempt.old_session and since_ms < offer.timestamp_ms <= last_offer_ms
        )
        origin_description = (
            f"its card, whose countdown began anew {len(renewed_offers)} time(s)" if renewed_offers else "its card"
        )
        elapsed_seconds = (attempt.started_ms - first_offer.timestamp_ms) / 1000
        _require_duration_between(
            "the hand-over to begin",
            origin_description,
            elapsed_seconds,
            least,
            most,
            PAGE_POLL_SECONDS + TOLERANCE_SECONDS,
        )

    def expect_countdown(self, *, is_deferred: bool) -> None:
        """Assert that the delay after the card matches `hand_over.timings`, with all deferrals if `is_deferred`."""
        timings = self._profile.timings
        self.expect_delay(*timings.compute_delay_range(timings.max_deferrals if is_deferred else 0))

    def expect_interruption(self) -> None:
        """Assert that the old turn was aborted as by the user, and that its partial reply is marked interrupted."""
        turn = self._create_evaluator().running_turn
        reason = turn.end["data"].get("reason") if turn and turn.end else None
        if turn is None or reason != {"kind": "aborted", "reason": {"kind": "user"}}:
            actual_description = f"its end was {reason}" if turn else "none was running"
            raise SubjectFault(f"expected the old turn to be aborted, by the user\nbut {actual_description}")
        if not any(event["data"].get("interrupted") for event in turn.outputs):
            raise SubjectFault("expected the old turn's unfinished answer to be marked interrupted\nbut it was not")

    def expect_ritual_at_once(self) -> None:
        """Assert that the ritual's message was queued for the next turn, and started that turn immediately."""
        message, attempt = self._expect_ritual_turns()[0].prompts[0], self.expect()
        events = self._world.host.turn_log.events[attempt.old_session]
        splices = (event["data"] for event in events if event["type"] == "agent/inbox/spliced")
        inbox_targets = [splice["target"] for splice in splices if message["data"] in splice.get("inserted", ())]
        delay_seconds = (message["time"] - attempt.started_ms) / 1000
        if inbox_targets != ["next-turn"] or delay_seconds > TOLERANCE_SECONDS:
            raise SubjectFault(
                "expected the ritual to be queued, and to start a turn at once"
                f"\nbut it came by {', '.join(inbox_targets)} after {delay_seconds:g} s"
            )

    def expect_ritual_retries(self, count: int) -> None:
        """Assert that the ritual's turn ended with an error after `count` model retries."""
        turn = self._expect_ritual_turns()[0]
        events = self._world.host.turn_log.events[self.expect().old_session]
        retry_count = sum(
            event["type"] == "llm/retry" and event["data"]["turn"] == turn.start["data"]["turn"] for event in events
        )
        if (retry_count, turn.end_reason) != (count, "error"):
            raise SubjectFault(
                f"expected the ritual's turn to end in an error after {count} retries"
                f"\nbut it had {retry_count}, and ended as {turn.end_reason}"
            )

    def expect_ritual_timeout(self, least: float, most: float) -> None:
        """Assert that the ritual timed out, and that the hand-over took between `least` and `most` seconds."""
        require_features(self._profile, "ritual", "ritual_fallback")
        attempt, expected_result = self.expect(), self._profile.results.timeout
        if (reported_result := self._panel_client.read_state_fields("ritual")[0]) != expected_result:
            raise SubjectFault(f"expected the ritual to end as {expected_result}\nbut the page has {reported_result}")
        _require_duration_between(
            "the hand-over to end", "it began", self.ended_at - to_seconds(attempt.started_ms), least, most
        )

    def expect_configured_timeout(self) -> None:
        """Assert that the ritual timed out after the timeout that the plugin is configured with."""
        min_seconds, max_seconds = self._panel_client.get_ritual_timeout_range()
        self.expect_ritual_timeout(min_seconds, max_seconds + _RITUAL_POLL_SECONDS)

    def expect_unanswered_ritual(self) -> None:
        """Assert that the plugin did not report the ritual as answered, and continued the hand-over.

        The plugin may continue once the ritual's turn has failed, and must continue at the timeout.
        """
        require_features(self._profile, "ritual", "ritual_fallback")
        started_at, result_names = to_seconds(self.expect().started_ms), self._profile.results
        if (reported_result := self._panel_client.read_state_fields("ritual")[0]) in (
            result_names.updated,
            result_names.weak,
        ):
            raise SubjectFault(f"expected the ritual to count as unanswered\nbut the page has {reported_result}")
        min_seconds, max_seconds = self._panel_client.get_ritual_timeout_range()
        min_seconds = min(min_seconds, to_seconds(self._expect_ritual_turns()[0].ended_ms) - started_at)
        elapsed_seconds = self.ended_at - started_at
        _require_duration_between(
            "the hand-over to end", "it began", elapsed_seconds, min_seconds, max_seconds + _RITUAL_POLL_SECONDS
        )

    def expect_material(self, *, with_notes: bool) -> None:
        """Assert that the opening message has the thread, the transcript and, if `with_notes`, the plan and ledger."""
        layers = get_args(MaterialLayer) if with_notes else ("thread", "transcript")
        if missing_layers := [layer for layer in layers if layer not in self._profile.features.material]:
            raise NotApplicable(f"the profile's hand_over.features.material does not have {missing_layers[0]}")
        self._expect_layers(layers, with_notes=with_notes)

    def expect_claimed_material(self) -> None:
        """Assert that the opening message has `hand_over.features.material`, except the plan and ledger in round A."""
        self._expect_layers(self._profile.features.material, with_notes=self._create_evaluator().round == "B")

    def expect_inheritance(self) -> None:
        """Assert that the new session has the old session's directory, workspace, model and permission preset."""
        self.expect()
        old_settings, new_settings = (
            self._session_driver.get_inherited_settings("old"),
            self._session_driver.get_inherited_settings("new"),
        )
        differences = [
            f"its {setting_name} was {new_value}, not {old_value}"
            for setting_name, old_value, new_value in zip(old_settings._fields, old_settings, new_settings, strict=True)
            if old_value != new_value
        ]
        if differences:
            raise SubjectFault(
                f"expected the new session to inherit the old one's settings\nbut {'; '.join(differences)}"
            )

    def expect_title(self) -> None:
        """Assert that the new session's title starts with `hand_over.title`, where `number` matches any number."""
        self.expect()
        self._world.wait()
        title = self._session_driver.get_latest_event_data("new", "session/title").get("title", "")
        title_prefixes = [
            self._world.render_template(self._profile.title, number=number, folder=self._session_driver.old_cwd.name)
            for number in (str(len(self._lineage_tracker.links)), *re.findall(r"\d+", title))
        ]
        if not title.startswith(tuple(title_prefixes)):
            raise SubjectFault(
                f"expected the new session to be titled {quote_text(title_prefixes[0])}\nbut it was {quote_text(title)}"
            )

    def expect_other_untouched(self) -> None:
        """Assert that the plugin did not stop the other session, send it a message, or copy its requests."""
        self.expect()
        requests, session_id = self._session_driver.requests["other"], self._session_driver.get_session_id("other")
        self._require_texts_absent("the other session", [request.text for request in requests])
        for request in requests:
            request.expect_ending()
        if sum(len(turn.prompts) for turn in self._world.turns if turn.session_id == session_id) != len(requests):
            raise SubjectFault("expected the other session to be left alone\nbut the plugin sent it a message")

    def _expect_layers(self, layers: Iterable[str], *, with_notes: bool) -> None:
        markers, opening_message = self._profile.marks, self._create_evaluator().opening_message or ""
        request_text = self._session_driver.requests["old"][-1].text if self._session_driver.requests["old"] else ""
        transcript_section = opening_message.partition(markers.transcript)[2]
        transcript_paths = (
            path
            for path in self._notes_driver.directory.glob("*")
            if path.is_file() and str(path) in transcript_section
        )
        # The thread may quote the notes, so search for the notes only in the text before the thread.
        header, _, thread = opening_message.partition(markers.thread)
        checks_by_layer = {
            "thread": ("the recent thread", contains_text(thread, request_text)),
            "transcript": (
                "the path of the transcript",
                any(contains_text(path.read_text(errors="replace"), request_text) for path in transcript_paths),
            ),
        }
        if with_notes:
            plan, ledger = self._notes_driver.get_latest_texts()
            checks_by_layer["plan"] = "the plan", plan in header.partition(markers.plan)[2]
            checks_by_layer["ledger"] = "the ledger", ledger in header.partition(markers.ledger)[2]
        else:
            self._require_texts_absent("the plan or the ledger on disk", self._notes_driver.seeded_texts)
        for layer, (description, is_present) in checks_by_layer.items():
            if layer in layers and not is_present:
                raise SubjectFault(f"expected the new session's first message to hold {description}\nbut it did not")

    def _create_evaluator(self, attempt: HandOverAttempt | None = None) -> EventEvaluator:
        attempt = attempt or self.expect()
        plugin_state = PluginState(
            self._panel_client.get_round(),
            self._panel_client.get_ritual_timeout_range()[0],
            self._panel_client.read_state_fields("ritual")[0],
            self._notes_driver.find_write_errors(),
            [] if attempt.new_session else self._find_failure_evidence(),
        )
        return EventEvaluator(attempt, self._world.host.turn_log.events, self._profile, plugin_state)

    def _find_failure_evidence(self) -> list[str]:
        """Return evidence of why no new session exists: a first message without the marker, and the last error."""
        request_texts = {request.text for request in self._world.requests}
        unmarked_prompts = [
            turn.prompts[0]
            for turn in self._world.turns
            if turn.number == 1 and turn.prompts and not request_texts & set(turn.prompts)
            if all(opening_turn is not turn for opening_turn in self._lineage_tracker.opening_turns)
        ]
        return [
            *(
                f"a session's first message does not begin with hand_over.marks.opening: {quote_text(prompt)}"
                for prompt in unmarked_prompts[-1:]
            ),
            *[line for card in self._log_follower.cards for line in card.format_lines("failed")][-1:],
        ]

    def _explain_missing_session(self) -> str:
        evidence_lines = self._find_failure_evidence() or [
            f"Its log ends with: {line}" for line in self._log_follower.lines[-1:]
        ]
        return "".join(f"\n  {line}" for line in evidence_lines)

    def _expect_ritual_turns(self) -> list[LoggedTurn]:
        require_features(self._profile, "ritual")
        if turns := self._create_evaluator().ritual_turns:
            return turns
        raise SubjectFault("expected the ritual to start a turn of the old session\nbut it did not")

    def _require_texts_absent(self, source_description: str, texts: Iterable[str]) -> None:
        opening_message = self._create_evaluator().opening_message or ""
        if leaked_text := next((text for text in texts if text in opening_message), None):
            raise SubjectFault(
                f"expected the new session to get nothing of {source_description}\nbut it got {quote_text(leaked_text)}"
            )

    def _require_criteria(self, evaluation: HandOverEvaluation, exempt_names: Iterable[str]) -> None:
        unmet_criteria = [
            criterion
            for criterion in evaluation.criteria
            if criterion.status not in ("passed", "not-applicable") and criterion.name not in exempt_names
        ]
        if unmet_criteria:
            # List the most severe criterion first: the one whose reason the verdict quotes.
            unmet_criteria.sort(key=lambda criterion: criterion.reason not in evaluation.reason)
            criterion_descriptions = (
                f"criterion {criterion.name}, {criterion.status}: "
                + "\n  ".join([criterion.reason, *criterion.evidence])
                for criterion in unmet_criteria
            )
            raise SubjectFault(
                "expected the hand-over to meet its criteria\nbut " + "\nand ".join(criterion_descriptions)
            )


def _require_duration_between(
    event_description: str,
    origin_description: str,
    elapsed_seconds: float,
    min_seconds: float,
    max_seconds: float,
    tolerance_seconds: float = 0.01,
) -> None:
    if not min_seconds - tolerance_seconds <= elapsed_seconds <= max_seconds + tolerance_seconds:
        raise SubjectFault(
            f"expected {event_description} {min_seconds:g} to {max_seconds:g} s after {origin_description}"
            f"\nbut it took {round(elapsed_seconds, 3):g} s"
        )
