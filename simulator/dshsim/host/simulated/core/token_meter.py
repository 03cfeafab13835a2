"""The `tokenMeter` service: the usage that the model last reported, plus an estimate of the content added since."""

from typing import Any, NamedTuple

from dshsim.cordis import AppendOnlyLog, FrozenObject, JsError, Json, Service, create_not_simulated_error
from dshsim.host.simulated.core import token_estimates
from dshsim.host.simulated.core.session import Session, SessionLog
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.traits import Traits


class _HeaderEstimate(NamedTuple):
    fields: Json
    token_count: int

    @classmethod
    def from_header(cls, header: Json) -> _HeaderEstimate:
        header_fields = {
            key: header[key] for key in ("config", "adapterDefaults", "system", "tools") if header.get(key)
        }
        return cls(
            header_fields,
            token_estimates.estimate_system_tokens(header) + token_estimates.estimate_tools_tokens(header),
        )


class _UsageCheckpoint(NamedTuple):
    """The request header, surface token count and reported usage at the model's latest response."""

    header: _HeaderEstimate | None
    surface_tokens: int
    usage: Json | None

    @property
    def baseline(self) -> Json:
        """The reported usage, or the estimate if the usage is missing or lower."""
        estimated_tokens = self.surface_tokens + (self.header.token_count if self.header else 0)
        if self.header and self.usage:
            reported_tokens = token_estimates.count_input_tokens(self.usage) + self.usage["outputTokens"]
            if reported_tokens >= estimated_tokens:
                return {"kind": "usage", "tokens": reported_tokens, "usage": dict(self.usage)}
        return {"kind": "estimated", "tokens": estimated_tokens}


class _SessionTokenMeter:
    """The token meter of one log. Each measurement processes only the new events."""

    def __init__(self, traits: Traits, log: SessionLog) -> None:
        self._traits = traits
        self._log = log
        self._read_event_count = 0
        self._header_estimate: _HeaderEstimate | None = None
        self._usage_checkpoint: _UsageCheckpoint | None = None
        self._surface_nodes = AppendOnlyLog()
        self._surface_tokens = 0
        self._tokens_before_step: int | None = None

    def measure_tokens(self, header_override: Json | None) -> Json:
        for event in self._log.events[self._read_event_count :]:
            self._fold_event(event)
            self._read_event_count += 1
        header_estimate = (
            self._header_estimate if header_override is None else _HeaderEstimate.from_header(header_override)
        )
        usage_checkpoint = self._usage_checkpoint
        if usage_checkpoint is None or usage_checkpoint.header != header_estimate:
            usage_checkpoint = _UsageCheckpoint(header_estimate, self._surface_tokens, None)
        is_blank = not (header_estimate or self._usage_checkpoint or self._surface_tokens)
        baseline: Json = {"kind": "none", "tokens": 0} if is_blank else usage_checkpoint.baseline
        added_tokens = self._surface_tokens - usage_checkpoint.surface_tokens
        return {
            "logRevision": self._read_event_count,
            "baseline": baseline,
            "surfaceDeltaTokens": added_tokens,
            "totalTokens": max(0, baseline["tokens"] + added_tokens),
            "surfaceTokens": self._surface_tokens,
            "nodes": self._surface_nodes,
        }

    def _fold_event(self, event: Json) -> None:
        match event["type"]:
            case "request/header":
                self._header_estimate = _HeaderEstimate.from_header(event["data"]["header"])
            case "step/start":
                self._tokens_before_step = self._surface_tokens
            case "step/end":
                self._tokens_before_step = None
            case _ if "surfaceOp" in event:
                token_count = token_estimates.estimate_event_tokens(event)
                if event["type"] == "assistant/message":
                    self._usage_checkpoint = self._create_usage_checkpoint(event, token_count)
                self._apply_surface_operation(event, token_count)

    def _create_usage_checkpoint(self, assistant_event: Json, token_count: int) -> _UsageCheckpoint:
        if self._tokens_before_step is None:
            raise JsError(
                f"token meter: assistant/message at seq {assistant_event['seq']} has no matching step/start event"
            )
        preceding_tokens = (
            self._surface_tokens if self._traits.meter_usage_includes_step_messages else self._tokens_before_step
        )
        return _UsageCheckpoint(
            self._header_estimate, preceding_tokens + token_count, assistant_event["data"].get("usage")
        )

    def _apply_surface_operation(self, event: Json, token_count: int) -> None:
        surface_node = FrozenObject(seq=event["seq"], tokens=token_count)
        if self._traits.meter_counts_attachment_tokens:
            if _has_attachment(token_estimates.get_event_message(event)):
                raise create_not_simulated_error("tokenMeter.measure on a session that holds an image or a file")
            surface_node["heuristicTokens"] = token_count
        if event["surfaceOp"] == "append":
            self._surface_nodes.append(surface_node)
        else:
            replaced_range = self._find_replaced_range(event)
            self._surface_tokens -= sum(
                replaced_node["tokens"] for replaced_node in self._surface_nodes[replaced_range]
            )
            self._surface_nodes = AppendOnlyLog(
                [
                    *self._surface_nodes[: replaced_range.start],
                    surface_node,
                    *self._surface_nodes[replaced_range.stop :],
                ]
            )
        self._surface_tokens += token_count

    def _find_replaced_range(self, event: Json) -> slice:
        index_by_seq = {surface_node["seq"]: node_index for node_index, surface_node in enumerate(self._surface_nodes)}
        start_seq, end_seq = (
            event["surfaceOp"].get(f"{boundary_name}Seq", event["surfaceOp"].get(boundary_name))
            for boundary_name in ("start", "end")
        )
        if (
            start_seq not in index_by_seq
            or end_seq not in index_by_seq
            or index_by_seq[start_seq] > index_by_seq[end_seq]
        ):
            raise JsError(
                f"token surface: replace at seq {event['seq']} has invalid current range {start_seq}-{end_seq}"
            )
        return slice(index_by_seq[start_seq], index_by_seq[end_seq] + 1)


def _has_attachment(message_or_block: Json) -> bool:
    return any(
        block["type"] in ("image", "file") or _has_attachment(block) for block in message_or_block.get("content", ())
    )


class TokenMeter(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("tokenMeter"))
        self._traits = runtime.traits
        self._meters_by_log: dict[SessionLog, _SessionTokenMeter] = {}

    def measure(self, session: object, request_header: Json | None = None) -> Json:
        if not isinstance(session, Session):
            raise create_not_simulated_error("tokenMeter.measure with an argument that is not a session")
        if session._log not in self._meters_by_log:
            self._meters_by_log[session._log] = _SessionTokenMeter(self._traits, session._log)
        return self._meters_by_log[session._log].measure_tokens(request_header)

    def estimate_message(self, message: Any) -> int:
        return token_estimates.estimate_message_tokens(message, self._traits)
