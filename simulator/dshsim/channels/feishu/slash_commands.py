"""Feishu's slash command API. Commands are only stored and listed; users send them as plain text."""

import msgspec

from dshsim.channels.channel import Channel
from dshsim.channels.feishu.errors import ErrorCode
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall

_FIRST_COMMAND_ID = 7_600_000_000_000_000_001


class _CreateCommandRequest(msgspec.Struct):
    command: str
    description: Json = {}


class SlashCommandApi:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._commands_by_id: dict[str, Json] = {}
        self._next_id = _FIRST_COMMAND_ID

    def list_commands(self, call: ApiCall) -> Json:
        return {"items": list(self._commands_by_id.values())}

    def create_command(self, call: ApiCall) -> Json:
        new_command = call.decode_body(_CreateCommandRequest)
        if any(stored_command["command"] == new_command.command for stored_command in self._commands_by_id.values()):
            raise ErrorCode.COMMAND_EXISTS.to_api_error()
        command_id, self._next_id = str(self._next_id), self._next_id + 1
        self._commands_by_id[command_id] = msgspec.structs.asdict(new_command) | {
            "command_id": command_id,
            "create_time": str(self._channel.kernel.unix_ms // 1000),
        }
        return {"command_id": command_id}

    def delete_command(self, call: ApiCall) -> Json:
        if self._commands_by_id.pop(call.path_parameters["command_id"], None) is None:
            raise ErrorCode.INVALID_FIELD.to_api_error("command_id")
        return {}
