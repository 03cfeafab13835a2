"""A host that runs a real DSH process with the shim loaded. DSH boots for each case, in a reused process."""

from collections.abc import Mapping, Sequence
from typing import Any

from dshsim.cordis import Context, JsError, Json
from dshsim.errors import CouldNotRun, DshsimError, NotApplicable, UsageError
from dshsim.host.catalog import build_preset_commands, get_preset_names_by_id
from dshsim.host.custom_profile import CustomProfile
from dshsim.host.host import PORT, Host, HostDirectories
from dshsim.host.missing_endpoints import record_missing_endpoint
from dshsim.host.real import llm, patch
from dshsim.host.real.build import DshBuild, find_build
from dshsim.host.scripted_tools import PRESET_TOOLS, ScriptedToolRegistry
from dshsim.host.shapes import VARIATIONS, Shape, find_nearest_shape, is_newer_than_shapes
from dshsim.host.turns import QUESTION_TOOL
from dshsim.host.web_client import GatewayWebClient, LegacyWebClient, NullWebClient
from dshsim.kernel import Kernel
from dshsim.node.cordis_bridge import CordisBridge, MirroredContext
from dshsim.node.js_object import DeferredCallback, invoke_js
from dshsim.node.link import NodeLink
from dshsim.node.process import NodeProcess, ProcessOptions
from dshsim.node.process_pool import ProcessPool

_BOOT_TIMEOUT_SECONDS = 60
_BOOT_TIMEOUT_SCALE_FACTOR = 6
_LOG_FLUSH_DELAY_SECONDS = 2
_SIDE_EFFECT_FREE_TOOLS = {QUESTION_TOOL, "exit_plan_mode", "working_directory"}
_READY_LOG_PREFIX = "stdout: dsh web: http"

_boot_failures: dict[tuple[DshBuild, CustomProfile | None], str] = {}
"""The error messages of failed boots in new processes. They are cached because such a boot is the same every time."""


