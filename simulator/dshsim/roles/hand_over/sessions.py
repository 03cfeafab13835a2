"""The web user's sessions, which scenarios label "old", "new" and "other"."""

import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dshsim.cordis import JsError
from dshsim.errors import NotApplicable, UsageError
from dshsim.host.catalog import PROVIDER, build_request_context, get_default_selection
from dshsim.host.registry import resolve_installed_shape
from dshsim.host.script import Action, Say, Tool, Use
from dshsim.roles.hand_over.lineage import LineageTracker
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.request import Request

SessionLabel = Literal["old", "new", "other"]


class InheritedSettings(NamedTuple):
    """The settings that a new session must inherit. The field names are part of a `SubjectFault` message."""

    folder: str
    workspace: str | None
    model: str | None
    permission: str | None


class HandOverSessionDriver:
    """The driver of the web user's labelled sessions, exposed as `world.hand_over.sessions`."""

    def __init__(self, world: BaseWorld, lineage_tracker: LineageTracker) -> None:
        self.old_cwd = world.temporary_directories.workspace
        self.requests: dict[SessionLabel, list[Request]] = {"old": [], "new": [], "other": []}
        self._world = world
        self._lineage_tracker = lineage_tracker
        self._session_ids: dict[SessionLabel, str] = {}

    def get_session_id(self, label: SessionLabel) -> str:
        """Return the id of session `label`. The "old" and "other" sessions are created on first use."""
        if label == "new":
            if not self._lineage_tracker.opening_turns:
                raise UsageError('there is no new session yet. Add the step "the session is handed over" first.')
            return self._lineage_tracker.opening_turns[-1].session_id
        if label not in self._session_ids:
            self._require_controller()
            self._session_ids[label] = self._world.kernel.run_until_complete(self._world.host.web.create_session())
        return self._session_ids[label]

    def open_old(self, workspace: str, model: str, permission: str) -> None:
        """Create the old session in the directory named `workspace`, with `model` and the preset `permission`."""
        if "old" in self._session_ids:
            raise UsageError("the old session is already open. Set its workspace before any other step uses it.")
        if Path(workspace).name != workspace or workspace == "..":
            raise UsageError(f'workspace must be a directory name without a path, got "{workspace}"')
        self._require_controller()
        self.old_cwd /= workspace
        self.old_cwd.mkdir(exist_ok=True)
        try:
            self._session_ids["old"] = self._world.kernel.run_until_complete(
                self._create_workspace_session(model, permission)
            )
        except JsError as error:
            raise UsageError(
                f'DSH rejected workspace "{workspace}", model "{model}" or permission "{permission}": {error}'
            ) from None

    def discard_session(self, label: SessionLabel) -> None:
        """Remove the id stored for `label`, so that the next use of `label` creates another session."""
        self._session_ids.pop(label, None)

    def send(self, label: SessionLabel, *script: Action, text: str | None = None) -> Request:
        """Send `text` (default: generated) to session `label` as the web user. The agent executes `script`."""
        self.requests[label].append(self._world.web.send_to_session(self.get_session_id(label), *script, text=text))
        return self.requests[label][-1]

    def fill(self, label: SessionLabel, tokens: int) -> None:
        """Run a turn in session `label` after which its context contains `tokens` tokens."""
        self.send(label, Use(tokens), Tool(), Say(self._world.text())).expect_ending()

    def fill_to_level(self, label: SessionLabel, level: float) -> None:
        """Fill session `label` to the fraction `level` of the default model's window, which varies by release."""
        shape = resolve_installed_shape(self._world.matrix_entry.host)
        window_tokens = (
            self._world.host.declared_context_window
            or build_request_context(shape, get_default_selection(shape))["contextWindow"]
        )
        self.fill(label, math.ceil(round(level * window_tokens, 6)))

    def get_latest_event_data(self, label: SessionLabel, event_type: str) -> Any:
        """Return the data of the latest event of `event_type` in session `label`, or an empty dict."""
        events = reversed(self._world.host.turn_log.events[self.get_session_id(label)])
        return next((event["data"] for event in events if event["type"] == event_type), {})

    def get_inherited_settings(self, label: SessionLabel) -> InheritedSettings:
        """Return the directory name, workspace, model and permission preset of session `label`."""
        ctx, session_id = self._world.ctx, self.get_session_id(label)
        model = self.get_latest_event_data(label, "request/header").get("header", {}).get("config", {}).get("model")
        permission = self.get_latest_event_data(label, "permission/preset").get("preset")

        def read_settings() -> InheritedSettings:
            workspace_titles = (
                workspace.title
                for workspace in ctx.get("workspaceRegistry").list()
                if session_id in workspace.session_ids
            )
            cwd = ctx.get("agents").get(session_id).session.header.get("cwd", "")
            return InheritedSettings(Path(cwd).name, next(workspace_titles, None), model, permission)

        return self._world.kernel.call_on_loop(read_settings)

    async def _create_workspace_session(self, model: str, permission: str) -> str:
        ctx, web_client = self._world.ctx, self._world.host.web
        default_selection = ctx.get("agentDefaultModel").current_selection()
        workspace = await ctx.get("workspaceRegistry").create(str(self.old_cwd))
        session_id = await web_client.create_session(workspaceId=workspace.id)
        ctx.get("permissionPresets").set(ctx.get("agents").get(session_id).session, permission)
        await web_client.select_model(session_id, PROVIDER, model)
        # select_model() also changed the default model. Restore it, or a new session would match without inheriting.
        await web_client.select_model(
            await web_client.create_session(), default_selection["provider"], default_selection["model"]
        )
        return session_id

    def _require_controller(self) -> None:
        self._world.start()
        if self._world.kernel.call_on_loop(lambda: self._world.ctx.get("sessionController")) is None:
            raise NotApplicable("a hand-over needs sessionController, which this host does not have")
