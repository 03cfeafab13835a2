"""Session titles: an immediate fallback from the first words of the first prompt, then a model-generated title."""

import re

from dshsim.cordis import FrozenObject, Json
from dshsim.host import catalog
from dshsim.host.scripted_model import SESSION_TITLE, TITLE_LATENCY_SECONDS
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.turns import extract_text, is_from_user

_FALLBACK_MAX_WORDS, _FALLBACK_MAX_BYTES, _MAX_TITLE_BYTES = 5, 40, 80
_TITLE_PROVIDER = "session-title-first-prompt-llm"
_TITLE_PLUGIN = "dsh-session-title-llm"
_CONTROL_SEQUENCE_PATTERN = re.compile(
    r"(?s:(?:\x1b\]|\x9d).*?(?:\x07|\x1b\\|\Z))|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[@-_]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]"
)
"""Terminal escape sequences and control characters."""


def sanitize_title(text: str, max_bytes: int = _MAX_TITLE_BYTES) -> str:
    """Remove control sequences from `text`, collapse its whitespace, and truncate it to `max_bytes` of UTF-8."""
    return (
        " ".join(_CONTROL_SEQUENCE_PATTERN.sub("", text).split())
        .encode(errors="replace")[:max_bytes]
        .decode(errors="ignore")
        .rstrip()
    )


class TitleGenerator:
    """The title generator for an untitled session, triggered when a user message is logged."""

    def __init__(self, runtime: HostRuntime, log: SessionLog) -> None:
        self._runtime = runtime
        self._log = log
        self._prompt_events: list[FrozenObject] = []

    def record_user_message(self, event: FrozenObject) -> None:
        message = event["data"]
        is_user_prompt = is_from_user(message) and extract_text(message["content"]).strip()
        if is_user_prompt and not self._log.get_latest_data("session/title"):
            self._prompt_events.append(event)

    def set_fallback_title(self) -> None:
        if self._prompt_events and not self._log.get_latest_data("session/title"):
            first_event = self._prompt_events[0]
            title = sanitize_title(
                " ".join(extract_text(first_event["data"]["content"]).split()[:_FALLBACK_MAX_WORDS]),
                _FALLBACK_MAX_BYTES,
            )
            event_data = {"title": title, "messageSeqs": [first_event["seq"]], "source": {"kind": "fallback"}}
            self._log.append("session/title", event_data)

    def request_model_title(self, route: Json) -> None:
        runtime, log, prompt_events, self._prompt_events = self._runtime, self._log, self._prompt_events, []
        header_event = log.get_latest_event("request/header")
        if not (prompt_events and header_event and runtime.traits.has_model_titles):
            return
        if runtime.traits.title_needs_new_header and header_event["seq"] < prompt_events[0]["seq"]:
            return
        message_seqs, route = [prompt_events[0]["seq"]], catalog.find_auxiliary_route(runtime.shape) or route
        content = [{"type": "text", "text": "Give this conversation a title."}]
        generation_limits = (
            {"maxTokens": 4096, "reasoningEffort": "off"} if runtime.traits.uses_messages_api else {"maxTokens": 64}
        )
        title_request: Json = {
            "titleProvider": _TITLE_PROVIDER,
            "messageSeqs": message_seqs,
            "route": route,
            "system": "You write titles.",
        }
        title_request |= {
            "messages": [
                runtime.create_message("user", content, runtime.build_host_source(_TITLE_PLUGIN, _TITLE_PLUGIN))
            ],
            **generation_limits,
        }
        last_sent_seq = log.append("session/title-llm-request", title_request)["seq"]
        runtime.kernel.loop.queue_io(None).add_done_callback(lambda _: log.record_delivery(last_sent_seq))
        fallback_title = log.get_latest_data("session/title")

        def log_model_title() -> None:
            if log.agent is not None and log.get_latest_data("session/title") is fallback_title:
                title_source = {"kind": "provider", "provider": _TITLE_PROVIDER, "model": route}
                log.append(
                    "session/title", {"title": SESSION_TITLE, "messageSeqs": message_seqs, "source": title_source}
                )

        runtime.kernel.loop.call_later(TITLE_LATENCY_SECONDS, log_model_title)
