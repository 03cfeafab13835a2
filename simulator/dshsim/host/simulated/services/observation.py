"""`sessionQuery.observeSession`: an immutable view of one live or stored session."""

from dshsim.cordis import AppendOnlyLog, HostObject, JsError, Json
from dshsim.cordis.values import DisposableObject
from dshsim.host.simulated.core.archive import SessionArchive
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.core.session_collection import SessionCollection
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services.filters import create_query_error
from dshsim.host.simulated.services.latency_model import StoreLatencyModel
from dshsim.host.store import LOG_READ_TRACE_TEXT


def observe_session(
    runtime: HostRuntime,
    archive: SessionArchive,
    session_collection: SessionCollection,
    latency_model: StoreLatencyModel,
    session_id: str,
    options: Json,
) -> DisposableObject:
    """Return a disposable observation of `session_id`, from its live log if there is one, otherwise from disk."""
    if getattr(options.get("signal"), "aborted", False):
        raise create_query_error("session observation was aborted", "ABORTED")
    if log := session_collection.find_live_log(session_id):
        observation_fields: Json = {"source": "live"}
    else:
        log, observation_fields = _read_stored_session(runtime, archive, session_collection, latency_model, session_id)
    observation_fields |= {"header": log.header, "events": AppendOnlyLog(log.events), "cursor": len(log.events) - 1}
    observation_fields |= archive.build_inheritance_fields()
    if options.get("projectionMode") != "none":
        observation_fields["projections"] = runtime.services["sessionProjections"]._projection_store.build_snapshot(log)
    if runtime.traits.observation_has_data:
        observation_fields["data"] = HostObject(*runtime.get_host_object_args("observation.data"))
    return _create_lease(session_id, observation_fields)


def _read_stored_session(
    runtime: HostRuntime,
    archive: SessionArchive,
    session_collection: SessionCollection,
    latency_model: StoreLatencyModel,
    session_id: str,
) -> tuple[SessionLog, Json]:
    """Return the stored log of `session_id`, with any open turn closed, and the observation's store-specific fields."""
    stored_session = archive.get(session_id)
    latency_model.record_stat(stored_session)
    if not stored_session:
        raise create_query_error(f'session "{session_id}" not found', "SESSION_NOT_FOUND")
    runtime.kernel.trace.record("host", LOG_READ_TRACE_TEXT, is_routine=True)
    latency_model.record_read(stored_session)
    try:
        log = SessionLog(runtime, *session_collection.read(session_id))
    except JsError as error:
        if error.name == "SessionPersistenceCorruptionError":
            raise create_query_error(f'stored session "{session_id}" is corrupt: {error}', "CORRUPT_SESSION") from None
        raise create_query_error(f'failed to observe session "{session_id}": {error}', "PERSISTENCE_FAILED") from None
    observation_fields: Json = {"source": "prepared", "revision": archive.compute_revision(stored_session)}
    if runtime.traits.observation_has_data:
        observation_fields["persistedEventCount"] = len(archive.read(stored_session).events)
    return log, observation_fields


def _create_lease(session_id: str, observation_fields: Json) -> DisposableObject:
    def retain_lease() -> DisposableObject:
        if lease.is_disposed:
            raise JsError(f'session observation "{session_id}" is disposed')
        return _create_lease(session_id, observation_fields)

    lease = DisposableObject(observation_fields, retain=retain_lease)
    return lease
