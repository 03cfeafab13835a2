"""The state and helpers that all components of one simulated host share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from dshsim.cordis import Context, FrozenObject, Json, create_not_simulated_error
from dshsim.cordis.objects import ObjectSpec
from dshsim.host.custom_profile import CustomProfile
from dshsim.host.host import HostDirectories
from dshsim.host.scripted_model import ScriptedModel
from dshsim.host.shapes import Shape
from dshsim.host.simulated.storage import HostStorage
from dshsim.host.traits import Traits
from dshsim.kernel import Kernel
from dshsim.kernel.trace import Trace


@dataclass
class HostRuntime:
    kernel: Kernel
    ctx: Context
    shape: Shape
    model: ScriptedModel
    directories: HostDirectories
    storage: HostStorage
    event_observers: list[Callable[[str, FrozenObject], None]] = field(default_factory=list)
    """The host's internal callbacks for session events. They are called before any plugin's listener."""
    custom_profile: CustomProfile | None = None
    services: Json = field(default_factory=dict)
    """The simulated services by name. Empty until the host is assembled."""

    @functools.cached_property
    def traits(self) -> Traits:
        return self.shape.traits

    def get_host_object_args(self, label: str) -> tuple[ObjectSpec, Trace]:
        """Return the constructor arguments of a `HostObject` that simulates the real object named `label`."""
        return self.shape.get_object_spec(label), self.kernel.trace

    def generate_uuid(self) -> str:
        return self.kernel.generate_uuid("host")

    def create_message(self, role: str, content: list[Json], source: Json) -> FrozenObject:
        return FrozenObject(content=content, source=source, role=role, id=self.generate_uuid())

    def build_host_source(self, plugin_name: str, source_kind: str) -> Json:
        """Return a message source for `plugin_name`, or for `source_kind` if the release rejects plugin sources."""
        return {"kind": source_kind} if self.traits.rejects_plugin_source else {"kind": "plugin", "plugin": plugin_name}

    def require_no_listeners(self, *event_names: str) -> None:
        """Raise `NotSimulated` if a plugin listens to any of `event_names`, which only real DSH dispatches."""
        for event_name in event_names:
            if self.ctx.has_listeners(event_name):
                raise create_not_simulated_error(f'the event "{event_name}"')
