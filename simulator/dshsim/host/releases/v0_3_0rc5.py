"""The record of DSH 0.3.0-rc.5."""

from dataclasses import replace

from dshsim.host.releases.record import CordisSetup, PackageChange, Release
from dshsim.host.releases.v0_2_2rc5 import RELEASE as PREVIOUS

RELEASE = Release(
    version="0.3.0-rc.5",
    is_installable=False,
    shape_name="dsh-0.3.0",
    summary="ctx.root throws, and a plugin's routes need authentication",
    cordis=CordisSetup(variant="cordis-4.2"),
    models=PREVIOUS.models,
    signed_out_providers=PREVIOUS.signed_out_providers,
    traits=replace(
        PREVIOUS.traits,
        added_projections=(
            *PREVIOUS.traits.added_projections,
            "agentPresetSelectable",
            "actionCards",
            "workingDirectoryHost",
        ),
        built_in_namespaces=PREVIOUS.traits.built_in_namespaces
        + (
            " action-cards connection shortcuts system-prompt ui-account-notifications ui-context-menu "
            "ui-settings-models ui-sidebar-documentpreview ui-workspace"
        ),
        cordis_version="4.2",
        execution_has_definition=True,
        has_chat_preset=True,
        has_login_page=True,
        has_session_data=True,
        has_workspace_root=True,
        log_reader_error_message="view.snapshotEvents is not a function",
        logs_mounted_preset=True,
        logs_section_updates=True,
        missing_session_id_result="a TypeError",
        observation_has_data=True,
        projection_state_versions=tuple(
            (
                {
                    "actionCards": 4,
                    "agentPreset": 1,
                    "agentPresetSelectable": 1,
                    "agentTeam": 7,
                    "approvalState": 1,
                    "contextBreakdown": 7,
                    "contextPressure": 6,
                    "conversationContinuation": 4,
                    "goal": 6,
                    "harnessDevLegacyPrompt": 2,
                    "imageLimits": 1,
                    "inbox": 3,
                    "llmRetry": 1,
                    "messageFeedback": 1,
                    "modelSelection": 3,
                    "permissions": 2,
                    "sandboxMode": 1,
                    "sessionListMetadata": 1,
                    "sessionStats": 1,
                    "subagent": 2,
                    "subagentCatalog": 6,
                    "subagentTiming": 3,
                    "systemSections": 4,
                    "timeContext": 3,
                    "title": 1,
                    "titleInput": 3,
                    "titleSnapshot": 1,
                    "tokenMeasurement": 2,
                    "tokenUsage": 2,
                    "turnBoundary": 2,
                    "turnOutline": 2,
                    "userQuestions": 2,
                    "workingDirectory": 3,
                    "workingDirectoryHost": 1,
                }
            ).items()
        ),
        projections_omitted_from_summary=(*PREVIOUS.traits.projections_omitted_from_summary, "workingDirectoryHost"),
        prompt_rejection_has_reason=True,
        provider_name="DeepSeek API",
        readable_event_types=PREVIOUS.traits.readable_event_types | {"action-cards/decision", "workspace-root/change"},
        requeues_claimed_messages=True,
        retries_invalid_arguments=True,
        routes_need_authentication=True,
        rpc_cannot_register=False,
        rpc_needs_result=True,
        session_cwd_is_canonical=True,
        step_preparation_operations=2,
        uploads_shell_info=True,
        wraps_answerer_errors=True,
    ),
    package_changes=(
        PackageChange(
            "0.2.3-alpha.1",
            added="""
                dsh-cli-account dsh-client-config dsh-client-remote-connection dsh-client-script-realm
                dsh-client-script-realm-iframe dsh-client-ui-connector-account dsh-client-ui-session-panel
                dsh-client-ui-session-status dsh-cua-macos dsh-cua-mcp dsh-cua-windows dsh-deepseek-auth
                dsh-desktop-publisher dsh-dingtalk dsh-feishu dsh-forge-gitlab dsh-host-authentication-desktop
                dsh-host-authentication-token dsh-linear dsh-mcp-account dsh-notion dsh-tencent-docs dsh-tencent-meeting
                dsh-timeline dsh-tool-session-control dsh-tool-session-list dsh-upstream-skills dsh-util-text-search
                dsh-wecom
            """,
            removed="""
                dsh-client-ui-settings-plugin-inventory dsh-client-ui-settings-plugins dsh-experimental-cua-macos
                dsh-experimental-ptc-runtime-python dsh-personalized-recommendations dsh-tool-working-directory
            """,
        ),
        PackageChange(
            "0.2.3-alpha.3",
            added="""
                cordis-element cordis-fetch-file cordis-plugin-http cordis-plugin-im-adapter-lark
                cordis-plugin-im-adapter-qq cordis-plugin-im-core cordis-plugin-im-markdown dsh-client-ui-connectors
                dsh-client-ui-office-frame-forwarding dsh-client-ui-read-aloud dsh-client-ui-responsive
                dsh-client-ui-sidechat dsh-environment dsh-environment-local dsh-environment-ssh
                dsh-environment-ssh-config dsh-frame-forwarding dsh-im dsh-im-bundle dsh-im-session-commands
                dsh-llm-mock dsh-office-frame-forwarding-bundle dsh-read-aloud dsh-read-aloud-bundle
                dsh-sandbox-policy-git dsh-shared-texture dsh-speech-to-text-deepseek dsh-text-to-speech
                dsh-text-to-speech-deepseek dsh-tool-document dsh-tool-registry-native dsh-tool-registry-ptc
                satori-element
            """,
            removed="dsh-tool-executor-native dsh-tool-executor-ptc dsh-tool-office",
        ),
        PackageChange(
            "0.2.3-alpha.4",
            added="""
                cordis-plugin-im-adapter-telegram dsh-client-ui-environment dsh-client-ui-im-connector
                dsh-client-ui-react dsh-fs-env dsh-im-connector dsh-im-connector-lark dsh-im-connector-qq
                dsh-im-telegram-store dsh-remote-config dsh-session-auto-resume dsh-session-data
                dsh-session-data-persisted dsh-session-store dsh-tool-environment dsh-util-bwrap
                dsh-util-file-operations
            """,
        ),
        PackageChange(
            "0.3.0-alpha.1",
            added="""
                dsh-app-cast dsh-client-ui-device-info dsh-client-ui-exec-host dsh-client-ui-rewind
                dsh-client-ui-slot-inspector dsh-cua-animations dsh-device-hub dsh-exec-host dsh-exec-host-local
                dsh-exec-host-ssh dsh-exec-host-ssh-config dsh-fs-exec-host dsh-host-environment dsh-latest-reminder
                dsh-sdk-preset dsh-tool-exec-host dsh-working-directory-context
            """,
            removed="""
                dsh-client-ui-environment dsh-environment dsh-environment-local dsh-environment-ssh
                dsh-environment-ssh-config dsh-fs-env dsh-tool-environment
            """,
        ),
        PackageChange("0.3.0-rc.1", removed="dsh-client-ui-rewind"),
        PackageChange("0.3.0-rc.2", removed="dsh-cua-bundle"),
    ),
)
