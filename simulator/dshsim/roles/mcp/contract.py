"""Assertions that apply to all of a plugin's tools: the tool list, the input schemas and the error format."""

import re
from collections.abc import Iterator
from typing import Any

from dshsim.cordis import Json
from dshsim.errors import NotApplicable, SubjectFault
from dshsim.roles.mcp.call import Call
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.utils.word_boundaries import contains_text

_WRONG_TYPE_VALUES = {"string": 7, "integer": "seven", "number": "seven", "boolean": "yes", "array": 7, "object": 7}


class ToolContractAssertions:
    def __init__(self, client: ToolClient) -> None:
        self._client = client
        self._world = client.world
        self._profile = client.profile

    def expect_tools(self) -> None:
        """Assert that the plugin lists every tool in `mcp.tools`, and `mcp.tool_count` tools in total."""
        schemas, expected_count = self._client.schemas(), self._profile.tool_count
        if missing_tools := [tool_name for tool_name in self._profile.tools.values() if tool_name not in schemas]:
            raise SubjectFault(
                f"expected the plugin to list {', '.join(missing_tools)}\nbut it listed {', '.join(schemas)}"
            )
        if expected_count not in (None, len(schemas)):
            raise SubjectFault(f"expected the plugin to list {expected_count} tools\nbut it listed {len(schemas)}")

    def expect_schemas_enforced(self) -> None:
        """Assert that the plugin rejects each call that violates exactly one constraint of a listed schema."""
        invalid_calls = [
            (tool_name, *invalid_case)
            for tool_name, schema in self._client.schemas().items()
            for invalid_case in self._iter_invalid_arguments(schema)
        ]
        if not invalid_calls:
            raise NotApplicable("no listed schema has a rule to break")
        for tool_name, argument_name, arguments in invalid_calls:
            call = self._client.call(tool_name, arguments)
            # An unrelated error, such as an unknown session, shows that the invalid argument passed validation.
            call.require(
                contains_text(call.expect_refusal(), argument_name) or call.outcome == "invalid",
                f"be refused for its {argument_name}",
            )
        self._world.outcome.measurements.append(f"{len(invalid_calls)} calls that break a schema were refused")

    def expect_error_format(self, call: Call) -> None:
        """Assert that `call` fails with a message that matches `mcp.words.error`."""
        pattern = self._client.require_claim(self._profile.words.error, "mcp.words.error")
        call.require(re.fullmatch(pattern, call.expect_error(), re.DOTALL), "word its error as mcp.words.error says")

    def _iter_invalid_arguments(self, schema: Json) -> Iterator[tuple[str, Json]]:
        properties = {
            property_name: property_schema
            for property_name, property_schema in schema.get("properties", {}).items()
            if isinstance(property_schema, dict)
        }
        valid_arguments = {
            property_name: self._build_valid_value(properties.get(property_name, {}))
            for property_name in schema.get("required", ())
        }
        for property_name in valid_arguments:
            yield (
                property_name,
                {other_name: value for other_name, value in valid_arguments.items() if other_name != property_name},
            )
        for property_name, property_schema in properties.items():
            yield from (
                (property_name, valid_arguments | {property_name: value})
                for value in _iter_invalid_values(property_schema)
            )

    def _build_valid_value(self, property_schema: Json) -> Any:
        """Return a value that satisfies `property_schema`. A string is a temporary path, in case a tool opens it."""
        if property_schema.get("enum"):
            return property_schema["enum"][0]
        values_by_type = {
            "boolean": False,
            "array": [],
            "object": {},
            "string": str(self._world.temporary_directories.workspace / "probe"),
        }
        return values_by_type.get(str(property_schema.get("type", "string")), property_schema.get("minimum", 1))


def _iter_invalid_values(property_schema: Json) -> Iterator[object]:
    if (type_name := str(property_schema.get("type"))) in _WRONG_TYPE_VALUES:
        yield _WRONG_TYPE_VALUES[type_name]
    if "enum" in property_schema:
        yield "none-of-these"
    for bound_keyword, offset in ("minimum", -1), ("maximum", 1):
        if isinstance(property_schema.get(bound_keyword), int | float):
            yield property_schema[bound_keyword] + offset
