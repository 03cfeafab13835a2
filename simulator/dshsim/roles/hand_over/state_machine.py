"""The `dshsim explore` state machine of the hand-over role."""

from collections.abc import Sequence

from hypothesis.stateful import precondition, rule

from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.steps.state_machine import RoleStateMachine

_AGENT_SCRIPTS = (
    (),
    ("the agent will use a tool",),
    ("the agent will work for 600 seconds",),
    ("the agent will work for 120 seconds, with a step every 10 seconds",),
    ("the agent will use a tool", 'the agent will take 60 seconds to say "This is a long answer."'),
    ("the agent will use a tool", "the model will keep failing with status 502"),
)
_RITUAL_SCRIPTS = (
    ("the model will keep failing with status 502",),
    ("the agent will work for 120 seconds", "the agent will write the plan and the ledger"),
    ("the agent will say something",),
)


class HandOverStateMachine(RoleStateMachine):
    """Generates random test cases in which context windows reach the threshold and the web user decides on cards."""

    _decided_offer_count = 0

    def generate_setup_steps(self) -> Sequence[str]:
        setup_steps = [
            *["the round is A"] * self.sample_boolean(3),
            *["the hand-over threshold is 0.05"] * self.sample_boolean(3),
            *["the hand-over cooldown is 60 seconds"] * self.sample_boolean(2),
            *["the host's sessionController.inspect throws"] * self.sample_boolean(8),
        ]
        if self.sample_boolean(3) and self._has_ritual:
            setup_steps += [*self.choose_one(_RITUAL_SCRIPTS), "that is the agent's answer to the ritual"]
        if self.sample_boolean(3):
            setup_steps += [
                "the context will hold 53000 tokens",
                *self.choose_one(_AGENT_SCRIPTS),
                "that is what the agent does in each new session",
            ]
        return setup_steps

    def send_initial_requests(self) -> None:
        for _ in range(self.choose_one((1, 2))):
            self._send_request("the old session")

    def list_timeouts(self) -> Sequence[float]:
        timings, cooldown_seconds = self.world.hand_over.timings, self.world.hand_over.panel.cooldown_minutes * 60
        min_delay_seconds, max_delay_seconds = timings.compute_delay_range(0)
        max_deferred_delay_seconds = timings.compute_delay_range(timings.max_deferrals)[1]
        ritual_timeout_seconds, pause_seconds = timings.ritual_timeout_seconds, timings.rejection_pause_seconds
        return (
            max_delay_seconds,
            min_delay_seconds,
            ritual_timeout_seconds,
            max_deferred_delay_seconds,
            pause_seconds,
            cooldown_seconds,
            cooldown_seconds + 100,
        )

    @rule()
    def send_session_request(self) -> None:
        self._send_request(self._choose_session())

    @rule()
    def fill_context_window(self) -> None:
        if not self.is_busy:
            self.trial.run_steps(f"{self._choose_session()} reaches 800000 tokens")

    @precondition(lambda self: self._has_card)
    @rule()
    def decide_hand_over(self) -> None:
        self._decided_offer_count = len(self.world.hand_over.offers.get_all())
        self.run_user_action(f"the web user {self.choose_one(('agrees to', 'agrees to', 'rejects'))} the hand-over")

    @rule()
    def rewrite_notes(self) -> None:
        self.trial.run_steps("someone else rewrites the plan and the ledger")

    @property
    def _has_ritual(self) -> bool:
        profile = self.world.profile.get_section(HandOverSection)
        return bool(profile and profile.features.ritual)

    @property
    def _has_card(self) -> bool:
        offers = self.world.hand_over.offers.get_all()
        if len(offers) == self._decided_offer_count or not self.world.hand_over.lineage.is_pending(offers[-1]):
            return False
        return max(self.world.lifecycle.unload_timestamps, default=0) < self.world.hand_over.cards.offered_at

    def _send_request(self, session_phrase: str) -> None:
        script_steps = [
            f"the context will hold {self.choose_one((800000, 800000, 60000))} tokens",
            *self.choose_one(_AGENT_SCRIPTS),
        ]
        self.run_user_action(*script_steps, f"the web user sends a request in {session_phrase}")

    def _choose_session(self) -> str:
        session_labels = ["old", "other", *["new"] * bool(self.world.hand_over.lineage.opening_turns)]
        return f"the {self.choose_one(session_labels)} session"