class RealHost(Host):
    """A real DSH process that runs on the virtual clock and uses the scripted model."""

    build: DshBuild
    cordis: CordisBridge
    has_search_index = False

    def __init__(self, kernel: Kernel, directories: HostDirectories, name: str, process_pool: ProcessPool) -> None:
        super().__init__(kernel, directories)
        self._name = name
        self._model_endpoint = llm.ModelEndpoint(kernel, self.model)
        self._process_pool = process_pool
        self._link: NodeLink | None = None
        """The link to the running DSH, or None."""
        self._ids_by_session: dict[object, str] = {}
        self._member_variations: list[tuple[str, str, str]] = []

    @property
    def has_log_reader(self) -> bool:
        return True

    @property
    def nearest_shape(self) -> Shape:
        return find_nearest_shape(self.build.version)

    def vary_member(self, member: str, variation: str) -> None:
        service_name, _, member_name = member.rpartition(".")
        shape = find_nearest_shape(find_build(self._name).version).apply_variation(member, variation)
        if service_name not in shape.surface.services:
            raise NotApplicable("on a real host only the members of a service can be varied")
        self._member_variations.append((service_name, member_name, variation))

    def launch(self, env: Mapping[str, str], programs: Sequence[str]) -> CordisBridge:
        self.build = find_build(self._name)
        self._write_settings()
        if self.custom_profile:
            self.custom_profile.require_mountable()
        boot_key = self.build, self.custom_profile
        if boot_key in _boot_failures:
            raise CouldNotRun(_boot_failures[boot_key])
        process = self._acquire_process(env, programs)
        is_reused = process.is_handshake_complete
        try:
            with self._kernel.watchdog.scale_timeout(_BOOT_TIMEOUT_SCALE_FACTOR):
                self._boot_process(process, is_reused=is_reused)
        except (DshsimError, JsError, TimeoutError) as error:
            log_output = "\n".join(entry.text for entry in self._kernel.trace.entries if entry.category == "log")
            reason = str(error).replace("the plugin", "it")
            error_message = f"{self._name} did not boot: {reason}\n{log_output[:1500]}".strip()
            if not is_reused:
                _boot_failures[boot_key] = error_message
            raise CouldNotRun(error_message) from None
        self.real_version = self.build.version
        if is_newer_than_shapes(self.real_version):
            self._kernel.trace.add_note(
                f"DSH {self.real_version} is newer than any shape, and was set up like {self.nearest_shape.release}."
                " A failure may come from that set-up."
            )
        return self.cordis

    async def start(self, ctx: Context, credentials: Mapping[str, str], env: Mapping[str, str]) -> None:
        tool_service, agent_service = ctx.get("tools"), ctx.get("agents")
        self._tools = ScriptedToolRegistry(
            self.model,
            self.nearest_shape.traits,
            request_approval=ctx.get("approval").request,
            get_agent=agent_service.get,
            has_tool=tool_service.get,
            register_tool=lambda definition, agent: (agent.ctx.get("tools") if agent else tool_service).register(
                definition
            ),
        )
        for preset_context in self._preset_contexts:
            self._register_preset_stubs(preset_context)
        self.cordis.link.handlers["anchor"] = lambda _, preset_context: self._register_preset_stubs(
            self.cordis.mirror.from_js(preset_context)
        )
        ctx.on("session/created", self._record_session_id, prepend=True)
        if self.nearest_shape.traits.freezes_tools_per_step:
            # DSH must wait for these listeners, which register the tools of the step that follows.
            ctx.on("session/event", self._handle_event_and_prepare_step)
            ctx.on("agent/inbox/claimed", lambda claim: self._tools.prepare_step(claim["agent"].id, claim["message"]))
        else:
            ctx.on("session/event", DeferredCallback(self._dispatch_session_event))
        self._dispose_agent_listener = ctx.on("agent/created", self._track_absent_members, prepend=True)
        for service_name, member_name, variation in self._member_variations:
            setattr(ctx.get(service_name), member_name, VARIATIONS[variation])
        for credential_ref, credential_value in credentials.items():
            try:
                await ctx.get("credentials").set(credential_ref, credential_value)
            except JsError as error:
                raise UsageError(
                    f'{self._name} rejected the profile\'s credential "{credential_ref}": {error}'
                ) from None
        if self.custom_profile:
            self.web = NullWebClient(self._kernel, agent_service)
        elif api_proxy := ctx.get("apiProxy"):
            self.web = LegacyWebClient(self._kernel, self._entry_url, api_proxy)
        else:
            connection = ctx.get("connection")
            needs_peer = connection.create_peer is not None
            gateway = ctx.get("typertGateway")
            self.web = GatewayWebClient(self._kernel, self._entry_url, gateway, connection, needs_peer=needs_peer)
        if ctx.get("typertGateway"):
            invoke_js(
                self.cordis.shim.reflection,
                "reportMissingEndpoints",
                ctx,
                DeferredCallback(self._record_missing_endpoint),
            )
        await self.web.open()

    def shut_down(self) -> None:
        # DSH writes a batch of session events after a short delay, so advance the clock past that delay.
        self._kernel.advance_time(_LOG_FLUSH_DELAY_SECONDS)
        self.cordis.disconnect()
        self._release_process(is_restart=True)
        self._kernel.run_until_idle()

    def close(self) -> None:
        self._release_process(is_restart=False)

    def _release_process(self, *, is_restart: bool) -> None:
        if link := self._link:
            self._link = None
            self._process_pool.release(link, is_restart=is_restart)

    @property
    def _entry_url(self) -> str:
        """The URL that the latest boot printed."""
        ready_line = next(
            entry.text for entry in reversed(self._kernel.trace.entries) if entry.text.startswith(_READY_LOG_PREFIX)
        )
        return ready_line.removeprefix(_READY_LOG_PREFIX.removesuffix("http")).split()[0]

    def _acquire_process(self, env: Mapping[str, str], programs: Sequence[str]) -> NodeProcess:
        """Write the profile's files, and return a process whose command line refers to them."""
        build, custom_profile, dsh_home = self.build, self.custom_profile, self._directories.dsh_home
        patch_file = patch.write_patch(
            dsh_home, build, self.nearest_shape, custom_profile, has_search_index=self.has_search_index
        )
        profile_name, cli_options = (
            (patch.write_custom_profile(dsh_home), [])
            if custom_profile
            else ("web", ["--no-open", "--port", str(PORT)])
        )
        return self._process_pool.acquire(
            ProcessOptions(
                build.shim_installation,
                cwd=self._directories.cwd,
                env={**env, **llm.ENDPOINT_ENV, "DSH_TELEMETRY_DISABLED": "1"},
                programs=programs,
                watchdog_seconds=self._kernel.watchdog.timeout_seconds,
                command=(*build.command, "--profile", profile_name, "--patch", str(patch_file), *cli_options),
            )
        )

    def _boot_process(self, process: NodeProcess, *, is_reused: bool) -> None:
        kernel = self._kernel
        hook_contexts_by_role: dict[str, list[MirroredContext]] = {"host": [], "preset": []}
        self._preset_contexts = hook_contexts_by_role["preset"]
        link = self._link = NodeLink(kernel, process)
        link.handlers["anchor"] = lambda role, ctx: hook_contexts_by_role[role].append(self.cordis.mirror.from_js(ctx))

        first_entry_index = len(kernel.trace.entries)

        def create_bridge() -> None:
            self.cordis = CordisBridge(link)
            self.cordis.reseed()
            # A new process boots by itself.
            if is_reused:
                link.send_request("boot")

        def is_ready() -> bool:
            has_reported_ready = self.custom_profile or any(
                entry.text.startswith(_READY_LOG_PREFIX) for entry in kernel.trace.entries[first_entry_index:]
            )
            return bool(hook_contexts_by_role["host"] and has_reported_ready)

        kernel.call_on_loop(create_bridge)
        if not kernel.run_until(is_ready, timeout=_BOOT_TIMEOUT_SECONDS):
            raise TimeoutError(f"it did not report readiness within {_BOOT_TIMEOUT_SECONDS} seconds")
        kernel.run_until_complete(self._initialize_root_context(hook_contexts_by_role["host"][0]))

    async def _initialize_root_context(self, ctx: MirroredContext) -> None:
        self.cordis.link.post_message("endBoot")
        self.cordis.set_root(ctx)
        if self.custom_profile:
            await invoke_js(ctx.get("loader"), "await")
        elif patch.is_workspace_controller_missing(self.build):
            reflection = self.cordis.shim.reflection
            end_redirect = invoke_js(
                reflection, "redirect", patch.DIRECTORY_PICKER_PACKAGE, patch.DIRECTORY_PICKER_PARENT_URL
            )
            await invoke_js(reflection, "mount", ctx, patch.WORKSPACE_CONTROLLER_URL)
            end_redirect()
        await self._require_no_real_tools(ctx)

    async def _require_no_real_tools(self, ctx: Context) -> None:
        """Raise `CouldNotRun` if `ctx` still has real tools or presets after the patch, as a new release may."""
        tool_service = ctx.get("tools")
        if (
            real_tool_names := {tool["name"] for tool in (tool_service.get_all or tool_service.schemas)()}
            - _SIDE_EFFECT_FREE_TOOLS
        ):
            raise CouldNotRun(f"a script could run its real tools {', '.join(sorted(real_tool_names))}")
        presets = [] if self.custom_profile else await ctx.get("agentPresets").list()
        if real_preset_ids := {preset["id"] for preset in presets} - {*get_preset_names_by_id(self.nearest_shape)}:
            raise CouldNotRun(f"a script could run the real tools of its presets {', '.join(sorted(real_preset_ids))}")

    def _register_preset_stubs(self, preset_context: Context) -> None:
        for tool_name in PRESET_TOOLS:
            preset_context.get("tools").register(self._tools.build_definition(tool_name))
        for command in build_preset_commands(self.nearest_shape.traits):
            # Without the web app, plan mode is a root service that registers /plan itself.
            if not (self.custom_profile and command["name"] == "plan"):
                preset_context.get("commands").register(command)

    def _dispatch_session_event(self, session: Any, event: Json) -> None:
        # Node cannot be called from a deferred callback, so use the id recorded at session/created.
        for handle_event in self._handle_session_event, self._model_endpoint.handle_session_event:
            handle_event(self._ids_by_session[session], event)

    def _record_missing_endpoint(self, endpoint: str) -> None:
        # The legacy API serves the requests that the gateway does not handle. Its method names have no slash.
        if "/" in endpoint or not isinstance(self.web, LegacyWebClient):
            record_missing_endpoint(self._kernel.trace, endpoint)

    def _handle_event_and_prepare_step(self, session: Any, event: Json) -> None:
        self._dispatch_session_event(session, event)
        if event["type"] in ("turn/start", "step/end"):
            self._tools.prepare_step(self._ids_by_session[session])

    def _record_session_id(self, session: Any) -> None:
        self._ids_by_session[session] = session.id

    def _track_absent_members(self, payload: Json) -> None:
        self._dispose_agent_listener()
        for label, instance in ("agent", payload["agent"]), ("session", payload["agent"].session):
            invoke_js(self.cordis.shim.reflection, "reportAbsentMembers", instance, label)
