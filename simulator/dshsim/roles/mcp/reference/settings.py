"""The schema of the bridge's configuration."""

from typing import Literal

import msgspec

from dshsim.cordis import Json


class McpBridgeSettings(msgspec.Struct, forbid_unknown_fields=True):
    dsh_home: str
    workspace: str
    """The default working directory of tasks, and the only directory that the file tools can access."""
    port: int = 8090
    token: str = ""
    provider: str = "deepseek-official"
    model: str = ""
    """The model id. An empty string selects DSH's default model."""
    callback_preset: Json = {}
    callback_secret: str = ""
    approval_mode: Literal["web", "builtin", "file-push", "off"] = "web"
    sessions_folder: str = ""
