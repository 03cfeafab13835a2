"""`make mutation`: runs the default cases on the mutants of the fixture bridge, and records which case kills each."""

import argparse
import sys

from dshsim.errors import DshsimError, ExitStatus, create_unknown_name_error
from dshsim.utils import gc_tuning
from scripts.mutation.bridge import FIXTURE_ENTRY_PATH, open_bridge
from scripts.mutation.mutants import instrument_module
from scripts.mutation.page import PAGE_PATH, render_page
from scripts.mutation.record import find_record_errors, hash_source, read_labels, read_record, write_record
from scripts.mutation.runner import MutantRunner


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m scripts.mutation", description=__doc__)
    parser.add_argument("ids", nargs="*", metavar="ID", help="the mutants to run (default: all)")
    parser.add_argument("--resume", action="store_true", help="skip mutants that have a result for the current source")
    parser.add_argument("--survivors", action="store_true", help="skip mutants that are recorded as killed")
    return parser


def main() -> int:
    options = build_parser().parse_args()
    gc_tuning.raise_collection_threshold()
    instrumentation = instrument_module(FIXTURE_ENTRY_PATH.read_text())
    mutants_by_id = {mutant.id: mutant for mutant in instrumentation.mutants}
    for mutant_id in options.ids:
        if mutant_id not in mutants_by_id:
            raise create_unknown_name_error("mutant", mutant_id, mutants_by_id)
    with open_bridge() as bridge:
        mutant_runner = MutantRunner(bridge, instrumentation, read_record())
        for mutant_id in options.ids or mutants_by_id:
            recorded_result = mutant_runner.results.get(mutant_id)
            is_current = recorded_result and recorded_result.source_hash == hash_source(instrumentation.source)
            if (options.resume and is_current) or (options.survivors and recorded_result and recorded_result.killed_by):
                continue
            mutant_result = mutant_runner.run_mutant(mutants_by_id[mutant_id])
            print(
                f"{mutant_id} line {mutant_result.line}: {mutant_result.mutation}:"
                f" {mutant_result.status} {mutant_result.killed_by}",
                flush=True,
            )
            write_record(
                {
                    recorded_id: mutant_runner.results[recorded_id]
                    for recorded_id in mutants_by_id
                    if recorded_id in mutant_runner.results
                }
            )
    if error_messages := list(find_record_errors(instrumentation, read_record(), read_labels())):
        print(*error_messages, sep="\n", file=sys.stderr)
        return ExitStatus.INCOMPLETE
    PAGE_PATH.write_text(render_page())
    print(f"The score is in {PAGE_PATH}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except DshsimError as error:
        sys.exit(str(error))
