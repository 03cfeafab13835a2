"""Background tasks, whose results a client polls for or receives by callback."""

import asyncio
from dataclasses import dataclass

from dshsim.cordis import JsError, Json
from dshsim.roles.mcp.reference.agent_manager import AgentManager
from dshsim.roles.mcp.reference.callback_sender import CallbackSender
from dshsim.roles.mcp.reference.responses import ToolError


@dataclass
class BackgroundTask:
    state: Json
    future: asyncio.Task[Json]


class TaskManager:
    def __init__(self, agent_manager: AgentManager, callback_sender: CallbackSender) -> None:
        self.agent_manager = agent_manager
        self.callback_sender = callback_sender
        self.tasks_by_id: dict[str, BackgroundTask] = {}
        self._watcher_tasks: list[asyncio.Task[None]] = []

    def enqueue_task(self, args: Json) -> Json:
        callback_options, task_id = (
            self.callback_sender.resolve_options(args.get("callback")),
            self.agent_manager.generate_id(),
        )
        task = BackgroundTask(
            {"taskId": task_id, "status": "running"}, asyncio.create_task(self.agent_manager.run_task(args))
        )
        self.tasks_by_id[task_id] = task
        self._watcher_tasks.append(asyncio.create_task(self._watch_task(task, callback_options)))
        return {"taskId": task_id, "status": "queued"}

    def get_result(self, args: Json) -> Json:
        return self.require_task(args["taskId"]).state

    def cancel_task(self, args: Json) -> Json:
        if not self.require_task(args["taskId"]).future.cancel():
            raise ToolError("task has ended", args["taskId"], "nothing is left to cancel", "see task_result")
        return {"ok": True, "taskId": args["taskId"], "status": "cancelled"}

    def require_task(self, task_id: str) -> BackgroundTask:
        if task_id not in self.tasks_by_id:
            raise ToolError("task not found", task_id, "no such task was queued", "use the id that task_inbox gave")
        return self.tasks_by_id[task_id]

    def stop(self) -> None:
        for future in *self._watcher_tasks, *(task.future for task in self.tasks_by_id.values()):
            future.cancel()

    async def _watch_task(self, task: BackgroundTask, callback_options: Json | None) -> None:
        await asyncio.wait([task.future])
        try:
            task.state |= {"status": "done", "result": task.future.result()}
        except asyncio.CancelledError:
            task.state |= {"status": "cancelled"}
        except (ToolError, JsError) as error:
            task.state |= {"status": "error", "error": str(error)}
        if callback_options:
            await self.callback_sender.send_callback(callback_options, task.state)
