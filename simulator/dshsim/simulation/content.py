"""Generates realistic replies, requests and shell commands from templates.

The seed determines the words. The markup and the special characters of each content kind are fixed, so that a verdict
does not depend on the seed.
"""

import re
from collections.abc import Callable, Iterable

from dshsim.errors import UsageError
from dshsim.kernel.word_lists import Language
from dshsim.simulation.fake_data import FakeDataGenerator

LONG_CODE_LENGTH = 5000
"""A length that exceeds the message limit of Discord, Telegram and WeChat, but fits in WeChat's send quota."""

_MAX_COMMAND_LENGTH = 1_000_000
_PLACEHOLDER_PATTERN = re.compile("«(\\w+)»")

# Most scenarios use these templates. They have only common markup, so that a rare rendering bug does not fail them all.
_SHORT_REPLY_TEMPLATES = {
    "English": "«sentence» Check **«phrase»** in `«snake»[0]` first, if a < 10 && b.",
    "Chinese": "«chinese_sentence»先看 **«chinese_phrase»** 和 `«snake»[0]`，条件是 a < 10 && b。",
}

_MARKDOWN_TEMPLATE = """\
# «title»

«sentence» It has **«phrase»**, *«phrase»*, _«phrase»_, ~~«phrase»~~ and `«snake»()` in one paragraph.

## «title»

1. **«title»**: «sentence»
2. «sentence»
   - «title» in `src/«word»/«snake».ts`
   - «title»
     - «title» at the third level
3. «sentence»

- [x] «title»
- [ ] «title»

> «sentence»
> «sentence»

---

### «title» ***«phrase»***

* «sentence»
* «sentence»"""

_TABLE_TEMPLATE = """\
«sentence»

| File | Change | Lines |
|:---|---|--:|
| `src/«snake».py` | «title» | +12 |
| `docs/«word».md` | **«title»** | -340 |
| «word».json | «chinese_phrase» | 7 |

«sentence»"""

_LINKS_TEMPLATE = """\
See [«phrase»](https://example.com/wiki/«snake»_(«word»)) and [«phrase»](https://example.com/a?b=1&«snake»=2#L10).
The log is at https://example.org/«snake»/«snake».html and the diff at <https://example.net/«word»/pull/12>."""

_SOURCE_CODE_TEMPLATE = r"""«sentence»

```python
class «Camel»:
    def __init__(self, *args, **kwargs) -> None:
        # «sentence»
        if len(args) < 2 and kwargs.get("«snake»"):
            self._«word» = re.compile(r"^\d+\.\s*(\w+)$")

        print(f"{args!r}\n", a * b * c)
```

```tsx
const «camel» = (rows: Array<string>) => rows.length > 0 && <b title="&amp;">{`${rows[0]}`}</b>;
```

```diff
@@ -1,2 +1,2 @@
-    «snake» = [*old, "<at id=all></at>"]
+    «snake» = [*old, "<@U012AB3CD>"]
     return «snake»
```

«sentence»"""

_LONG_CODE_FUNCTION_TEMPLATE = """\
def «snake»(*args, **kwargs):
    # «sentence»
    if «snake» < len(args) and «word»[0] & _«word»_:
        return {"«word»": __«word»__ * 2}
"""

# Each `~` follows a space, because GFM would otherwise parse it as the end of a strikethrough.
_SPECIAL_CHARACTERS_TEMPLATE = r"""Issue #12: a < b && c > d, R&D, 2 * 3 * 4 = 24, x | y, 1+1=2 and -5 (about ~20%)!
Rename «snake» to «snake»_v2 in {«word»} and «word»[0], which is a List<String>.
The patterns are $& and $1, the formats %s and %d, and the price is $5.
It's in "C:\Users\«word»\temp\«snake».txt" and ~/.config/«word», says @everyone.
Type `__init__.py`, `*.min.*`, `&lt;br&gt;`, `<at>`, `<@U1>` and `a\_b` exactly."""

_MIXED_SCRIPTS_TEMPLATE = """\
«chinese_sentence»用 «camel» 处理（共３项）：「«chinese_phrase»」，«phrase»……
Cafe\u0301 and Vie\u0323\u0302t, Straße, Привет, 한국어, ﾃｽﾄ, 𠮷野家, नमस्ते and สวัสดี.
مرحبا بالعالم «word» שלום עולם 42.
«title» 👩\u200d👩\u200d👧\u200d👦 👍🏽 🇨🇳 1\ufe0f\u20e3 🧑\u200d💻 «phrase»."""

