"""The `dshsim explore` state machine of the resume role."""

import math
from collections.abc import Sequence

from hypothesis.stateful import precondition, rule

from dshsim.steps.state_machine import RoleStateMachine


class ResumeStateMachine(RoleStateMachine):
    """Generates random test cases in which the web user's requests fail."""

    def generate_setup_steps(self) -> Sequence[str]:
        return (
            [*self._generate_script(), "that is what the agent does at each resume"] if self.sample_boolean(2) else []
        )

    def send_initial_requests(self) -> None:
        self.run_user_action(*self._generate_script(), "the web user sends a request")

    def list_timeouts(self) -> Sequence[float]:
        rules = self.world.resume.rules
        timeouts_seconds = [rules.get_grace_seconds(0), *map(rules.compute_interval, range(3)), 600]
        return [max(timeout_seconds, 4) for timeout_seconds in timeouts_seconds]

    @rule()
    def send_follow_up_request(self) -> None:
        if self.world.web.requests and self.world.web.request.turn:
            self.run_user_action(*self._generate_script(), "the web user sends another request in that session")

    @precondition(lambda self: self.world.turns and self.world.turns[-1].ending == "error")
    @rule()
    def send_request_during_cooldown(self) -> None:
        """Send a request just after a resume is due. Random steps rarely cause two failures within one cooldown."""
        _, deadline = self.world.resume.watch.compute_resume_window(self.world.turns[-1])
        if deadline > self.world.now:
            self.trial.run_steps(f"{math.ceil(deadline - self.world.now)} seconds pass")
            self.send_follow_up_request()
            self.wait_near_timeout()

    @rule()
    def open_new_session(self) -> None:
        self.send_initial_requests()

    def _generate_script(self) -> list[str]:
        rules = self.world.resume.rules
        status = self.choose_one([*rules.transient, *rules.transient, *rules.permanent[:1]])
        failure_steps = [f"the model will keep failing with status {status}"] * 3
        last_step = self.choose_one(
            [*failure_steps, "the agent will say something", "the model will fail 2 times with status 502"]
        )
        return [
            *[f"the agent will work for {self.generate_duration_near_timeout()}"] * self.sample_boolean(3),
            last_step,
        ]
