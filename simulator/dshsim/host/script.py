"""The actions of a model script, which describes the agent's behaviour in one turn.

Reasoning and text are streamed in script order. A tool call ends the step; the following actions form the next step.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from dshsim.errors import UsageError

LATENCY_SECONDS = 0.3
"""The model's default delay before the first token of a response."""
OUTPUT_TOKENS = 10

MAX_REQUEST_ATTEMPTS = 6
"""The number of attempts after which DSH stops retrying a model request."""
_IDLE_TIMEOUT_SECONDS = 300
"""DSH's idle timeout for a model response."""


@dataclass(frozen=True)
class Say:
    """Stream `text` to the user, over `seconds`."""

    text: str
    _: KW_ONLY
    seconds: float = 0.2


@dataclass(frozen=True)
class Think:
    """Stream `text` as reasoning, over `seconds`."""

    text: str
    _: KW_ONLY
    seconds: float = 0


@dataclass(frozen=True)
class Pause:
    """Send no output for `seconds`. At the start of a step, this replaces the default latency."""

    seconds: float

    def __post_init__(self) -> None:
        if not 0 <= self.seconds < _IDLE_TIMEOUT_SECONDS:
            raise UsageError(
                f"Pause(): seconds must be >= 0 and < {_IDLE_TIMEOUT_SECONDS} (DSH's idle timeout), got {self.seconds}"
            )


@dataclass(frozen=True)
class Tool:
    """Call a tool that takes `seconds` and returns `result`. If the plugin registered `name`, its tool runs instead."""

    name: str = "read"
    arguments: Mapping[str, object] = field(default_factory=lambda: {"file_path": "notes.md"})
    _: KW_ONLY
    result: str = "ok"
    seconds: float = 0.5
    fails: bool | None = False
    """Whether the call is expected to return an error. With None, a plugin's tool may return either."""


@dataclass(frozen=True)
class Recorded:
    """Replay a call that returns `result` after `seconds`. No tool runs, even if the plugin registered `name`."""

    name: str
    arguments: Mapping[str, object]
    _: KW_ONLY
    result: str = "ok"
    seconds: float = 0.5
    fails: bool = False
    reason: str | None = None
    """The reason for an approval request. If set, the call first waits for approval."""


@dataclass(frozen=True)
class SameStep:
    """Put the two adjacent calls in one response. With `is_concurrent`, `Recorded` calls run concurrently."""

    _: KW_ONLY
    is_concurrent: bool = False


@dataclass(frozen=True)
class EndStep:
    """End the response without a tool call. The following actions run only if steering continues the turn."""


@dataclass(frozen=True)
class Work:
    """Keep the turn running for `seconds`, with one successful tool call per `every` seconds."""

    seconds: float
    _: KW_ONLY
    every: float = 60

    def __post_init__(self) -> None:
        if self.every < LATENCY_SECONDS:
            raise UsageError(f"Work(): every must be >= {LATENCY_SECONDS} seconds, got {self.every:g}")


@dataclass(frozen=True)
class Use:
    """Report `tokens` input tokens for this step, increasing by `growth` in each later step.

    The setting also applies to the session's later turns, until the next `Use`.
    """

    tokens: int
    _: KW_ONLY
    growth: int = 0
    output: int = OUTPUT_TOKENS

    def __post_init__(self) -> None:
        for token_count in self.tokens, self.growth, self.output:
            if not isinstance(token_count, int) or token_count < 0:
                raise UsageError(f"Use(): tokens, growth and output must be integers >= 0, got {token_count!r}")


@dataclass(frozen=True)
class Ask:
    """Ask the user a question, and wait for the answer. With no options, the answer is free text."""

    question: str
    options: Sequence[str] = ()
    _: KW_ONLY
    id: str = "q1"
    header: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """The description of each option, by label."""
    multi_select: bool = False
    also: Sequence[Ask] = ()
    """Further questions of the same call. They are numbered q2, q3 and so on."""

    @property
    def questions(self) -> list[Ask]:
        return [
            self,
            *(
                replace(question, id=f"q{question_number}")
                for question_number, question in enumerate(self.also, start=2)
            ),
        ]

    def __post_init__(self) -> None:
        if isinstance(self.options, str):
            raise UsageError(f'Ask(): expected a list of options, such as ["{self.options}"], got a string')


@dataclass(frozen=True)
class NeedApproval:
    """Ask to run a shell command outside the sandbox, and wait for the decision. Nothing is executed."""

    command: str
    _: KW_ONLY
    description: str = "Run a command"
    justification: str = "The task needs it."
    output: str = "ok\n"


@dataclass(frozen=True)
class Fail:
    """Fail the next `times` model requests with the HTTP `status`, or all later requests if `times` is None.

    A failure applies to a whole request, so any preceding text becomes a separate step that ends with a tool call.
    """

    status: int = 502
    _: KW_ONLY
    times: int | None = None
    message: str = "upstream refused"
    seconds: float = LATENCY_SECONDS
    """The duration of each failed request."""

    def __post_init__(self) -> None:
        if not 0 <= self.seconds < _IDLE_TIMEOUT_SECONDS:
            raise UsageError(
                f"Fail(): seconds must be >= 0 and < {_IDLE_TIMEOUT_SECONDS} (DSH's idle timeout), got {self.seconds}"
            )


Action = Say | Think | Pause | Tool | Recorded | SameStep | EndStep | Work | Use | Ask | NeedApproval | Fail
Script = Sequence[Action]


def compute_script_duration(script: Script) -> float:
    """Return the duration of `script` in seconds, excluding model latency, retry back-off and waits for the user."""
    return sum(map(_compute_action_duration, script))


def _compute_action_duration(action: Action) -> float:
    if isinstance(action, Fail):
        return action.seconds * (MAX_REQUEST_ATTEMPTS if action.times is None else action.times)
    return action.seconds if isinstance(action, Say | Think | Pause | Tool | Recorded | Work) else 0
