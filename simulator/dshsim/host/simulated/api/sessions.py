"""The session operations that the legacy and modern APIs share. A rejected request raises a `RemoteError`."""

import functools
import itertools
import zoneinfo
from collections import defaultdict
from collections.abc import Iterable, Iterator

from dshsim.cordis import JsError, Json, LossyObject, create_not_simulated_error
from dshsim.host import catalog
from dshsim.host.simulated.api.errors import create_bad_request_error, is_remote_error
from dshsim.host.simulated.api.model_selector import ModelSelector
from dshsim.host.simulated.api.projections import ProjectionStore, SessionProjectionService
from dshsim.host.simulated.api.session_creator import SessionCreator
from dshsim.host.simulated.api.session_resolver import SessionResolver
from dshsim.host.simulated.core.agent import AgentDriver
from dshsim.host.simulated.core.core_services import CoreServices
from dshsim.host.simulated.core.session import SessionLog, copy_as_lossless_json
from dshsim.host.simulated.js_messages import create_remote_error, format_js_error
from dshsim.host.simulated.services.storage_services import StorageServices
from dshsim.host.simulated.web.web_services import WebServices
from dshsim.host.turns import is_from_user

DEFAULT_PAGE_SIZE = 50
_SUMMARY_KEY_BY_HEADER_FIELD = {"parentSession": "parentSessionId", "origin": "origin", "cwd": "cwd"}
_DEFAULT_LIST_METADATA = {"blank": False, "lastPromptAt": None}
_PROMPT_SOURCE_KINDS = ("user", "retry")
_UTC_ALIASES = ("UTC", "Etc/UTC", "Etc/GMT")


class SessionApi:
    def __init__(
        self, core_services: CoreServices, storage_services: StorageServices, web_services: WebServices
    ) -> None:
        self.runtime = core_services.runtime
        self.sessions = core_services.sessions
        self.projections = ProjectionStore(core_services, storage_services)
        self.model_selector = ModelSelector(core_services.runtime, web_services.default_model_store)
        self.session_resolver = SessionResolver(core_services, self.model_selector)
        self.create_session = SessionCreator(core_services, self.session_resolver, web_services.workspace_store).create
        self.services: dict[str, object] = {
            "sessionProjections": SessionProjectionService(core_services.runtime, self.projections)
        }
        self._title_service = storage_services.title_service
        self._request_id_indexes = defaultdict[SessionLog, _RequestIdIndex](_RequestIdIndex)

    async def send_prompt(self, request: Json, request_id: str | None) -> Json:
        traits, content = self.runtime.traits, request["content"]
        is_retry = traits.empty_prompt_retries_turn and content == []
        has_content = any(part["type"] != "text" or part["text"].strip() for part in content)
        if traits.rejects_empty_prompt and not (has_content or is_retry):
            raise create_bad_request_error("prompt content must include non-whitespace text or an attachment")
        message_source = {"kind": "retry" if is_retry else "user", "rpcId": request_id}
        if (time_zone := request.get("clientTimeZone")) is not None:
            message_source["clientTimeZone"] = _normalize_time_zone(time_zone)
        driver = await self.session_resolver.resolve_driver(request.get("sessionId"))
        if traits.ignores_duplicate_request and self._request_id_indexes[driver.log].has_request(driver, request_id):
            return {"accepted": True}
        if traits.prompt_checks_model:
            self._require_available_provider(driver)
        if is_retry:
            return await self._retry_turn(driver, message_source, request.get("mode"))
        self._reject_attachments(driver, content)
        text_parts = [{"type": "text", "text": part["text"]} for part in content]
        try:
            text_parts, message_source = copy_as_lossless_json(
                [text_parts, LossyObject({}, ["rpcId"]) if request_id is None else message_source],
                'session event "agent/inbox/spliced"',
            )
            message = self.runtime.create_message("user", text_parts, message_source)
            driver.send(message, "next-step" if request.get("mode") == "steer" else "next-turn", wake=True)
        except JsError as error:
            raise self._build_busy_error("prompt rejected", error) from None
        return {"accepted": True}

    async def _retry_turn(self, driver: AgentDriver, message_source: Json, prompt_mode: object) -> Json:
        def send_retry(signal: object) -> None:
            inbox_queues = driver.inbox.queues
            has_input = inbox_queues["next-turn"] or any(map(is_from_user, inbox_queues["next-step"]))
            turn_end_seq = self.projections.get_state(driver.log, "conversationContinuation")["turnEndSeq"]
            if prompt_mode != "queue" or turn_end_seq is None or has_input:
                reason = "NO_CONTINUABLE_FAILURE_OR_PENDING_INPUT"
                raise create_remote_error("session/agent-busy", "generation continuation is unavailable", reason=reason)
            driver.send(self.runtime.create_message("user", [], message_source), "next-turn", wake=True)

        try:
            await driver.run_maintenance(send_retry)
        except JsError as error:
            if is_remote_error(error):
                raise
            raise self._build_busy_error("generation continuation was not accepted", error) from None
        return {"accepted": True}

    def _build_busy_error(self, message: str, cause: JsError) -> JsError:
        reason = format_js_error(cause)
        message_suffix = f": {reason}" if self.runtime.traits.prompt_rejection_has_reason else ""
        return create_remote_error("session/agent-busy", message + message_suffix, reason=reason)

    def cancel_turn(self, request: Json) -> Json:
        self.session_resolver.require_live_driver(request.get("sessionId")).cancel({"kind": "user"}, keep_inbox=True)
        return {"accepted": True}

    async def select_model(self, request: Json) -> Json:
        return {
            "selected": self.model_selector.select_model(
                await self.session_resolver.resolve_driver(request.get("sessionId")), request
            )
        }

    async def rename_session(self, request: Json) -> Json:
        log = (await self.session_resolver.resolve_driver(request.get("sessionId"))).log
        try:
            title_record = self._title_service._rename_session(log, request["title"])
        except JsError as error:
            raise create_remote_error("session/title-invalid", str(error), sessionId=log.id) from None
        return {"title": title_record["title"], "seq": title_record["eventSeq"]}

    def list_summaries(self) -> list[Json]:
        logs = self.sessions.logs.list_logs()
        summaries = [
            self.build_summary(log, is_live=log.agent is not None) for log in logs if log.agent or "cwd" in log.header
        ]
        return sorted(summaries, key=lambda summary: -summary["updatedAt"])

    def build_summary(self, log: SessionLog, *, is_live: bool) -> Json:
        """Return the session list entry for `log`.

        A session that has never been live has no projections, because DSH has no cache entry and does not read the log.
        """
        driver = self.sessions.drivers.get(log.id)
        projection_snapshot = (
            self.projections.build_snapshot(log, self.projections.summary_keys) if log.writer else None
        )
        list_metadata = (
            projection_snapshot["values"]["sessionListMetadata"] if projection_snapshot else _DEFAULT_LIST_METADATA
        )
        summary = {
            "sessionId": log.id,
            "updatedAt": max(log.header["createdAt"], list_metadata["lastPromptAt"] or 0),
            "running": driver is not None and driver.phase == "running",
            "blank": list_metadata["blank"],
            **{
                summary_key: log.header[header_field]
                for header_field, summary_key in _SUMMARY_KEY_BY_HEADER_FIELD.items()
                if header_field in log.header
            },
            **({"projections": projection_snapshot} if projection_snapshot else {}),
        }
        if self.runtime.traits.reports_agent_availability:
            is_available = driver is not None and driver.is_registered
            summary |= {"agentAvailable": is_available, **self.sessions.logs.build_format_status_fields(log)}
            if projection_snapshot:
                projection_snapshot["kind"] = "sequenced" if is_live else "cached"
        return summary

    def _require_available_provider(self, driver: AgentDriver) -> None:
        self.model_selector.attach_driver(driver)
        selection = self.model_selector.get_current_selection(driver)
        if not self.model_selector.is_provider_available(selection):
            provider, model = selection["provider"], selection["model"]
            message = f'no adapter serves provider "{provider}"; select a model for this session'
            raise create_remote_error("session/model-unavailable", message, provider=provider, model=model)

    def _reject_attachments(self, driver: AgentDriver, content: list[Json]) -> None:
        attachment_types = sorted({part["type"] for part in content} - {"text"})
        if "image" in attachment_types and not catalog.is_image_input_supported(
            self.runtime.shape, route := self.model_selector.get_current_selection(driver)
        ):
            message = f'Model "{route["model"]}" does not support image input.'
            raise create_remote_error("session/attachment-invalid", message, reason="MODEL_DOES_NOT_SUPPORT_IMAGES")
        if attachment_types:
            raise create_not_simulated_error(f'a prompt with a part of the type "{attachment_types[0]}"')


