"""The exit codes and the exception classes. The class of an exception determines the verdict of a case."""

import difflib
import enum
import unicodedata
from collections.abc import Iterable


class ExitStatus(enum.IntEnum):
    """The exit code of a command. For a signal, see `utils.interrupts.get_interrupt_status`."""

    SUCCESS = 0
    FAILURE = 1
    """A case failed because of the plugin, a comparison found a regression, or an incident did not reproduce."""
    USAGE_ERROR = 2
    INCOMPLETE = 3
    """Nothing failed, but a case could not run, or no case passed."""


class DshsimError(Exception):
    """The base class of the errors that are reported by their message alone, without a traceback."""


class SubjectFault(DshsimError, AssertionError):
    """The plugin under test behaved incorrectly. Verdict: failed."""


class InvariantViolation(SubjectFault):
    """The plugin violated an invariant that applies to every scenario. Verdict: failed."""


class WatchdogTimeoutError(SubjectFault):
    """The plugin blocked the event loop until the watchdog timeout expired. Verdict: failed."""


class UpstreamBugError(DshsimError, AssertionError):
    """A step that tests DSH itself detected a bug. Verdict: failed, with a finding that is attributed to DSH."""


class CouldNotRun(DshsimError):
    """The case requires a feature or dependency that is unavailable. Verdict: could-not-run."""


class NotSimulated(CouldNotRun):
    """The plugin used a DSH API that a real host provides and the simulated host does not."""


class UnfiredFaultError(CouldNotRun):
    """A scenario scheduled a fault that was never triggered."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"a fault never fired: {reason}")


class NotApplicable(DshsimError):
    """The case needs a capability that the plugin's profile does not claim. Verdict: not-applicable."""


class UpstreamLimitError(NotApplicable):
    """A limitation of DSH prevents the expected behaviour. The message names the workaround."""


class UsageError(DshsimError):
    """An option, profile or scenario is invalid. The message names the cause and the fix."""


def create_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> UsageError:
    """Return the error for the unknown `name` of a `kind`, suggesting the closest of `known_names` or listing all."""
    names_by_lowercase = {known_name.lower(): known_name for known_name in known_names}
    normalized_name = unicodedata.normalize("NFKC", name).lower()
    if close_matches := difflib.get_close_matches(normalized_name, names_by_lowercase):
        # A typo rarely affects the first letter.
        best_match = next((match for match in close_matches if match[:1] == normalized_name[:1]), close_matches[0])
        return UsageError(f'unknown {kind} "{name}". Did you mean "{names_by_lowercase[best_match]}"?')
    return UsageError(f'unknown {kind} "{name}". Choose from: {", ".join(names_by_lowercase.values())}.')
