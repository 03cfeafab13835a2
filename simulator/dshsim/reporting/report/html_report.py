"""Renders the report as a self-contained HTML page.

The cases are pre-rendered and compressed. page.js decompresses them on demand, so that 10,000 cases produce neither a
large file nor a large DOM. They are rendered once for both languages, with a numbered placeholder for each phrase.
"""

import base64
import functools
import gzip
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup, escape

from dshsim.reporting.report import chain_diagram
from dshsim.reporting.report.content.case_index import FACETS, IndexedCase
from dshsim.reporting.report.content.overview import ReportOverview
from dshsim.reporting.report.i18n import (
    LANGUAGES,
    TEMPLATE_DIRECTORY,
    Language,
    ReportText,
    TranslatablePhrase,
    create_template_environment,
    create_text_renderer,
    get_report_file_name,
)
from dshsim.results.model import CaseResult
from dshsim.utils.text import sanitize_line, sanitize_text

_CASES_PER_CHUNK = 200
_MAX_SEARCH_TEXT_LENGTH = 300
_PLACEHOLDER_PATTERN = re.compile(r"\0(\d+)\0")
"""A phrase placeholder. Sanitized text cannot contain one. page.js substitutes the placeholders in the cases."""


def render_html_reports(overview: ReportOverview) -> Iterator[tuple[Language, str]]:
    """Return an iterator of each language and the HTML page of `overview` in that language."""
    text_renderers = {
        language: create_text_renderer(language, format_trusted=_render_inline_code, format_untrusted=escape)
        for language in LANGUAGES
    }
    phrases: list[ReportText] = []

    @functools.cache
    def create_placeholder(phrase: ReportText) -> Markup:
        phrases.append(phrase)
        return Markup(f"\0{len(phrases) - 1}\0")

    template_environment = create_template_environment(
        lambda text: (
            create_placeholder(text) if isinstance(text, TranslatablePhrase | tuple) else text_renderers["en"](text)
        )
    )
    template_environment.globals.update(
        build_filter_link=_build_filter_link,
        build_chain_diagram=chain_diagram.build_chain_diagram,
        case_index=overview.case_index,
    )
    template_environment.filters.update(
        format_timestamp=_format_timestamp, format_duration=_format_duration, to_tuple=tuple
    )
    search_index, encoded_chunks = _encode_cases(overview.case_index.cases, template_environment)
    case_phrases = list(phrases)
    stylesheet, page_script = ((TEMPLATE_DIRECTORY / file_name).read_text() for file_name in ("page.css", "page.js"))
    content_security_policy = (
        f"default-src 'none'; style-src {_compute_csp_hash(stylesheet)}; script-src {_compute_csp_hash(page_script)};"
        " img-src data:; base-uri 'none'; form-action 'none'"
    )

    def render_page(language: Language) -> str:
        render_text = text_renderers[language]
        page_markup = template_environment.get_template("page.html.jinja").render(
            report=overview,
            facets=FACETS,
            index=search_index,
            chunks=encoded_chunks,
            phrases=_encode_payload([str(render_text(phrase)) for phrase in case_phrases]),
            style=Markup(stylesheet),
            script=Markup(page_script),
            content_security_policy=Markup(content_security_policy),
            other_language_file=get_report_file_name(LANGUAGES[1 - LANGUAGES.index(language)], "html"),
        )
        return _PLACEHOLDER_PATTERN.sub(lambda match: render_text(phrases[int(match[1])]), page_markup)

    return ((language, render_page(language)) for language in LANGUAGES)


def _encode_cases(cases: list[IndexedCase], template_environment: jinja2.Environment) -> tuple[Markup, list[Markup]]:
    """Return the encoded search index of `cases`, and the encoded chunks of their detail views."""
    cached_macros = template_environment.get_template("cached_macros.html.jinja").module
    for macro_name in "render_timeline_row", "render_facet_link", "render_badge", "render_lane_filters":
        template_environment.globals[macro_name] = functools.lru_cache(maxsize=2**16)(
            getattr(cached_macros, macro_name).__call__
        )
    case_macros: Any = template_environment.get_template("case.html.jinja").module
    search_index = [
        {
            "id": case_id,
            "chunk": case_index // _CASES_PER_CHUNK,
            "offset": case_index % _CASES_PER_CHUNK,
            "facets": indexed_case.facets | {"scenario": [sanitize_text(indexed_case.scenario)]},
            "searchText": _build_search_text(case_id, indexed_case.case),
            "listItem": str(case_macros.render_list_item(indexed_case)),
        }
        for case_index, (case_id, indexed_case) in enumerate(zip(_iter_unique_ids(cases), cases, strict=True))
    ]
    encoded_chunks = [
        _encode_payload(
            [
                str(case_macros.render_details(indexed_case))
                for indexed_case in cases[start_index : start_index + _CASES_PER_CHUNK]
            ]
        )
        for start_index in range(0, len(cases), _CASES_PER_CHUNK)
    ]
    return _encode_payload(search_index), encoded_chunks


def _build_search_text(case_id: str, case: CaseResult) -> str:
    return f"{case_id} {sanitize_text(case.title)} {sanitize_line(case.message, _MAX_SEARCH_TEXT_LENGTH)}".lower()


def _iter_unique_ids(cases: list[IndexedCase]) -> Iterator[str]:
    """Yield the id of each of `cases`, with a numeric suffix where redaction has made two ids equal."""
    id_counts = Counter[str]()
    for indexed_case in cases:
        id_counts[case_id := sanitize_text(indexed_case.case.id)] += 1
        yield case_id if id_counts[case_id] == 1 else f"{case_id} ({id_counts[case_id]})"


def _encode_payload(payload: object) -> Markup:
    return Markup(base64.b64encode(gzip.compress(msgspec.json.encode(payload), compresslevel=6, mtime=0)).decode())


def _compute_csp_hash(inline_source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline_source.encode()).digest()).decode()}'"


def _render_inline_code(message: str) -> str:
    return re.sub("`(.*?)`", r"<code>\1</code>", str(escape(message)))


def _build_filter_link(filters: Mapping[str, str]) -> Markup:
    return escape(
        "#" + urlencode({"view": "cases"} | {facet: sanitize_text(value) for facet, value in filters.items()})
    )


def _format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _format_timestamp(milliseconds: int) -> Markup:
    return Markup(f"{_format_duration(milliseconds // 1000).removeprefix('0:')}.{milliseconds % 1000:03}")
