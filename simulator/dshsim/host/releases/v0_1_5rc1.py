"""The record of DSH 0.1.5rc1."""

from dataclasses import replace

from dshsim.host.releases.record import CatalogModel, PackageChange, Release
from dshsim.host.releases.v0_1_2rc1 import RELEASE as PREVIOUS

RELEASE = Release(
    version="0.1.5rc1",
    is_installable=True,
    shape_name="format-v3",
    summary="streamed text has left the log, and stored logs are opened",
    cordis=PREVIOUS.cordis,
    models=(
        CatalogModel(
            "deepseek-flash",
            "DeepSeek-V41-Flash",
            modalities=("text", "image"),
            update_modes={"systemPromptUpdate": "in-history"},
        ),
        *PREVIOUS.models,
    ),
    signed_out_providers=PREVIOUS.signed_out_providers,
    traits=replace(
        PREVIOUS.traits,
        added_projections=(*PREVIOUS.traits.added_projections, "inbox", "subagentCatalog"),
        agent_disposal_operations=1,
        agent_is_on_context=False,
        built_in_routes=(
            *PREVIOUS.traits.built_in_routes,
            "/open-in-app/apps",
            "/open-in-app/open",
            "/open-in-app/icon/",
        ),
        command_attachments_flag="attachments",
        file_routes=(*PREVIOUS.traits.file_routes, "session/uploadFileBinary", "file", "present.host", "present.open"),
        followed_header_has_seeded_flag=True,
        ignores_duplicate_request=True,
        inbox_is_projected=True,
        log_format=3,
        logs_chunks=False,
        logs_model_switch_notice=True,
        logs_system_prompt=True,
        meter_usage_includes_step_messages=True,
        packs_chunks=False,
        projects_inbox_only_with_agent=True,
        readable_event_types=(
            PREVIOUS.traits.readable_event_types - {"assistant/chunk", "tool/code-dispatch", "tool/code-dispatch-start"}
        )
        | {
            "assistant/attempt",
            "deliverables/presented",
            "feedback/message-delete",
            "feedback/message-put",
            "subagent/catalog",
            "system/message",
            "tool/ptc-dispatch",
            "tool/ptc-dispatch-start",
        },
        rejects_empty_prompt=True,
        rpc_cannot_register=True,
        stored_logs_are_opened=True,
        stored_session_has_single_writer=True,
        workspace_path_is_absolute=True,
    ),
    package_changes=(
        PackageChange(
            "0.1.3-alpha.1",
            added="""
                dsh-client-file-upload dsh-http-proxy dsh-session-format dsh-session-format-catalog
                dsh-session-format-v0-to-v1 dsh-session-format-v1-to-v2
            """,
        ),
        PackageChange(
            "0.1.3-alpha.2", added="dsh-benchmarks dsh-client-ui-open-in-app dsh-host-open-in-app dsh-package-manifest"
        ),
        PackageChange(
            "0.1.5-alpha.1",
            added="""
                dsh-api-workspace-files dsh-client-resources dsh-client-ui-dockkit dsh-client-ui-sidebar-files
                dsh-client-ui-sidebar-right dsh-client-ui-sidebar-textpreview dsh-desktop dsh-desktop-host
                dsh-session-format-v2-to-v3 node-addon-system node-addon-system-darwin-arm64
                node-addon-system-darwin-x64 node-addon-system-linux-arm64 node-addon-system-linux-x64
                node-addon-system-workspace
            """,
            removed="""
                node-addon-landlock-run node-addon-landlock-run-linux-arm64 node-addon-landlock-run-linux-x64
                node-addon-landlock-run-workspace
            """,
        ),
        PackageChange(
            "0.1.5-alpha.2",
            added="dsh-chunked-list dsh-client-ui-sidebar-documentpreview dsh-tool-present",
            removed="dsh-client-ui-sidebar-textpreview",
        ),
    ),
)