class _RequestIdIndex:
    """The request IDs of the prompts in one log. Each lookup indexes only the new events."""

    def __init__(self) -> None:
        self._read_event_count = 0
        self._request_ids: set[object] = set()

    def has_request(self, driver: AgentDriver, request_id: str | None) -> bool:
        new_events, self._read_event_count = driver.log.events[self._read_event_count :], len(driver.log.events)
        self._request_ids.update(
            _iter_request_ids(event["data"] for event in new_events if event["type"] == "user/message")
        )
        queued_ids = _iter_request_ids(itertools.chain(*driver.inbox.queues.values()))
        return isinstance(request_id, str | int) and (request_id in self._request_ids or request_id in queued_ids)


def _iter_request_ids(messages: Iterable[Json]) -> Iterator[object]:
    request_ids = (
        message["source"].get("rpcId") for message in messages if message["source"].get("kind") in _PROMPT_SOURCE_KINDS
    )
    return (request_id for request_id in request_ids if isinstance(request_id, str | int))


def _normalize_time_zone(time_zone_name: str) -> str:
    if time_zone_name in _UTC_ALIASES:
        return "UTC"
    if "/" in time_zone_name and (canonical_name := _find_canonical_time_zone(time_zone_name)):
        return canonical_name
    message = "clientTimeZone must be UTC or a valid IANA Area/Location name"
    raise create_remote_error("session/invalid-time-zone", message, value=time_zone_name)


@functools.cache
def _find_canonical_time_zone(time_zone_name: str) -> str | None:
    return next(
        (
            candidate_name
            for candidate_name in zoneinfo.available_timezones()
            if candidate_name.lower() == time_zone_name.lower()
        ),
        None,
    )
