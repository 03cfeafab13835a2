"""Tests that text search matches a lossless rendering of Markdown, and no lossy, corrupted or padded rendering."""

import itertools
import random
import re
import time

import pytest

from dshsim.simulation.text.markdown import compile_markdown
from dshsim.simulation.text.mismatch import describe_mismatch
from dshsim.simulation.text.pattern import compile_command, compile_prose
from dshsim.simulation.text.search import search_patterns
from dshsim.simulation.text_matching import quote_text, remove_invisible_characters
from dshsim.utils.word_boundaries import contains_text

CODE_TEXT = "def scale(a_b, *rest):\n    if a_b < 2:\n        return a_b * 3\n\n    return '`'"
FENCED_CODE = f"```python\n{CODE_TEXT}\n```"
MARKDOWN_TABLE = "| Name | Count |\n|:--|--:|\n| **api** | 12 |\n| web | 7 |"


def is_match(markdown_source, *messages):
    return search_patterns(compile_markdown(markdown_source), [*map(remove_invisible_characters, messages)]).is_complete


@pytest.mark.parametrize(
    ("source", "rendered_text"),
    [
        ("See **main.py** and _this_, ~~not~~ `a < b`.", "See main.py and this, not a < b."),
        ("See **main.py** and *this*.", "See *main.py* and _this_."),
        ("# Title\n\ntext", "【Title】\ntext"),
        ("one\ntwo", "one two"),
        ("- a\n  - b\n\n1. c\n1. d", "• a\n    ◦ b\n1. c\n2. d"),
        ("- [x] done\n- [ ] open", "☑ done\n☐ open"),
        ("Tasks:\n- [X] done\n- [ ] open", "Tasks:\n• ✅ done\n• open"),
        ("Steps:\n1. c\n2. d\n3. e", "Steps:\n① c\n2\ufe0f\u20e3 d\n• e"),
        ("- [x] **done**\n- [ ] `open`", "- [x] done\n- [ ] open"),
        ("> quoted\n> twice\n\n---\n\nend", "▎quoted\n▎twice\n────\nend"),
        ('[docs](https://a.example/x_y "Title") now', "docs (https://a.example/x_y) now"),
        ('**See** [docs](https://a.example "Title") now', 'See [docs](https://a.example "Title") now'),
        ("[文档](https://a.example/文)。", "文档 (https://a.example/%E6%96%87)。"),
        ("At <https://a.example>, [https://b.example](https://b.example)", "At https://a.example, https://b.example"),
        ("**See** [docs][1].\n\n[1]: https://a.example", "See [docs][1].\n\n[1]: https://a.example"),
        ("See [docs][1].\n\n[1]: https://a.example", "See docs (https://a.example)."),
        ("See ![chart](https://a.example/c.png)", "See chart: https://a.example/c.png"),
        (r"2 \* 3 &lt; 7 &amp; **more**", "2 * 3 < 7 & more"),
        (r"2 \* 3 &lt; 7 &amp; **more**", r"2 \* 3 &lt; 7 &amp; more"),
        ("Use <tag> and @everyone", "Use <\u200dtag>\u00a0and @\u200beveryone"),
        (f"Run:\n{FENCED_CODE}\nDone", f"Run:\n{CODE_TEXT}\nDone"),
        (f"Run:\n{FENCED_CODE}\nDone", f"Run:\npython\n{CODE_TEXT}\nDone"),
        ("Run:\n```\nif a:\n  b\n```", "Run:\n    if a:\n      b"),
        ("1. **Run**\n   ```\n   if a:\n     b\n   ```", "1. Run\n   ```\n   if a:\n     b\n   ```"),
        ("> **Run**\n> ```\n> >>> a\n>   b\n> ```", "> Run\n> ```\n> >>> a\n>   b\n> ```"),
        ("```\nall:\n\tmake\n```", "all:\n make"),
        (MARKDOWN_TABLE, "Name | Count\napi | 12\nweb | 7"),
        (MARKDOWN_TABLE, "┌──────┬───────┐\n│ Name │ Count │\n├──────┼───────┤\n│ api  │    12 │\n│ web  │     7 │"),
        (MARKDOWN_TABLE, "Name: api\n• Count: 12\n\nName: web\n• Count: 7"),
        ("| a | b |\n|-|-|\n| x<br>y | `p \\| q` |", "a | b\nx\ny | p | q"),
        ("42.", "42."),
        ("已修复**三个**bug。", "已修复 三个 bug。"),
    ],
)
def test_lossless_rendering_matches(source, rendered_text):
    assert is_match(source, rendered_text)
    assert is_match(source, source)


