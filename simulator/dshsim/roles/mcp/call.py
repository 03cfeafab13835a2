"""An MCP tool call, with its outcome and the assertions on its result."""

import json
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from dshsim.cordis import Json
from dshsim.errors import NotApplicable, SubjectFault
from dshsim.host.registry import is_real_host
from dshsim.simulation.base_world import BaseWorld

CallOutcome = Literal["success", "error", "invalid", "exception", "timeout", "disconnected"]

REJECTED_OUTCOMES: tuple[CallOutcome, ...] = "error", "exception", "invalid"
INVALID_PARAMS_CODE = "-32602"
_OUTCOME_DESCRIPTIONS = {
    "success": "succeeded",
    "error": "answered with an error",
    "invalid": "was refused for its arguments",
    "exception": "threw",
    "timeout": "gave no answer",
    "disconnected": "could not be reached",
}
_MAX_EXCERPT_LENGTH = 300


class ResultSchema(msgspec.Struct, rename="camel"):
    """The base class for the result fields that a scenario requires. Other fields are ignored."""


class Call:
    """One tool call, in flight or finished."""

    def __init__(
        self, world: BaseWorld, tool: str, arguments: Json, timeout: float, name_mapping: Mapping[str, str]
    ) -> None:
        """Record the call in the trace. `name_mapping` maps the plugin's names in the result to dshsim's names."""
        self.tool = tool
        self.arguments = arguments
        self.timeout = timeout
        self.outcome: CallOutcome | None = None
        """The outcome, or None while the call is in flight."""
        self.text = ""
        """The result's text, or only the error message if the result is `{"error": ...}`."""
        self.value: Any = None
        """The parsed result, or None if the result is not JSON."""
        self.seconds = 0.0
        self._world = world
        self._name_mapping = name_mapping
        self._sent_at = world.now
        world.kernel.trace.record("wire", f"the client calls {self}", arguments)

    def __str__(self) -> str:
        return f"{self.tool} {self._format_excerpt(json.dumps(self.arguments, ensure_ascii=False))}"

    def handle_response(self, text: str, *, is_error: bool, structured_content: object = None) -> None:
        """Record the outcome from the result's `text`, or from `structured_content` if `text` is not JSON.

        A tool reports an error with MCP's `isError` (`is_error`), or with a result that has `error` and no `status`.
        """
        if is_error:
            self.record_outcome("invalid" if INVALID_PARAMS_CODE in text else "exception", text)
            return
        self.value = map_names(
            structured_content if (parsed_json := try_parse_json(text)) is None else parsed_json, self._name_mapping
        )
        if isinstance(self.value, dict) and self.value.get("error") and "status" not in self.value:
            self.record_outcome("error", str(self.value["error"]))
        else:
            self.record_outcome("success", text)

    def record_outcome(self, outcome: CallOutcome, text: str) -> None:
        """Finish the call with `outcome` and `text`, and record its duration."""
        self.outcome, self.text, self.seconds = outcome, text, round(self._world.now - self._sent_at, 3)
        self._world.kernel.trace.record("wire", f"{self.tool} {self.status_description}", text)

    @property
    def status_description(self) -> str:
        if self.outcome is None:
            return "was still in flight"
        return f"{_OUTCOME_DESCRIPTIONS[self.outcome]} after {self.seconds:g} s: {self._format_excerpt(self.text)}"

    def wait(self) -> Call:
        """Wait until the call has an outcome, and return the call."""
        self._world.wait_until(lambda: self.outcome, f"{self} to end", within=self.timeout + 1)
        return self

    def expect_outcome(self, *outcomes: CallOutcome, expected: str) -> Call:
        """Wait for the call, and assert that its outcome is in `outcomes`. The error message quotes `expected`."""
        self.require(self.wait().outcome in outcomes, expected)
        return self

    def expect_success(self) -> Any:
        """Wait for the call, assert that it succeeded, and return the parsed JSON result."""
        return self.expect_outcome("success", expected="succeed").value

    def expect_error(self) -> str:
        """Wait for the call, assert that the tool itself reported an error, and return the error message."""
        return self.expect_outcome("error", "exception", expected="answer with an error of its own").text

    def expect_refusal(self) -> str:
        """Wait for the call, assert that the tool or its schema rejected it, and return the error message."""
        return self.expect_outcome(*REJECTED_OUTCOMES, expected="be refused").text

    def expect_within(self, seconds: float) -> None:
        """Assert that the call succeeds in less than `seconds`. The duration is reported even if it is too long."""
        if is_real_host(self._world.matrix_entry.host) and self._world.store.sessions:
            raise NotApplicable("a real host's store takes no virtual time")
        self.expect_outcome("success", "timeout", expected="succeed")
        duration_description = (
            f"gave no answer in {self.timeout:g} s" if self.outcome == "timeout" else f"took {self.seconds:.1f} s"
        )
        self._world.outcome.measurements.append(f"{self} {duration_description}")
        self.require(
            self.outcome == "success" and self.seconds < seconds,
            f"answer within {seconds:g} s",
            f"it {duration_description}",
        )

    def parse_result[T](self, result_type: type[T]) -> T:
        """Assert that the call succeeded, and return its result converted to `result_type`."""
        try:
            return msgspec.convert(self.expect_success(), result_type)
        except msgspec.ValidationError as error:
            raise SubjectFault(
                f"expected {self} to give a result that dshsim can read\n"
                f"but: {error}, in {self._format_excerpt(self.text)}\n"
                "If the plugin has another name for a field, give it in the profile's mcp.names."
            ) from None

    def field(self, path: str) -> Any:
        """Assert that the call succeeded, and return the result's value at the dotted `path`, e.g. `sessions.0.id`."""
        value = self.expect_success()
        for key in path.split("."):
            values_by_key = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
            self.require(isinstance(values_by_key, dict) and key in values_by_key, f"give the field {path}")
            value = values_by_key[key]
        return value

    def require(self, condition: object, expected: str, actual: str = "") -> None:
        """Raise `SubjectFault` with `expected` and `actual` (default: the call's status) unless `condition` is true."""
        if not condition:
            raise SubjectFault(f"expected {self} to {expected}\nbut {actual or f'it {self.status_description}'}")

    def _format_excerpt(self, text: str) -> str:
        """Return `text` as one truncated line, without the temporary directory's path.

        Truncation could otherwise leave a random part of that path in the trace digest.
        """
        line = " ".join(text.replace(str(self._world.temporary_directories.root), "…").split())
        return line if len(line) <= _MAX_EXCERPT_LENGTH else f"{line[:_MAX_EXCERPT_LENGTH]}…"


def try_parse_json(text: str | bytes) -> Any:
    """Return `text` parsed as JSON, or None if it is invalid."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def map_names(value: Any, name_mapping: Mapping[str, str]) -> Any:
    """Return `value` with `name_mapping` applied to keys at every depth, and to whole strings such as a status."""
    if name_mapping and isinstance(value, dict):
        return {name_mapping.get(key, key): map_names(item, name_mapping) for key, item in value.items()}
    if name_mapping and isinstance(value, list):
        return [map_names(item, name_mapping) for item in value]
    return name_mapping.get(value, value) if isinstance(value, str) else value
