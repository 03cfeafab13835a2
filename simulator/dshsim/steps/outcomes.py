"""Assertions on the content of users' chats and on the host's log."""

from collections.abc import Sequence

from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.simulation.request import STOP_TIMEOUT_SECONDS
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector(are_checks=True)


@step('{person} sees "{text}"')
def expect_text_visible(context: StepContext, person: str, text: str) -> None:
    """Wait until the chat of `person` shows `text`, as whole words, in the current turn."""
    context.world.user(person).expect(text)


@step('{person} does not see "{text}"')
def expect_text_absent(context: StepContext, person: str, text: str) -> None:
    """Wait until idle; assert that `person` never saw `text` (in this turn, if an earlier step matched `text`)."""
    context.world.user(person).expect_not(text)


@step("{person} sees the whole reply, once")
def expect_reply(context: StepContext, person: str) -> None:
    """Assert that the latest turn completes, and that its whole output remains visible to `person`, once, in order."""
    context.world.user(person).expect_reply()


@step("{person} sees the reply below the question")
def expect_reply_below_questions(context: StepContext, person: str) -> None:
    """Assert that `person` sees a complete reply, positioned after the turn's questions."""
    context.world.user(person).expect_reply_below_questions()


@step("{person} is left with no draft of the reply")
def expect_no_draft(context: StepContext, person: str) -> None:
    """Assert that `person` sees the reply, and no copy even in a final progress card, unless `claims.keeps_draft`."""
    context.world.user(person).expect_no_draft()


@step("{person} sees the reply with nothing added")
def expect_undecorated_reply(context: StepContext, person: str) -> None:
    """Assert that `person` sees a complete reply, with no additions except page marks and `words.decoration`."""
    context.world.user(person).expect_undecorated_reply()


@step("{person} sees the reply begin before the turn ends")
def expect_streaming(context: StepContext, person: str) -> None:
    """Assert that `person` sees output while the reply is streaming. Requires `claims.streams`."""
    context.world.user(person).expect_streaming()


@step("{person} sees the reply to each request, once")
def expect_all_replies(context: StepContext, person: str) -> None:
    """Assert that `person` sees one complete reply per request."""
    user = context.world.user(person)
    user.expect_reply(*user.requests)


@step("{person} sees the question with all its options")
def expect_question(context: StepContext, person: str) -> None:
    """Assert that the pending question is shown to `person` once."""
    context.world.user(person).expect_question()


@step("{person} sees the approval with its command")
def expect_approval_with_command(context: StepContext, person: str) -> None:
    """Assert that the pending approval's command is shown to `person` once."""
    context.world.user(person).expect_approval()


@step("{person} is asked for approval")
def expect_approval_prompt(context: StepContext, person: str) -> None:
    """Assert that the pending approval's command or justification is shown to `person` once."""
    context.world.user(person).expect_approval(with_command=False)


@step("{person} sees nothing of {someone}'s turn")
def expect_turn_hidden(context: StepContext, person: str, someone: str) -> None:
    """Assert that `person` sees no text, question or command of the turn of `someone`, and no message if idle."""
    actor = context.get_actor(someone)
    if actor is context.world.web and context.world.profile.claims.mirrors_web_turns:
        raise NotApplicable("the profile says that the plugin mirrors web turns on purpose")
    if not actor.request.visible_texts:
        raise UsageError(f"{actor.name}'s turn has no visible output: script it before the request is sent")
    context.world.user(person).expect_nothing_of(actor.request)


@step("{person} is told that the turn failed")
def expect_failure_notice(context: StepContext, person: str) -> None:
    """Assert that the chat of `person` shows `words.failure` or the host's error."""
    context.world.user(person).expect_failure_notice()


@step("{person} is told of no failure")
def expect_no_failure_notice(context: StepContext, person: str) -> None:
    """Assert that the chat of `person` has no failure notice."""
    context.world.user(person).expect_no_failure_notice()


