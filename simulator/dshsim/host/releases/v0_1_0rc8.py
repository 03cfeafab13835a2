"""The record of DSH 0.1.0-rc.8."""

from dshsim.host.releases.record import CatalogModel, CordisSetup, PackageChange, Release
from dshsim.host.traits import Traits

RELEASE = Release(
    version="0.1.0-rc.8",
    is_installable=True,
    shape_name="api-proxy",
    summary="ctx.apiProxy in process, and the same API over HTTP",
    titles=("as {version}, with `ctx.apiProxy`", "对应 {version}，提供 `ctx.apiProxy`"),
    cordis=CordisSetup(variant=""),
    models=(CatalogModel("deepseek-v4-flash", "DeepSeek-V4-Flash"), CatalogModel("deepseek-v4-pro", "DeepSeek-V4-Pro")),
    signed_out_providers={},
    traits=Traits(),
    package_changes=(
        PackageChange(
            "0",
            added="""
                cordis cordis-plugin-group cordis-plugin-hmr cordis-plugin-include cordis-plugin-loader
                cordis-plugin-logger-console cordis-plugin-timer cosmokit dsh dsh-acp dsh-acp-demo dsh-acp-snapshot
                dsh-agent dsh-agent-default-model dsh-agent-instructions dsh-agent-loop dsh-agent-loop-testkit
                dsh-agent-presets dsh-agent-spine-demo dsh-agent-tool-presentation dsh-anonymous-user-id dsh-api-gateway
                dsh-api-remotes dsh-app-boot dsh-atomic-write dsh-attachment dsh-attachment-local dsh-base
                dsh-bash-local dsh-bash-sandbox dsh-brand dsh-client-connection dsh-client-hmr dsh-client-locale
                dsh-client-modules dsh-client-runtime dsh-client-schema-form dsh-client-test-runtime
                dsh-client-ui-agent-preset dsh-client-ui-attachment dsh-client-ui-commands dsh-client-ui-conversation
                dsh-client-ui-cordis dsh-client-ui-deliverables dsh-client-ui-directory-picker-browse
                dsh-client-ui-directory-picker-native dsh-client-ui-goal dsh-client-ui-input-trigger dsh-client-ui-jobs
                dsh-client-ui-layout dsh-client-ui-message-feedback dsh-client-ui-model-selection
                dsh-client-ui-permission-presets dsh-client-ui-plan dsh-client-ui-primitives dsh-client-ui-settings
                dsh-client-ui-settings-general dsh-client-ui-settings-models dsh-client-ui-settings-plugin-inventory
                dsh-client-ui-settings-plugins dsh-client-ui-sidebar dsh-client-ui-skill dsh-client-ui-slots
                dsh-client-ui-subagent dsh-client-ui-theme dsh-client-ui-tool dsh-client-ui-trajectory
                dsh-client-ui-user-questions dsh-client-ui-workflow-run dsh-client-ui-workspace dsh-client-web
                dsh-client-web-react dsh-cmdline dsh-code-runtime dsh-code-runtime-worker-thread dsh-command-compact
                dsh-command-feedback dsh-command-goal dsh-commands dsh-compaction dsh-compaction-basic
                dsh-compaction-tool-result-pruner dsh-cordis-client-runner dsh-cordis-host-runner dsh-credentials
                dsh-credentials-local dsh-e2b dsh-fs dsh-fs-e2b dsh-fs-local dsh-fs-observation-policy dsh-fs-sandbox
                dsh-goal dsh-goal-round-driver dsh-headless dsh-home-paths dsh-hook-protocol dsh-hooks-claude-code
                dsh-hooks-codex dsh-host-apiproxy dsh-host-directory-picker dsh-host-directory-picker-auto
                dsh-host-directory-picker-browse dsh-host-directory-picker-native dsh-host-frontend-static
                dsh-host-plugin-inventory dsh-host-webserver dsh-invariants dsh-jobs dsh-jobs-local
                dsh-launch-environment dsh-llm dsh-llm-deepseek dsh-llm-mock-server dsh-llm-pi-ai dsh-llm-replay
                dsh-llm-retry dsh-loader-smoke dsh-lsp dsh-lsp-stdio dsh-mcp-client dsh-message-feedback
                dsh-native-command dsh-output-retention dsh-permission-presets dsh-persona dsh-plan-mode dsh-pwsh-local
                dsh-pwsh-sandbox dsh-repeat-tool-reminder dsh-sandbox dsh-sandbox-local dsh-sandbox-policy
                dsh-sandbox-windows-acl dsh-schedule dsh-scope dsh-sdk-client dsh-sdk-jsonrpc-demo
                dsh-sdk-jsonrpc-server dsh-sdk-protocol dsh-session dsh-session-checkpoint-policy dsh-session-log-export
                dsh-session-persistence dsh-session-persistence-jsonl dsh-session-persistence-sqlite
                dsh-session-projection dsh-session-projection-cache dsh-session-query dsh-session-query-sqlite
                dsh-session-reference dsh-session-stats dsh-session-telemetry dsh-session-telemetry-otel
                dsh-session-title dsh-session-title-all-prompts-llm dsh-session-title-first-prompt-llm
                dsh-session-title-llm dsh-settings dsh-settings-file dsh-shell dsh-shell-env dsh-skill dsh-skill-badge
                dsh-skill-filesystem dsh-spill dsh-spill-local dsh-spill-policy dsh-storage dsh-storage-domain
                dsh-storage-json dsh-storage-sqlite dsh-subagent dsh-subagent-acp dsh-subagent-claude-code
                dsh-subagent-codex dsh-subagent-dsh-sdk dsh-subagent-fork-in-process dsh-subagent-in-process-driver
                dsh-subagent-spawn-in-process dsh-subprocess dsh-subprocess-e2b dsh-subprocess-local dsh-system-prompt
                dsh-terminal dsh-terminal-bash dsh-time-context dsh-timeout dsh-tmux-context dsh-token-meter
                dsh-tool-ask-user dsh-tool-bash dsh-tool-bash-persistent dsh-tool-call-timeout-policy dsh-tool-cordis
                dsh-tool-fs dsh-tool-fs-search dsh-tool-goal dsh-tool-jobs dsh-tool-lsp dsh-tool-pwsh dsh-tool-ralph
                dsh-tool-session-query dsh-tool-skill dsh-tool-str-replace-editor dsh-tool-subagent
                dsh-tool-subagent-control dsh-tool-subagent-report dsh-tool-terminal dsh-tool-todo dsh-tool-web
                dsh-tool-workflow dsh-tools dsh-typert-generator dsh-typert-loader dsh-typert-protocol
                dsh-typert-registry dsh-user-approval dsh-user-questions dsh-web dsh-web-app dsh-web-fetch-http
                dsh-web-frontend dsh-web-search-deepseek dsh-web-search-exa dsh-web-search-perplexity dsh-workflow
                dsh-workflow-worker-thread dsh-workspace node-addon-landlock-run node-addon-landlock-run-linux-arm64
                node-addon-landlock-run-linux-x64 node-addon-landlock-run-workspace schemastery website
            """,
        ),
        PackageChange(
            "0.1.0-rc.8",
            added="""
                dsh-client-ui-brand-official dsh-client-ui-reference dsh-client-ui-renderer dsh-code-runtime-python
                dsh-experimental-agent-team dsh-experimental-tool-agent-team dsh-file-reference dsh-file-reference-local
                dsh-tool-pwsh-persistent
            """,
            removed="dsh-client-schema-form dsh-client-web-react",
        ),
    ),
)
