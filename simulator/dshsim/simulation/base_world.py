"""The role-independent part of a world, on which invariants and role drivers depend."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import cast

from dshsim.errors import NotApplicable, UsageError
from dshsim.host.script import compute_script_duration
from dshsim.loader.subject import LIFECYCLE_TIMEOUT_SECONDS
from dshsim.simulation.allow_list import enable_allow_list
from dshsim.simulation.fault_injector import FaultInjector
from dshsim.simulation.lifecycle import PluginLifecycle
from dshsim.simulation.request import RequestLog
from dshsim.simulation.runtime import DEFAULT_TIMEOUT_SECONDS, QUIET_PERIOD_SECONDS, CaseRuntime
from dshsim.simulation.users.chat_user import ChatUser
from dshsim.simulation.users.chat_view import ChatView
from dshsim.simulation.users.participant import ChatParticipant, Tolerance
from dshsim.simulation.users.web_user import WebUser
from dshsim.utils.redaction import find_credentials
lazy from dshsim.simulation.store.fixture import SessionStoreFixture


class BaseWorld(CaseRuntime):
    """Composes the lifecycle, the users and the fault injector of one test case."""

    def __init__(self, lifecycle: PluginLifecycle) -> None:
        super().__init__(lifecycle)
        self.request_log = RequestLog(self)
        self.requests = self.request_log.requests
        self.wait_until_idle = self.request_log.wait_until_idle
        self.users: dict[str, ChatUser] = {}
        self.unauthorized_users: list[ChatUser] = []
        """The members of `users` who are not on the plugin's allow-list."""
        self.web = WebUser(self, self.request_log, self.users)
        self.faults = FaultInjector(self, self.requests, self.users)
        self.final_checks: list[Callable[[], None]] = []
        """The callbacks that run after the last step, while the plugin is still loaded."""
        self.has_plugin_started: bool | None = False
        """Whether the plugin has loaded, activated and connected. None if a fault prevented the connection."""
        self.violated_checks: set[str] | None = None
        """If not None, collects the names of violated invariants, which then do not raise."""
        self._drivers_by_class: dict[object, object] = {}
        lifecycle.after_load_hooks.append(self._on_after_load)
        lifecycle.before_interruption_hooks.append(self._on_before_interruption)

    @functools.cached_property
    def store(self) -> SessionStoreFixture:
        """The fixture that generates stored sessions before the host starts."""
        return SessionStoreFixture(self)

    def get_driver[T](self, driver_class: Callable[[BaseWorld], T]) -> T:
        """Return this world's instance of a role's `driver_class`, creating it on first use."""
        if driver_class not in self._drivers_by_class:
            self._drivers_by_class[driver_class] = driver_class(self)
        return cast("T", self._drivers_by_class[driver_class])

    def reload(self) -> None:
        """Unload the plugin and apply it again, keeping its files.

        Raise `SubjectFault` if unloading times out or the plugin fails to start again.
        """
        self.lifecycle.reload()

    def restart_host(self) -> None:
        """Restart DSH and the plugin, keeping stored sessions and the plugin's files.

        Raise `SubjectFault` if the plugin fails to start again.
        """
        self.lifecycle.restart_host()

    def vary(self, member: str, variation: str) -> None:
        """Inject a fault into the host API member `member`, such as "session.snapshotEvents".

        `variation` is "is missing", "throws" or "returns no array". Raise `UsageError` if the host has started.
        """
        self.lifecycle.require_not_started(f"vary {member}")
        self.host.vary_member(member, variation)

    @property
    def secrets(self) -> frozenset[str]:
        """The credentials to redact from reports.

        Includes those in scripts and chats, because streamed or split fragments cannot be detected by pattern.
        """
        script_texts = (f"{request.text} {request.script!r}" for request in self.requests)
        chat_texts = ("".join(message.text for message in user.messages) for user in self.users.values())
        return self.lifecycle.secrets | set(find_credentials("\n".join([*script_texts, *chat_texts])))

    def user(self, name: str) -> ChatUser:
        """Return the user `name` (case-insensitive), creating the user and a direct chat with the bot on first use.

        Raise `NotApplicable` for a second user if the profile does not claim `several_people`.
        """
        user_key = name.casefold()
        if user_key not in self.users:
            if len(self.users) > len(self.unauthorized_users) and not self.profile.claims.several_people:
                raise NotApplicable("the profile says that the plugin hears one person only")
            self.users[user_key] = self._create_user(name)
        return self.users[user_key]

    def add_stranger(self, name: str) -> ChatUser:
        """Enable the plugin's allow-list, and return the user `name`, who is not on it.

        Raise `UsageError` if the host has started or the profile lists `name`, and `NotApplicable` if the profile
        claims no allow-list.
        """
        enable_allow_list(self, name)
        unauthorized_user = self.users.setdefault(name.casefold(), self._create_user(name))
        if unauthorized_user not in self.unauthorized_users:
            self.unauthorized_users.append(unauthorized_user)
            self.request_log.unauthorized_senders.add(unauthorized_user.name)
        return unauthorized_user

    def gather(self, *names: str) -> None:
        """Move the users in `names` to a new group chat, where each of their messages mentions the bot.

        Raise `UsageError` if a name is repeated or a user's chat already has messages, and `NotApplicable` if the
        channel or the profile does not support groups.
        """
        self.channel.require_feature("groups")
        if not self.profile.claims.groups:
            raise NotApplicable("the profile does not claim groups")
        users = [self.user(name) for name in names]
        if duplicate_user := next((user for user in users if users.count(user) > 1), None):
            raise UsageError(f"gather(): duplicate name {duplicate_user.name!r} in names")
        if active_user := next((user for user in users if user.chat.messages), None):
            raise UsageError(
                f"gather(): the chat of {active_user.name!r} already has messages. Create the group before sending any."
            )
        chat_view = ChatView(self.channel.open_chat(*(user.person for user in users), is_group=True))
        for user in users:
            user.join_group(chat_view, users)

    def _on_after_load(self) -> None:
        if self.has_bot and not self.faults.is_in_outage:
            self.wait_until(
                lambda: self.channel.is_listening,
                f"the plugin's bot to connect to {self.channel.name}",
                within=LIFECYCLE_TIMEOUT_SECONDS,
                instead=self._describe_connection_failure,
            )
            # The bot connected without these hosts, so their failed DNS lookups cannot be the cause of a later failure.
            trace, lookup_notes = self.kernel.trace, self.kernel.network.lookup_notes.values()
            trace.notes = [note for note in trace.notes if note not in lookup_notes]
        self.has_plugin_started = self.has_plugin_started or (
            None if self.has_bot and self.faults.is_in_outage else True
        )

    def _on_before_interruption(self) -> None:
        # An injected fault may have delayed a reply, so the plugin may still be sending it.
        sending_seconds = (
            DEFAULT_TIMEOUT_SECONDS if self.has_bot and self.channel.faults.registered_faults else QUIET_PERIOD_SECONDS
        )
        for request in self.requests:
            turn = request.turn
            request.was_interrupted |= (
                not turn or self.faults.get_recovery_time(turn.ended_at) > self.now - sending_seconds
            )
        self.faults.record_disruption(LIFECYCLE_TIMEOUT_SECONDS)

    def _describe_connection_failure(self) -> str:
        if missing_services := self.lifecycle.subject.list_missing_services():
            return (
                f"a part of the plugin still waits on {', '.join(missing_services)}, which this host does not provide"
            )
        return f"it had not. Check [channels.{self.channel.name}] in the profile, and the plugin's log"

    def _create_user(self, name: str) -> ChatUser:
        return ChatUser(self, self.request_log, self.lifecycle.fake_data.generate_person(name), self._create_tolerance)

    @abstractmethod
    def _create_tolerance(self, user: ChatParticipant) -> Tolerance:
        """Return the rules for the delivery failures that are tolerated in the chat of `user`."""

    def _compute_timeout(self) -> int:
        # The awaited event may be queued behind any unfinished request.
        script_durations_seconds = (
            compute_script_duration(request.script) for request in self.request_log.open_requests
        )
        return round(DEFAULT_TIMEOUT_SECONDS + sum(script_durations_seconds))
