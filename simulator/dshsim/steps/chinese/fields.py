"""Chinese phrase fields. Each field parses to the same value as its English counterpart."""

import json
import re
import unicodedata
from collections.abc import Sequence

from dshsim.session_import.text_size import TextSize
from dshsim.simulation.content import CONTENT_KINDS
from dshsim.steps import fields
from dshsim.steps.fields import WEB_USER, PhraseField, create_choice_field, create_list_field
from dshsim.utils.gherkin_text import unquote_field

HAN_RANGE = "\u3400-\u9fff"
QUOTE_MARKS = '"“”＂「」『』‘’'

# Input methods may emit “ and ” in either order, so the last alternative accepts any two double quotes.
# Inside a matched pair, other quote marks are literal text.
_QUOTED_TEXT_PATTERN = (
    rf'(?>"{fields.QUOTED_PATTERN}"|“(?:[^“”]|“[^“”]*+”)++”|「(?:[^「」]|「[^「」]*+」)++」|『[^』]++』|‘[^’]++’'
    r'|["“”＂][^"“”＂]++["“”＂])'
)
_TRIMMED_TEXT_PATTERN = r".*?\S"
_LIST_SEPARATOR_PATTERN = r"\s*+(?:[、,，]\s*+[和与及或]?|[和与及跟或])\s*+"

# Chinese names have no delimiter, so function words are excluded from them. Otherwise "小王也没有看到" would match
# a user named "小王也", and the negative assertion would pass vacuously.
_NON_NAME_WORD_PATTERN = "[不没未无也都再又还已将会应该就只仍并的了在被能要们他她它和与及跟或]|同时|先(?!生)|用(?!户)"
_NAME_CHARACTER_PATTERN = f"(?:(?!{_NON_NAME_WORD_PATTERN})[{HAN_RANGE}])"
_NON_PERSON_PATTERN = "智能体|插件|宿主|模型|机器人|客户端|任务|调用|网页|接续|接收方"
_NAME_PATTERN = (
    rf"(?!{_NON_PERSON_PATTERN})(?:{_NAME_CHARACTER_PATTERN}{{4}}(?=\s)"
    rf"|{_NAME_CHARACTER_PATTERN}{{1,3}}[^\W{HAN_RANGE}]*+|[^\W\d_{HAN_RANGE}][^\W{HAN_RANGE}]*+)"
)
_CHINESE_WEB_USER = "网页用户"

_CHINESE_DIGITS = "零一二三四五六七八九"
_NUMERAL_PATTERN = "[一二三四五六七八九]?十[一二三四五六七八九]?|[零一二两三四五六七八九]"
_INTEGER_PATTERN = r"\d{1,3}(?:[,，]\d{3}){1,2}|\d{1,9}"
_DECIMAL_PATTERN = r"\d+(?:[.．。]\d+)?"
_SECONDS_BY_UNIT = {"秒钟": 1, "秒": 1, "分钟": 60, "个小时": 3600, "小时": 3600}
_FORMAT_COUNT_PATTERN = rf"({_INTEGER_PATTERN}|{_NUMERAL_PATTERN})\s*+个?\s*+([a-z][a-z0-9]*+)"


def _parse_number(text: str) -> float:
    text = unicodedata.normalize("NFKC", text).replace(",", "").replace("。", ".").replace("两", "二").strip()
    if text == "半":
        return 0.5
    if text.endswith("万"):
        return _parse_number(text[:-1]) * 10_000
    tens_text, ten_separator, units_text = text.rpartition("十")
    if ten_separator:
        return _parse_number(tens_text or "一") * 10 + _parse_number(units_text or "零")
    return float(_CHINESE_DIGITS.index(text) if text in _CHINESE_DIGITS else text)


def _parse_duration(text: str) -> float:
    unit = next(filter(text.endswith, _SECONDS_BY_UNIT))
    return _parse_number(text.removesuffix(unit)) * _SECONDS_BY_UNIT[unit]


def _parse_quoted_text(quoted_text: str) -> str:
    return unquote_field(quoted_text[1:-1])


def _parse_json_value(text: str) -> str:
    has_chinese_quotes = text[0] != '"' and re.fullmatch(_QUOTED_TEXT_PATTERN, text)
    return json.dumps(_parse_quoted_text(text), ensure_ascii=False) if has_chinese_quotes else text


def _parse_format_counts(text: str) -> str:
    *leading_parts, last_part = (
        f"{_parse_number(count_text):.0f} {log_format}"
        for count_text, log_format in re.findall(_FORMAT_COUNT_PATTERN, text, re.IGNORECASE)
    )
    return f"{', '.join(leading_parts)} and {last_part}" if leading_parts else last_part


def _translate_choice_field(field_name: str, labels: Sequence[str]) -> PhraseField:
    """Return the choice field `field_name` with Chinese `labels`, which are in the order of the English choices."""
    english_field = fields.FIELDS[field_name]
    return create_choice_field(dict(zip(labels, map(english_field.parse, english_field.examples), strict=True)))


