"""Generates the mutants of a JavaScript module with Stryker's instrumenter."""

import functools
import hashlib
import itertools
import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from dshsim.node.cache import ensure_cached_directory
from dshsim.node.installation import find_node, install_manifest

COVERAGE_PREFIX = "covers mutant "

_SCRIPT_DIRECTORY = Path(__file__).parent
_COVERAGE_LOGGER_SOURCE = f"""globalThis.__stryker__ = {{ mutantCoverage: {{ static: new Proxy({{}}, {{
  set: (counts, index, count) => (count === 1 && console.log('{COVERAGE_PREFIX}' + index), (counts[index] = count)),
}}) }} }};
"""
_PRECEDENCE_MUTATORS = {"ArithmeticOperator", "BitwiseOperator", "LogicalOperator"}
"""The mutators whose replacements need parentheses, because the new operator may have lower precedence."""


@dataclass(frozen=True)
class Mutant:
    id: str
    """A hash of the mutation and of the text of its first line. Edits to other lines do not change the hash."""
    stryker_id: str
    mutator: str
    line_number: int
    original: str
    replacement: str
    source: str
    """The whole mutated module."""


@dataclass(frozen=True)
class Instrumentation:
    source: str
    mutants: list[Mutant]
    coverage_source: str
    """The unmutated module, instrumented to log `COVERAGE_PREFIX` and a `stryker_id` on first reaching each mutant."""


def instrument_module(module_source: str) -> Instrumentation:
    """Apply every mutator of the instrumenter to `module_source`."""
    instrumenter_output = json.loads(_run_instrumenter(module_source))
    source_lines = module_source.split("\n")
    line_offsets = [0, *itertools.accumulate(len(line) + 1 for line in source_lines)]
    occurrence_counts: Counter[str] = Counter()
    mutants = []
    for stryker_mutant in instrumenter_output["mutants"]:
        start_position, end_position = stryker_mutant["location"]["start"], stryker_mutant["location"]["end"]
        start_offset, end_offset = (
            line_offsets[position["line"]] + position["column"] for position in (start_position, end_position)
        )
        mutator_name, replacement_code, line = (
            stryker_mutant["mutatorName"],
            stryker_mutant["replacement"],
            source_lines[start_position["line"]],
        )
        if mutator_name in _PRECEDENCE_MUTATORS:
            replacement_code = f"({replacement_code})"
        mutation_key = json.dumps(
            [
                mutator_name,
                line[: start_position["column"]].lstrip(),
                line[start_position["column"] :],
                replacement_code,
            ]
        )
        occurrence_counts[mutation_key] += 1
        mutants.append(
            Mutant(
                id=hashlib.sha256(f"{mutation_key}{occurrence_counts[mutation_key]}".encode()).hexdigest()[:8],
                stryker_id=stryker_mutant["id"],
                mutator=mutator_name,
                line_number=start_position["line"] + 1,
                original=module_source[start_offset:end_offset],
                replacement=replacement_code,
                source=module_source[:start_offset] + replacement_code + module_source[end_offset:],
            )
        )
    return Instrumentation(module_source, mutants, _COVERAGE_LOGGER_SOURCE + instrumenter_output["source"])


def _run_instrumenter(module_source: str) -> bytes:
    node_path, package_json = find_node(), (_SCRIPT_DIRECTORY / "package.json").read_bytes()
    install_packages = functools.partial(install_manifest, node_path, package_json, "Stryker's instrumenter")
    packages_directory = ensure_cached_directory(
        f"stryker-{hashlib.sha256(package_json).hexdigest()[:12]}", install_packages
    )
    # An evaluated script resolves its imports from the working directory.
    command = [str(node_path), "--input-type=module", "--eval", (_SCRIPT_DIRECTORY / "instrument.mjs").read_text()]
    return subprocess.check_output(command, input=module_source.encode(), cwd=packages_directory)
