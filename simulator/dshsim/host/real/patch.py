"""The patch that dshsim applies to a default profile when it runs real DSH."""

import json
from pathlib import Path

from dshsim.cordis import Json
from dshsim.host.catalog import get_preset_names_by_id
from dshsim.host.custom_profile import QUESTION_TOOL_PACKAGE, WORKSPACE_PACKAGE, CustomProfile
from dshsim.host.real.build import DshBuild
from dshsim.host.shapes import Shape
from dshsim.node.installation import SHIM_DIRECTORY

_HOOK_PLUGIN_PATH = SHIM_DIRECTORY / "anchor.cjs"
_PACKAGES_URL = "file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/@deepseek-ai/"
_QUESTION_TOOL_ROW: Json = {"id": "tool-ask-user", "name": QUESTION_TOOL_PACKAGE}
_SIDE_EFFECT_ROW_IDS = """
    agent-instructions command-compact skill-filesystem tool-bash tool-fs tool-fs-search
    tool-goal tool-jobs tool-pwsh tool-ralph tool-result-pruner tool-skill tool-str-replace-editor tool-subagent
    tool-subagent-control tool-subagent-fork tool-subagent-list-agents tool-todo tool-web tool-workflow workflow-ptc
    workflow-worker-thread
"""
"""The `dsh-base` rows that would give a script side effects. DSH ignores the ids that a release lacks."""

DIRECTORY_PICKER_PACKAGE = "@deepseek-ai/dsh-host-directory-picker"
DIRECTORY_PICKER_PARENT_URL = f"{_PACKAGES_URL}dsh-host-directory-picker-browse/lib/index.js"
WORKSPACE_CONTROLLER_URL = (
    f"{_PACKAGES_URL}dsh-web-app/node_modules/@deepseek-ai/dsh-api-workspace-controller/lib/index.js"
)


def is_workspace_controller_missing(build: DshBuild) -> bool:
    """Return whether `build` cannot resolve a package of the workspace controller, so that dshsim must mount it."""
    return build.is_single_executable and build.version in ("0.2.1rc2", "0.2.1-rc.2")


def write_patch(
    dsh_home: Path, build: DshBuild, shape: Shape, custom_profile: CustomProfile | None, *, has_search_index: bool
) -> Path:
    """Write the profile patch under `dsh_home` and return its path. The content is JSON, which is valid YAML.

    The patch disables all tools with side effects. The scripted tools are registered on the context of the hook
    plugin with role="preset".
    """
    patch_directory = dsh_home / "dshsim"
    rows: list[Json] = [{"insert": [_build_hook_plugin_row("host")]}]
    if not shape.is_legacy:
        # This row sends the list of installed packages to the model provider with every request.
        rows += _build_disabled_rows("plugin-package-inventory-deepseek")
    if build.is_single_executable and not shape.traits.has_time_context:
        # These executables lack the package that generates titles with the model.
        rows += _build_disabled_rows("session-title-llm")
    if not (custom_profile and shape.is_legacy):
        # By default, DSH rewrites this on-disk cache of log projections five seconds after every change.
        rows.append({"id": "session-projection-cache", "config": {"writeEveryEvents": 200, "writeIntervalMs": 600_000}})
    if has_search_index:
        rows.append({"id": "session-query-sqlite", "config": {"path": ":memory:", "openAt": "first-search"}})
    if shape.traits.uploads_shell_info:
        rows += _build_disabled_rows("otel", "session-telemetry-otel")
    # This row gives every agent tools that start other agents, even in the web profile.
    rows += _build_disabled_rows("tool-agent-team")
    rows += (
        _build_custom_profile_rows(dsh_home, shape, custom_profile)
        if custom_profile
        else _build_web_profile_rows(patch_directory, build, shape)
    )
    return _write_json(patch_directory / "patch.yml", rows)


def write_custom_profile(dsh_home: Path) -> str:
    """Create a profile in `dsh_home`, as `dsh plugin --profile NAME add` does, and return its name."""
    manifest = {"private": True, "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base"]}}}
    return _write_json(dsh_home / "profiles" / "dshsim" / "package.json", manifest).parent.name


def _build_custom_profile_rows(dsh_home: Path, shape: Shape, custom_profile: CustomProfile) -> list[Json]:
    added_rows = [_build_hook_plugin_row("preset")]
    if QUESTION_TOOL_PACKAGE in custom_profile.packages:
        added_rows.append(_QUESTION_TOOL_ROW)
    if shape.is_legacy and custom_profile.has_storage:
        configs_by_row_id = {
            "storage": {},
            "storage-json": {"root": str(dsh_home / "storages")},
            "storage-domain": {"backend": "json"},
        }
        added_rows += [
            {"id": row_id, "name": f"@deepseek-ai/dsh-{row_id}", "config": config}
            for row_id, config in configs_by_row_id.items()
        ]
    if WORKSPACE_PACKAGE in custom_profile.packages:
        added_rows.append({"id": "workspace", "name": WORKSPACE_PACKAGE})
    # "hmr" watches files, and "command-goal" is replaced by a stub.
    return [
        {"insert": added_rows},
        *_build_disabled_rows(*_SIDE_EFFECT_ROW_IDS.split(), "hmr" if shape.is_legacy else "command-goal"),
    ]


def _build_web_profile_rows(patch_directory: Path, build: DshBuild, shape: Shape) -> list[Json]:
    preset_plugin_rows = [_QUESTION_TOOL_ROW, _build_hook_plugin_row("preset")]
    # "client-hmr" polls files twice per second.
    disabled_ids = ["client-hmr"]
    rows: list[Json] = []
    numbered_presets = enumerate(get_preset_names_by_id(shape).items(), start=1)
    if shape.traits.has_time_context:
        preset_plugin_rows.insert(0, {"id": "time-context", "name": "@deepseek-ai/dsh-time-context"})
        rows += [
            {
                "id": f"preset-{preset_id}",
                "config": {"id": preset_id, "order": sort_order, "plugins": preset_plugin_rows},
            }
            for sort_order, (preset_id, _) in numbered_presets
        ]
        # "workspace-changes" runs git in every turn, and "ui-deliverables" displays the results.
        disabled_ids += ["workspace-changes", "ui-deliverables"]
    else:
        for sort_order, (preset_id, preset_name) in numbered_presets:
            _write_json(patch_directory / "presets" / preset_id / "agent.cordis.yml", preset_plugin_rows)
            _write_json(
                patch_directory / "presets" / preset_id / "preset.yml", {"name": preset_name, "order": sort_order}
            )
        # Use a different row id, because DSH adds its bundled presets to the "agent-presets" row.
        presets_config: Json = {
            "default": "standard",
            "roots": [{"path": str(patch_directory / "presets"), "trust": "system"}],
        }
        presets_config |= {} if shape.is_legacy else {"includeShippedRoot": False}
        rows.append(
            {"insert": [{"id": "dshsim-presets", "name": "@deepseek-ai/dsh-agent-presets", "config": presets_config}]}
        )
        disabled_ids.append("agent-presets")
    if is_workspace_controller_missing(build):
        disabled_ids += ["workspace-controller", "office-to-pdf"]
    return rows + _build_disabled_rows(*disabled_ids)


def _build_disabled_rows(*row_ids: str) -> list[Json]:
    return [{"id": row_id, "disabled": True} for row_id in row_ids]


def _build_hook_plugin_row(role: str) -> Json:
    return {"id": f"dshsim-{role}", "name": _HOOK_PLUGIN_PATH.as_uri(), "config": {"role": role}}


def _write_json(path: Path, json_value: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(json_value))
    return path
