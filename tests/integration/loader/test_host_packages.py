"""Tests of a plugin's imports of the packages that DSH supplies."""

import json

import pytest

from dshsim import CouldNotRun, SubjectFault
from dshsim.errors import NotSimulated
from dshsim.host.releases import INSTALLABLE_VERSIONS
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE
from tests.support.host_parameters import create_host_parameters
from tests.support.plugin_output import collect_reports
from tests.support.plugin_sources import EMPTY_PLUGIN, REPORT_FUNCTION

SETTINGS_PACKAGE, PRESETS_PACKAGE = "@deepseek-ai/dsh-settings", "@deepseek-ai/dsh-agent-presets"

pytestmark = pytest.mark.node

DEVELOPMENT_PACKAGE_FILES = {
    f"node_modules/{name}/{file}": content
    for name in (SETTINGS_PACKAGE, PRESETS_PACKAGE, "@deepseek-ai/dsh-jobs")
    for file, content in {
        "package.json": {"type": "module", "main": "index.js"},
        "index.js": "export const settingsNamespace = 'own copy', onlyHere = 1;",
    }.items()
}
IMPORT_SOURCES = {
    "export.js": f"import {{ settingsNamespace }} from '{SETTINGS_PACKAGE}';",
    "package.js": f"import '{PRESETS_PACKAGE}';",
    "others.js": "import { WebSocketServer } from 'ws'; import { z } from 'zod/v4'; import '@deepseek-ai/schemastery';",
    "required.cjs": f"exports.has = 'settingsNamespace' in require('{SETTINGS_PACKAGE}');",
    "required-package.cjs": f"require('{PRESETS_PACKAGE}');",
    "resolved.cjs": f"require.resolve('{PRESETS_PACKAGE}');",
}
IMPORT_PROBE_SOURCE = f"""{REPORT_FUNCTION}
    const getOutcome = (promise) => promise.then(({{ has }}) => has ?? true, (error) => error.code ?? error.message);
    export async function apply() {{
        const checkExport = (module) => ({{ has: 'settingsNamespace' in module }});
        const outcomes = [await getOutcome(import('{SETTINGS_PACKAGE}').then(checkExport))];
        for (const file of {json.dumps(list(IMPORT_SOURCES))}) outcomes.push(await getOutcome(import(`./${{file}}`)));
        report(outcomes);
    }}
"""


@pytest.mark.real_host
@pytest.mark.parametrize("release", INSTALLABLE_VERSIONS)
def test_import_results_on_a_shape_match_its_release(write_package, open_world, release):
    plugin = write_package({"index.js": IMPORT_PROBE_SOURCE, **IMPORT_SOURCES, **DEVELOPMENT_PACKAGE_FILES})
    (simulated_results,) = collect_reports(open_world(plugin, SHAPE_NAME_BY_RELEASE[release]))
    assert simulated_results[0] == (release == "0.1.0-rc.8")
    assert (simulated_results[2] == "ERR_MODULE_NOT_FOUND") == (release == "0.2.1rc2")
    assert collect_reports(open_world(plugin, f"real:{release}")) == [simulated_results]


@pytest.mark.parametrize(
    ("file_name", "host", "expected_message"),
    [
        ("export.js", "events", f"'{SETTINGS_PACKAGE}' does not provide an export named 'settingsNamespace'"),
        (
            "package.js",
            "format-v4",
            f"Cannot find package '{PRESETS_PACKAGE}' imported from .*: this host does not supply it",
        ),
    ],
)
def test_missing_export_or_package_is_named_in_the_fault(write_package, open_world, file_name, host, expected_message):
    world = open_world(write_package({"index.js": IMPORT_SOURCES[file_name], **DEVELOPMENT_PACKAGE_FILES}), host)
    with pytest.raises(SubjectFault, match=f"(?s)^the plugin fails to import: .*{expected_message}$"):
        world.start()
    assert any(name in expected_message for name in world.kernel.trace.accessed_names)


