"""The hand-over sequence: stop the old turn, run the ritual, build the material, and create the new session."""

from pathlib import PurePath
from typing import Any

from dshsim.cordis import AbortSignal, Context, JsError, Json
from dshsim.roles.hand_over.reference.material_builder import HandOverMaterial, MaterialBuilder
from dshsim.roles.hand_over.reference.ritual import RitualRunner, build_prompt_request
from dshsim.roles.hand_over.reference.storage import PluginStorage


class HandOverExecutor:
    def __init__(
        self, ctx: Context, storage: PluginStorage, ritual_runner: RitualRunner, material_builder: MaterialBuilder
    ) -> None:
        self.ctx = ctx
        self.storage = storage
        self.ritual_runner = ritual_runner
        self.material_builder = material_builder

    @property
    def session_controller(self) -> Any:
        if controller := self.ctx.get("sessionController"):
            return controller
        raise JsError("sessionController service unavailable")

    async def run_hand_over(self, old_session_id: str) -> Json:
        """Hand `old_session_id` over to a new session, and return the outcome that the state route reports."""
        old_session = self._require_agent(old_session_id).session
        stop_result, ritual_result, material = await self.prepare_hand_over(old_session_id, old_session.header["cwd"])
        create_request = self.build_create_request(old_session_id, material)
        new_session_id = (await self.session_controller.create(create_request))["sessionId"]
        await self.session_controller.rename({"sessionId": new_session_id, "title": self.format_title(material)})
        permission_preset = await self.inherit_settings(old_session, new_session_id, material)
        await self.send_initial_message(new_session_id, material.initial_message)
        self.storage.record_hand_over(old_session_id, new_session_id)
        self.storage.write_log_line(
            f"auto-continue host-executed: new session {new_session_id} model={material.model_route['model']}"
            f" perm={permission_preset} ritual={ritual_result} stopped={stop_result}"
        )
        return {"sessionId": new_session_id, "refreshRitual": ritual_result, "stopped": stop_result}

    async def prepare_hand_over(self, old_session_id: str, cwd: str) -> tuple[str, str, HandOverMaterial]:
        """Stop `old_session_id`, run the ritual in `cwd`, and return both results and the new session's material."""
        stop_result = self.stop_old_turn(old_session_id)
        return (
            stop_result,
            await self.ritual_runner.run_ritual(old_session_id, cwd),
            self.material_builder.build_material(old_session_id),
        )

    async def send_initial_message(self, new_session_id: str, text: str) -> None:
        await self.session_controller.prompt(build_prompt_request(new_session_id, text), AbortSignal())

    def stop_old_turn(self, old_session_id: str) -> str:
        """Cancel the turn of `old_session_id`, clear its inbox, and return the stop result."""
        # `sessionController.cancel` keeps the inbox, whose requests would run concurrently with the new session.
        self._require_agent(old_session_id).cancel({"kind": "user"})
        self.storage.write_log_line(f"auto-continue: stopped old turn sid={old_session_id}")
        return "ok"

    def build_create_request(self, old_session_id: str, material: HandOverMaterial) -> Json:
        """Return the request for a session with the workspace of `old_session_id` and the preset in `material`."""
        containing_workspaces = (
            workspace
            for workspace in self.ctx.get("workspaceRegistry").list()
            if old_session_id in workspace.session_ids
        )
        location_fields = next(
            ({"workspaceId": workspace.id} for workspace in containing_workspaces), {"cwd": material.header["cwd"]}
        )
        return location_fields | {key: material.header[key] for key in ["agentPreset"] if key in material.header}

    def format_title(self, material: HandOverMaterial) -> str:
        return f"接续 #{material.sequence_number} · {PurePath(material.header['cwd']).name}"

    async def inherit_settings(self, old_session: Any, new_session_id: str, material: HandOverMaterial) -> str:
        """Apply the model route in `material` and the permission preset of `old_session` to `new_session_id`.

        Return the name of the preset.
        """
        await self.session_controller.select_model({"sessionId": new_session_id, **material.model_route})
        preset_service = self.ctx.get("permissionPresets")
        # In the first release that has a session controller, `current` takes the events instead of the session.
        preset_source = old_session if getattr(old_session, "events", None) is None else old_session.events
        if (preset_name := preset_service.current(preset_source)) != "custom":
            preset_service.set(self._require_agent(new_session_id).session, preset_name)
        return str(preset_name)

    def _require_agent(self, session_id: str) -> Any:
        if agent := self.ctx.get("agents").get(session_id):
            return agent
        raise JsError(f"the session {session_id} is not live")
