"""Actions and assertions for the provider and the model that the plugin uses for its tasks."""

from dshsim.cordis import JsError, Json
from dshsim.errors import SubjectFault, UsageError
from dshsim.host.catalog import PROVIDER
from dshsim.roles.mcp.sessions import McpSessionDriver
from dshsim.roles.mcp.tasks import TaskDriver
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.simulation.patching import patch_method

_UNKNOWN_PROVIDER = "no-such-provider"
_OTHER_PROVIDER = "self-hosted"
_WARNING_LOG_PREFIXES = ("warn:", "error:", "stderr:")


class ModelSelectionDriver:
    def __init__(self, client: ToolClient, task_driver: TaskDriver, session_driver: McpSessionDriver) -> None:
        self._task_driver = task_driver
        self._session_driver = session_driver
        self._client = client
        self._world = client.world
        self._default_model: str | None = None
        self._missing_provider = _UNKNOWN_PROVIDER
        self._first_trace_index = 0

    def use_host_default_model(self) -> None:
        """Configure no model for the plugin, and change DSH's default model to detect a hard-coded plugin default."""
        self._client.configure("model", "")
        self._world.start()

        async def change_default_model() -> str:
            default_model_service, llm_service = self._world.ctx.get("agentDefaultModel"), self._world.ctx.get("llm")
            model_ids = [model["id"] for model in await llm_service.list_models(PROVIDER)]
            other_model: str = next(
                model_id for model_id in model_ids if model_id != default_model_service.current_selection()["model"]
            )
            await default_model_service.save_selection({"provider": PROVIDER, "model": other_model})
            return other_model

        self._default_model = self._world.kernel.run_until_complete(change_default_model())

    def expect_default_used(self) -> None:
        """Assert that the latest task ran on the default model that `use_host_default_model` selected."""
        if self._default_model is None:
            raise UsageError("the default model has not been changed. First leave the choice of the model to DSH.")
        turn = self._task_driver.last_task.request.expect_ending(None)
        request_config = (
            next(self._session_driver.iter_event_data("request/header"), {}).get("header", {}).get("config", {})
        )
        if (provider_and_model := (request_config.get("provider"), request_config.get("model"))) != (
            PROVIDER,
            self._default_model,
        ):
            actual_description = (
                f"it ran on {provider_and_model[1]} of {provider_and_model[0]}"
                if request_config
                else f"its turn failed: {turn.error}"
            )
            raise SubjectFault(
                f"expected the task to run on DSH's default, {self._default_model}\nbut {actual_description}"
            )

    def expect_default_shown(self) -> None:
        """Assert that the `status` and `config` tools report DSH's provider and `mcp.words.default_model`."""
        model_label = self._client.require_claim(self._client.profile.words.default_model, "mcp.words.default_model")
        for call in self._client.use("status"), self._client.use("config"):
            provider_and_model = call.field("provider"), call.field("model")
            call.require(
                provider_and_model == (PROVIDER, model_label),
                f'show the provider {PROVIDER} and the model "{model_label}"',
            )

    def configure_unknown_provider(self) -> None:
        self._client.configure("provider", _UNKNOWN_PROVIDER)

    def start_without_default_provider(self) -> None:
        """Reload the plugin while the `llm` service lists another provider instead of `mcp.default_provider`."""
        world = self._world
        self._missing_provider = self._client.require_claim(
            self._client.profile.default_provider, "mcp.default_provider"
        )
        world.start()

        def list_providers(*arguments: object) -> list[Json]:
            return [{"id": _OTHER_PROVIDER, "name": _OTHER_PROVIDER}]

        async def list_models(*arguments: object) -> list[Json]:
            if arguments[-1] == _OTHER_PROVIDER:
                return []
            raise JsError(f"the scenario has removed the provider {arguments[-1]}", name="LlmError", code="NO_ADAPTER")

        llm_service = world.kernel.call_on_loop(lambda: world.ctx.get("llm"))
        world.kernel.trace.record("step", f"DSH has no provider {self._missing_provider}")
        self._first_trace_index = len(world.kernel.trace.entries)
        with (
            patch_method(world, llm_service, "list_providers", list_providers),
            patch_method(world, llm_service, "list_models", list_models),
        ):
            world.reload()
            world.wait()

    def expect_provider_warning(self) -> None:
        """Assert that the plugin logs a warning that names the missing provider."""

        def list_warnings() -> list[str]:
            trace_entries = self._world.kernel.trace.entries[self._first_trace_index :]
            log_texts = (entry.text for entry in trace_entries if entry.category == "log")
            return [
                text for text in log_texts if text.startswith(_WARNING_LOG_PREFIXES) and self._missing_provider in text
            ]

        expectation = f"the plugin to warn at start-up that DSH has no provider {self._missing_provider}"
        self._world.wait_until(list_warnings, expectation, instead=lambda: "it had logged no warning that names it")