@step("{someone}'s turn has started")
def expect_turn_started(context: StepContext, someone: str) -> None:
    """Assert that the latest request of `someone` reaches the agent."""
    context.get_actor(someone).request.expect_start()


@step("{someone}'s turn completes")
def expect_turn_completed(context: StepContext, someone: str) -> None:
    """Assert that the host logs normal completion for the turn of `someone`."""
    context.get_actor(someone).request.expect_ending()


@step("{someone}'s turn ends in an error")
def expect_turn_failed(context: StepContext, someone: str) -> None:
    """Assert that the host logs an error ending for the turn of `someone`."""
    context.get_actor(someone).request.expect_ending("error")


@step("{someone}'s turn is stopped")
def expect_turn_aborted(context: StepContext, someone: str) -> None:
    """Assert that the turn of `someone` aborts within 10 seconds."""
    context.get_actor(someone).request.expect_ending("aborted", within=STOP_TIMEOUT_SECONDS)


@step("{someone}'s turn keeps waiting")
def expect_turn_still_waiting(context: StepContext, someone: str) -> None:
    """Assert that a question or approval in the turn of `someone` stays pending."""
    context.get_actor(someone).request.expect_still_waiting()


@step('{someone}\'s turn gets the answer "{text}"')
def expect_answer(context: StepContext, someone: str, text: str) -> None:
    """Assert that the latest question in the turn of `someone` is answered with `text`: an option or free text."""
    context.get_actor(someone).request.expect_answer(text)


@step("{someone}'s turn gets the answers {options}")
def expect_answers(context: StepContext, someone: str, options: Sequence[str]) -> None:
    """Assert that the latest call's questions in the turn of `someone` are answered with exactly `options`."""
    context.get_actor(someone).request.expect_answers(*options)


@step("{someone}'s turn gets none of the options")
def expect_no_option_chosen(context: StepContext, someone: str) -> None:
    """Assert that the question in the turn of `someone` stays pending or receives free text."""
    context.get_actor(someone).request.expect_no_option_chosen()


@step("{someone}'s command is allowed")
def expect_command_allowed(context: StepContext, someone: str) -> None:
    """Assert that the latest approval in the turn of `someone` is logged as allowed."""
    context.get_actor(someone).request.expect_decision(allowed=True)


@step("{someone}'s command is rejected")
def expect_command_rejected(context: StepContext, someone: str) -> None:
    """Assert that the latest approval in the turn of `someone` is logged as rejected."""
    context.get_actor(someone).request.expect_decision(allowed=False)


@step("{someone}'s turn takes in the steering")
def expect_turn_steered(context: StepContext, someone: str) -> None:
    """Assert that the steering text reaches the same turn as the request of `someone`."""
    if context.steering_text is None:
        raise UsageError('this step must follow "{person} steers the turn"')
    context.get_actor(someone).request.expect_prompt_text(context.steering_text)


@step("{person}'s requests share one session")
def expect_single_session(context: StepContext, person: str) -> None:
    """Assert that all requests of `person` have the same session ID."""
    user = context.world.user(person)
    session_ids = {request.expect_start().session_id for request in (*user.requests, user.request)}
    if len(session_ids) != 1:
        raise SubjectFault(f"expected {person}'s requests to share one session\nbut they went to {len(session_ids)}")


@step("the agent has run {number} turn", "the agent has run {number} turns")
def expect_turn_count(context: StepContext, number: int) -> None:
    """Assert that exactly `number` turns have started across all sessions."""
    context.world.wait_until_idle()
    if len(context.world.turns) != number:
        raise SubjectFault(
            f"expected the agent to have run {number} turn(s)\nbut it had run {len(context.world.turns)}"
        )


@step("every check holds")
def expect_invariants_hold(context: StepContext) -> None:
    """Check the invariants now, for scenarios without other assertions."""
    context.world.check_invariants()


@step("the plugin still serves")
def expect_plugin_responsive(context: StepContext) -> None:
    """Stop faults and running turns; assert that a new request, full session or failed turn is handled."""
    context.world.expect_recovery()
