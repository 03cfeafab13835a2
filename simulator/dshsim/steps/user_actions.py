"""Steps that perform user actions and advance the virtual clock."""

from collections.abc import Sequence

from dshsim.host.script import Say
from dshsim.kernel.word_lists import Language
from dshsim.simulation.users.chat_user import InputMethod
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepCollector

step = StepCollector()


@step("the web user sends a request", "the web user sends a request in {person}'s session")
def send_web_request(context: StepContext, person: str | None = None) -> None:
    """Start a scripted turn from DSH's web page, optionally in the session of `person`."""
    context.world.web.send(*context.pop_script(), in_session_of=context.world.user(person) if person else None)


@step("the web user sends another request in that session")
def send_follow_up_web_request(context: StepContext) -> None:
    """Start a scripted turn in the web user's latest session."""
    context.world.web.send(*context.pop_script(), in_session_of=context.world.web)


@step("{person} sends a request", "{person} sends a request in {language}", '{person} sends the request "{text}"')
def send_request(context: StepContext, person: str, language: Language = "English", text: str | None = None) -> None:
    """Send `text`, or generated text in `language`, as `person`. The script runs if the agent receives the message."""
    context.get_user(person).send(*context.pop_script(), text=text or context.world.text(language))


@step("{person} has talked to the agent before")
def establish_session(context: StepContext, person: str) -> None:
    """Complete one request from `person`, so that the chat has a session."""
    user = context.world.user(person)
    user.send(Say(context.world.text()))
    user.expect_reply()


@step("{people} are in a group")
def create_group(context: StepContext, people: Sequence[str]) -> None:
    """Create a group of `people` in which every message mentions the bot. Requires `claims.groups`."""
    context.world.gather(*people)


@step('{person} says "{text}"')
def send_text(context: StepContext, person: str, text: str) -> None:
    """Send `text` as `person`, without a script: a command, a free-text answer or any other message."""
    if context.script:
        context.world.kernel.trace.add_note(
            f'"{person} says" plays no script. To play one, write "{person} sends the request".'
        )
    context.world.user(person).say(text)


@step("{person} sends a sticker")
def send_sticker(context: StepContext, person: str) -> None:
    """Send a message without text as `person`."""
    context.world.user(person).send_sticker()


@step('{someone} chooses "{text}"')
def choose_option(context: StepContext, someone: str, text: str) -> None:
    """Choose the option `text` as `someone`: by button if present, otherwise as the profile specifies."""
    context.get_actor(someone).choose(text)


@step('{person} chooses "{text}" by {way}')
def choose_option_by_method(context: StepContext, person: str, text: str, way: InputMethod) -> None:
    """Choose `text` as `person` by input method `way`. Typing despite buttons requires `claims.text_beside_buttons`."""
    context.world.user(person).choose(text, by=way)


@step("{person} chooses all of {options}")
def choose_multiple_options(context: StepContext, person: str, options: Sequence[str]) -> None:
    """Send the profile's `words.choose_several` with `options` as `person`."""
    context.world.user(person).choose_several(*options)


@step("{person} approves by {way}")
def approve_command_by_method(context: StepContext, person: str, way: InputMethod) -> None:
    """Allow the pending command as `person`, using only the input method `way`."""
    context.world.user(person).decide(allow=True, by=way)


@step("{person} rejects by {way}")
def reject_command_by_method(context: StepContext, person: str, way: InputMethod) -> None:
    """Reject the pending command as `person`, using only the input method `way`."""
    context.world.user(person).decide(allow=False, by=way)


@step("{someone} approves")
def approve_command(context: StepContext, someone: str) -> None:
    """Allow the pending command as `someone`."""
    context.get_actor(someone).approve()


@step("{someone} rejects")
def reject_command(context: StepContext, someone: str) -> None:
    """Reject the pending command as `someone`."""
    context.get_actor(someone).reject()


@step("{someone} cancels the turn")
def cancel_turn(context: StepContext, someone: str) -> None:
    """Request cancellation of the running turn as `someone`."""
    context.get_actor(someone).cancel()


@step("{person} steers the turn")
def steer_turn(context: StepContext, person: str) -> None:
    """Send generated steering text as `person`."""
    context.steering_text = context.world.text()
    context.world.user(person).steer(context.steering_text)


@step("the next person acts at once")
def skip_reaction_delay(context: StepContext) -> None:
    """Skip the next 1-second reaction delay."""
    context.world.should_skip_reaction_delay = True


@step("{duration} pass", "{duration} passes")
def advance_time(context: StepContext, duration: float) -> None:
    """Advance the virtual clock by `duration`."""
    context.world.wait(duration)
