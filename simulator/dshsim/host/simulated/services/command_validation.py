"""DSH's validation of command definitions and handler results."""

import re
from typing import Any

from dshsim.cordis import FrozenObject, IdentityObject, Json
from dshsim.host.simulated.js_messages import create_type_error
from dshsim.host.traits import Traits

COMMAND_NAME_PATTERN = "[a-z][a-z0-9_-]*"


def validate_command_definition(raw_definition: Json, traits: Traits) -> IdentityObject:
    """Return the known fields of `raw_definition`. Raise DSH's `TypeError` if the definition is invalid."""
    command_name, description, attachments_flag = (
        raw_definition["name"],
        raw_definition.get("description"),
        traits.command_attachments_flag,
    )
    if not re.fullmatch(COMMAND_NAME_PATTERN, command_name):
        raise create_type_error(f'command name "{command_name}" must match /^{COMMAND_NAME_PATTERN}$/u')
    _require_text(command_name, "description", description)
    _require_condition(callable(raw_definition.get("handler")), command_name, "handler must be a function")
    field_names = (
        *["definitionId"] * traits.commands_have_ids,
        "name",
        "description",
        "input",
        "recordInput",
        "handler",
    )
    definition = IdentityObject(
        {field_name: raw_definition[field_name] for field_name in field_names if field_name in raw_definition}
    )
    if "input" in raw_definition:
        input_spec = raw_definition["input"] if isinstance(raw_definition["input"], dict) else {}
        _require_text(command_name, "input hint", input_spec.get("hint"))
        _require_condition(
            isinstance(input_spec.get(attachments_flag, False), bool),
            command_name,
            f"input {attachments_flag} flag must be a boolean",
        )
        definition["input"] = FrozenObject(
            hint=input_spec["hint"], **({attachments_flag: True} if input_spec.get(attachments_flag) else {})
        )
    return definition


def validate_command_result(command_name: str, handler_result: Any) -> Json:
    """Return the known fields of `handler_result`. Raise DSH's `TypeError` for `command_name` if it is invalid."""
    _require_condition(
        isinstance(handler_result, dict) and "kind" in handler_result,
        command_name,
        "handler must return a CommandResult",
    )
    result_kind, text, source_event_seq = (
        handler_result["kind"],
        handler_result.get("text", ""),
        handler_result.get("sourceEventSeq", 0),
    )
    _require_condition(
        result_kind in ("success", "error"), command_name, f'returned unknown result kind "{result_kind}"'
    )
    if result_kind == "error":
        _require_condition(
            isinstance(text, str) and text.strip(), command_name, "error text must be a non-empty string"
        )
        return {"kind": result_kind, "text": text}
    _require_condition(isinstance(text, str), command_name, "success text must be a string when supplied")
    is_valid_seq = type(source_event_seq) is int and source_event_seq >= 0
    _require_condition(
        is_valid_seq, command_name, "success sourceEventSeq must be a non-negative safe integer when supplied"
    )
    return {
        field_name: handler_result[field_name]
        for field_name in ("kind", "text", "sourceEventSeq")
        if field_name in handler_result
    }


def _require_text(command_name: str, field_label: str, value: Any) -> None:
    _require_condition(isinstance(value, str), command_name, f"{field_label} must be a string")
    _require_condition(value.strip(), command_name, f"{field_label} must not be empty")


def _require_condition(condition: object, command_name: str, error_message: str) -> None:
    if not condition:
        raise create_type_error(f'command "{command_name}" {error_message}')
