"""The `commands` service, which registers and executes slash commands."""

import asyncio
import functools
import inspect
import itertools
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from dshsim.cordis import (
    AbortedError,
    AbortSignal,
    AppendOnlyLog,
    Dispose,
    FrozenObject,
    IdentityObject,
    JsError,
    Json,
    Service,
    call_plugin,
    create_not_simulated_error,
    get_caller_context,
    starts_eagerly,
)
from dshsim.host.catalog import build_preset_commands
from dshsim.host.simulated.core.scoped_registry import PRESET_SCOPE, ScopedRegistry
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.js_messages import create_undefined_property_error
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.built_in_commands import create_built_in_commands
from dshsim.host.simulated.services.command_validation import (
    COMMAND_NAME_PATTERN,
    validate_command_definition,
    validate_command_result,
)

_COMMAND_LINE_PATTERN = re.compile(rf"/({COMMAND_NAME_PATTERN})((?:[\t\n\r ].*)?)", re.DOTALL)
_CONFLICT_HINT = "for a per-agent variant, mount a command-injected plugin under that agent's `agent.ctx`"
_LISTED_FIELDS = ("definitionId", "name", "description", "input")


class CommandService(Service):
    def __init__(self, runtime: HostRuntime, switch_permission: Callable[[Json], Json]) -> None:
        super().__init__(*runtime.get_host_object_args("commands"))
        self._runtime = runtime
        self._switch_permission = switch_permission
        self._command_counter = itertools.count(1)

    @functools.cached_property
    def _definitions(self) -> ScopedRegistry[IdentityObject]:
        runtime = self._runtime
        command_registry = ScopedRegistry[IdentityObject](
            "command", _CONFLICT_HINT, lambda: runtime.ctx.emit("commands/change")
        )
        built_in_commands = create_built_in_commands(runtime.traits, self._switch_permission)
        if runtime.custom_profile:
            built_in_commands = [command for command in built_in_commands if command["name"] != "export"]
        preset_scope = None if runtime.custom_profile else PRESET_SCOPE
        for scope, definitions in (None, built_in_commands), (preset_scope, build_preset_commands(runtime.traits)):
            for definition in definitions:
                command_registry.add_built_in(
                    scope, definition["name"], validate_command_definition(definition, runtime.traits)
                )
        return command_registry

    @functools.cached_property
    def _command_id_prefix(self) -> str:
        return self._runtime.kernel.generate_uuid("commands")[:8]

    def register(self, definition: Json) -> Dispose:
        valid_definition = validate_command_definition(definition, self._runtime.traits)
        return self._definitions.register(get_caller_context(), valid_definition["name"], valid_definition)

    def find(self, agent: object, name: str) -> IdentityObject | None:
        return self._definitions.get_visible_entries(agent).get(name)

    def _list_commands(self, agent: object) -> AppendOnlyLog:
        return AppendOnlyLog(
            FrozenObject(
                {field_name: definition[field_name] for field_name in _LISTED_FIELDS if field_name in definition}
            )
            for _, definition in sorted(self._definitions.get_visible_entries(agent).items())
        )

    @starts_eagerly
    def _execute_command(
        self, agent: Any, command_line: str, attachments: Sequence[Json] | None, signal: AbortSignal | None
    ) -> Awaitable[FrozenObject] | FrozenObject | None:
        """Execute `command_line` for `agent`. Return `{commandId, result}`, or None for an unknown command."""
        if not (line_match := _COMMAND_LINE_PATTERN.fullmatch(command_line)):
            return None
        command_name, raw_input = line_match.groups()
        if not (definition := self._definitions.get_visible_entries(agent).get(command_name)):
            return None
        if signal is None:
            raise create_undefined_property_error("aborted")
        if signal.aborted:
            raise _create_abort_error(signal)
        execution = _CommandExecution(
            agent._driver.log, f"cmd-{self._command_id_prefix}-{next(self._command_counter)}", definition, raw_input
        )
        if attachments is None:
            raise create_undefined_property_error("length")
        if not attachments:
            return execution.call_handler(agent, signal)
        attachments_flag = self._runtime.traits.command_attachments_flag
        if definition.get("input", {}).get(attachments_flag):
            raise create_not_simulated_error("a command with attachments")
        attachment_label = "image attachments" if attachments_flag == "images" else attachments_flag
        return execution.log_result({"kind": "error", "text": f"/{command_name} does not accept {attachment_label}"})

    execute = _execute_command
    list = _list_commands


class _CommandExecution:
    """One execution of a command, from its `command/run` event to its `command/done` event."""

    def __init__(self, log: SessionLog, command_id: str, definition: Json, raw_input: str) -> None:
        self._log = log
        self._command_id = command_id
        self._definition = definition
        self._raw_input = raw_input
        input_fields = {} if definition.get("recordInput") is False else {"args": raw_input}
        log.append(
            "command/run",
            {"commandId": command_id, "name": definition["name"], **input_fields, "source": {"kind": "user"}},
        )

    def call_handler(self, agent: object, signal: AbortSignal) -> Awaitable[FrozenObject]:
        """Call the command's handler with `agent` and `signal`, and return an awaitable for its logged result."""
        invocation = {
            "commandId": self._command_id,
            "agent": agent,
            "rawInput": self._raw_input,
            "attachments": AppendOnlyLog(),
        }
        try:
            return self._await_result(
                call_plugin(self._definition["handler"], {**invocation, "signal": signal}), signal
            )
        except JsError as error:
            raise self._record_failure(error) from None

    def log_result(self, command_result: Json) -> FrozenObject:
        """Log `command/done` with `command_result`, and return `{commandId, result}`."""
        self._log.append("command/done", {"commandId": self._command_id, **command_result})
        return FrozenObject(commandId=self._command_id, result=command_result)

    async def _await_result(self, handler_result: object, signal: AbortSignal) -> FrozenObject:
        try:
            if inspect.isawaitable(handler_result):
                # On abort, DSH stops waiting but does not cancel the handler.
                handler_result = await signal.race(asyncio.shield(handler_result))
            command_result = validate_command_result(self._definition["name"], handler_result)
        except AbortedError:
            raise self._record_failure(_create_abort_error(signal)) from None
        except JsError as error:
            raise self._record_failure(error) from None
        return self.log_result(command_result)

    def _record_failure(self, error: JsError) -> JsError:
        self.log_result({"kind": "error", "text": str(error)})
        return error


def _create_abort_error(signal: AbortSignal) -> JsError:
    abort_reason = signal.reason
    return (
        abort_reason
        if isinstance(abort_reason, JsError)
        else JsError(abort_reason if isinstance(abort_reason, str) else "command aborted")
    )