_DURATION_FIELD = PhraseField(
    rf"(?:{_DECIMAL_PATTERN}|{_NUMERAL_PATTERN}|半)\s*+(?:{'|'.join(_SECONDS_BY_UNIT)})",
    _parse_duration,
    ["5 秒", "一分钟", "2.5 小时"],
)
_NUMBER_FIELD = PhraseField(
    rf"(?:\d{{1,5}}(?:[.．。]\d{{1,4}})?|{_NUMERAL_PATTERN})\s*+万|{_INTEGER_PATTERN}|{_NUMERAL_PATTERN}",
    lambda text: round(_parse_number(text)),
    ["7", "80 万"],
)
_CHINESE_CONTENT_KINDS = "Markdown", "表格", "链接", "源代码", "长代码块", "特殊字符", "多种文字"
_LABELS_BY_FIELD = {
    "language": ["英文", "中文"],
    "way": ["文字", "按钮"],
    "variation": ["缺失", "抛出异常", "不返回数组"],
    "mishap": ["被拒绝", "被限流", "被延迟", "生效但没有响应", "被确认但遭丢弃"],
    "mark": ["步", "次调用", "次重试"],
    "switch": ["开启", "关闭"],
    "round": ["A", "B"],
    "click": ["空闲", "正在运行"],
    "session": ["旧会话", "新会话", "另一个会话"],
    "side": ["之前", "之后"],
    "repeated": ["消息", "调用"],
    "giver": ["回调预设", "任务的回调"],
    "target": ["同一个会话", "已存储的会话", "未知的会话"],
}
FIELDS = {
    field_name: _translate_choice_field(field_name, labels) for field_name, labels in _LABELS_BY_FIELD.items()
} | {
    "person": PhraseField(_NAME_PATTERN, str, ["Ann", "小王"]),
    "someone": PhraseField(
        f"{_CHINESE_WEB_USER}|{_NAME_PATTERN}",
        lambda text: WEB_USER if text == _CHINESE_WEB_USER else text,
        ["Ann", _CHINESE_WEB_USER],
    ),
    "people": PhraseField(
        f"{_NAME_PATTERN}(?:{_LIST_SEPARATOR_PATTERN}{_NAME_PATTERN})+",
        re.compile(_LIST_SEPARATOR_PATTERN).split,
        ["Ann、Bo 和小王"],
    ),
    # The pattern includes the quotes, because the opening quote determines the closing quote.
    "text": PhraseField(_QUOTED_TEXT_PATTERN, _parse_quoted_text, ["“Hello”"]),
    "options": PhraseField(
        f"{_QUOTED_TEXT_PATTERN}(?:(?:{_LIST_SEPARATOR_PATTERN})?{_QUOTED_TEXT_PATTERN})*",
        lambda text: list(map(_parse_quoted_text, re.findall(_QUOTED_TEXT_PATTERN, text))),
        ["“red”、“green”和“blue”"],
    ),
    "content": create_list_field(
        create_choice_field(dict(zip(_CHINESE_CONTENT_KINDS, CONTENT_KINDS, strict=True))),
        _LIST_SEPARATOR_PATTERN,
        [*_CHINESE_CONTENT_KINDS, "表格和链接"],
    ),
    "number": _NUMBER_FIELD,
    "growth": _NUMBER_FIELD,
    "fraction": PhraseField(f"{_DECIMAL_PATTERN}|{_NUMERAL_PATTERN}", _parse_number, ["0.75"]),
    "duration": _DURATION_FIELD,
    "interval": _DURATION_FIELD,
    "status": PhraseField(r"[45４５]\d\d", int, ["502"]),
    "member": PhraseField(r"[a-z0-9_]+(?:\.[a-z0-9_]+)+", str, ["session.snapshotEvents"]),
    "size": PhraseField(
        rf"(?:{_INTEGER_PATTERN})\s*+个字符(?:、\s*+(?:{_INTEGER_PATTERN})\s*+字节(?:、\s*+(?:{_INTEGER_PATTERN})\s*+个\s*+UTF-16\s*+码元)?)?",
        lambda text: TextSize.from_description(unicodedata.normalize("NFKC", text)),
        ["90 个字符", "1,000 个字符、3,001 字节、1,001 个 UTF-16 码元"],
    ),
    "arguments": fields.FIELDS["arguments"]._replace(pattern=_TRIMMED_TEXT_PATTERN),
    "value": PhraseField(_TRIMMED_TEXT_PATTERN, _parse_json_value, ["2", "“done”", "[1, 2]"]),
    "mix": PhraseField(
        f"{_FORMAT_COUNT_PATTERN}(?:{_LIST_SEPARATOR_PATTERN}{_FORMAT_COUNT_PATTERN})*",
        _parse_format_counts,
        ["12 个 v4", "14 个 v4、137 个 v3 和 49 个 legacy"],
    ),
    "bug": fields.FIELDS["bug"]._replace(pattern=_TRIMMED_TEXT_PATTERN),
}
