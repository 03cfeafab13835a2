"""The queue of scripts for the agent's next turns, and the control API's request that fills it."""

from collections import deque
from typing import Annotated

import msgspec

from dshsim.cordis import Json
from dshsim.host import script
from dshsim.host.scripted_model import ScriptedModel

_NonEmptyText = Annotated[str, msgspec.Meta(min_length=1)]
_NEXT_TURN_KEY = "\0next turn"


class _ActionPayload(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _SayPayload(_ActionPayload, tag="say"):
    text: _NonEmptyText
    seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = script.Say.seconds

    def to_script_action(self) -> script.Action:
        return script.Say(self.text, seconds=self.seconds)


class _AskPayload(_ActionPayload, tag="ask"):
    question: _NonEmptyText
    options: tuple[_NonEmptyText, ...] = ()

    def to_script_action(self) -> script.Action:
        return script.Ask(self.question, self.options)


class _NeedApprovalPayload(_ActionPayload, tag="need_approval"):
    command: _NonEmptyText

    def to_script_action(self) -> script.Action:
        return script.NeedApproval(self.command)


class ScriptRequest(msgspec.Struct, forbid_unknown_fields=True):
    actions: Annotated[list[_SayPayload | _AskPayload | _NeedApprovalPayload], msgspec.Meta(min_length=1)]


class QueuedModel(ScriptedModel):
    """A model that executes each queued script once, in the next turn of any session, regardless of the prompt."""

    def __init__(self) -> None:
        super().__init__()
        self._pending_scripts: deque[script.Script] = deque()

    def enqueue_script(self, request: ScriptRequest) -> Json:
        self._pending_scripts.append([action.to_script_action() for action in request.actions])
        return {"waiting": len(self._pending_scripts)}

    def handle_session_event(self, session_id: str, event: Json) -> None:
        super().handle_session_event(session_id, event)
        if event["type"] == "turn/start" and self._pending_scripts:
            self.add_script(_NEXT_TURN_KEY, self._pending_scripts.popleft())
            self._select_script(session_id, [_NEXT_TURN_KEY])
