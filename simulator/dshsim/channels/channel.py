"""The base class of the fake chat services: the interface that `World` calls, independent of the wire protocol."""

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal

from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.faults import ChannelFaults
from dshsim.channels.limits import Limit, Variant
from dshsim.errors import CouldNotRun, NotApplicable, UsageError, create_unknown_name_error
from dshsim.kernel import Kernel

ChannelFeature = Literal["groups", "buttons", "quotes", "expiring tokens"]

POLL_GRACE_PERIOD_SECONDS = 5
"""How long a polling bot still counts as connected after the response to its last poll."""


class Channel(ABC):
    """A fake chat service. Construction starts its servers on the in-memory network, under the real host names."""

    name: ClassVar[str]
    title: ClassVar[str]
    """The display name of the service."""
    hosts: ClassVar[tuple[str, ...]]
    """The host names that the fake serves, each with TLS on port 443."""
    features: ClassVar[frozenset[ChannelFeature]]
    has_direct_mentions: ClassVar[bool] = True
    """Whether a user can mention the bot in a direct chat."""
    has_structured_code_blocks: ClassVar[bool] = False
    """Whether a user's fenced code block reaches the bot as a separate element, without the fence."""
    rejects_with_server_error: ClassVar[bool] = True
    """Whether the fault `refused` returns a server error, which leaves undefined whether the send was applied."""
    variants: ClassVar[Mapping[str, Variant]] = {}
    limits: dict[str, Limit]
    """The limits by name. The class attribute holds the defaults; variants modify a per-instance copy."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.limits = dict(self.limits)
        self.chats: list[Chat] = []
        self.faults = ChannelFaults(kernel, self.name)
        self.active_variants: set[str] = set()
        self.secrets: set[str] = set()
        """The bot's credentials and issued tokens, which must never appear in a chat or a log."""
        self.rejection_timestamps: list[float] = []
        self.poll_timestamps: list[float] | None = None
        """The times at which a poll returned the newest pending event. None if the service pushes events."""
        self.origins_by_host: dict[str, str] = {}
        """The plaintext `address:port` of each host name that `dshsim serve` exposes."""
        self.people_by_id: dict[str, Person] = {}
        """The members of all chats, by user id."""
        self._direct_chats: dict[Person, Chat] = {}

    @property
    @abstractmethod
    def bot_identity(self) -> Mapping[str, str]:
        """The bot's ids and credentials, which a profile passes to the plugin as `bot.<key>`."""

    @property
    @abstractmethod
    def is_listening(self) -> bool:
        """Whether the bot is connected, so that a message sent now reaches it."""

    @abstractmethod
    def get_user_id(self, person: Person) -> str:
        """Return the id that identifies `person` to the bot."""

    def send_user_text(
        self,
        chat: Chat,
        person: Person,
        text: str,
        *,
        mentions_bot: bool = False,
        quoted_message: Message | None = None,
    ) -> Message:
        """Send `text` from `person` to `chat`, optionally mentioning the bot or quoting `quoted_message`."""
        mentions_bot = mentions_bot and (chat.is_group or self.has_direct_mentions)
        if not (mentions_bot or text.strip()):
            raise UsageError(f"text={text!r}: {self.title} rejects an empty message; send a sticker instead")
        return self._deliver_user_text(chat, person, text, mentions_bot, quoted_message)

    @abstractmethod
    def send_sticker(self, chat: Chat, person: Person) -> Message:
        """Send a message without text from `person` to `chat`."""

    def click_button(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        """Click `button` as `person`. An edit may have removed it from `message`: a client's view can be stale."""
        self.require_feature("buttons")
        self.kernel.trace.record("chat", f"{person.name} clicks [{button.label}]")
        self._deliver_click(chat, person, message, button)

    def get_delivery_time(self, sent_at: float) -> float:
        """Return when the bot received a message sent at `sent_at`, ignoring faults. Return infinity if pending."""
        if self.poll_timestamps is None:
            return sent_at
        poll_index = bisect.bisect_left(self.poll_timestamps, sent_at)
        return self.poll_timestamps[poll_index] if poll_index < len(self.poll_timestamps) else math.inf

    def add_link_markup(self, text: str) -> str:
        """Return a user's `text` with the lossless link markup that the service adds before delivery to the bot."""
        return text

    def expire_token(self) -> None:
        """Invalidate all issued access tokens before their expiry time."""
        raise NotApplicable(f"the token of a {self.title} bot does not expire")

    def block(self, person: Person) -> None:
        """Block the bot on behalf of `person`."""
        raise NotApplicable(f"dshsim does not model blocking a bot on {self.title}")

    def count_unacknowledged_clicks(self) -> int:
        """Return the number of button clicks that the bot has not acknowledged within the service's deadline."""
        raise NotApplicable(f"dshsim does not count unacknowledged button presses on {self.title}")

    def open_chat(self, *members: Person, is_group: bool = False) -> Chat:
        """Create a chat with `members`, or return the member's existing direct chat unless `is_group`."""
        if is_group:
            self.require_feature("groups")
        elif members[0] in self._direct_chats:
            return self._direct_chats[members[0]]
        chat = Chat(self.kernel, self.faults, members, is_group)
        self.chats.append(chat)
        if not is_group:
            self._direct_chats[members[0]] = chat
        self.people_by_id.update((self.get_user_id(person), person) for person in members)
        self._register_chat(chat)
        return chat

    def find_direct_chat(self, user_id: str) -> Chat | None:
        """Return the direct chat with `user_id`, creating it if necessary. Return None for an unknown user."""
        return self.open_chat(self.people_by_id[user_id]) if user_id in self.people_by_id else None

    def require_feature(self, feature: ChannelFeature) -> None:
        """Raise `NotApplicable` if the service lacks `feature`."""
        if feature not in self.features:
            raise NotApplicable(f"{self.title} has no {feature}")

    def apply_variant(self, name: str) -> None:
        """Activate the variant `name` and apply its limit overrides."""
        if not self.variants:
            raise UsageError(
                f"cannot apply variant {name!r}: {self.title} has no variants. "
                "Tag the scenario with the @channel:NAME that defines the variant."
            )
        if name not in self.variants:
            raise create_unknown_name_error(f"variant of {self.name}", name, self.variants)
        self.active_variants.add(name)
        for limit_name, limit_value in self.variants[name].limits.items():
            self.limits[limit_name] = replace(self.limits[limit_name], value=limit_value)

    def get_limit(self, name: str) -> float:
        return self.limits[name].value

    def has_expired(self, started_at: float, limit_name: str) -> bool:
        """Return whether the time since `started_at` exceeds the limit `limit_name`.

        The elapsed time is rounded to the clock's resolution, so that a call exactly at the deadline succeeds.
        """
        return round(self.kernel.now - started_at, 3) > self.get_limit(limit_name)

    def build_url(self, scheme: Literal["https", "wss"], host: str, path: str = "") -> str:
        """Return the URL of `path` on `host`, using the plaintext origin if `dshsim serve` exposes the host."""
        if origin := self.origins_by_host.get(host):
            return f"{scheme.removesuffix('s')}://{origin}{path}"
        return f"{scheme}://{host}{path}"

    def record_trace(self, text: str, data: object = None, *, is_routine: bool = False) -> None:
        """Record a wire event. Set `is_routine` for heartbeats and for calls whose effect is visible in the chat."""
        self.kernel.trace.record("wire", f"{self.name} {text}", data, is_routine=is_routine)

    def record_rejection(self, call_name: str, reason: str, data: object = None) -> None:
        """Record and trace that the service rejected `call_name` for `reason`."""
        self.rejection_timestamps.append(self.kernel.now)
        self.record_trace(f"{call_name} → {reason}", data)

    def halt_unmodelled(self, feature_description: str) -> CouldNotRun:
        """Halt the case with `CouldNotRun` and return the error.

        The real service may support `feature_description`, so using it is not a subject fault.
        """
        error = CouldNotRun(f"the bot used {self.title}'s {feature_description}, which dshsim does not model")
        self.kernel.halt(error)
        return error

    @abstractmethod
    def _register_chat(self, chat: Chat) -> None:
        """Register the new `chat` with the service."""

    @abstractmethod
    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        """Post `text` in `chat`, and deliver it to the bot once per item of `faults.take_delivery_copies()`."""

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        """Deliver the click event to the bot. A service with the feature `buttons` must override this method."""
        raise NotImplementedError
