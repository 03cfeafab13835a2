"""Generates the results section of `docs/internals/mutation.md` from the record and the labels."""

import re
from collections import Counter

from scripts.mutation.bridge import REPOSITORY_ROOT
from scripts.mutation.record import list_mutant_ids, read_labels, read_record
from scripts.mutation.runner import DERIVED_SCENARIO_PREFIXES

PAGE_PATH = REPOSITORY_ROOT / "docs/internals/mutation.md"
_GENERATED_SECTION_PATTERN = re.compile(r"(?<=<!-- generated: begin -->\n).*(?=<!-- generated: end -->)", re.DOTALL)


def render_page() -> str:
    """Return the text of `PAGE_PATH` with its generated section updated."""
    mutant_results, labels = list(read_record().values()), read_labels()
    status_counts = Counter(mutant_result.status for mutant_result in mutant_results)
    equivalent_count = len(list_mutant_ids(labels.equivalent))
    total_count, killed_count = len(mutant_results) - equivalent_count, len(mutant_results) - status_counts["survived"]
    derived_count = sum(
        mutant_result.killed_by.startswith(DERIVED_SCENARIO_PREFIXES) for mutant_result in mutant_results
    )
    trivial_count = status_counts["load-failure"] + status_counts["timeout"]
    scenario_names = ", ".join(
        f"`{scenario_prefix.removesuffix('/')}`" for scenario_prefix in DERIVED_SCENARIO_PREFIXES
    )
    section_lines = [
        f"**The default run kills {_format_fraction(killed_count, total_count)} of the non-equivalent mutants.**",
        "",
        "| Mutants | Count |",
        "|---|---|",
        f"| Generated | {len(mutant_results)} |",
        f"| Killed by a step or a check | {status_counts['failed']} |",
        f"| Killed as load failures | {status_counts['load-failure']} |",
        f"| Killed by the watchdog | {status_counts['timeout']} |",
        f"| Survivors | {total_count - killed_count} |",
        f"| Equivalent | {equivalent_count} |",
        "",
        "| Other ways to count | Killed |",
        "|---|---|",
        f"| With equivalent mutants as survivors | {_format_fraction(killed_count, len(mutant_results))} |",
        "| Without load failures and watchdog timeouts |"
        f" {_format_fraction(killed_count - trivial_count, total_count - trivial_count)} |",
        f"| Without the scenarios that were written to kill survivors ({scenario_names}) |"
        f" At least {_format_fraction(killed_count - derived_count, total_count)} |",
        "",
        "| Survivors | What differs, and why no scenario rejects it |",
        "|---|---|",
        *(f"| {len(label.mutants)} | {' '.join(label.reason.split())} |" for label in labels.survivor),
    ]
    return _GENERATED_SECTION_PATTERN.sub(lambda _: f"\n{'\n'.join(section_lines)}\n\n", PAGE_PATH.read_text())


def _format_fraction(partial_count: int, total_count: int) -> str:
    return f"{partial_count} of {total_count} ({partial_count / total_count:.1%})"
