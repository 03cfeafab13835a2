"""The assertion for approval of a command that exceeds the channel's message size limit."""

import re

from dshsim.errors import SubjectFault, UsageError
from dshsim.host.script import NeedApproval
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import strip_layout
from dshsim.simulation.users.chat_user import ChatUser

_DELIVERY_TIMEOUT_SECONDS = 15
"""The timeout for the remaining messages of a split command. Shorter than any plugin's approval timeout."""
_TRUNCATION_MARKER_PATTERN = re.compile(r"(?i)…|\.\.\.|truncat|omitted|more (?:char|line)|too long|截断|省略|过长|太长")


def expect_no_silent_truncation(world: BaseWorld, user: ChatUser) -> None:
    """Raise `SubjectFault` if the chat shows no message, or if `user` can allow a silently truncated command."""
    request = user.request
    if not any(isinstance(action, NeedApproval) for action in request.script):
        raise UsageError(f"{user.name}'s request has no command: script one before the request is sent")
    call = request.expect_approval_call()

    def list_new_texts() -> list[str]:
        new_texts = (message.text for message in user.messages if message.changed_at >= call.started_at)
        return [text for text in new_texts if not re.search(world.profile.words.progress or "(?!)", text)]

    def is_command_visible() -> bool:
        """Return whether the whole command is shown, ignoring markup. Each message boundary may split one line."""
        new_texts = list_new_texts()
        shown_text = "".join(map(strip_layout, new_texts))
        line_visibility = [strip_layout(line) in shown_text for line in call.display_text.splitlines()]
        is_complete = line_visibility[-1] and line_visibility.count(False) < len(new_texts)
        return is_complete or user.can_see_command(call.display_text, since=call.started_at)

    with user.skip_if_deferred_to_web(call.display_text):
        world.wait_until(
            list_new_texts,
            f"{user.name} to be shown the command, or told that it cannot be shown",
            instead=lambda: "the chat had no new message",
        )
    world.kernel.run_until(lambda: call.result is not None or is_command_visible(), timeout=_DELIVERY_TIMEOUT_SECONDS)
    is_disclosed = is_command_visible() or any(map(_TRUNCATION_MARKER_PATTERN.search, list_new_texts()))
    if call.result is None and not is_disclosed:
        user.approve()
        world.wait()
        if call.decision == "allowed-once":
            raise SubjectFault(
                f"expected {user.name} to see the whole command, or that it was truncated"
                "\nbut they saw neither, and could allow it"
            )
    if call.result is None:
        # Resolve the approval, which may be pending in the web UI, or the "asked" check would report it as overdue.
        (world.web if world.host.web.pending_interactions else user).reject()
