"""The host, channel and virtual clock of one test case, and the waits on that clock."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import get_args

from dshsim.channels.channel import Channel
from dshsim.cordis import Context
from dshsim.errors import SubjectFault, UsageError, create_unknown_name_error
from dshsim.host.turns import Turn
from dshsim.kernel.word_lists import Language
from dshsim.simulation.content import ContentGenerator
from dshsim.simulation.lifecycle import PluginLifecycle
from dshsim.simulation.outcome import CaseOutcome

DEFAULT_TIMEOUT_SECONDS = 60
"""The default timeout of a wait, to which the duration of unfinished scripts is added."""
QUIET_PERIOD_SECONDS = 5
"""The time to wait before asserting that an event does not occur."""
MAX_TEXT_LENGTH = 10_000_000


class CaseRuntime(ABC):
    """The part of a world that requests, users and faults depend on. The first wait loads the plugin."""

    def __init__(self, lifecycle: PluginLifecycle) -> None:
        self.lifecycle = lifecycle
        self.kernel = lifecycle.kernel
        self.host = lifecycle.host
        self.profile = lifecycle.profile
        self.matrix_entry = lifecycle.matrix_entry
        self.temporary_directories = lifecycle.temporary_directories
        self.has_bot = lifecycle.has_bot
        self.render_template = lifecycle.render_template
        self.outcome = CaseOutcome()
        self.should_skip_reaction_delay = False

    @property
    def now(self) -> float:
        """The virtual time in seconds since the test case started."""
        return self.kernel.now

    @property
    def channel(self) -> Channel:
        return self.lifecycle.channel

    @property
    def ctx(self) -> Context:
        """The Cordis context of the started host."""
        return self.lifecycle.ctx

    @property
    def turns(self) -> list[Turn]:
        """Every turn of every session so far, as the host logged it."""
        return self.host.turn_log.turns

    @functools.cached_property
    def content_generator(self) -> ContentGenerator:
        return ContentGenerator(self.lifecycle.fake_data)

    def start(self) -> None:
        """Load the plugin and wait until its bot is connected. Do nothing if it has been started."""
        self.lifecycle.start()

    def text(self, language: Language = "English", *, length: int = 40, with_emoji: bool = False) -> str:
        """Return generated plain text of at least `length` characters, different on each call.

        `language` is "English" or "Chinese". If `with_emoji` is true, an emoji follows each character.
        Raise `UsageError` if `language` is unknown or `length` exceeds `MAX_TEXT_LENGTH`.
        """
        if language not in get_args(Language):
            raise create_unknown_name_error("language", language, get_args(Language))
        if length > MAX_TEXT_LENGTH:
            raise UsageError(f"the text length must be at most {MAX_TEXT_LENGTH:,} characters, got {length:,}")
        text = self.lifecycle.fake_data.generate_text(language, length=length)
        return self.lifecycle.fake_data.interleave_emoji(text) if with_emoji else text

    def wait(self, seconds: float = QUIET_PERIOD_SECONDS) -> None:
        """Advance the virtual clock by `seconds`. Raise `UsageError` if `seconds` is negative."""
        if seconds < 0:
            raise UsageError(f"seconds must be >= 0, got {seconds}")
        self.start()
        self.kernel.advance_time(seconds)

    def advance_clock_to(self, timestamp: float) -> None:
        """Advance the virtual clock to `timestamp`. Do not advance it if `timestamp` has passed."""
        self.wait(max(0, timestamp - self.now))

    def wait_until[T](
        self,
        condition: Callable[[], T | None],
        expected: str,
        *,
        within: float | None = None,
        instead: Callable[[], str] | None = None,
        unless: Callable[[], object] | None = None,
    ) -> T:
        """Evaluate `condition()` after every event, and return its first truthy result.

        Raise `SubjectFault` after `within` virtual seconds (default: 60 plus the duration of unfinished scripts),
        or as soon as `unless()` is true, which must imply that `condition()` can no longer become true.
        The error message consists of the description `expected` and the result of `instead()`.
        """
        self.start()
        started_at, within = self.now, self._compute_timeout() if within is None else within
        stop_condition = (lambda: condition() or unless()) if unless else condition
        if self.kernel.run_until(stop_condition, timeout=within):
            if condition_result := condition():
                return condition_result
            within = round(self.now - started_at, 3)
        raise SubjectFault(
            f"expected {expected}\nbut after {within:g} s {instead() if instead else 'it had not happened'}"
        )

    def try_wait_until(self, condition: Callable[[], object]) -> bool:
        """Wait until `condition()` is true, and return False if the default timeout expires first."""
        self.start()
        return self.kernel.run_until(condition, timeout=self._compute_timeout())

    @abstractmethod
    def _compute_timeout(self) -> int:
        """Return the default timeout of a wait, in virtual seconds."""
