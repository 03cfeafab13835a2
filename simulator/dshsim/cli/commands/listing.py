"""`dshsim list`: prints the available hosts, channels, steps, defects or scenarios."""

import argparse

from dshsim.errors import ExitStatus
from dshsim.utils.text import align_columns
lazy from dshsim.channels import CHANNELS, load_channel_class
lazy from dshsim.host.registry import HOST_SUMMARIES
lazy from dshsim.reproduce.reproductions import find_reproductions
lazy from dshsim.roles.registry import ROLES
lazy from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, find_scenarios
lazy from dshsim.steps.registry import load_translations


def main(options: argparse.Namespace) -> ExitStatus:
    print(*align_columns([*_build_rows(options.category, options.lang).items()]), sep="\n")
    return ExitStatus.SUCCESS


def _build_rows(category: str, language: str) -> dict[str, str]:
    match category:
        case "hosts":
            return HOST_SUMMARIES
        case "channels":
            return {name: _get_docstring_summary(load_channel_class(name)) for name in CHANNELS}
        case "steps":
            summaries_by_phrase = {phrase: step.summary for step in ROLES.steps for phrase in step.phrases}
            if language == "zh":
                return {
                    translation.phrase: translation.description
                    for translation in map(load_translations(ROLES.steps).__getitem__, summaries_by_phrase)
                }
            return summaries_by_phrase
        case "defects":
            return {name: _get_docstring_summary(defect) for name, defect in ROLES.list_defects().items()}
    scenario_rows = {
        scenario.id: " ".join(f"@{tag}" for tag in sorted(scenario.tags))
        for scenario in find_scenarios([BUILT_IN_FEATURES_DIRECTORY])
    }
    return scenario_rows | {
        name: f"for dshsim repro: {reproduction.summary}" for name, reproduction in find_reproductions().items()
    }


def _get_docstring_summary(documented_object: object) -> str:
    return (documented_object.__doc__ or "").partition("\n")[0]
