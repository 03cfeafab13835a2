"""Redaction of credentials: known secrets, and values identified by their format or by the preceding key."""

import base64
import bisect
import functools
import json
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, takewhile
from urllib.parse import quote

REDACTION_MARKER = "[redacted]"
_MIN_SECRET_LENGTH = 6
"""The minimum length of a known secret. Redacting a shorter one would also remove ordinary words."""
_MIN_FRAGMENT_LENGTH = 8
_MIN_DISTINCTIVE_LENGTH = 16
"""The length from which a substring of a secret does not occur in other text by chance."""

type _KeyPath = tuple[object, ...]

_CREDENTIAL_KEY_REGEX = (
    r"(?:token|secret|ticket|credential|(?:api|access|private|secret|app|aes|encrypt)[_-]?key|密钥|令牌)"
)
_CREDENTIAL_KEYWORDS = "token secret ticket credential key 密钥 令牌"
_PASSWORD_KEY_REGEX = r"(?:passw(?:or)?d|密码)"
_ASSIGNMENT_REGEX = r"""\\?["']?[ \t]{0,3}(?:=>|[:=：])[ \t]{0,3}"""
_QUOTE_REGEX = r"""\\?["']"""
_QUOTED_CHARACTER = r"""[^"'\\\n]"""
_UNQUOTED_CHARACTER = r"""[^\s"'\\&,;<>()\[\]{}…，。]"""
_TOKEN_START = r"(?<![\w-])"
_CREDENTIAL_OPTION = (
    rf"{_TOKEN_START}--?[\w-]{{0,40}}?(?:{_CREDENTIAL_KEY_REGEX}|{_PASSWORD_KEY_REGEX}|pass|passphrase|pwd|auth)"
)
_OPTION_SEPARATOR = rf"(?:[ \t]+|=|{_QUOTE_REGEX}, ?(?={_QUOTE_REGEX}))"
"""The separator between a command-line option and its value, in a command line or an array of arguments."""
_ARGUMENT_REGEX = rf"""(?:(?<=["'])(?![-$<\[]){_QUOTED_CHARACTER}{{4,}}|(?![-$])[^\s"'\\;|<>`\[…]{{4,}})"""

