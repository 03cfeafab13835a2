"""Language-independent report phrases, which are translated and formatted only when they are rendered."""

import functools
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import jinja2
import msgspec
from markupsafe import Markup

from dshsim.host.shapes import SHAPES
from dshsim.roles.registry import ROLES
from dshsim.utils.text import sanitize_text

Language = Literal["en", "zh"]
LANGUAGES: Sequence[Language] = "en", "zh"
TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")

_TRANSLATION_PATHS = (
    *(role.directory / "titles.toml" for role in ROLES),
    *(Path(__file__).with_name("translations") / file_name for file_name in ("phrases.toml", "names.toml")),
)
TRANSLATIONS: Mapping[str, list[str]] = {
    f"{section}.{key}": translations
    for path in _TRANSLATION_PATHS
    for section, table in tomllib.loads(path.read_text()).items()
    for key, translations in table.items()
} | {f"host.{shape_name}": [*shape.titles] for shape_name, shape in SHAPES.items()}
"""The translations of each key: English, Chinese and, optionally, the English singular for a `count` of 1."""


class TranslatablePhrase(msgspec.Struct, frozen=True):
    key: str
    fields: tuple[tuple[str, ReportText], ...] = ()


ReportText = TranslatablePhrase | str | int | tuple["ReportText", ...]
"""Text in a report. A `str` is untrusted and never interpreted as markup. A tuple is rendered as a list."""


def build_phrase(key: str, /, **fields: ReportText) -> TranslatablePhrase:
    return TranslatablePhrase(key, tuple(fields.items()))


def get_display_name(section: str, name: str, default: str = "") -> ReportText:
    """Return the phrase for `name` in `section`. For a user-defined feature or role, return `default` or `name`."""
    return build_phrase(f"{section}.{name}") if f"{section}.{name}" in TRANSLATIONS else default or name


def list_section_keys(section: str) -> list[str]:
    return [key.partition(".")[2] for key in TRANSLATIONS if key.startswith(f"{section}.")]


def get_report_file_name(language: Language, suffix: str) -> str:
    return f"report.{suffix}" if language == "en" else f"report.{language}.{suffix}"


def create_text_renderer(
    language: Language, format_trusted: Callable[[str], str], format_untrusted: Callable[[str], str]
) -> Callable[[ReportText], Markup]:
    """Return a function that renders a `ReportText` in `language`.

    Translations are passed to `format_trusted`. Other strings are sanitized and passed to `format_untrusted`.
    """

    @functools.cache
    def get_translation(key: str, *, is_singular: bool = False) -> str:
        return format_trusted(
            TRANSLATIONS[key][
                2 if is_singular and language == "en" and TRANSLATIONS[key][2:] else LANGUAGES.index(language)
            ]
        )

    @functools.lru_cache(maxsize=2**16, typed=True)
    def render_text(text: ReportText) -> Markup:
        if isinstance(text, TranslatablePhrase):
            rendered_fields = {field_name: render_text(value) for field_name, value in text.fields}
            return Markup(
                get_translation(text.key, is_singular=rendered_fields.get("count") == "1").format_map(rendered_fields)
            )
        if isinstance(text, tuple):
            return Markup(get_translation("join.list").join(map(render_text, text)))
        return Markup(format_untrusted(sanitize_text(text)) if isinstance(text, str) else f"{text:,}")

    return render_text


def create_template_environment(render_text: Callable[[ReportText], Markup]) -> jinja2.Environment:
    """Return a Jinja environment that passes every output value other than `Markup` to `render_text`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else render_text(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(build_phrase=build_phrase, get_display_name=get_display_name)
    environment.filters["render_text"] = render_text
    return environment
