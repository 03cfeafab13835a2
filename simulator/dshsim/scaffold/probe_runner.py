"""Runs probes on drafts of a plugin's profile. The probes share one Node process, as the cases of a run do."""

import contextlib
import os
import tomllib
from collections.abc import Callable, Iterator

from dshsim.errors import DshsimError, NotSimulated
from dshsim.loader.javascript_subject import JsSubject
from dshsim.loader.subject import PluginSource
from dshsim.profile.schema import PROFILE_FILE_NAME, parse_profile
from dshsim.reporting.terminal.printer import TerminalPrinter
from dshsim.reporting.terminal.progress import ProgressMeter
from dshsim.roles.registry import ROLES
from dshsim.scaffold.profile_draft import ProfileDraft
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from dshsim.utils.text import sanitize_line

OBSERVATION_SECONDS = 60
_MAX_ERROR_LENGTH = 200

Probe = Callable[[World], object]


class ProbeRunner:
    def __init__(self, source: PluginSource, printer: TerminalPrinter, *, is_entry_explicit: bool) -> None:
        self._directory, self._printer = source.directory, printer
        self._meter = ProgressMeter.from_printer(printer)
        self._probe_count = self._expected_probe_count = 0
        settings = Settings(plugin=source.directory, entry=source.entry if is_entry_explicit else None)
        self._worker_context = WorkerContext(ROLES, settings)
        if isinstance(subject := self._worker_context.subject, JsSubject):
            subject.should_defer_env = True
        self.not_simulated_reason: str | None = None
        """The message of the first probe that used an API that is not simulated."""

    def close(self) -> None:
        self._worker_context.close()

    def begin_stage(self, message: str, remaining_probe_count: int) -> None:
        """Print `message`, and base the time left on `remaining_probe_count`, an estimate for all later stages too."""
        self._printer.print_line(message)
        self._expected_probe_count = self._probe_count + remaining_probe_count

    def run_probe(self, draft: ProfileDraft, host: str, probe: Probe) -> DshsimError | None:
        """Call `probe` with a new world that has the profile `draft` on `host`. Return its error, if any."""
        if self._expected_probe_count:
            fraction = self._probe_count / max(self._expected_probe_count, self._probe_count + 1)
            self._meter.update(fraction, f"{self._probe_count} probes")
        self._probe_count += 1
        with self._open_world(draft, host) as world:
            try:
                probe(world)
            except DshsimError as error:
                if isinstance(error, NotSimulated):
                    self.not_simulated_reason = self.not_simulated_reason or self.format_error(error)
                return error
        return None

    @contextlib.contextmanager
    def _open_world(self, draft: ProfileDraft, host: str) -> Iterator[World]:
        profile_path = self._directory / PROFILE_FILE_NAME
        profile_table = tomllib.loads(draft.render_template(PROFILE_FILE_NAME))
        self._worker_context.replace_profile(
            parse_profile(ROLES.profile_class, profile_table, profile_path), profile_path
        )
        matrix_entry = MatrixEntry(host, draft.bot.channel if draft.bot else None)
        with contextlib.closing(World(self._worker_context, matrix_entry)) as world:
            yield world

    def format_error(self, error: DshsimError) -> str:
        """Return `error` as one line, with paths relative to the plugin's directory."""
        lines = str(error).replace(f"{self._directory}{os.sep}", "").splitlines()
        # Node prints the location and the source line before the message of a syntax error.
        syntax_error_line = next((line for line in lines if line.startswith("SyntaxError")), None)
        return sanitize_line(
            syntax_error_line or " ".join(line for line in lines if not line.lstrip().startswith("at ")),
            _MAX_ERROR_LENGTH,
        )


def probe_idle_and_unload(world: World) -> None:
    world.wait(OBSERVATION_SECONDS)
    world.lifecycle.unload_plugin()