_REDACTION_RULES = (
    # Each rule: keywords (the rule runs only if the text contains one), the prefix pattern, the credential pattern.
    ("-----begin", "", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w\s+/=]|\\[rn])*+(?:-----END[A-Z ]+-----)?"),
    ("xox xapp-", _TOKEN_START, r"(?:xox[a-z]|xapp)-[\w-]{10,}"),  # Slack
    ("sk-", _TOKEN_START, r"sk-[\w-]{16,}"),  # DeepSeek and other model providers
    ("ghp_ gho_ ghs_ ghu_ github_pat_ npm_", _TOKEN_START, r"(?:gh[opsu]_|github_pat_\w{22}_|npm_)[a-z\d]{20,}"),
    ("akia", _TOKEN_START, r"(?-i:AKIA[A-Z\d]{16})"),  # AWS
    ("eyj", _TOKEN_START, r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),  # JSON Web Tokens
    (".", "", r"(?-i:[MNO])(?<![\w-].)[\w-]{22,27}+\.[\w-]{6}\.[\w-]{27,}"),  # Discord
    (": %3a", "", r"\d(?<!\d.)\d{5,11}(?::|%3A)[\w-]{35}(?![\w-])"),  # Telegram
    ("hook", r"hooks\.slack\.com/services/|/bot/v2/hook/|/api/(?:v\d+/)?webhooks/\d+/", r"[\w/-]{20,}"),
    ("://", r"://[^\s/:@]{1,100}:", r"[^\s/@]{1,200}(?=@)"),
    ("key= sign= session=", "[?&](?:key|sign|session)=", f"{_UNQUOTED_CHARACTER}{{6,}}"),
    (
        "authorization",
        rf"authorization{_ASSIGNMENT_REGEX}(?:{_QUOTE_REGEX})?(?:\w{{1,10}} )?+",
        f"{_UNQUOTED_CHARACTER}{{6,}}",
    ),
    (
        "x-",
        rf"{_TOKEN_START}x-[\w-]{{0,40}}?{_CREDENTIAL_KEY_REGEX}{_ASSIGNMENT_REGEX}(?:{_QUOTE_REGEX})?",
        f"{_UNQUOTED_CHARACTER}{{6,}}",
    ),  # An HTTP header
    ("cookie", f"cookie{_ASSIGNMENT_REGEX}(?:{_QUOTE_REGEX})?", rf"[\w-]{{1,100}}={_QUOTED_CHARACTER}+"),
    ("bearer", r"\bbearer ", rf"(?=[a-z]{{0,40}}[\d_-]){_UNQUOTED_CHARACTER}{{12,}}"),
    ("basic ", r"\bbasic ", r"(?-i:(?=[A-Z]?+[a-z]*+[A-Z\d])(?![A-Z]++\b))[a-z\d+/]{12,}=*"),  # Base64, not a word
    (
        f"{_CREDENTIAL_KEYWORDS} pass pwd auth",
        f"{_CREDENTIAL_OPTION}{_OPTION_SEPARATOR}(?:{_QUOTE_REGEX})?",
        _ARGUMENT_REGEX,
    ),
    # For these programs, the option's value is a password. For others it must resemble one, which excludes "-print".
    (
        "mysql mariadb 7z rar",
        rf"\b(?:mysql|mariadb|7z|(?:un)?rar\b)[^\n|;]{{0,200}}? (?-i:-p)(?:{_QUOTE_REGEX})?",
        _ARGUMENT_REGEX,
    ),
    ("sshpass login mongo", rf"\b(?:sshpass|login|mongo)[^\n|;]{{0,200}}? -p ?(?:{_QUOTE_REGEX})?", _ARGUMENT_REGEX),
    ("redis-cli", rf"\bredis-cli[^\n|;]{{0,200}}? -a (?:{_QUOTE_REGEX})?", _ARGUMENT_REGEX),
    (
        "-p",
        r"""(?<![^\s"'])-p""",
        rf"(?-i:(?=[\d:]{{0,20}}[A-Za-z])(?=[a-z]{{0,40}}[A-Z\d!@#%^*])){_UNQUOTED_CHARACTER}{{6,}}",
    ),
    ("curl", rf"\bcurl[^\n|;]{{0,200}}? (?:-u ?|--user[ =])(?:{_QUOTE_REGEX})?[\w.@-]{{0,100}}:", _ARGUMENT_REGEX),
    ("passw 密码", f"{_PASSWORD_KEY_REGEX}{_ASSIGNMENT_REGEX}{_QUOTE_REGEX}", f"{_QUOTED_CHARACTER}{{4,}}"),
    ("passw 密码", f"{_PASSWORD_KEY_REGEX}{_ASSIGNMENT_REGEX}", f"{_UNQUOTED_CHARACTER}{{4,}}"),
    (_CREDENTIAL_KEYWORDS, f"{_CREDENTIAL_KEY_REGEX}{_ASSIGNMENT_REGEX}{_QUOTE_REGEX}", f"{_QUOTED_CHARACTER}{{4,}}"),
    (_CREDENTIAL_KEYWORDS, f"{_CREDENTIAL_KEY_REGEX}=", f"{_UNQUOTED_CHARACTER}{{6,}}"),
    # In prose, as in "bad token: expired", a plain word is not a credential.
    (
        _CREDENTIAL_KEYWORDS,
        f"{_CREDENTIAL_KEY_REGEX}{_ASSIGNMENT_REGEX}",
        rf"(?=[a-z_-]{{0,20}}\d|[a-z_-]{{21}}){_UNQUOTED_CHARACTER}{{8,}}",
    ),
)
_KEYWORD_PATTERN_PAIRS = [
    # An empty group at the start would disable the regex engine's fast scan for the first character.
    (keyword, f"(?ai)({prefix_pattern}){credential_pattern}" if prefix_pattern else f"(?ai){credential_pattern}()")
    for keywords, prefix_pattern, credential_pattern in _REDACTION_RULES
    for keyword in keywords.split()
]
_compile_pattern = functools.cache(re.compile)
"""A cached `re.compile`. Rules are compiled on first use, because most are never needed."""


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    """Return `text` with `secrets` and all recognised credentials redacted.

    Call this before truncating `text`, because a partial credential may not be recognised.
    """
    text = redact_known_secrets(text, secrets)
    for pattern in _select_patterns(text):
        text = pattern.sub(rf"\1{REDACTION_MARKER}", text)
    return text


