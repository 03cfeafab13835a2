"""Tests of Chinese phrases, suggestions for unknown steps, and the validation of user-defined steps."""

import itertools
import re

import pytest

from dshsim import UsageError, step
from dshsim.cli import main
from dshsim.reproduce.reproductions import REPRODUCTIONS_DIRECTORY
from dshsim.roles.registry import ROLES
from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios, read_scenarios
from dshsim.steps.chinese.fields import FIELDS as CHINESE_FIELDS
from dshsim.steps.fields import ANY_FIELD, FIELDS
from dshsim.steps.phrases import Phrase, is_chinese
from dshsim.steps.registry import StepRegistry, load_translations
from dshsim.utils.gherkin_text import quote_field
from tests.support.paths import TESTS_DIRECTORY

DATA_DIRECTORY = TESTS_DIRECTORY / "vocabulary"
STEP_REGISTRY = StepRegistry(ROLES.steps, {})
TRANSLATIONS = load_translations(ROLES.steps)
FEATURE_HEADER = "# language: zh-CN\n功能: 我的\n  场景: 问候\n"


def resolve_step(text):
    bound_step = STEP_REGISTRY.require_step(text)
    return bound_step.func, bound_step.keywords


def translate_phrase(phrase):
    return Phrase(TRANSLATIONS[phrase.template].phrase, phrase.function)


def get_field_types(phrase):
    return {
        field_name: field_type or field_name
        for field_name, field_type in re.findall(r"\{(\w+):?(\w*)\}", phrase.template)
    }


def test_every_phrase_has_a_translation_with_the_same_fields():
    assert TRANSLATIONS.keys() == {phrase.template for phrase in STEP_REGISTRY.english_phrases}
    assert CHINESE_FIELDS.keys() == FIELDS.keys()
    for phrase in STEP_REGISTRY.english_phrases:
        assert translate_phrase(phrase).is_chinese
        assert is_chinese(TRANSLATIONS[phrase.template].description)
        assert get_field_types(translate_phrase(phrase)) == get_field_types(phrase)
        assert ANY_FIELD not in phrase.fields.values()


def test_phrase_examples_resolve_to_one_step_in_both_languages():
    for english_phrase in STEP_REGISTRY.english_phrases:
        chinese_phrase, field_names = translate_phrase(english_phrase), list(english_phrase.fields)
        example_pairs = [
            zip(english_phrase.fields[field_name].examples, chinese_phrase.fields[field_name].examples, strict=True)
            for field_name in field_names
        ]
        for combination in itertools.product(*example_pairs):
            english_values, chinese_values = (
                {field_name: pair[language_index] for field_name, pair in zip(field_names, combination, strict=True)}
                for language_index in (0, 1)
            )
            spaced_text = chinese_phrase.render(
                {field_name: f" {text} " for field_name, text in chinese_values.items()}
            ).strip()
            step_texts = [english_phrase.render(english_values), chinese_phrase.render(chinese_values), spaced_text]
            assert [resolve_step(text) for text in step_texts] == [
                (english_phrase.function, english_phrase.match(step_texts[0]))
            ] * 3
            for text in *step_texts, step_texts[1].replace("小王", "甲"):
                phrases = (*STEP_REGISTRY.english_phrases, *STEP_REGISTRY.chinese_phrases)
                matching_functions = {
                    phrase.function
                    for phrase in phrases
                    if phrase.longest_literal in text.lower() and phrase.match(text) is not None
                }
                assert matching_functions == {english_phrase.function}, text


def format_chinese_value(field_type, value):
    if CHINESE_FIELDS[field_type].is_choice:
        return next(
            example
            for example in CHINESE_FIELDS[field_type].examples
            if CHINESE_FIELDS[field_type].parse(example) == value
        )
    match field_type:
        case "text":
            return f"“{quote_field(value)[1:-1]}”"
        case "options":
            return "、".join(format_chinese_value("text", option) for option in value)
        case "content":
            chinese_name_by_english = dict(
                zip(FIELDS[field_type].examples, CHINESE_FIELDS[field_type].examples, strict=True)
            )
            return "、".join(map(chinese_name_by_english.get, value))
        case "people":
            return "和".join(value)
        case "someone":
            return value.replace("the web user", "网页用户")
        case "duration" | "interval":
            return f"{value}秒"
        case "mix":
            return value.replace(" and ", "和").replace(", ", "、").replace(" ", "个")
        case "size":
            return "{}个字符、{}字节、{}个UTF-16码元".format(*value)
    return str(value)


def test_built_in_scenario_steps_resolve_identically_in_chinese():
    def collect_step_texts(directory):
        scenarios = find_scenarios([directory])
        rendered_scenarios = (
            scenario.template.render(example_row) for scenario in scenarios for example_row in scenario.examples or [{}]
        )
        return {scenario_step.name for scenario in rendered_scenarios for scenario_step in scenario.steps}

    # Some reproductions use phrases that their profile defines, which have no translation.
    step_texts = collect_step_texts(BUILT_IN_FEATURES_DIRECTORY) | set(
        filter(STEP_REGISTRY.find_step, collect_step_texts(REPRODUCTIONS_DIRECTORY))
    )
    assert len(step_texts) > 400
    for step_text in step_texts:
        step_function, field_values = resolve_step(step_text)
        english_phrase = next(
            phrase
            for phrase in STEP_REGISTRY.english_phrases
            if phrase.function is step_function and phrase.match(step_text) is not None
        )
        chinese_values = {
            field_name: format_chinese_value(field_type, field_values[field_name])
            for field_name, field_type in get_field_types(english_phrase).items()
        }
        assert resolve_step(translate_phrase(english_phrase).render(chinese_values)) == (step_function, field_values), (
            step_text
        )


