"""The `userQuestions` service, and the tool through which the agent calls it."""

from typing import Any

from dshsim.cordis import Dispose, JsError, Json, Service, await_plugin, get_caller_context, returns_promise
from dshsim.host.simulated.core.session import copy_as_json
from dshsim.host.simulated.js_messages import create_type_error, stringify_json
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.turns import QUESTION_TOOL

_WEB_PAGE_PROVIDER_HINT = (
    "In DSH's web profile the web page is the provider of answers. If the plugin is installed in a DSH profile"
    " without the web app, set plugin.web_app = false in dshsim.toml."
)


def create_question_error(message: str, error_code: str) -> JsError:
    return JsError(message, name="UserQuestionError", code=error_code)


def create_question_aborted_error() -> JsError:
    return create_question_error("ask_user_question was aborted before the user answered", "ASK_ABORTED")


class UserQuestionService(Service):
    """Sends questions to the single provider (oldest release), or to the listeners of `user-questions/request`."""

    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("userQuestions"))
        self._runtime = runtime
        self._provider: Any = None

    @property
    def provider(self) -> Any:
        return self._provider

    @provider.setter
    def provider(self, provider: object) -> None:
        self._provider = provider

    def register_provider(self, provider: object) -> Dispose:
        if self._provider is not None:
            if not self._runtime.custom_profile:
                self._runtime.kernel.trace.add_note(_WEB_PAGE_PROVIDER_HINT)
            raise create_question_error("a user-questions provider is already registered", "DUPLICATE_PROVIDER")
        self._provider = provider
        return get_caller_context().effect(lambda: lambda: setattr(self, "_provider", None))

    async def ask(self, request: Json) -> Any:
        if _is_aborted(request):
            raise create_question_aborted_error()
        if not request["questions"]:
            raise create_question_error("ask_user_question requires at least one question", "EMPTY_QUESTIONS")
        if not self._runtime.shape.is_legacy:
            return await self._dispatch_to_listeners(request)
        if self._provider is None:
            raise create_question_error("no user-questions provider is registered", "NO_PROVIDER")
        return await await_plugin(
            self._provider["ask"] if isinstance(self._provider, dict) else self._provider.ask, request
        )

    async def _dispatch_to_listeners(self, request: Json) -> Any:
        try:
            return await self._runtime.ctx.waterfall(
                "user-questions/request",
                request,
                default_handler=returns_promise(_raise_no_provider_error),
                target_agent=request.get("agent"),
            )
        except JsError as error:
            if error.name == "UserQuestionError" and "code" in error.properties:
                raise create_question_error(str(error), error.properties["code"]) from None
            if _is_aborted(request):
                raise create_question_aborted_error() from None
            if self._runtime.traits.wraps_answerer_errors and "HarnessError" not in (error.class_names or ()):
                raise create_question_error(str(error), "PROVIDER_ERROR") from None
            raise


def _is_aborted(request: Json) -> bool:
    return bool(request.get("signal") and request["signal"].aborted)


def _raise_no_provider_error() -> None:
    raise create_question_error("no user-questions answerer accepted the request", "NO_PROVIDER")


def create_question_tool(question_service: UserQuestionService) -> Json:
    async def execute_tool(arguments: Json, execution: Json) -> Json:
        questions = [
            {("multiSelect" if key == "multi_select" else key): value for key, value in question.items()}
            for question in arguments["questions"]
        ]
        # Call through the service object, because plugins wrap its `ask`. As in DSH, a wrapper that ignores the signal
        # keeps the turn running.
        request = {"questions": questions, "agent": execution["agent"], "signal": execution["signal"]}
        reply = await await_plugin(question_service.ask, request)
        try:
            answers = [
                {"id": answer["id"], "selected": list(answer["selected"])}
                | ({"custom": answer["custom"]} if "custom" in answer else {})
                for answer in copy_as_json(reply, "the answer")["answers"]
            ]
        except KeyError, TypeError:
            raise create_type_error("the answer is not of the form {answers: [{id, selected}]}") from None
        return {"answers": answers}

    def render_output(arguments: Json, tool_output: Json) -> list[Json]:
        return [{"type": "text", "text": stringify_json(tool_output)}]

    return {
        "name": QUESTION_TOOL,
        "description": "Ask the user.",
        "parameters": {"type": "object"},
        "output": {"schema": {"type": "object"}, "render": render_output},
        "execute": execute_tool,
    }