def find_credentials(text: str) -> Iterator[str]:
    """Yield the credentials that `redact_text` recognises in `text` and that are long enough for fragment redaction."""
    credentials = (match[0][len(match[1]) :] for pattern in _select_patterns(text) for match in pattern.finditer(text))
    return (credential for credential in credentials if len(credential) >= _MIN_DISTINCTIVE_LENGTH)


def redact_known_secrets(text: str, secrets: Iterable[str]) -> str:
    """Return `text` with only `secrets` redacted, including fragments left by streaming, splitting or an ellipsis."""
    if not (secrets := frozenset(secrets)):
        return text
    for prefix, encoded_secret in list_secret_encodings(secrets):
        if prefix in text:
            text = text.replace(encoded_secret, REDACTION_MARKER)
            for ellipsis in "…", "...":
                *truncated_parts, last_part = text.split(ellipsis)
                text = ellipsis.join(
                    [*(_redact_trailing_prefix(part, prefix, encoded_secret) for part in truncated_parts), last_part]
                )
    for block, offset, secret in _list_blocks(secrets):
        if block in text:
            text = _redact_fragments(text, block, offset, secret)
    return text


def redact_streams(rows: Sequence[object], secrets: Iterable[str]) -> list[object]:
    """Return `rows` with `secrets` redacted, even if a secret is split across several strings at one key path."""
    streams = defaultdict[_KeyPath, list[str]](list)

    def collect_string(key_path: _KeyPath, text: str) -> str:
        streams[key_path].append(text)
        return text

    _map_strings(rows, (), collect_string)
    secrets = [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]
    redacted_texts = {key_path: iter(_redact_stream(texts, secrets)) for key_path, texts in streams.items()}
    return [_map_strings(row, (), lambda key_path, _: next(redacted_texts[key_path])) for row in rows]


def iter_secrets(settings: object, key: str = "") -> Iterator[str]:
    """Yield the strings at any depth of `settings` whose keys name a credential. `key` is the key of `settings`."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from iter_secrets(value, str(name))
    elif isinstance(settings, list):
        for value in settings:
            yield from iter_secrets(value, key)
    elif isinstance(settings, str) and _is_credential_key(key):
        yield settings


@functools.lru_cache(maxsize=1024)
def _is_credential_key(key: str) -> bool:
    return bool(re.search(f"(?i)(?:{_CREDENTIAL_KEY_REGEX}|{_PASSWORD_KEY_REGEX}|authorization)$", key))


def _select_patterns(text: str) -> list[re.Pattern[str]]:
    lowercase_text = text.lower()
    return [
        _compile_pattern(rule_regex)
        for rule_regex in dict.fromkeys(
            [rule_regex for keyword, rule_regex in _KEYWORD_PATTERN_PAIRS if keyword in lowercase_text]
        )
    ]


def _map_strings(value: object, key_path: _KeyPath, convert_string: Callable[[_KeyPath, str], str]) -> object:
    """Return `value` with `convert_string` applied to each string. Array elements share the array's `key_path`."""
    match value:
        case str():
            return convert_string(key_path, value)
        case dict():
            return {key: _map_strings(item, (*key_path, key), convert_string) for key, item in value.items()}
        case list() | tuple():
            return [_map_strings(item, key_path, convert_string) for item in value]
    return value


def _redact_stream(texts: list[str], secrets: Sequence[str]) -> list[str]:
    joined_text = "".join(texts)
    if not (present_secrets := sorted((secret for secret in secrets if secret in joined_text), key=len, reverse=True)):
        return texts
    text_offsets, redacted_texts = [0, *accumulate(map(len, texts))], list(texts)
    # Iterate in reverse, so that a replacement does not shift the offsets of the remaining matches.
    for match in reversed(list(re.finditer("|".join(map(re.escape, present_secrets)), joined_text))):
        for text_index in range(
            bisect.bisect_right(text_offsets, match.start()) - 1, bisect.bisect_left(text_offsets, match.end())
        ):
            start_offset, end_offset = (
                max(0, match.start() - text_offsets[text_index]),
                match.end() - text_offsets[text_index],
            )
            redacted_texts[text_index] = (
                redacted_texts[text_index][:start_offset] + REDACTION_MARKER + redacted_texts[text_index][end_offset:]
            )
    return redacted_texts


