"""Renders the report as Markdown, for use in release notes."""

import re

from markupsafe import Markup

from dshsim.reporting.report.content.overview import ReportOverview
from dshsim.reporting.report.i18n import Language, create_template_environment, create_text_renderer
from dshsim.utils.text import format_code_span, sanitize_line

_MAX_TEXT_LENGTH = 600
_PLAIN_TEXT_PATTERN = re.compile(
    r"(?!\d+\.(?: |$))(?!.*www\.)[^\W_](?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,./+'–“”（），。、-]|(?<=\d):(?=\d\d))*"
)
"""Text that no Markdown dialect interprets as markup, a link, a mention, an emoji or a formula."""


def render_markdown_report(overview: ReportOverview, language: Language) -> str:
    environment = create_template_environment(
        create_text_renderer(language, format_trusted=str, format_untrusted=_escape_markdown)
    )
    environment.filters["escape_table_cell"] = lambda text: Markup(str(text).replace("|", r"\|"))
    return re.sub(r"\n{3,}", "\n\n", environment.get_template("report.md.jinja").render(report=overview))


def _escape_markdown(text: str) -> str:
    text = sanitize_line(text, _MAX_TEXT_LENGTH).strip()
    return text if not text or _PLAIN_TEXT_PATTERN.fullmatch(text) else format_code_span(text)