@pytest.mark.parametrize(
    ("chinese_text", "english_text"),
    [
        ("过了１．５分钟。", "90 seconds pass"),
        ("过了半小时", "30 minutes pass"),
        ("过了二十五秒钟", "25 seconds pass"),
        ("过了 1 小时", "1 hour passes"),
        ("：过了\u3000两个小时时，", "2 hours pass"),
        ("旧会话达到８００，０００个Token", "the old session reaches 800,000 tokens"),
        ("旧会话达到12.8万个token", "the old session reaches 128,000 tokens"),
        ("模型将失败十次状态码为５０２", "the model will fail 10 times with status 502"),
        ("小王说：“１， ２：”", '小王 says "１， ２："'),
        ("小王说”反了“", '小王 says "反了"'),
        ('小王说“半角"', '小王 says "半角"'),
        ("小王说＂全角＂", '小王 says "全角"'),
        ("小王说「他说「好」」", '小王 says "他说「好」"'),
        ('小王说“他说"好"和“行””', r'小王 says "他说\"好\"和“行”"'),
        (r"用户1说‘一\{n}二’", r'用户1 says "一\{n}二"'),
        ('Ann\u00a0says\u3000"a\u00a0b"', r'Ann says "a\{ua0}b"'),
        ("产品经理 批准", "产品经理 approves"),
        ("王先生,Bo与小李在同一个群里", "王先生, Bo and 小李 are in a group"),
        ("Ann同时选择“甲，乙”“丙”，和“丁”", 'Ann chooses all of "甲，乙", "丙" and "丁"'),
        ("发送表情包", None),
        ("小王也没有看到“密码”", None),
        ("小王不会 看到“密码”", None),
        ("小王马上批准", None),
        ("他看到“你好”", None),
        ("智能体说“你好”", None),
        ("网页用户 看到“你好”", None),
        ("小王没有看到“甲”或“乙”", None),
        ("过了一百五秒", None),
    ],
)
def test_chinese_input_variants_resolve_to_the_expected_step(chinese_text, english_text):
    if english_text:
        assert resolve_step(chinese_text) == resolve_step(english_text)
    else:
        assert STEP_REGISTRY.find_step(chinese_text) is None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("功能：我的\n", ':1: Chinese keywords need the first line "# language: zh-CN"'),
        ("@for:chat\n# language: zh-CN\n功能: 我的\n", ":3: Chinese keywords need"),
        ("Feature: Mine\n  场景: 问候\n", "is parsed as a description. Chinese keywords need"),
        ("# language: zh-CN\nFeature: Mine\n", "this file's keywords are 功能"),
        (FEATURE_HEADER + "    当小王发送请求\n", 'Add a "那么" step'),
        (FEATURE_HEADER + "    给定插件已启动\n    那么插件已启动\n", 'Begin it with "假如", "当" or "那么"'),
        (FEATURE_HEADER + "    那么插件已启动\n    然后宿主重启\n", ":5: not valid Gherkin"),
    ],
)
def test_invalid_chinese_gherkin_raises_a_specific_error(tmp_path, text, expected_message):
    (tmp_path / "a.feature").write_text(text)
    with pytest.raises(UsageError, match=re.escape(expected_message)):
        read_scenarios(tmp_path / "a.feature")


def test_list_steps_prints_chinese_phrases_and_meanings(capsys):
    assert main(["list", "steps", "--lang=zh"]) == 0
    assert re.search("^宿主重启  +重新加载插件", capsys.readouterr().out, re.MULTILINE)


def test_mistyped_steps_get_the_intended_suggestion_in_the_same_language():
    lines = (DATA_DIRECTORY / "mistyped_steps.txt").read_text().splitlines()
    expected_by_text = dict(line.split(" => ") for line in lines)
    assert list(filter(STEP_REGISTRY.find_step, expected_by_text)) == []
    suggestions = [
        (expected_template, [phrase.template for phrase in STEP_REGISTRY.find_nearest_phrases(text)])
        for text, expected_template in expected_by_text.items()
    ]
    assert all(
        is_chinese(template) == is_chinese(expected_template)
        for expected_template, templates in suggestions
        for template in templates
    )
    assert sum(expected_template in templates for expected_template, templates in suggestions) >= 0.95 * len(
        suggestions
    )
    assert sum([expected_template] == templates[:1] for expected_template, templates in suggestions) >= 0.85 * len(
        suggestions
    )
    assert STEP_REGISTRY.find_nearest_phrases("quux xyzzy") == []


def test_profile_phrases_support_chinese_and_are_validated_on_lookup():
    registry = StepRegistry(ROLES.steps, {"{名字}打招呼“{话}”": ["{名字}说“{话}”"], "it has a typo": ["Ann aproves"]})
    assert registry.require_step('小王 打招呼" 早，安 "').keywords == {"名字": "小王", "话": " 早，安 "}
    with pytest.raises(UsageError, match="unknown step: Ann aproves"):
        registry.find_step("it has a typo")


async def async_step(world):
    await world


@pytest.mark.parametrize(
    ("phrase", "function", "expected_message"),
    [
        ("it waits", async_step, "no async or yield"),
        ("{person} waits", lambda world: None, "unexpected keyword argument 'person'"),
        ("it waits", lambda world, person: None, "missing a required argument: 'person'"),
        ("{n:count} wait", lambda n: None, 'there is no field "count"'),
        ("{person waits", lambda person: None, "not a valid phrase"),
        (async_step, None, "@step needs a phrase"),
    ],
)
def test_invalid_custom_step_raises_usage_error(phrase, function, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        step(phrase)(function)
