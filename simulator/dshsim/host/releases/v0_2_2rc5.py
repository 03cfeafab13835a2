"""The record of DSH 0.2.2-rc.5."""

from dataclasses import replace

from dshsim.host.releases.record import CordisSetup, PackageChange, Release
from dshsim.host.releases.v0_2_1rc2 import RELEASE as PREVIOUS
from dshsim.host.traits.stores import ImageLimits

RELEASE = Release(
    version="0.2.2-rc.5",
    is_installable=False,
    shape_name="dsh-0.2.2",
    summary="session/events, and a step's tools are fixed when it begins",
    cordis=CordisSetup(variant="cordis-4.2", emulations=("exposeRoot", "stopEmitAtFirstError", "callRemovedListeners")),
    models=tuple(replace(model, context_window=2**20) for model in PREVIOUS.models),
    signed_out_providers=PREVIOUS.signed_out_providers,
    traits=replace(
        PREVIOUS.traits,
        added_projections=(*PREVIOUS.traits.added_projections, "conversationContinuation", "agentTeam"),
        agent_owns_model_selection=True,
        appends_batches=True,
        appends_only_when_live=True,
        assembly_has_tools=False,
        built_in_namespaces=PREVIOUS.traits.built_in_namespaces + " mcp-manager",
        cordis_version="4.1",
        denials_have_codes=True,
        describes_masked_credential=True,
        empty_prompt_retries_turn=True,
        follow_needs_activate=True,
        freezes_model_per_step=True,
        freezes_tools_per_step=True,
        history_page_has_cursor=True,
        image_limits=ImageLimits(
            max_image_bytes=50 * 2**20, max_message_bytes=200 * 2**20, max_pixels=64_000_000, max_dimension=65535
        ),
        job_errors_have_codes=True,
        missing_session_id_result="a counter",
        page_lists_allowed_methods=True,
        policy_notice_has_descriptions=True,
        projection_registration="a callable promise",
        projections_omitted_from_summary=(
            "imageLimits",
            "contextPressure",
            "contextBreakdown",
            "sessionStats",
            "turnOutline",
            "actionCards",
        ),
        readable_event_types=PREVIOUS.traits.readable_event_types | {"team/mode"},
        setup_follows_session_created=True,
        stored_session_has_location=True,
        stores_header_first=True,
    ),
    package_changes=(
        PackageChange("0.2.1-rc.3", added="dsh-client-ui-entry-customization"),
        PackageChange(
            "0.2.2-alpha.2",
            added="""
                dsh-action-cards dsh-client-ui-action-cards dsh-client-ui-creation-recommendations
                dsh-client-ui-file-drag dsh-client-ui-plugin-recommendations dsh-creation-recommendations dsh-cua-bundle
                dsh-deliverable-file-references dsh-experimental-client-ui-forge dsh-experimental-client-ui-stats
                dsh-experimental-forge dsh-experimental-forge-bundle dsh-experimental-forge-github
                dsh-experimental-forge-session dsh-experimental-liveshare dsh-experimental-liveshare-protocol
                dsh-experimental-subagent-oar dsh-experimental-tool-subagent-oar dsh-message-quotes dsh-official-bundles
                dsh-personalized-recommendations dsh-plugin-detail dsh-plugin-recommendations dsh-tool-executor-native
                dsh-tool-executor-ptc dsh-tool-testkit dsh-util-file-drag
            """,
            removed="dsh-client-ui-deepseek-model-label-1017",
        ),
        PackageChange("0.2.2-alpha.3", added="dsh-client-ui-context-menu dsh-client-ui-file-actions dsh-fs-patch"),
        PackageChange(
            "0.2.2-rc.2",
            added="""
                dsh-agent-team dsh-client-ui-account-notifications dsh-client-ui-agent-team dsh-error dsh-mcp-manager
                dsh-office-kit dsh-terminal-panel dsh-tool-agent-team dsh-tool-office dsh-util-ripgrep
            """,
            removed="""
                dsh-api-account-controller dsh-deepseek-account-platform dsh-experimental-agent-team
                dsh-experimental-agent-team-profile dsh-experimental-client-ui-agent-team
                dsh-experimental-tool-agent-team dsh-office-to-pdf dsh-web-search-exa dsh-web-search-perplexity
            """,
        ),
        PackageChange("0.2.2-rc.3", added="dsh-deepseek-chat-import"),
    ),
)
