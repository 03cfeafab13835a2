"""The record of DSH 0.4.0-rc.2."""

from dataclasses import replace

from dshsim.host.releases.record import CordisSetup, PackageChange, Release
from dshsim.host.releases.v0_3_0rc5 import RELEASE as PREVIOUS

RELEASE = Release(
    version="0.4.0-rc.2",
    is_installable=False,
    shape_name="dsh-0.4.0",
    summary="session/page, agent/request-error and workspace.path are gone",
    cordis=CordisSetup(
        variant="cordis-4.2",
        emulations=("ignoreBooleanPrepend", "addServiceNamespaces", "addFiberTasks"),
        timer_service="std:timer",
    ),
    models=PREVIOUS.models,
    signed_out_providers=PREVIOUS.signed_out_providers,
    traits=replace(
        PREVIOUS.traits,
        built_in_namespaces=PREVIOUS.traits.built_in_namespaces
        + (
            " agent-team auxiliary-model auxiliary-model-auto-review auxiliary-model-session-title "
            "auxiliary-model-timeline-report auxiliary-model-translation"
        ),
        cordis_version="4.3",
        has_auxiliary_model=True,
        has_request_finish=True,
        missing_session_id_result="a UUID",
        projection_state_versions=tuple(
            (dict(PREVIOUS.traits.projection_state_versions) | {"tokenUsage": 3, "environment": 1}).items()
        ),
        readable_event_types=PREVIOUS.traits.readable_event_types | {"environment/change"},
        workspaces_have_environments=True,
    ),
    package_changes=(
        PackageChange(
            "0.4.0-alpha.1",
            added="""
                dsh-auxiliary-model dsh-client-ui-code-viewer dsh-client-ui-worktree dsh-exec-host-policy
                dsh-progress-updates dsh-review-workbench dsh-session-environment
            """,
            removed="""
                dsh-agent-tool-presentation dsh-client-ui-workflow-run dsh-experimental-ralph-bundle dsh-tool-exec-host
                dsh-tool-ralph dsh-tool-workflow dsh-workflow dsh-workflow-ptc
            """,
        ),
        PackageChange(
            "0.4.0-alpha.2",
            added="""
                dsh-client-commands dsh-client-input-trigger dsh-session-search dsh-session-search-sqlite
                dsh-typert-api-extractor dsh-util-text-detection dsh-util-text-secrets
            """,
        ),
        PackageChange("0.4.1-alpha.1", added="dsh-deepseek-account-notifications dsh-shell-local dsh-tool-cua"),
        PackageChange("0.4.1-alpha.2", added="dsh-file-lock"),
    ),
)
