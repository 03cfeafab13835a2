"""The state that the steps of one scenario share."""

import functools
from dataclasses import dataclass, field

from dshsim.host.script import Action
from dshsim.simulation.users.actor import Actor
from dshsim.simulation.users.chat_user import ChatUser
from dshsim.simulation.users.web_user import NamedWebUser
from dshsim.simulation.world import World
lazy from dshsim.simulation.replay import ReplayDriver


@dataclass
class StepContext:
    """The first argument of every built-in step function."""

    world: World
    script: list[Action] = field(default_factory=list)
    """The agent's scripted actions for the next request."""
    steering_text: str | None = None
    _web_page_users: dict[str, NamedWebUser] = field(default_factory=dict)

    def get_actor(self, name: str) -> Actor:
        return self.world.web if name.lower() == self.world.web.name else self.get_user(name)

    def get_user(self, name: str) -> ChatUser | NamedWebUser:
        return self._web_page_users.get(name.casefold()) or self.world.user(name)

    def register_web_page_user(self, name: str) -> None:
        self._web_page_users.setdefault(name.casefold(), NamedWebUser(self.world.web, name))

    @functools.cached_property
    def replay(self) -> ReplayDriver:
        return ReplayDriver(self.world)

    def pop_script(self) -> list[Action]:
        script, self.script = self.script, []
        return script