@pytest.mark.parametrize("host", create_host_parameters("events", "real:0.1.2a3"))
def test_declared_dependency_takes_precedence_over_the_host_package(write_package, open_world, host):
    library_source = "export { onlyHere } from '@deepseek-ai/dsh-jobs';"
    files = {
        "package.json": {"type": "module", "dependencies": {SETTINGS_PACKAGE: "*", "library": "*"}},
        "index.js": f"""{REPORT_FUNCTION}{IMPORT_SOURCES["export.js"]}
            import 'library'; report(settingsNamespace); {EMPTY_PLUGIN}""",
        "node_modules/library/package.json": {
            "type": "module",
            "main": "index.js",
            "dependencies": {"@deepseek-ai/dsh-jobs": "*"},
        },
        "node_modules/library/index.js": library_source,
    }
    world = open_world(write_package({**files, **DEVELOPMENT_PACKAGE_FILES}), host)
    assert collect_reports(world) == ["own copy"]
    assert SETTINGS_PACKAGE not in world.kernel.trace.accessed_names


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("await import('@deepseek-ai/dsh-jobs').catch(() => {})", "the module @deepseek-ai/dsh-jobs"),
        ("require('@deepseek-ai/dsh-llm/brand')", "the module @deepseek-ai/dsh-llm/brand"),
        ("(await import('@deepseek-ai/dsh-llm')).createSystemMessage()", "createSystemMessage of @deepseek-ai/dsh-llm"),
        ("require('@deepseek-ai/dsh-settings').SettingsForms.anything", "SettingsForms of @deepseek-ai/dsh-settings"),
    ],
)
def test_unsimulated_module_or_export_raises_not_simulated(write_package, open_world, body, expected_message):
    require_definition = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);"
    plugin = write_package(
        {"index.js": f"{require_definition} export async function apply() {{ {body} }}", **DEVELOPMENT_PACKAGE_FILES}
    )
    with pytest.raises(NotSimulated, match=expected_message):
        open_world(plugin, "format-v4").start()


def test_unsupported_node_api_is_not_attributed_to_the_simulated_host(js_world):
    with pytest.raises(CouldNotRun) as exc_info:
        js_world("require('node:http2').connect()").start()
    assert not isinstance(exc_info.value, NotSimulated)


EXPORT_CHECK_PREFIX = "'settingsNamespace' in"
IMPORTERS_BY_MECHANISM = {
    "import": (
        "index.mjs",
        f"import * as api from '{SETTINGS_PACKAGE}'; export const has = () => {EXPORT_CHECK_PREFIX} api;",
    ),
    "dynamic": (
        "index.mjs",
        f"let api; export const has = async () => {EXPORT_CHECK_PREFIX} (api ??= await import('{SETTINGS_PACKAGE}'));",
    ),
    "require": (
        "index.cjs",
        f"const api = require('{SETTINGS_PACKAGE}'); exports.has = () => {EXPORT_CHECK_PREFIX} api;",
    ),
}


@pytest.mark.parametrize("mechanism", IMPORTERS_BY_MECHANISM)
@pytest.mark.parametrize("importer", ["own", "dependency", "required"])
def test_reused_process_gives_each_case_the_modules_of_its_host(write_package, open_world, importer, mechanism):
    name, source = IMPORTERS_BY_MECHANISM[mechanism]
    path = f"./node_modules/library/{name}" if importer == "dependency" else f"./{name}"
    load_expression = f"{'createRequire(import.meta.url)' if importer == 'required' else 'await import'}('{path}')"
    index_source = f"""{REPORT_FUNCTION}
        import {{ createRequire }} from 'node:module';
        const {{ has }} = {load_expression};
        export async function apply() {{ report([await has(), process.pid]); }}
    """
    plugin = write_package({"index.js": index_source, path: source, "node_modules/library/package.json": {}})
    observations = []
    for host in "api-proxy", "remote", "events", "api-proxy":
        world = open_world(plugin, host)
        observations += collect_reports(world)
        assert SETTINGS_PACKAGE in world.kernel.trace.accessed_names
    export_flags, process_ids = zip(*observations, strict=True)
    assert export_flags == (True, True, False, True)
    assert len(set(process_ids)) == 1


def test_host_packages_are_not_loaded_unless_imported(write_package, open_world):
    source = f"""{REPORT_FUNCTION}
        import {{ createRequire }} from 'node:module';
        const listFiles = () => Object.keys(createRequire(import.meta.url).cache);
        export const apply = () => report(listFiles().filter((file) => !file.endsWith('.cjs')).join());
    """
    (loaded_files,) = collect_reports(open_world(write_package({"index.js": source})))
    assert "cordis" in loaded_files
    assert [name for name in ("typescript.js", "dsh-llm", "zod", "generated") if name in loaded_files] == []
