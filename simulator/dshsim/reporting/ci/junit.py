"""Renders JUnit XML, which contains a failure or an error if and only if the run's exit code is not 0."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dshsim.reporting.gate_messages import (
    MAX_EXPLANATION_LENGTH,
    explain_against_baseline,
    explain_stale_entry,
    format_gate_status,
    list_gaps,
)
from dshsim.reporting.provenance import format_subject, list_provenance
from dshsim.results.model import CaseResult, Results
from dshsim.utils.text import sanitize_text

FILE_NAME = "junit.xml"
_TAG_BY_VERDICT = {
    "failed": "failure",
    "could-not-run": "error",
    "known-failure": "skipped",
    "not-applicable": "skipped",
}
_TAG_BY_COUNT_ATTRIBUTE = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit_xml(results: Results) -> bytes:
    elements_by_host = defaultdict(list)
    for case in results.cases:
        elements_by_host[case.host].append(_build_case_element(case))
    subject_label = format_subject(results.subject)
    root_element = Element("testsuites", name=_sanitize_xml_text(f"dshsim: {subject_label}"))
    property_values = {
        "subject": subject_label,
        "kind": results.kind,
        "dshsim": results.dshsim_version,
        "seed": str(results.seed),
    }
    property_values |= {label.lower(): text for label, text in list_provenance(results).items()}
    for suite_name, test_elements in (*sorted(elements_by_host.items()), ("gate", _build_gate_elements(results))):
        if test_elements:
            suite_element = SubElement(root_element, "testsuite", name=_sanitize_xml_text(suite_name))
            properties_element = SubElement(suite_element, "properties")
            for property_name, value in property_values.items():
                SubElement(properties_element, "property", name=property_name, value=_sanitize_xml_text(value))
            suite_element.extend(test_elements)
            _set_count_attributes(suite_element)
    _set_count_attributes(root_element)
    # Jenkins's schema allows `skipped` only on a `testsuite` element.
    del root_element.attrib["skipped"]
    indent(root_element)
    return bytes(tostring(root_element, encoding="utf-8", xml_declaration=True)) + b"\n"


def _build_case_element(case: CaseResult) -> Element:
    test_element = _create_testcase_element(
        re.split("::" if "::" in case.check else "/", case.check)[0], case.id, case.wall_seconds
    )
    if tag := _TAG_BY_VERDICT.get(case.verdict):
        summary = case.known.reason if case.known and not case.known.differs else case.message
        _add_outcome(test_element, tag, case.verdict, summary, explain_against_baseline(case))
    if output_lines := [f"half-passed: {case.message}"] * (case.verdict == "half-passed") + case.measured:
        SubElement(test_element, "system-out").text = _sanitize_xml_text("\n".join(output_lines))
    return test_element


def _build_gate_elements(results: Results) -> list[Element]:
    test_elements = []
    for stale_entry in results.gate.stale:
        test_elements.append(_create_testcase_element("baseline", stale_entry.id))
        _add_outcome(test_elements[-1], "failure", "stale", stale_entry.why, explain_stale_entry(stale_entry, results))
    is_unexplained = results.run_exit_status and not (
        test_elements or results.verdict_counts["failed"] + results.verdict_counts["could-not-run"]
    )
    if error_messages := list_gaps(results) or [format_gate_status(results)] * bool(is_unexplained):
        test_elements.append(_create_testcase_element("run", "the run is whole"))
        _add_outcome(test_elements[-1], "error", "incomplete", error_messages[0], "\n".join(error_messages))
    return test_elements


def _create_testcase_element(class_name: str, test_name: str, duration_seconds: float = 0) -> Element:
    return Element(
        "testcase",
        classname=_sanitize_xml_text(class_name),
        name=_sanitize_xml_text(test_name),
        time=f"{duration_seconds:.3f}",
    )


def _add_outcome(test_element: Element, tag: str, outcome_type: str, summary: str, details: str) -> None:
    outcome_element = SubElement(test_element, tag, message=_sanitize_xml_text(f"{outcome_type}: {summary}"))
    outcome_element.text = _sanitize_xml_text(details)
    if tag != "skipped":
        outcome_element.set("type", outcome_type)


def _set_count_attributes(element: Element) -> None:
    test_elements = list(element.iter("testcase"))
    element.set("tests", str(len(test_elements)))
    for attribute, tag in _TAG_BY_COUNT_ATTRIBUTE.items():
        element.set(attribute, str(sum(test_element.find(tag) is not None for test_element in test_elements)))
    element.set("time", f"{sum(float(test_element.attrib['time']) for test_element in test_elements):.3f}")


def _sanitize_xml_text(text: str) -> str:
    """Sanitize `text` and escape U+FFFE and U+FFFF. Like control characters, they are invalid anywhere in XML."""
    return (
        sanitize_text(text, max_length=MAX_EXPLANATION_LENGTH).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
    )
