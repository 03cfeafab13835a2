"""Tests of the redaction of credentials in text and in streamed chunks."""

import base64
import re

import pytest

from dshsim.utils.redaction import iter_secrets, redact_streams, redact_text
from dshsim.utils.text import sanitize_line

SECRET = "a1B2c3D4e5F6g7H8i9J0"


@pytest.mark.parametrize(
    "template",
    [
        "xoxb-{}",
        "key is sk-{}.",
        "ghp_{}",
        "eyJhbGciOiJI.{}.signature",
        "MTIzNDU2Nzg5MDEyMzQ1Njc4.GaBcDe.{}abcdefghi",
        "/bot123456789:{}abcdefghijklmno/getMe",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "https://hooks.slack.com/services/T0/B0/{}",
        "postgres://ann:{}@localhost/db",
        "/cgi-bin/webhook/send?key={}&x=1",
        "Authorization: Bot {}",
        "cookie: session={}; other=1",
        "sent Bearer {}",
        "['Authorization', 'Basic {}==']",
        '{{"appSecret": "{}"}}',
        '"{{\\"AppSecret\\":\\"{}\\"}}"',
        "{{ botToken: '{}' }}",
        "DEEPSEEK_API_KEY={}",
        "access_token: {}",
        "password={}",
        "deploy --token {}",
        "deploy --api-key '{}' --force",
        "deploy -password {}",
        '["deploy", "--client-secret", "{}"]',
        "deploy --pass={}",
        "deploy -p{}",
        "mysql -u root -p{} shop",
        "sshpass -p {} ssh example.invalid",
        "docker login -u ann -p '{}'",
        "redis-cli -a {}",
        "curl -s -u ann:{} https://example.invalid",
        "应用密钥：{}，已保存",
    ],
)
def test_credential_is_detected_by_format_or_key(template):
    redacted_text = redact_text(template.format(SECRET))
    assert SECRET[:6] not in redacted_text
    assert "[redacted]" in redacted_text
    assert redact_text(redacted_text) == redacted_text


@pytest.mark.parametrize(
    "text",
    [
        "bad token: expired",
        "Basic Authentication, basic responsibilities, BASIC CONFIGURATION",
        '{"inputTokens": 53000000, "tokenRef": "DSH_BOT"}',
        "POST /open-apis/auth/v3/tenant_access_token/internal → ok",
        "session-59892f12-9dd6-4f2f-a288-14052a32fd66 offset 2026-09-01T00:00:45.000Z",
        "task-for-the-next-release-of-it npm_config_registry_of_this_machine",
        "find . -print -prune; mkdir -p build2/Out; ssh -p2222 host; docker run -p8080:80 image; gcc -pthread",
        "deploy --token-file key.txt --token $TOKEN --password --force --max-tokens 4096 --author Annabel",
        "http://127.0.0.1:3080/mcp ann@example.invalid",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert redact_text(text, ["bad", ""]) == text


@pytest.mark.parametrize("encoded_secret", ['plain/"words"', "plain%2F%22words%22", 'plain/\\"words\\"', 'plain/"wo…'])
def test_known_secret_is_redacted_when_encoded_or_truncated(encoded_secret):
    assert redact_text(f"plain/ is {encoded_secret}", ['plain/"words"']).rstrip("…") == "plain/ is [redacted]"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_known_secret_is_redacted_in_base64(user):
    redacted_text = redact_text(base64.b64encode(f"{user}:{SECRET}".encode()).decode(), [SECRET])
    assert re.fullmatch(r"\w{3,6}\[redacted\]\w?=*", redacted_text)


def test_credential_is_redacted_before_truncation():
    assert sanitize_line(f"twelve chars xoxb-{SECRET}", 24) == "twelve chars [redacted]"


def test_iter_secrets_finds_credentials_by_key():
    settings = [{"bots": [{"appSecret": "one", "appId": "no"}], "authTokens": 3}, {"API_KEY": ["two"]}]
    assert list(iter_secrets(settings)) == ["one", "two"]


def test_password_option_of_known_program_is_redacted():
    assert redact_text("mysql -phunter shop") == "mysql -p[redacted] shop"


@pytest.mark.parametrize("split_index", range(8, 33))
def test_both_parts_of_split_secret_are_redacted(split_index):
    secret = SECRET + SECRET[::-1]
    assert redact_text(f"first {secret[:split_index]} (1/2)", [secret]) == "first [redacted] (1/2)"
    assert redact_text(f"(2/2) {secret[split_index:]} last", [secret]) == "(2/2) [redacted] last"


def test_single_words_of_secret_and_other_json_fields_are_not_redacted():
    secrets = ["my-test-key-for-deepseek", f'{{"username": "simulated_bot", "token": "{SECRET}"}}', SECRET]
    assert redact_text('deepseek, "username": "simulated_bot"', secrets) == 'deepseek, "username": "simulated_bot"'


@pytest.mark.parametrize("chunk_size", [1, 2, 7])
def test_secret_is_redacted_in_chunks_of_any_size(chunk_size):
    text = f"<{SECRET}><{SECRET}>"
    chunk_rows = [
        {"type": "chunk", "delta": [text[offset : offset + chunk_size]]} for offset in range(0, len(text), chunk_size)
    ]
    redacted_rows = redact_streams(chunk_rows, [SECRET])
    assert "".join(row["delta"][0] for row in redacted_rows).replace("[redacted]", "") == "<><>"
    assert {row["type"] for row in redacted_rows} == {"chunk"}


def test_header_value_of_lowercase_letters_is_redacted():
    assert redact_text("curl -H 'X-Api-Key: correcthorse' example.com") == "curl -H 'X-Api-Key: [redacted]' example.com"
