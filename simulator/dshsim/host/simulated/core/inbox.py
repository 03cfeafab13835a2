"""The messages queued for an agent's next turn or step, and `agent.inbox`, through which plugins edit the queues."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from dshsim.cordis import FrozenObject, HostObject, JsError, Json, read_only
from dshsim.errors import NotSimulated
from dshsim.host.simulated.core.session import SessionLog, copy_as_lossless_json
from dshsim.host.simulated.js_messages import to_js_string
from dshsim.host.simulated.runtime import HostRuntime

type InboxTarget = Literal["next-turn", "next-step"]

_SPLICED_EVENT_TYPE = "agent/inbox/spliced"


class Inbox:
    def __init__(self, runtime: HostRuntime, log: SessionLog, emit_event: Callable[[str, Json], None]) -> None:
        self.queues: dict[InboxTarget, list[FrozenObject]] = {"next-turn": [], "next-step": []}
        self.claimed_messages: list[FrozenObject] = []
        """The most recently claimed messages. Emptied when their step starts or the inbox is cleared."""
        self._runtime = runtime
        self._log = log
        self._emit_event = emit_event
        for event in log.events:
            if event["type"] == _SPLICED_EVENT_TYPE:
                self._apply_splice(event["data"])

    @functools.cached_property
    def host_object(self) -> AgentInbox:
        return AgentInbox(self._runtime, self)

    @property
    def has_pending(self) -> bool:
        return any(self.queues.values())

    def add(self, target: InboxTarget, message: FrozenObject) -> None:
        self.splice(target, len(self.queues[target]), 0, [message])

    def claim(self, target: InboxTarget, turn_number: int) -> list[FrozenObject]:
        """Remove and return all `next-step` messages and, if `target` is `next-turn`, the first `next-turn` message."""
        messages = self.splice("next-step", 0, len(self.queues["next-step"]), discard=False)
        if target == "next-turn":
            messages += self.splice("next-turn", 0, 1, discard=False)
        self.claimed_messages = [*messages]
        for message in messages:
            self._emit_event("agent/inbox/claimed", {"message": message, "turn": turn_number})
        return messages

    def requeue_claimed(self) -> None:
        pending_ids = [message.get("id") for queue in self.queues.values() for message in queue]
        self.splice(
            "next-turn", 0, 0, [message for message in self.claimed_messages if message.get("id") not in pending_ids]
        )

    def clear(self) -> None:
        self.claimed_messages.clear()
        for target in reversed(self.queues):
            self.splice(target, 0, len(self.queues[target]))

    def splice(
        self,
        target: InboxTarget,
        start_index: float,
        delete_count: float,
        inserted_messages: Sequence[FrozenObject] = (),
        *,
        discard: bool = True,
    ) -> list[FrozenObject]:
        """Edit the `target` queue like `Array.prototype.splice`, and return the removed messages.

        With `discard`, the removed messages are logged as canceled and emitted as `agent/inbox/discarded`.
        """
        queue = self.queues[target]
        start_index = slice(int(start_index), None).indices(len(queue))[0]
        removed_messages = queue[start_index : start_index + max(int(delete_count), 0)]
        if not (removed_messages or inserted_messages):
            return []
        self._require_unique_ids(removed_messages, inserted_messages)
        splice_data: Json = {"target": target, "start": start_index}
        splice_data |= {"removedCount": len(removed_messages)} if removed_messages else {}
        splice_data |= {"inserted": list(inserted_messages)} | (
            {"outcome": "canceled"} if removed_messages and discard else {}
        )
        self._log.require_not_publishing()
        if self._runtime.traits.inbox_is_projected:
            self._apply_splice(splice_data)
        self._log.append(_SPLICED_EVENT_TYPE, splice_data)
        if not self._runtime.traits.inbox_is_projected:
            self._apply_splice(splice_data)
        for message in removed_messages if discard else ():
            self._emit_event("agent/inbox/discarded", {"message": message})
        for message in inserted_messages:
            self._emit_event("agent/inbox/inserted", {"message": message})
        return removed_messages

    def _apply_splice(self, splice_data: Json) -> None:
        start_index = splice_data["start"]
        inserted_messages = (
            message if isinstance(message, FrozenObject) else FrozenObject(message)
            for message in splice_data["inserted"]
        )
        self.queues[splice_data["target"]][start_index : start_index + splice_data.get("removedCount", 0)] = (
            inserted_messages
        )

    def _require_unique_ids(
        self, removed_messages: Sequence[FrozenObject], inserted_messages: Sequence[FrozenObject]
    ) -> None:
        pending_ids = [message.get("id") for queue in self.queues.values() for message in queue]
        for message in removed_messages:
            pending_ids.remove(message.get("id"))
        for message in inserted_messages:
            if message.get("id") in pending_ids:
                raise JsError(f'message "{to_js_string(message.get("id"))}" is already pending')
            pending_ids.append(message.get("id"))


class AgentInbox(HostObject):
    """The `agent.inbox` object. None of its methods wakes the agent."""

    def __init__(self, runtime: HostRuntime, inbox: Inbox) -> None:
        super().__init__(*runtime.get_host_object_args("agent.inbox"))
        self._inbox = inbox

    @property
    @read_only
    def next_turn(self) -> list[FrozenObject]:
        return self._inbox.queues["next-turn"]

    @property
    @read_only
    def next_step(self) -> list[FrozenObject]:
        return self._inbox.queues["next-step"]

    @property
    def has_pending(self) -> bool:
        return self._inbox.has_pending

    def append(self, target: InboxTarget, message: object) -> None:
        self._inbox.add(target, parse_message("agent.inbox.append", message))

    def prepend(self, target: InboxTarget, message: object) -> None:
        self._inbox.splice(target, 0, 0, [parse_message("agent.inbox.prepend", message)])

    def splice(
        self, target: InboxTarget, start: float | None, delete_count: float | None, inserted: list[object]
    ) -> list[FrozenObject]:
        messages = [parse_message("agent.inbox.splice", message) for message in inserted]
        return self._inbox.splice(target, start or 0, delete_count or 0, messages)

    def replace(self, message_id: str, message: object) -> bool:
        return self._replace_message(message_id, [message])

    def remove(self, message_id: str) -> bool:
        return self._replace_message(message_id, [])

    def clear(self) -> None:
        self._inbox.clear()

    def _replace_message(self, message_id: str, replacement_messages: list[object]) -> bool:
        for target, queue in self._inbox.queues.items():
            for message_index, message in enumerate(queue):
                if message.get("id") == message_id:
                    self.splice(target, message_index, 1, replacement_messages)
                    return True
        return False


def parse_message(member_name: str, message: object) -> FrozenObject:
    """Return a validated copy of the `message` that a plugin passed to `member_name`."""
    message_copy = copy_as_lossless_json(message, f'session event "{_SPLICED_EVENT_TYPE}"')
    if error_description := _find_message_error(message_copy):
        raise NotSimulated(
            f"the plugin gave {member_name} {error_description}; what DSH makes of that is not simulated"
        )
    return FrozenObject(message_copy)


def _find_message_error(message: object) -> str | None:
    """Return a description of how `message` is malformed, or None if it is valid.

    DSH does not validate messages. It fails on a malformed one later, at a point that differs by release.
    """
    match message:
        case {"content": [*blocks], "source": dict()}:
            for block in blocks:
                if not isinstance(block, dict) or not isinstance(block.get("type"), str):
                    return "a content block with no type"
                if block["type"] == "text" and not isinstance(block.get("text"), str):
                    return "a text block with no text"
            return None
        case {"content": [*_]}:
            return "a message with no source object"
    return "a message with no content array"
