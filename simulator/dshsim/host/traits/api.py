"""Traits of the API through which clients control sessions."""

from dataclasses import dataclass
from typing import Literal

from dshsim.host.traits.definition import define_trait

_PROMPT_MEMBERS = "session/prompt sessionController.prompt"
_CREATE_MEMBERS = "session/create sessionController.create"
_SELECT_MODEL_MEMBERS = "session/selectModel sessionController.selectModel"
_FOLLOW_MEMBERS = "session/follow sessionController.follow"
_HISTORY_MEMBERS = f"session/page sessionController.page {_FOLLOW_MEMBERS}"
_PROJECTION_MEMBERS = "session/list session/follow session/projections sessionProjections.snapshot"


@dataclass(frozen=True)
class ApiTraits:
    has_legacy_api: bool = define_trait("the API of apiProxy is served over HTTP, with no cookie", True)
    gateway_needs_peer: bool = define_trait(
        "a call of the gateway needs a peer", False, "typertGateway.invoke typertGateway.stream"
    )
    projections_have_wire: bool = define_trait(
        "a projection is exposed through wire: {view, viewSchema}, not through view and schema",
        False,
        "sessionProjections.register",
    )
    projection_registration: Literal["a function", "an effect's disposer", "a callable promise"] = define_trait(
        "the result of sessionProjections.register", "a function", "sessionProjections.register"
    )
    projection_state_versions: tuple[tuple[str, int], ...] = define_trait(
        "the state versions in the meta of a projection snapshot", ()
    )
    projections_omitted_from_summary: tuple[str, ...] = define_trait("the projections that a listed session lacks", ())
    gateway_checks_values: bool = define_trait("the gateway validates argument values", True)
    rejects_empty_prompt: bool = define_trait("a prompt with no visible text is refused", False, _PROMPT_MEMBERS)
    empty_prompt_retries_turn: bool = define_trait(
        "a prompt with no content retries the last turn, if that failed with a transient error", False, _PROMPT_MEMBERS
    )
    prompt_rejection_has_reason: bool = define_trait(
        "the error message of a rejected prompt includes the reason", False
    )
    session_cwd_is_canonical: bool = define_trait(
        "the cwd of a new session is made absolute, with symbolic links resolved", False, _CREATE_MEMBERS
    )
    ignores_duplicate_request: bool = define_trait(
        "a prompt whose requestId the session has seen is accepted and dropped", False, _PROMPT_MEMBERS
    )
    prompt_checks_model: bool = define_trait(
        "a prompt puts a plugin's own agent under the API's choice of model, whose provider must be served",
        True,
        _PROMPT_MEMBERS,
    )
    prompt_throws_synchronously: bool = define_trait(
        "sessionController.prompt throws, rather than rejects, if its signal is missing or aborted",
        True,
        "sessionController.prompt",
    )
    reuses_only_blank_session: bool = define_trait(
        "creating a session under the id of one that has had a turn gives a new session with another id",
        False,
        _CREATE_MEMBERS,
    )
    logs_model_selection: bool = define_trait("a model selection is logged as model/selection", False)
    agent_owns_model_selection: bool = define_trait(
        "the model recorded in an agent's log takes precedence over the model in its options,"
        " and a selection gets no default reasoning effort",
        False,
        f"{_SELECT_MODEL_MEMBERS} agents.resume",
    )
    selects_only_listed_model: bool = define_trait(
        "only a model in the catalog can be selected", False, _SELECT_MODEL_MEMBERS
    )
    awaits_saved_default: bool = define_trait(
        "the selected model is saved as the default before selectModel resolves", True, _SELECT_MODEL_MEMBERS
    )
    logs_model_switch_notice: bool = define_trait(
        "the host logs a user/message that reports a model change", False, _SELECT_MODEL_MEMBERS
    )
    packs_chunks: bool = define_trait(
        'a page of history packs streamed text into records of the type "chunks"', False, _HISTORY_MEMBERS
    )
    history_page_has_cursor: bool = define_trait(
        "a page of history has a cursor, and its throughSeq is optional", False, "session/page sessionController.page"
    )
    follow_needs_activate: bool = define_trait(
        "following a stored session resumes its agent only with activate: true", False, _FOLLOW_MEMBERS
    )
    followed_header_has_seeded_flag: bool = define_trait("the header of a followed session has isSeeded", False)
    reports_agent_availability: bool = define_trait(
        "a listed session has agentAvailable, and api-session/added is repeated when that changes",
        False,
        "api-session/added",
    )
    projects_permission_options: bool = define_trait(
        "the projection of permissions lists their options", True, _PROJECTION_MEMBERS
    )
    projects_inbox_only_with_agent: bool = define_trait(
        "the projection inbox exists only while some agent is live", False, _PROJECTION_MEMBERS
    )
    added_projections: tuple[str, ...] = define_trait("the projections that the oldest release lacks", ())