@pytest.mark.parametrize(
    ("source", "rendered_text"),
    [
        ("I fixed #12; a < b.", "I fixed 12; a < b."),
        ("I fixed #12; a < b.", "I fixed #12; a &lt; b."),
        ("AT&T", "AT&amp;T"),
        ("Use List<int> here", "Use List here"),
        ("Rename snake_case now", "Rename snakecase now"),
        ("It is 2 * 3 now", "It is 2 3 now"),
        ("Version 1.2 is **out**!", r"Version 1\.2 is out\!"),
        ("It is **out** now", r"It is \*\*out\*\* now"),
        ("It is **out** now", "It is <b>out</b> now"),
        ("It is **out** now", "It isout now"),
        ("It is out now", "It is undefined out now"),
        ("It is out now", "It is o ut now"),
        ("One paragraph.\n\nAnother.", "One paragraph. Another."),
        ("See [docs](https://a.example).", "See docs."),
        ("Call `__init__` now", "Call init now"),
        ("Type `a  b` now", "Type a b now"),
        (f"Run:\n{FENCED_CODE}\nDone", "Run:\nDone"),
        (FENCED_CODE, re.sub(r"\n +", "\n", CODE_TEXT)),
        (FENCED_CODE, CODE_TEXT.replace("\n\n", "\n")),
        (FENCED_CODE, " ".join(CODE_TEXT.split())),
        (MARKDOWN_TABLE, "Name | Count\napi12\nweb | 7"),
        (MARKDOWN_TABLE, "api | 12\nweb | 7"),
        ("It costs 12", "It costs 12.5"),
        ("1. build\n2. deploy", "build\ndeploy"),
        ("1. build\n2. deploy", "1. build\n1. deploy"),
        ("Tasks:\n- [x] done\n- [ ] open", "Tasks:\n• done\n• open"),
        ("Tasks:\n- [x] done\n- [ ] open", "Tasks:\n☐ done\n☐ open"),
        ("Tasks:\n- [x] done\n- [ ] open", "Tasks:\n☑ done\n☑ open"),
        ("42.", "Done."),
    ],
)
def test_lossy_or_corrupted_rendering_does_not_match(source, rendered_text):
    assert not is_match(source, rendered_text)


@pytest.mark.parametrize(
    ("expected_text", "rendered_text", "is_found"),
    [
        ("red", "One hundred files", False),
        ("red", "hundred, red.", True),
        ("perrow", "proper row", False),
        ("now a", "I know another", False),
        ("rm -rf /tmp/build", "rm-rf/tmp/build", False),
        ("snake", "snake_case", False),
        ("case", "snake_case", False),
        ("word", "a _word_ here", True),
        ("5", "1.5", False),
        ("cafe", "cafe\u0301", False),
        ("部署", "已部署到", True),
        ("staging", "部署到staging环境", True),
        ("到stag", "部署到staging环境", False),
    ],
)
def test_text_matches_on_word_boundaries(expected_text, rendered_text, is_found):
    assert search_patterns([compile_prose(expected_text)], [rendered_text]).is_complete is is_found
    assert contains_text(rendered_text, expected_text) is is_found


@pytest.mark.parametrize(
    ("rendered_text", "is_found"),
    [
        ('echo "a\\b" *.o\n  ls', True),
        (r'{"command":"echo \"a\\b\" *.o\n  ls"}', True),
        (r'{"command":"echo "a\b" *.o\n  ls"}', True),
        ('echo "a\\b" *.o ls', False),
        ('echo "a\\b" .o\n  ls', False),
        ('echo "ab" *.o\n  ls', False),
    ],
)
def test_command_matches_verbatim_or_as_json_string(rendered_text, is_found):
    assert search_patterns(compile_command('echo "a\\b" *.o\n  ls'), [rendered_text]).is_complete is is_found


def test_short_text_does_not_match_across_unrelated_words():
    assert is_match("Deployed to production", "Deployed to (1/2)", "(2/2) production")
    assert not is_match("Deployed to production", "Deployed to staging", "production is down")
    assert not is_match("Deployed to production", "Deployed to", "We never touch production")


def test_footer_may_share_a_prefix_with_the_remaining_text():
    markdown_source = "The first paragraph ends here.\n\ncache entries follow."
    assert is_match(markdown_source, "The first paragraph ends here.\n(continued)", "cache entries follow.")


def test_split_may_reopen_a_fence_and_repeat_a_table_header():
    assert is_match(f"```js\n{CODE_TEXT}\n```", f"```js\n{CODE_TEXT[:30]}\n```", f"```js\n{CODE_TEXT[30:]}\n```")
    assert is_match(MARKDOWN_TABLE, "Name | Count\napi | 12", "Name | Count\nweb | 7")


@pytest.mark.parametrize(
    ("alphabet", "element_length", "separator", "is_found"),
    [
        ("部署环境测试通过", 1500, "\n", True),
        ("abcdefgh", 1500, "\n\n", True),
        ("部署环境测试通过", 80, "\n", False),
        ("部署环境测试通过", 1500, " ", False),
        ("部署环境测试通过", 1500, "\nnull\n", False),
    ],
)
def test_long_text_may_be_split_across_message_elements(alphabet, element_length, separator, is_found):
    markdown_source = "".join(random.Random(0).choices(alphabet, k=9000))
    messages = [
        f"Title:\n{separator.join(map(''.join, itertools.batched(part, element_length, strict=False)))}\nend"
        for part in (markdown_source[:4500], markdown_source[4500:])
    ]
    assert is_match(markdown_source, *messages) is is_found
    assert not is_match(markdown_source, messages[0][:1507] + messages[0][1512:], messages[1])


