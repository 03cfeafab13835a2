"""The `[mcp]` profile section, which describes a plugin that serves DSH to MCP clients."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from dshsim.profile.section import ProfileSection, RoleSection, Table, compile_pattern, require_known_names

ToolPurpose = Literal[
    "run",
    "queue",
    "result",
    "cancel",
    "rename",
    "set_policy",
    "list_sessions",
    "search",
    "read_log",
    "read_file",
    "list_folder",
    "write_file",
    "list_approvals",
    "answer_approval",
    "status",
    "config",
]
SettingName = Literal["provider", "model", "callback_preset", "callback_secret", "approval_mode", "sessions_folder"]
ApprovalMode = Literal["shared", "own", "files", "off"]
_PositiveCount = Annotated[int, Meta(ge=1, le=100_000)]


class MessageTemplates(ProfileSection, frozen=True):
    """The plugin's message formats. An empty string means that the format is not claimed."""

    error: str = ""
    session_not_found: str = ""
    session_not_live: str = ""
    default_model: str = ""

    def __post_init__(self) -> None:
        compile_pattern("error", self.error)


class CallbacksSection(ProfileSection, frozen=True):
    """The headers and templates with which the plugin signs callbacks."""

    timestamp_header: str = ""
    signature_header: str = ""
    signed_text: str = "{{ timestamp }}.{{ body }}"
    signature: str = "sha256={{ hmac }}"


class ApprovalsSection(ProfileSection, frozen=True):
    timeout_seconds: _PositiveCount = 300
    modes: dict[str, str] = {}
    request_file: str = ""
    response_file: str = ""

    def __post_init__(self) -> None:
        require_known_names("mode", self.modes, ApprovalMode)
        if "files" in self.modes and not (self.request_file and self.response_file):
            raise ValueError("modes.files needs request_file and response_file")


class BoilerplateRules(ProfileSection, frozen=True):
    """The thresholds at which the plugin's search marks similar hits as boilerplate."""

    min_hits: Annotated[int, Meta(ge=3, le=8)]
    min_percent: Annotated[int, Meta(ge=30, le=100)]
    prefix_length: Annotated[int, Meta(ge=7, le=52)] | None = None


class SearchClaims(ProfileSection, frozen=True):
    scanned_fields: list[str] = []
    hit_fields: list[str] = []
    scan_depth: bool = False
    boilerplate: BoilerplateRules | None = None


class McpSection(RoleSection, frozen=True):
    url: str
    token: str = ""
    tools: dict[str, str] = {}
    tool_count: _PositiveCount | None = None
    max_lines: _PositiveCount = 2000
    max_entries: _PositiveCount = 1000
    capped_field: str = ""
    names: dict[str, str] = {}
    settings: dict[str, str] = {}
    words: MessageTemplates = field(default_factory=MessageTemplates)
    callbacks: CallbacksSection | None = None
    approvals: ApprovalsSection = field(default_factory=ApprovalsSection)
    search: SearchClaims = field(default_factory=SearchClaims)
    default_provider: str = ""

    def __post_init__(self) -> None:
        parsed_url = urlsplit(self.url)
        if parsed_url.scheme != "http" or parsed_url.hostname not in ("127.0.0.1", "localhost") or not parsed_url.port:
            raise ValueError(f'url is "{self.url}". Give the plugin\'s own port, as in "http://127.0.0.1:8090/mcp"')
        if not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("token must be printable ASCII, because it is sent in an HTTP header")
        require_known_names("tool", self.tools, ToolPurpose)
        require_known_names("setting", self.settings, SettingName)
        for setting_name, key_path in self.settings.items():
            if not re.fullmatch(r"config(\.[^.]+)+|env\.[^.=]+", key_path):
                raise ValueError(f'settings.{setting_name} is "{key_path}". Write it as "config.KEY" or "env.NAME"')

    def get_credentials(self) -> Table:
        return {"token": self.token}
