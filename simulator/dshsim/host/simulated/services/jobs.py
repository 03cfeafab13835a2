"""The `jobs` service, for background jobs that have no owning agent."""

from collections.abc import Callable
from typing import Any

from dshsim.cordis import (
    Dispose,
    HostObject,
    JsError,
    Json,
    Service,
    call_plugin,
    constant,
    create_not_simulated_error,
    get_caller_context,
)
from dshsim.cordis.objects import ObjectSpec
from dshsim.host.simulated.js_messages import format_js_error, to_js_string
from dshsim.host.simulated.runtime import HostRuntime

_MAX_RUNNING_JOBS = 10
_NO_CONTROLLER_MESSAGE = (
    "background jobs unavailable: no job controller serves this agent"
    " (load @deepseek-ai/dsh-tool-jobs in its composition)"
)
_JOB_LIMIT_MESSAGE = (
    f"background job limit reached for this owner (limit: {_MAX_RUNNING_JOBS});"
    " use job_kill to stop an unneeded job, wait for it to finish, then retry"
)
_JOB_HANDLE_SPEC = ObjectSpec("job", {"id": "property", "append": "method", "updateProgress": "method"})


class _JobHandle(HostObject):
    def __init__(self, runtime: HostRuntime, job_id: str) -> None:
        super().__init__(_JOB_HANDLE_SPEC, runtime.kernel.trace)
        self._id = job_id

    @constant
    def id(self) -> str:
        return self._id


class JobService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("jobs"))
        self._runtime = runtime
        self._controller_scopes: list[object] = []
        self._jobs: list[Json] = []
        self._on_change: Callable[[], object] = lambda: None

    def attach_controller(self) -> Dispose:
        owner_context = get_caller_context()
        scope = owner_context.agent
        self._controller_scopes.append(scope)
        return owner_context.effect(lambda: lambda: self._controller_scopes.remove(scope))

    def start(self, job_spec: Any) -> str:
        self._validate_spec(job_spec)
        job_kind, runtime = job_spec["kind"], self._runtime
        if runtime.traits.jobs_have_handles:
            job_id = f"{job_kind}-{runtime.generate_uuid().replace('-', '')[:16]}"
            job_hooks = call_plugin(job_spec["run"], _JobHandle(runtime, job_id))
        else:
            job_hooks = call_plugin(job_spec["run"])
            job_id = f"{job_kind}-{sum(job['kind'] == job_kind for job in self._jobs) + 1}"
        if not (
            isinstance(job_hooks, dict) and job_hooks.get("cancel") and hasattr(job_hooks.get("done"), "__await__")
        ):
            raise create_not_simulated_error("a job whose run() gives no plain {cancel, done}")
        job = {"id": job_id, "kind": job_kind, "label": job_spec["label"], "status": "running"}
        job["startedAt"] = runtime.kernel.unix_ms
        self._jobs.append(job)
        runtime.kernel.spawn_task(self._await_job(job, job_hooks["done"]))
        self._on_change()
        return job_id

    def _validate_spec(self, job_spec: Any) -> None:
        if not isinstance(job_spec, dict) or job_spec.keys() != {"kind", "label", "run"}:
            raise create_not_simulated_error("jobs.start with other than a kind, a label and run()")
        if None not in self._controller_scopes:
            raise self._create_error(_NO_CONTROLLER_MESSAGE, "JOB_CONTROLLER_UNAVAILABLE")
        for field_name in ("kind", "label"):
            if not job_spec[field_name]:
                raise JsError(f"invalid job {field_name}: expected a non-empty string")
        if sum(job["status"] == "running" for job in self._jobs) >= _MAX_RUNNING_JOBS:
            raise self._create_error(_JOB_LIMIT_MESSAGE, "JOB_LIMIT_REACHED")

    def _create_error(self, message: str, error_code: str) -> JsError:
        has_code = self._runtime.traits.job_errors_have_codes
        return JsError(message, name="JobError", code=error_code) if has_code else JsError(message)

    async def _await_job(self, job: Json, done_promise: Any) -> None:
        try:
            outcome = await done_promise
        except JsError as error:
            outcome = {"status": "failed", "detail": format_js_error(error)}
            self._runtime.ctx.log("warn", f"jobs: the promise of {job['id']} was rejected: {outcome['detail']}")
        if not (isinstance(outcome, dict) and outcome.get("status") in ("completed", "killed", "failed")):
            raise create_not_simulated_error(f"a job that ends with {to_js_string(outcome)}, which has no final status")
        job |= {field_name: outcome[field_name] for field_name in ("status", "detail") if field_name in outcome}
        job["finishedAt"] = self._runtime.kernel.unix_ms
        self._on_change()