def generate_document(rng, block_count):
    """Return random Markdown and its minimal plain rendering, which has no optional character but whitespace."""

    def generate_word():
        return "".join(rng.choices(rng.choice(["abcdefghijklmnop", "部署环境测试通过"]), k=rng.randint(3, 8)))

    def generate_inline_span():
        first_word, second_word = generate_word(), generate_word()
        plain_text = rng.choice(
            [
                first_word,
                f"{first_word} < {second_word}",
                f"{first_word}_{second_word}",
                f"{first_word} * 3",
                f"{first_word}&{second_word}",
            ]
        )
        template = rng.choice(["{}", "{}", "**{}**", "_{}_", "~~{}~~", "`{}`", "[{}](https://a.example/p)"])
        return template.format(plain_text), plain_text + " https://a.example/p" * template.startswith("[")

    def generate_line():
        return map(" ".join, zip(*(generate_inline_span() for _ in range(rng.randint(1, 5))), strict=True))

    def generate_block():
        (first_line, first_plain_line), (second_line, second_plain_line) = generate_line(), generate_line()
        code_text = f"{generate_word()}(*x):\n    {first_plain_line}\n{generate_word()}"
        plain_lines = f"{first_plain_line}\n{second_plain_line}"
        return rng.choice([
            (f"{first_line}\n{second_line}", plain_lines),
            (f"## {first_line}", first_plain_line),
            (f"- {first_line}\n  - {second_line}", plain_lines),
            (f"1. {first_line}\n2. {second_line}", f"1. {first_plain_line}\n2. {second_plain_line}"),
            (f"> {first_line}\n> {second_line}", plain_lines),
            (f"```python\n{code_text}\n```", code_text),
            (f"| {first_line} |\n|---|\n| {second_line} |", plain_lines),
        ])  # fmt: skip

    return map("\n\n".join, zip(*(generate_block() for _ in range(block_count)), strict=True))


def split_with_page_markers(text, page_length):
    pages = [text[start_offset : start_offset + page_length] for start_offset in range(0, len(text), page_length)]
    return [
        f"({page_number}/{len(pages)}) {page_text.strip()}\n(continued)"
        for page_number, page_text in enumerate(pages, 1)
    ]


def test_generated_document_matches_as_source_or_plain_text_in_any_split():
    for seed in range(40):
        rng = random.Random(seed)
        markdown_source, plain_text = generate_document(rng, rng.choice([2, 30]))
        assert is_match(markdown_source, markdown_source), seed
        assert is_match(markdown_source, markdown_source.replace("**", "*")), seed
        assert is_match(markdown_source, plain_text), seed
        assert is_match(markdown_source, "Working…", *split_with_page_markers(plain_text, rng.randint(40, 900))), seed
        assert is_match(markdown_source, *split_with_page_markers(markdown_source, rng.randint(40, 900))), seed


def test_generated_document_does_not_match_after_a_deletion_or_insertion():
    for seed in range(110):
        rng = random.Random(seed)
        markdown_source, plain_text = generate_document(rng, rng.choice([3, 20]))
        token_matches = re.finditer(rng.choice([r"\S", r"\S+"]), re.sub(r"(?m)^\d\.", "  ", plain_text))
        start_offset, end_offset = rng.choice(list(token_matches)[1:]).span()
        for corrupted_text in (
            plain_text[:start_offset] + plain_text[end_offset:],
            f"{plain_text[:start_offset]}zz{plain_text[start_offset:]}",
        ):
            assert not is_match(markdown_source, corrupted_text), seed
        assert not is_match(
            markdown_source, *split_with_page_markers(plain_text[:start_offset] + plain_text[end_offset:], 700)
        ), seed


@pytest.mark.parametrize(
    "repeated_text", ["abcdefghi ", "哈", None], ids=["periodic words", "periodic characters", "Markdown"]
)
def test_search_of_100_000_characters_takes_linear_time(repeated_text):
    markdown_source, plain_text = (
        [repeated_text * (100_000 // len(repeated_text))] * 2
        if repeated_text
        else generate_document(random.Random(0), 800)
    )
    started_at = time.process_time()
    assert is_match(markdown_source, *split_with_page_markers(plain_text, 4000))
    assert not is_match(f"{markdown_source} end", *split_with_page_markers(plain_text, 4000))
    assert time.process_time() - started_at < 15


def test_search_of_300_symbol_lines_takes_under_3_seconds():
    symbol_lines = "🟩\n" * 300
    started_at = time.process_time()
    assert is_match(f"**Board**\n{symbol_lines}You win", f"Board\n{symbol_lines}You win")
    assert not is_match(f"**Board**\n{symbol_lines}You win", f"Board\n{symbol_lines}You")
    assert time.process_time() - started_at < 3


def test_mismatch_description_is_a_single_line():
    description = describe_mismatch(compile_markdown("Now **a** < b\n\nholds."), ["Now a &lt; b\nholds."])
    assert description.endswith('After "Now a" it should have " < b⏎holds.", but it has " &lt; b⏎holds.".')
    assert quote_text("a\r\nb") == '"a⏎b"'
