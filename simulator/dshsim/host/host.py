"""The interface that a `World` uses to control a simulated or real host."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dshsim.cordis import Context, Json
from dshsim.cordis.runtime import CordisRuntime
from dshsim.errors import UsageError
from dshsim.host.custom_profile import CustomProfile
from dshsim.host.scripted_model import ScriptedModel
from dshsim.host.settings_file import write_models
from dshsim.host.turns import TurnLog
from dshsim.host.web_client import WebClient
from dshsim.kernel import Kernel
lazy from dshsim.node.cordis_bridge import CordisBridge

PORT = 3080
SNAPSHOT_TRACE_TEXT = "a snapshot of the log is taken"


@dataclass(frozen=True)
class HostDirectories:
    home: Path
    dsh_home: Path
    cwd: Path


class Host(ABC):
    """The base class of simulated and real DSH hosts."""

    web: WebClient
    custom_profile: CustomProfile | None = None
    """The profile to use instead of DSH's web profile. Must be set before `launch`."""
    real_version: str | None = None
    """The version of the real DSH that has booted, or None."""

    def __init__(self, kernel: Kernel, directories: HostDirectories) -> None:
        self.model = ScriptedModel()
        self.turn_log = TurnLog(kernel)
        self._kernel = kernel
        self._directories = directories
        self._context_windows: dict[str, int] = {}
        self._has_written_settings = False

    def declare_model(self, model: str, window: int) -> None:
        """Add `model` to the user's settings as the default model, with a context window of `window` tokens."""
        if self._has_written_settings:
            raise UsageError(f'too late to declare the model "{model}": declare it before the host starts')
        if not (model and isinstance(window, int) and window > 0):
            raise UsageError(f"model must be non-empty and window an integer >= 1, got {model=} and {window=}")
        self._context_windows = {model: window} | {
            other_model: other_window
            for other_model, other_window in self._context_windows.items()
            if other_model != model
        }

    @property
    def declared_context_window(self) -> int | None:
        """The default model's context window in tokens, or None if `declare_model` has not been called."""
        return next(iter(self._context_windows.values()), None)

    @property
    @abstractmethod
    def has_log_reader(self) -> bool:
        """Whether a plugin can read a live session's log."""

    @abstractmethod
    def vary_member(self, member: str, variation: str) -> None:
        """Apply `variation` to `member`, such as `session.snapshotEvents`. Must be called before the host starts."""

    @abstractmethod
    def launch(self, env: Mapping[str, str], programs: Sequence[str]) -> CordisBridge | CordisRuntime:
        """Return the bridge to a real host's new process, or the Cordis runtime that a simulated host requires.

        `env` is the process environment, and `programs` names the executables that the plugin may run.
        """

    @abstractmethod
    async def start(self, ctx: Context, credentials: Mapping[str, str], env: Mapping[str, str]) -> None:
        """Provide the host's services on `ctx` and store `credentials`, so that a plugin can be loaded."""

    @abstractmethod
    def shut_down(self) -> None:
        """Close all live sessions and connections, keeping stored data. `launch` and `start` may be called again."""

    @abstractmethod
    def close(self) -> None: ...

    def _write_settings(self) -> bool:
        """Write the declared models to the settings file, and return whether the file was written.

        Only the first call writes, so that a restart keeps the settings that DSH has saved.
        """
        should_write, self._has_written_settings = bool(self._context_windows) and not self._has_written_settings, True
        if should_write:
            write_models(self._directories.dsh_home, self._context_windows)
        return should_write

    def _handle_session_event(self, session_id: str, event: Json) -> None:
        self.turn_log.record_event(session_id, event)
        self.model.handle_session_event(session_id, event)
