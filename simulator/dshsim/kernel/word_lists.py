"""Faker's words and names, without those that a plugin may interpret as a command, an answer or a status."""

import functools
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from importlib import import_module
from typing import Any, Literal

Language = Literal["English", "Chinese"]

RESERVED_WORDS = frozenset(
    str.split("""
    yes yeah no not ok okay sure agree accept allow approve confirm deny reject refuse always never once all
    stop cancel abort continue resume retry go skip new clear reset help start status model
    error fail trouble wrong cut
    继续 同意 批准 允许 确认 确定 可以 通过 拒绝 不要 不能 不是 没有 无法 是否 取消 停止 结束 重试 帮助 状态
    失败 错误 异常 正在 完成 成功
    """)
)
_LOCALES = {"English": "en_US", "Chinese": "zh_CN"}
_MIN_WORD_LENGTHS = {"English": 3, "Chinese": 2}


def compile_word_pattern(words: Collection[str]) -> re.Pattern[str]:
    """Return a case-insensitive regex that matches any of `words`. Only ASCII words require word boundaries."""
    ascii_words = "|".join(re.escape(word) for word in words if word.isascii())
    non_ascii_words = (re.escape(word) for word in words if not word.isascii())
    return re.compile("|".join([rf"\b(?:{ascii_words})\b", *non_ascii_words]), re.IGNORECASE | re.ASCII)


@functools.cache
def list_words(language: Language) -> Sequence[str]:
    """Return common words of `language` in lower case, without proper nouns and `RESERVED_WORDS`."""
    words: Iterable[str] = dict.fromkeys(_load_provider("lorem", language).word_list)
    min_length = _MIN_WORD_LENGTHS[language]
    return [word for word in words if len(word) >= min_length and word == word.lower() and word not in RESERVED_WORDS]


@functools.cache
def list_names(language: Language) -> tuple[Sequence[str], Sequence[str]]:
    """Return the given names and the surnames for `language`."""
    provider = _load_provider("person", language)
    # Faker builds some of these collections from sets, whose order differs between processes.
    return sorted(provider.first_names), sorted(provider.last_names)


def _load_provider(provider_name: str, language: Language) -> Any:
    """Import only the Faker provider `provider_name` for `language`, in 9 ms instead of 67 ms for all providers."""
    previous_mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        return import_module(f"faker.providers.{provider_name}.{_LOCALES[language]}").Provider
    finally:
        sys.set_lazy_imports(previous_mode)
