"""The lifecycle of the plugin and its host in one test case: start, reload, restart and shutdown."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dshsim.channels import load_channel_class
from dshsim.channels.channel import Channel
from dshsim.cordis import Context
from dshsim.errors import DshsimError, NotApplicable, SubjectFault, UsageError, WatchdogTimeoutError
from dshsim.host.custom_profile import WORKSPACE_PACKAGE, CustomProfile
from dshsim.host.host import HostDirectories
from dshsim.host.registry import create_host, select_host_sections
from dshsim.host.shapes import SHAPES
from dshsim.kernel import Kernel
from dshsim.loader.case_setup import CaseSetup, build_case_setup
from dshsim.loader.subject import LIFECYCLE_TIMEOUT_SECONDS, PluginSource, Subject
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.profile.schema import PROFILE_FILE_NAME, SetupSection
from dshsim.profile.templates import render_templates
from dshsim.simulation.fake_data import FakeDataGenerator
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.utils.redaction import iter_secrets


@dataclass(frozen=True)
class WorkerResources:
    """The state that the test cases of one worker share."""

    subject: Subject
    watchdog_seconds: float
    temporary_directories: TemporaryDirectories = field(default_factory=TemporaryDirectories)
    startup_timeout_errors: dict[MatrixEntry, WatchdogTimeoutError] = field(default_factory=dict)

    def require_channel(self) -> None:
        """Raise `UsageError` if the profile claims no channel."""
        if not self.subject.source.profile.channels:
            source = self.subject.source
            profile_location = source.profile_path or source.display_name
            raise UsageError(
                f"{profile_location}: no profile says how to give this plugin a bot."
                f" Run `dshsim init` on it, or give its {PROFILE_FILE_NAME} a section such as [channels.telegram],"
                " or that of another role; see docs/reference/profiles.md."
            )


class PluginLifecycle:
    """Starts, reloads, restarts and stops the plugin and its host in one test case."""

    ctx: Context
    """The host's Cordis context. Set when the host starts."""

    def __init__(self, resources: WorkerResources, matrix_entry: MatrixEntry, name: str, seed: int) -> None:
        self.matrix_entry = matrix_entry
        self.profile = resources.subject.source.profile.resolve_for_channel(matrix_entry.channel)
        self.kernel = Kernel(seed, watchdog_seconds=resources.watchdog_seconds)
        self.temporary_directories = directories = resources.temporary_directories
        self.host = create_host(
            matrix_entry.host,
            self.kernel,
            HostDirectories(directories.home, directories.dsh_home, directories.workspace),
            resources.subject.process_pool,
        )
        self.host.custom_profile = _detect_custom_profile(resources.subject.source)
        self.has_bot = matrix_entry.channel in self.profile.channels
        self.is_started = False
        self.unload_timestamps: list[float] = []
        self.setup_hooks: list[Callable[[], None]] = []
        """The callbacks that run after the temporary directories are reset, before the host starts."""
        self.cleanup_stack = contextlib.ExitStack()
        """The cleanups that run before the plugin is unloaded for the last time, regardless of the verdict."""
        self.before_first_load_hooks: list[Callable[[], None]] = []
        """The callbacks that run once, after the host has started."""
        self.after_load_hooks: list[Callable[[], None]] = []
        """The callbacks that run after each activation of the plugin."""
        self.before_interruption_hooks: list[Callable[[], None]] = []
        """The callbacks that run before the plugin is unloaded for a reload or a restart."""
        self.subject = resources.subject
        self._resources = resources
        self.fake_data = FakeDataGenerator(f"{seed}:{name}", self.profile.words)
        self._channel = load_channel_class(matrix_entry.channel)(self.kernel) if matrix_entry.channel else None
        self._setup_overrides: list[SetupSection] = []
        self._case_setup = CaseSetup()
        self._is_active = False

    @property
    def now(self) -> float:
        """The virtual time in seconds since the test case started."""
        return self.kernel.now

    @property
    def channel(self) -> Channel:
        self._resources.require_channel()
        if self._channel is None or not self.has_bot:
            raise NotApplicable(f"the profile claims no channel {self.matrix_entry.channel}")
        return self._channel

    @property
    def secrets(self) -> frozenset[str]:
        """The credentials that the plugin has received so far, which reports must redact."""
        return self.configured_secrets | (self._channel.secrets if self._channel else set())

    @property
    def configured_secrets(self) -> frozenset[str]:
        """The values of the profile's `credentials`, and of other settings whose keys indicate a secret.

        Names of credentials and of environment variables are excluded, because they are only references.
        """
        setup = self._case_setup
        section_secrets = iter_secrets(
            [
                setup.configs,
                setup.env,
                setup.files,
                *(section.get_credentials() for section in self.profile.list_role_sections()),
            ]
        )
        return frozenset([*setup.credentials.values(), *section_secrets]) - {*setup.credentials, *setup.env}

    def override_setup(self, overrides: SetupSection) -> None:
        """Merge `overrides` over the profile's `setup` for this test case."""
        self.require_not_started("change the plugin's setup")
        self._setup_overrides.append(overrides)

    def require_not_started(self, operation: str) -> None:
        """Raise `UsageError` if the host has started. `operation` is a verb phrase for the error message."""
        if self.is_started:
            raise UsageError(f"cannot {operation} after the host has started. Do that first.")

    def start(self) -> None:
        """Load the plugin, and wait until its bot is connected."""
        if self.is_started:
            return
        self.is_started = True
        if cached_error := self._resources.startup_timeout_errors.get(self.matrix_entry):
            # Start-up is identical in every test case, so another attempt would only repeat the watchdog timeout.
            raise WatchdogTimeoutError(str(cached_error))
        try:
            self._run_startup()
        except WatchdogTimeoutError as error:
            self._resources.startup_timeout_errors[self.matrix_entry] = error
            raise

    def render_template(self, template: Any, parse_numbers: bool = False, /, **variables: object) -> Any:
        """Render the profile value `template` with the test case's template variables and `variables`.

        If `parse_numbers` is true, convert numeric results to numbers.
        """
        return render_templates(
            template,
            {**self._template_variables, **variables},
            self.subject.source.profile_path,
            should_convert_numbers=parse_numbers,
        )

    def reload(self) -> None:
        """Unload the plugin and apply it again, as DSH does when its settings change. Its files are kept."""
        if not self._interrupt_plugin():
            raise SubjectFault(
                f"expected the plugin to be reloaded\nbut after {LIFECYCLE_TIMEOUT_SECONDS} s it was still unloading,"
                " and DSH applies it again only once that has finished"
            )
        # A script may have called one of the plugin's tools while the plugin was unloaded.
        self.kernel.call_on_loop(self.host.model.unregister_generated_tools)
        self._activate_plugin()

    def restart_host(self) -> None:
        """Restart DSH and the plugin, keeping stored sessions and the plugin's files."""
        self._interrupt_plugin()
        self.host.shut_down()
        self.subject.stop()
        self._launch_host()
        self._activate_plugin()

    def unload_plugin(self) -> bool:
        """Unload the plugin, and return whether that finished within the timeout. A crash fails the test case."""
        self._is_active = False
        self.unload_timestamps.append(self.now)
        self.kernel.trace.record("step", "the plugin is unloaded", is_routine=True)
        return self.subject.unload()

    def was_unloaded(self, start_time: float, end_time: float) -> bool:
        """Return whether the plugin was unloaded between `start_time` and `end_time`, inclusive."""
        return any(start_time <= timestamp <= end_time for timestamp in self.unload_timestamps)

    def close(self) -> None:
        try:
            with contextlib.suppress(DshsimError):
                self.cleanup_stack.close()
            if self._is_active and not self.kernel.halt_error:
                # The verdict is already final. Unloading lets the plugin release its resources.
                with contextlib.suppress(DshsimError):
                    self.unload_plugin()
            if self.is_started:
                self.subject.release()
        finally:
            self.host.close()
            self.kernel.close()

    @functools.cached_property
    def _template_variables(self) -> dict[str, object]:
        directories = self.temporary_directories
        template_variables: dict[str, object] = {
            "dsh_home": str(directories.dsh_home),
            "workspace": str(directories.workspace),
        }
        if channel := self._channel:
            template_variables.update(
                channel=channel.name, bot=channel.bot_identity, user_id=functools.partial(self._register_user, channel)
            )
        return template_variables

    def _register_user(self, channel: Channel, user_name: str) -> str:
        """Return the id of `user_name` on `channel`, and open a direct chat so that the bot can message that user."""
        person = self.fake_data.generate_person(user_name)
        channel.open_chat(person)
        return channel.get_user_id(person)

    def _run_startup(self) -> None:
        select_sections = functools.partial(select_host_sections, self.matrix_entry.host)
        setup = build_case_setup(
            self.subject.source,
            select_sections,
            self.matrix_entry.channel,
            self._setup_overrides,
            self._template_variables,
        )
        try:
            self.temporary_directories.reset(setup.files)
        except PermissionError:
            # Windows cannot delete a file that the previous test case left open.
            self.subject.process_pool.close()
            self.temporary_directories.reset(setup.files)
        self._case_setup = setup
        for setup_hook in self.setup_hooks:
            setup_hook()
        self._launch_host()
        for hook in self.before_first_load_hooks:
            hook()
        if self.profile.opening.session:
            self.kernel.run_until_complete(self.host.web.create_session())
        self._activate_plugin()

    def _launch_host(self) -> None:
        subject, directories, setup = self.subject, self.temporary_directories, self._case_setup
        platform = self.host.launch({**directories.env, **setup.env}, subject.programs)
        subject.check_compatibility(self.host.real_version or SHAPES[self.matrix_entry.host].release)
        self.ctx = subject.boot(self.kernel, directories, setup.env, platform)
        self.kernel.run_until_complete(self.host.start(self.ctx, setup.credentials, setup.env))

    def _interrupt_plugin(self) -> bool:
        self.start()
        for hook in self.before_interruption_hooks:
            hook()
        return self.unload_plugin()

    def _activate_plugin(self) -> None:
        self.subject.activate(*self._case_setup.configs)
        self._is_active = True
        for hook in self.after_load_hooks:
            hook()


def _detect_custom_profile(source: PluginSource) -> CustomProfile | None:
    """Return the custom DSH profile that `source` requires, or None for the web profile.

    The web profile has a row with the id `workspace`, and DSH rejects duplicate row ids.
    """
    host_rows = [host_row for plugin in source.load_order for host_row in plugin.bundle.host_rows]
    has_web_app = source.profile.plugin.web_app
    if has_web_app is None:
        has_web_app = ("workspace", WORKSPACE_PACKAGE) not in host_rows
    return None if has_web_app else CustomProfile(frozenset(package_name for _, package_name in host_rows))
