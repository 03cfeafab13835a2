"""Traits of sessions and the agent loop."""

from dataclasses import dataclass
from typing import Literal

from dshsim.host.traits.definition import define_trait

_MESSAGE_SEND_MEMBERS = "agent.followup agent.steer agent.inject agent/pre-step session.append"
_TOOL_EVENTS = "tools/pre-execute tools/execute tools/post-execute tools/result"


@dataclass(frozen=True)
class LoopTraits:
    log_format: int = define_trait("the format of session logs", 0)
    header_has_seeded_flag: bool = define_trait("a session's header has isSeeded", False)
    events_are_stale: bool = define_trait("session.events stops at the session's creation", False, "session.events")
    logs_chunks: bool = define_trait(
        "streamed text is logged as assistant/chunk, not sent on agent/assistant-stream", True, "session/event"
    )
    logs_system_prompt: bool = define_trait(
        "the system prompt is a system/message, not a part of the request's header", False, "session.requestHeader"
    )
    results_have_tool_role: bool = define_trait(
        'the message of a tool/result has the role "tool"', False, "session/event"
    )
    freezes_tools_per_step: bool = define_trait(
        "a step can call only the tools that were registered when it began", False, "tools.register"
    )
    uploads_shell_info: bool = define_trait("an upload of the log starts programs that probe the shell", False)
    execution_has_definition: bool = define_trait(
        "a tool execution has toolStep and definition, not toolSet", False, _TOOL_EVENTS
    )
    freezes_model_per_step: bool = define_trait(
        "a step's model is fixed before agent/pre-step, and a listener of agent/request cannot change it",
        False,
        "agent/request",
    )
    setup_follows_session_created: bool = define_trait(
        "setup() runs after session/created, and the initial permissions are logged during agent/created",
        False,
        "agents.create agents.resume session/created",
    )
    appends_only_when_live: bool = define_trait(
        "session.append throws during session/created and after session/disposed", False, "session.append"
    )
    appends_batches: bool = define_trait("session.append also takes an array of events", False, "session.append")
    assembly_has_tools: bool = define_trait("system-prompt/assemble carries the tools", True, "system-prompt/assemble")
    logs_section_updates: bool = define_trait(
        "a later system/message holds only the sections that changed", False, "systemPrompt.section"
    )
    requeues_claimed_messages: bool = define_trait(
        "messages return to the inbox if their turn fails or is cancelled before their step starts",
        False,
        "agent/pre-step agent/inbox/inserted",
    )
    logs_mounted_preset: bool = define_trait(
        "a mounted preset is logged before the first turn", False, "agentPresets.mount"
    )
    has_workspace_root: bool = define_trait(
        "workspace-root/change replaces working-directory/change, and there is no tool working_directory", False
    )
    has_request_finish: bool = define_trait(
        "agent/request-finish follows every model request, and agent/request-error is never sent",
        False,
        "agent/request-error agent/request-finish",
    )
    has_auxiliary_model: bool = define_trait("titles come from deepseek-flash, if that model is listed", False)
    provider_name: str = define_trait("the name of the default provider", "DeepSeek", "llm.listProviders")
    missing_session_id_result: Literal["a mismatch", "a counter", "a TypeError", "a UUID"] = define_trait(
        "the result of a missing sessionId in agents.create", "a mismatch"
    )
    has_session_data: bool = define_trait("a new session is first created in the store, by sessionData", False)
    retries_invalid_arguments: bool = define_trait("INVALID_TOOL_ARGUMENTS is a retryable code", False)
    wraps_answerer_errors: bool = define_trait(
        "an error thrown by a question listener becomes PROVIDER_ERROR", False, "user-questions/request"
    )
    denials_have_codes: bool = define_trait(
        "a tool call that is not approved has an APPROVAL_* code", False, "tools/pre-execute"
    )
    policy_notice_has_descriptions: bool = define_trait(
        "the notice of a new approval policy describes the policies", False
    )
    has_chat_preset: bool = define_trait('there is a preset "chat"', False, "agentPresets.list")
    logs_tool_changes: bool = define_trait("a change of tools is logged as a developer/message", False)
    rejects_plugin_source: bool = define_trait(
        'a message whose source.kind is "plugin" fails its turn', False, _MESSAGE_SEND_MEMBERS
    )
    checks_cancel_cause: bool = define_trait("cancel() needs a cause of a known kind", False, "agent.cancel")
    has_time_context: bool = define_trait("the time is added to a step's messages", False, "agent/pre-step")
    has_working_directory: bool = define_trait(
        "the working directory is a prompt context, and there is no prompt variable cwd",
        False,
        "systemPrompt.section systemPrompt.context",
    )
    stored_session_has_single_writer: bool = define_trait(
        "a stored session has one writer, and its id cannot be used again", False
    )
    missing_session_error_has_name: bool = define_trait("the error for a session that is not stored has a name", False)
    refreshes_context: bool = define_trait("prompt contexts are read again before each request", False)
    awaits_agent_created_listeners: bool = define_trait(
        "listeners of agent/created are awaited", False, "agent/created"
    )
    agent_is_on_context: bool = define_trait(
        "setup() receives its agent as ctx.agent, not as a second argument", True, "agents.create agents.resume"
    )
    approval_has_display_reason: bool = define_trait("an approval has a displayReason", False)
    has_model_titles: bool = define_trait("the model generates a session's title", True)
    title_needs_new_header: bool = define_trait("a title is requested only in a step that logs a header", True)
    resumption_starts_series: bool = define_trait("a resumed agent's first header can start a series", False)
    usage_has_total: bool = define_trait("token usage has totalTokens", False)
    meter_counts_attachment_tokens: bool = define_trait(
        "tokenMeter counts attachment tokens per model, and its nodes have heuristicTokens", False
    )
    meter_usage_includes_step_messages: bool = define_trait(
        "tokenMeter treats a step's messages as included in the step's usage, and does not add them", False
    )
    declared_models: tuple[tuple[str, int], ...] = define_trait(
        "the models that the user has declared, with their context windows", ()
    )
    imports_settings_file: bool = define_trait("settings.yaml is read once, and renamed", False)
    uses_messages_api: bool = define_trait("model requests use the Anthropic Messages API", False)
    uploads_log: bool = define_trait("the log is sent along with each request to the model", False)
