"""Traits of settings, the inbox, the projection cache and session observations."""

from dataclasses import dataclass

from dshsim.host.traits.definition import define_trait

_INITIAL_NAMESPACES = (
    "agent-default-model agent-loop agent-presets llm-deepseek llm-pi-ai locale permission shell ui-conversation"
    " ui-onboarding ui-theme web-search-deepseek"
)
_CACHED_SNAPSHOT_MEMBER = "sessionProjectionCache.cachedSnapshot"


@dataclass(frozen=True)
class MemberTraits:
    built_in_namespaces: str = define_trait(
        "the namespaces of settings that the host has registered", _INITIAL_NAMESPACES
    )
    locale_accepts_any_language: bool = define_trait("the locale can be any language tag, not only zh or en", False)
    inbox_is_projected: bool = define_trait(
        "agent.inbox is updated before agent/inbox/spliced is emitted", False, "agent.inbox"
    )
    caches_new_session: bool = define_trait(
        "a new session is added to the projection cache immediately", False, _CACHED_SNAPSHOT_MEMBER
    )
    cached_snapshot_parameters: tuple[str, ...] = define_trait(
        "the parameters of cachedSnapshot after the header", (), _CACHED_SNAPSHOT_MEMBER
    )
    step_preparation_operations: int = define_trait(
        "the number of file operations between a step's claim and agent/pre-step", 0
    )
    agent_creation_operations: int = define_trait("the number of file operations in creating an agent", 20)
    agent_disposal_operations: int = define_trait("the number of file operations in disposing of an agent", 0)
    observation_has_data: bool = define_trait(
        "a session observation has data and persistedEventCount", False, "sessionQuery.observeSession"
    )