@functools.lru_cache(maxsize=64)
def _list_blocks(secrets: frozenset[str]) -> list[tuple[str, int, str]]:
    """Return (block, offset, secret) search keys for `secrets`. Every fragment to redact contains one of the blocks."""
    block_length = _MIN_FRAGMENT_LENGTH
    # A secret that embeds another, such as a JSON document, has parts that are not secret.
    long_secrets = (secret for secret in secrets if len(secret) >= _MIN_DISTINCTIVE_LENGTH)
    return [
        (secret[offset : offset + block_length], offset, secret)
        for secret in sorted(long_secrets)
        if not any(
            len(other_secret) < len(secret) and other_secret in secret
            for other_secret in secrets
            if len(other_secret) >= block_length
        )
        for offset in (*range(0, len(secret) - block_length, block_length), len(secret) - block_length)
    ]


def _redact_fragments(text: str, block: str, offset: int, secret: str) -> str:
    """Redact fragments of `secret` in `text` by extending each match of `block` (at `offset` in `secret`)."""
    output_parts: list[str] = []
    copied_length = search_offset = 0
    while (match_offset := text.find(block, search_offset)) >= 0:
        fragment_start = match_offset - _count_common_prefix(
            text[max(copied_length, match_offset - offset) : match_offset][::-1], secret[:offset][::-1]
        )
        fragment_end = search_offset = match_offset + _count_common_prefix(
            text[match_offset : match_offset + len(secret)], secret[offset:]
        )
        fragment = text[fragment_start:fragment_end]
        is_prefix = secret.startswith(fragment)
        is_random = not fragment.islower() or any(map(str.isdigit, fragment))
        is_truncated = is_prefix and not re.search(r"\w", text[fragment_end : fragment_end + 2])
        if (
            len(fragment) >= _MIN_DISTINCTIVE_LENGTH
            or is_truncated
            or (is_random and (is_prefix or secret.endswith(fragment)))
        ):
            output_parts += text[copied_length:fragment_start], REDACTION_MARKER
            copied_length = fragment_end
    return "".join([*output_parts, text[copied_length:]])


def _count_common_prefix(first_text: str, second_text: str) -> int:
    """Return the length of the common prefix of `first_text` and `second_text`."""
    return sum(takewhile(bool, map(operator.eq, first_text, second_text, strict=False)))


def _redact_trailing_prefix(text: str, prefix: str, secret: str) -> str:
    prefix_offset = text.find(prefix, max(0, len(text) - len(secret)))
    while prefix_offset >= 0 and not secret.startswith(text[prefix_offset:]):
        prefix_offset = text.find(prefix, prefix_offset + 1)
    return text if prefix_offset < 0 else text[:prefix_offset] + REDACTION_MARKER


@functools.lru_cache(maxsize=64)
def list_secret_encodings(secrets: frozenset[str]) -> list[tuple[str, str]]:
    """Return (prefix, encoded secret) pairs for the plain, URL, JSON and Base64 encodings of `secrets`.

    The pairs are sorted by descending length, because one encoded secret may contain another.
    """
    encoded_secrets = {
        encoded_secret
        for secret in secrets
        if len(secret) >= _MIN_SECRET_LENGTH
        for encoded_secret in (
            secret,
            quote(secret, safe="", errors="replace"),
            json.dumps(secret)[1:-1],
            *_iter_base64_encodings(secret),
        )
    }
    return [
        (encoded_secret[:_MIN_SECRET_LENGTH], encoded_secret)
        for encoded_secret in sorted(encoded_secrets, key=lambda encoded_secret: (-len(encoded_secret), encoded_secret))
    ]


def _iter_base64_encodings(secret: str) -> Iterator[str]:
    """Yield, for each of the three byte alignments, the Base64 characters that depend only on `secret`."""
    secret_bytes = secret.encode(errors="replace")
    for offset in range(3):
        yield base64.b64encode(bytes(offset) + secret_bytes).decode()[
            (4 * offset + 2) // 3 : 4 * (offset + len(secret_bytes)) // 3
        ]