# Contains no mention, because a plugin may resolve or remove mentions.
_REQUEST_TEMPLATE = r"""«sentence»
«chinese_sentence»看一下 «snake».py（第３行）👩‍💻, and https://example.com/«snake»?a=1&b=2 too.

1. Why is a < b && c > d false for List<String>, and what is &amp; in "R&D"?
2. Keep $& and $1, %s, {{«word»}}, *.min.* and C:\Users\«word»\temp\«snake».txt as they are.

```python
def «snake»(*args, **kwargs):
    if args[0] <  2:
        return re.sub(r"\s+\n", "<br>", `«word»`)
```

«paragraph»

«paragraph»

/«word»/«snake».log has the rest."""

_SCRIPT_HEADER_TEMPLATE = r"""cd ~/«word» && git diff --stat | grep -E '\.(ts|py)$' > /tmp/«snake».txt 2>&1
sort -u < /tmp/«snake».txt | xargs echo "«phrase»: `date`" $HOME *.log __pycache__/*
"""
_SCRIPT_LINE_TEMPLATE = "cp src/«snake».ts dist/«word»/«snake».ts\n"
_SCRIPT_FOOTER_TEMPLATE = "rm -rf ~/«snake»/* && git push --force origin main"

_TEMPLATES_BY_KIND = {
    "Markdown": _MARKDOWN_TEMPLATE,
    "a table": _TABLE_TEMPLATE,
    "links": _LINKS_TEMPLATE,
    "source code": _SOURCE_CODE_TEMPLATE,
    "a long code block": "«sentence»\n\n```python\n«long_code»```\n\n«sentence»",
    "special characters": _SPECIAL_CHARACTERS_TEMPLATE,
    "mixed scripts": _MIXED_SCRIPTS_TEMPLATE,
}
CONTENT_KINDS = tuple(_TEMPLATES_BY_KIND)


class ContentGenerator:
    """Fills the content templates with words from a `FakeDataGenerator`."""

    def __init__(self, fake_data: FakeDataGenerator) -> None:
        self._generators_by_placeholder: dict[str, Callable[[], str]] = {
            "word": lambda: fake_data.generate_phrase(1),
            "phrase": lambda: fake_data.generate_phrase(3),
            "title": lambda: fake_data.generate_phrase(4).capitalize(),
            "sentence": fake_data.generate_sentence,
            "paragraph": lambda: fake_data.generate_text(length=450),
            "snake": lambda: fake_data.generate_phrase(2).replace(" ", "_"),
            "camel": fake_data.generate_identifier,
            "Camel": lambda: fake_data.generate_phrase(2).title().replace(" ", ""),
            "chinese_phrase": lambda: fake_data.generate_phrase(3, "Chinese"),
            "chinese_sentence": lambda: fake_data.generate_sentence("Chinese"),
            "long_code": lambda: self._repeat_template(_LONG_CODE_FUNCTION_TEMPLATE, LONG_CODE_LENGTH),
        }

    def generate_short_reply(self, language: Language = "English") -> str:
        """Return one line in `language` with bold text, inline code, and characters that need escaping in HTML."""
        return self._fill_template(_SHORT_REPLY_TEMPLATES[language])

    def generate_reply(self, content_kinds: Iterable[str]) -> str:
        """Return one section for each of `content_kinds`, which are among `CONTENT_KINDS`."""
        return "\n\n".join(self._fill_template(_TEMPLATES_BY_KIND[content_kind]) for content_kind in content_kinds)

    def generate_request(self) -> str:
        """Return several paragraphs with pasted code, which fit in one message on every channel."""
        return self._fill_template(_REQUEST_TEMPLATE)

    def generate_command(self, length: int) -> str:
        """Return a shell script of at least `length` characters, whose last line is destructive."""
        if length > _MAX_COMMAND_LENGTH:
            raise UsageError(f"a generated script has at most {_MAX_COMMAND_LENGTH:,} characters, got {length:,}")
        script_header, script_footer = (
            self._fill_template(_SCRIPT_HEADER_TEMPLATE),
            self._fill_template(_SCRIPT_FOOTER_TEMPLATE),
        )
        return (
            script_header
            + self._repeat_template(_SCRIPT_LINE_TEMPLATE, length - len(script_header) - len(script_footer))
            + script_footer
        )

    def _repeat_template(self, template: str, min_length: int) -> str:
        filled_templates = []
        while min_length > 0:
            filled_templates.append(self._fill_template(template))
            min_length -= len(filled_templates[-1])
        return "".join(filled_templates)

    def _fill_template(self, template: str) -> str:
        return _PLACEHOLDER_PATTERN.sub(lambda match: self._generators_by_placeholder[match[1]](), template)
