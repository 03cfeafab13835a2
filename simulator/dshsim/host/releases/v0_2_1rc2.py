"""The record of DSH 0.2.1rc2."""

from dataclasses import replace

from dshsim.host.releases.record import CatalogModel, PackageChange, Release
from dshsim.host.releases.v0_1_5rc1 import RELEASE as PREVIOUS

RELEASE = Release(
    version="0.2.1rc2",
    is_installable=True,
    shape_name="format-v4",
    summary="gateway calls need a peer, and writes to the log are checked",
    cordis=PREVIOUS.cordis,
    models=(
        CatalogModel(
            "deepseek-flash",
            "DeepSeek-V4.1-Flash",
            modalities=("text", "image"),
            update_modes={"systemPromptUpdate": "in-history", "toolUpdate": "addition-only"},
        ),
        CatalogModel("deepseek-v4-pro", "DeepSeek-V4-Pro", "The strong and costly one."),
    ),
    signed_out_providers={"deepseek-account": "DeepSeek Account"},
    traits=replace(
        PREVIOUS.traits,
        added_projections=(*PREVIOUS.traits.added_projections, "userQuestions", "workingDirectory"),
        agent_creation_operations=1,
        approval_has_display_reason=True,
        archiving_stops_session=True,
        awaits_agent_created_listeners=True,
        awaits_saved_default=False,
        built_in_namespaces=(
            "agent-default-model agent-loop agent-preset-registry bash-sandbox llm-deepseek "
            "llm-deepseek-account llm-pi-ai locale permission session-log-deepseek subagent "
            "subagent-model-selection-settings ui-chat ui-conversation ui-settings ui-settings-account "
            "ui-settings-general ui-theme web web-deepseek-api web-search-deepseek"
        ),
        built_in_routes=(*PREVIOUS.traits.built_in_routes, "/connect"),
        cached_snapshot_parameters=("keys",),
        checks_cancel_cause=True,
        commands_have_ids=True,
        environment_shadows_credentials=False,
        gateway_needs_peer=True,
        has_time_context=True,
        has_working_directory=True,
        imports_settings_file=True,
        jobs_have_handles=True,
        log_format=4,
        login_url_keeps_path=True,
        logs_tool_changes=True,
        old_logs_depend_on_all_logs=True,
        pins_sessions=True,
        presets_are_files=False,
        projection_registration="an effect's disposer",
        projects_inbox_only_with_agent=False,
        projects_permission_options=False,
        prompt_checks_model=False,
        prompt_throws_synchronously=False,
        readable_event_types=PREVIOUS.traits.readable_event_types
        | {
            "developer/message",
            "image/offload",
            "job/registered",
            "job/settled",
            "working-directory/change",
            "workspace/changes",
        },
        refreshes_context=True,
        rejects_plugin_source=True,
        reports_agent_availability=True,
        reports_format_status=True,
        requires_complete_selection=True,
        results_have_tool_role=True,
        resumption_starts_series=True,
        reuses_only_blank_session=True,
        selects_only_listed_model=True,
        settings_are_plugin_config=True,
        step_preparation_operations=1,
        uploads_log=True,
        uses_messages_api=True,
    ),
    package_changes=(
        PackageChange(
            "0.1.6-alpha.1",
            added="""
                dsh-api-terminal-controller dsh-browser-use dsh-client-ui-settings-unarchive-sessions
                dsh-client-ui-sidebar-terminal dsh-compaction-image-offload dsh-computer-use
                dsh-experimental-auto-review dsh-experimental-browser-use-chrome-devtools-mcp
                dsh-experimental-browser-use-playwright-mcp dsh-experimental-browser-use-runtime
                dsh-experimental-browser-use-stagehand-native dsh-experimental-computer-use-cua-driver-mcp
                dsh-experimental-computer-use-cua-driver-native dsh-experimental-ptc-runtime-python dsh-fs-ssh
                dsh-mcp-resources dsh-ptc-runtime dsh-ptc-runtime-node dsh-remote-mock dsh-sandbox-ssh dsh-ssh
                dsh-subprocess-ssh dsh-workflow-ptc
            """,
            removed="""
                dsh-code-runtime dsh-code-runtime-worker-thread dsh-e2b dsh-experimental-code-runtime-python dsh-fs-e2b
                dsh-subprocess-e2b dsh-workflow-worker-thread
            """,
        ),
        PackageChange(
            "0.1.6-alpha.2",
            added="""
                dsh-client-ui-plugin-manager dsh-client-ui-sidebar-browser dsh-hmr dsh-lazy-require dsh-office-to-pdf
                dsh-plugin-manager dsh-skill-office dsh-workspace-changes
            """,
        ),
        PackageChange(
            "0.1.7-alpha.1",
            added="""
                dsh-agent-preset dsh-agent-preset-registry dsh-api-account-controller dsh-api-job-controller
                dsh-client-ui-settings-account dsh-client-ui-settings-agent-loop dsh-client-ui-settings-shell
                dsh-client-ui-settings-subagent dsh-client-ui-settings-web-search dsh-config-editor dsh-deepseek-account
                dsh-deepseek-account-platform dsh-experimental-api-speech-to-text dsh-experimental-client-ui-voice-input
                dsh-experimental-speech-to-text dsh-experimental-speech-to-text-sensevoice
                dsh-experimental-voice-input-bundle dsh-host-product-telemetry-otel dsh-session-format-v3-to-v4
                dsh-tool-workspace-dependencies
            """,
            removed="""
                dsh-agent-presets dsh-client-ui-settings-unarchive-sessions dsh-experimental-agent-team-web-profile
                dsh-settings-file
            """,
        ),
        PackageChange(
            "0.1.7-rc.2",
            added="""
                dsh-client-shortcuts dsh-client-ui-shortcuts dsh-llm-deepseek-account dsh-llm-deepseek-api-key
                dsh-util-code-language
            """,
        ),
        PackageChange(
            "0.2.0-rc.1",
            added="""
                dsh-client-product-analytics dsh-client-ui-settings-session-log dsh-experimental-schedule-bundle
                dsh-otel
            """,
        ),
        PackageChange(
            "0.2.1-alpha.1",
            added="""
                dsh-experimental-claude-code-mods dsh-experimental-client-ui-claude-code-mods
                dsh-experimental-inspector-profile dsh-experimental-session-inspector dsh-tool-schedule
            """,
            removed="dsh-experimental-schedule-bundle dsh-invariants",
        ),
        PackageChange(
            "0.2.1-alpha.2",
            added="""
                dsh-experimental-badge-skill-bundle dsh-experimental-client-ui-cot-translation
                dsh-experimental-cot-translation-bundle dsh-experimental-ralph-bundle dsh-experimental-session-search
                dsh-experimental-session-titles-bundle dsh-experimental-terminal-bundle dsh-experimental-tool-worktree
                dsh-experimental-translator dsh-experimental-worktree dsh-ssh-helper-runtime dsh-tool-working-directory
                dsh-working-directory
            """,
            removed="dsh-subagent-in-process-driver",
        ),
        PackageChange(
            "0.2.1-alpha.3",
            added="""
                dsh-api-remote-access dsh-client-ui-secret-mask dsh-cua dsh-experimental-cua-macos
                dsh-harness-dev-context
            """,
        ),
        PackageChange(
            "0.2.1-alpha.4",
            added="""
                dsh-client-ui-plugin-market dsh-experimental-plugin-market-bundle dsh-plugin-market
                dsh-plugin-market-generator dsh-plugin-market-index
            """,
        ),
        PackageChange("0.2.1-rc.2", added="dsh-client-ui-deepseek-model-label-1017 dsh-web-deepseek-api"),
    ),
)
