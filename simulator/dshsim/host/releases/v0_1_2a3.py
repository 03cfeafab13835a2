"""The record of DSH 0.1.2a3."""

from dataclasses import replace

from dshsim.host.releases.record import CatalogModel, PackageChange, Release
from dshsim.host.releases.v0_1_0rc8 import RELEASE as PREVIOUS
from dshsim.host.traits.stores import ImageLimits

RELEASE = Release(
    version="0.1.2a3",
    is_installable=True,
    shape_name="events",
    summary="controllers and a gateway; the log is session.events",
    titles=("as {version}, with `session.events`", "对应 {version}，只有 `session.events`"),
    cordis=PREVIOUS.cordis,
    models=(
        CatalogModel("deepseek-v4-flash", "DeepSeek-V4-Flash", "The quick and cheap one."),
        CatalogModel("deepseek-v4-pro", "DeepSeek-V4-Pro", "The strong and costly one."),
        CatalogModel("deepseek-v4-flash-vision-exp", "DeepSeek-V4-Flash-Vision-Exp", modalities=("text", "image")),
    ),
    signed_out_providers=PREVIOUS.signed_out_providers,
    traits=replace(
        PREVIOUS.traits,
        added_projections=("agentPreset", "modelSelection", "turnOutline"),
        built_in_namespaces=PREVIOUS.traits.built_in_namespaces + " subagent-model-selection ui-chat",
        cached_snapshot_parameters=("keys",),
        caches_new_session=True,
        checks_namespaces=True,
        credentials_event="credentials/reference-updated",
        describes_efforts=True,
        goal_command_is_global=False,
        has_legacy_api=False,
        image_limits=ImageLimits(
            max_image_bytes=20 * 2**20, max_message_bytes=200 * 2**20, max_pixels=64_000_000, max_dimension=8192
        ),
        locale_accepts_any_language=True,
        logs_model_selection=True,
        meter_counts_attachment_tokens=True,
        missing_session_error_has_name=True,
        needs_cookie=True,
        normalizes_images=True,
        packs_chunks=True,
        permissions_read_events=False,
        projections_have_wire=True,
        readable_event_types=PREVIOUS.traits.readable_event_types
        | {"model/selection", "session-log-deepseek/delivery-accepted", "subagent/model-selection-policy"},
        rpc_needs_options=False,
        stores_session_immediately=True,
        title_needs_new_header=False,
        usage_has_total=True,
        writes_ranges=True,
    ),
    package_changes=(
        PackageChange("0.1.1-rc.1", added="dsh-authorization"),
        PackageChange(
            "0.1.2-alpha.1",
            added="""
                dsh-acp-app dsh-api-session-controller dsh-api-settings-controller dsh-api-workspace-controller
                dsh-client-store dsh-client-ui-approval dsh-client-ui-chat dsh-client-ui-session
                dsh-deepseek-llm-api-extensions dsh-experimental-agent-team-profile
                dsh-experimental-agent-team-web-profile dsh-experimental-client-ui-agent-team dsh-experimental-inspector
                dsh-experimental-webworker-packer dsh-experimental-webworker-runtime
                dsh-plugin-package-inventory-deepseek dsh-sdk-app dsh-sdk-minimal dsh-session-log-deepseek
                dsh-session-snapshot dsh-util-crypto dsh-util-workspace-path dsh-webhook dsh-webhook-github
                dsh-win32-process
            """,
            removed="dsh-acp-demo dsh-acp-snapshot dsh-client-runtime dsh-host-apiproxy dsh-sdk-jsonrpc-demo",
        ),
        PackageChange("0.1.2-alpha.2", added="dsh-client-ui-schedule dsh-deque dsh-util-time dsh-util-values"),
        PackageChange("0.1.2-alpha.3", added="dsh-session-turn-outline", removed="dsh-agent-spine-demo"),
    ),
)
