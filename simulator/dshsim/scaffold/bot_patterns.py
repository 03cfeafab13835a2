"""The regular expressions that detect each channel's bot in a plugin's source. All are matched case-insensitively."""

from typing import NamedTuple


class BotPatterns(NamedTuple):
    channel: str
    sdk_pattern: str
    """Matches the SDK names and API addresses of the service. Its alternatives are lowercase and have no groups."""
    service_name_pattern: str
    """Matches the name of the service in config keys and environment variables, in the same form."""
    credential_patterns: dict[str, str]
    """For each `bot.<key>` that a connection requires, a pattern for the names that plugins give it."""
    has_numeric_ids: bool = False


_TOKEN_PATTERN = r"(?<!context)(?<!context_)token(?!s|iz)"
_APP_ID_PATTERN = r"app_?id"
_SECRET_PATTERN = r"secret"

BOT_PATTERNS = (
    BotPatterns(
        "telegram",
        r"telegram|grammy|telegraf",
        r"telegram|tg(?<![a-z]tg)",
        {"token": _TOKEN_PATTERN},
        has_numeric_ids=True,
    ),
    BotPatterns(
        "feishu",
        r"@larksuite|open\.feishu\.cn|open\.larksuite\.com",
        r"feishu|lark",
        {"app_id": _APP_ID_PATTERN, "app_secret": _SECRET_PATTERN},
    ),
    BotPatterns(
        "dingtalk",
        r"dingtalk-stream|api\.dingtalk\.com",
        r"dingtalk|dingding",
        {"client_id": r"client_?id|app_?key", "client_secret": _SECRET_PATTERN},
    ),
    BotPatterns(
        "wecom", r"@wecom/|openws\.work\.weixin", r"wecom|wework", {"id": r"bot_?id", "secret": _SECRET_PATTERN}
    ),
    BotPatterns(
        "qq",
        r"@tencent-connect/qqbot|sgroup\.qq\.com|bots\.qq\.com|qq-guild-bot|qq-official-bot",
        r"qq",
        {"app_id": _APP_ID_PATTERN, "secret": _SECRET_PATTERN},
    ),
    BotPatterns("weixin", r"ilinkai\.weixin|ilink/bot", r"weixin|wechat|ilink", {"token": _TOKEN_PATTERN}),
    BotPatterns(
        "slack",
        r"@slack/|slack\.com/api",
        r"slack",
        {"token": rf"(?<!app)(?<!app_){_TOKEN_PATTERN}", "app_token": r"app_?(level_?)?token"},
    ),
    BotPatterns("discord", r"discord\.js|discord\.com/api|gateway\.discord", r"discord", {"token": _TOKEN_PATTERN}),
    BotPatterns("whatsapp", r"baileys", r"whatsapp", {"creds": r"creds"}),
)
