"""The methods for the bot's profile, commands and menu button. The values are stored but appear in no chat."""

import json
import re

from dshsim.channels.limits import Limits
from dshsim.channels.telegram.conversation import BOT_NAME, BOT_USER
from dshsim.channels.telegram.errors import BadRequestError
from dshsim.channels.telegram.parameters import MethodParameters
from dshsim.channels.wire.decoding import Json


class BotSettingsApi:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._commands_by_scope: dict[str, list[Json]] = {}
        self._menu_buttons: dict[int, Json] = {}
        self._profile_texts: dict[tuple[str, str], str] = {}

    def get_me(self, params: MethodParameters) -> Json:
        capabilities = {"can_join_groups": True, "can_read_all_group_messages": False, "supports_inline_queries": False}
        return BOT_USER | capabilities

    def get_commands(self, params: MethodParameters) -> list[Json]:
        return self._commands_by_scope.get(_build_scope_key(params), [])

    def set_commands(self, params: MethodParameters) -> bool:
        commands = params.get_json("commands", [], error_label="commands")
        if not isinstance(commands, list):
            raise BadRequestError("expected an Array of BotCommand")
        if len(commands) > self._limits["commands"].value:
            raise BadRequestError("BOT_COMMANDS_TOO_MUCH")
        self._commands_by_scope[_build_scope_key(params)] = [
            self._parse_command(command, params) for command in commands
        ]
        return True

    def delete_commands(self, params: MethodParameters) -> bool:
        self._commands_by_scope.pop(_build_scope_key(params), None)
        return True

    def get_menu_button(self, params: MethodParameters) -> Json:
        return self._menu_buttons.get(params.get_integer("chat_id")) or self._menu_buttons.get(0, {"type": "commands"})

    def set_menu_button(self, params: MethodParameters) -> bool:
        menu_button = params.get_json("menu_button", {"type": "default"}, error_label="menu button")
        if not isinstance(menu_button, dict) or menu_button.get("type") not in ("default", "commands", "web_app"):
            raise BadRequestError("can't parse menu button: MenuButton has unsupported type")
        self._menu_buttons[params.get_integer("chat_id")] = menu_button
        return True

    def get_text(self, field_name: str, params: MethodParameters) -> Json:
        """Return the stored `field_name` (name, description or short description) for the language in `params`."""
        text = self._profile_texts.get((field_name, params.get_string("language_code"))) or self._profile_texts.get(
            (field_name, "")
        )
        return {field_name: text or (BOT_NAME if field_name == "name" else "")}

    def set_text(self, field_name: str, params: MethodParameters) -> bool:
        self._profile_texts[field_name, params.get_string("language_code")] = params.get_string(field_name)
        return True

    def _parse_command(self, command: object, params: MethodParameters) -> Json:
        if not isinstance(command, dict):
            raise BadRequestError("can't parse BotCommand: expected an Object")
        command_name = params.with_values(command).get_string("command").strip().removeprefix("/")
        description = params.with_values(command).get_string("description").strip()
        for error_label, text, max_length in (
            ("command", command_name, self._limits["command_length"].value),
            ("command description", description, self._limits["command_description_length"].value),
        ):
            if not text:
                raise BadRequestError(f"{error_label} must be non-empty")
            if len(text) > max_length:
                raise BadRequestError(f"{error_label} length must not exceed {max_length:g}")
        if not re.fullmatch("[a-z0-9_]+", command_name):
            raise BadRequestError("BOT_COMMAND_INVALID")
        return {"command": command_name, "description": description}


def _build_scope_key(params: MethodParameters) -> str:
    scope = params.get_json("scope", {"type": "default"}, error_label="BotCommandScope")
    return json.dumps([scope, params.get_string("language_code")], sort_keys=True)
