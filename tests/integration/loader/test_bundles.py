"""Tests of how the rows of a bundle are resolved, mounted and checked."""

import codecs
import contextlib
import json
from pathlib import Path

import pytest

from dshsim import SubjectFault, UsageError
from dshsim.errors import NotSimulated
from tests.support.host_parameters import create_host_parameters
from tests.support.plugin_output import collect_reports, get_reports
from tests.support.plugin_sources import REPORT_FUNCTION, find_source

REPORTING_PLUGIN_SOURCE = (
    REPORT_FUNCTION + "export function apply(ctx, config) { report([ctx.fiber.entry.options.id, config ?? null]); }"
)
FAILING_CHILD_PLUGIN_SOURCE = (
    "export function apply(ctx) { ctx.inject(['webServer'], () => { throw new Error('child error'); }); }"
)
CONFIGURED_BUNDLE_FILES = {
    "package.json": {"name": "bundled", "type": "module", "dsh": {"bundle": {"patch": "./patch.yml"}}},
    "patch.yml": """
        - insert:
            - { id: other, name: other, config: { size: 1 }, disabled: true }
            - id: mine
              name: bundled
              inject: [agents]
              config:
                size: 2
                files: [!!js "dshHomePath('state').startsWith(process.env.DSH_HOME)"]
    """,
    "index.js": REPORT_FUNCTION + "export const apply = (ctx, config) => report([config, ctx.agents.list()]);",
}


@pytest.fixture
def write_bundle(tmp_path):
    """Return a function that writes the package `pkg`. `rows` is a list of rows, or the text of the patch."""

    def write_files(rows, files, **package_fields):
        package = {"name": "pkg", "type": "module", "dsh": {"bundle": {"patch": "./patch.yml"}}, **package_fields}
        patch = rows if isinstance(rows, str) else json.dumps([{"insert": rows}])
        for name, text in {"package.json": json.dumps(package), "patch.yml": patch, **files}.items():
            (tmp_path / "pkg" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "pkg" / name).write_text(text)
        return tmp_path / "pkg"

    return write_files


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("api-proxy", "real:0.1.2rc1", "real:0.2.1rc2"))
def test_plugin_gets_the_services_and_config_of_its_bundle_row(write_package, open_world, host):
    plugin = write_package(CONFIGURED_BUNDLE_FILES | {"dshsim.toml": ""})
    assert collect_reports(open_world(plugin, host)) == [[{"size": 2, "files": [True]}, []]]


@pytest.mark.node
def test_profile_config_replaces_the_config_of_the_bundle_row(write_package, open_world):
    plugin = write_package(CONFIGURED_BUNDLE_FILES | {"dshsim.toml": "setup.config.size = 3"})
    assert collect_reports(open_world(plugin)) == [[{"size": 3}, []]]


@pytest.mark.node
def test_subpath_rows_are_loaded_instead_of_the_library_entry(write_bundle, open_world):
    rows = [
        {"id": "first", "name": "pkg/first"},
        {"id": "typed", "name": "pkg/typed", "config": {"size": 1}},
        {"id": "relative", "name": "./extra/relative.js"},
        {"id": "installed", "name": "helper"},
    ]
    files = {
        "library.js": "throw new Error('not a plugin');",
        **dict.fromkeys(
            ["lib/first.js", "src/typed.ts", "extra/relative.js", "node_modules/helper/index.mjs"],
            REPORTING_PLUGIN_SOURCE,
        ),
        "dshsim.toml": "setup.config.token = 'a'",
    }
    plugin = write_bundle(rows, files, exports={".": "./library.js", "./*": {"import": "./lib/*.js"}})
    expected_reports = [["first", {"token": "a"}], ["typed", {"size": 1}], ["relative", None], ["installed", None]]
    world = open_world(plugin, "dsh-0.4.0")
    assert collect_reports(world) == expected_reports
    world.reload()
    assert collect_reports(world) == expected_reports * 2


@pytest.mark.parametrize(
    ("rows", "entry", "expected_main_id", "expected_files"),
    [
        ([{"id": "a", "name": "pkg/a.js"}, {"id": "b", "name": "pkg"}], None, "b", ["a.js", "index.js"]),
        ([{"id": "a", "name": "pkg/a.js"}, {"id": "b", "name": "pkg"}], "other.js", "b", ["a.js", "other.js"]),
        ([{"id": "a", "name": "pkg/a.js"}, {"id": "b", "name": "pkg"}], "a.js", "a", ["a.js", "index.js"]),
        ([{"id": "a", "name": "pkg/a.js"}], "other.js", "pkg", ["other.js"]),
        ([{"id": "a", "name": "pkg", "disabled": True}], None, "a", ["index.js"]),
        ([{"id": "jobs", "name": "@deepseek-ai/dsh-jobs"}], "index.js", "pkg", ["index.js"]),
    ],
)
def test_main_row_follows_the_package_name_and_the_entry(write_bundle, rows, entry, expected_main_id, expected_files):
    plugin = write_bundle(rows, dict.fromkeys(["index.js", "a.js", "other.js"], ""))
    bundle = find_source(plugin, entry and Path(entry)).bundle
    assert bundle.main_id == expected_main_id
    assert [bundle.files[name].name for name in bundle.unconditional_names] == expected_files
    assert list(bundle.files) == list(bundle.unconditional_names)
    assert not any(row.get("disabled") for row in bundle.rows)


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("- insert: [", r"patch\.yml: not valid YAML: .*line 2"),
        ("insert: []", r"patch\.yml: the top-level value must be a YAML array of mappings"),
        ("# No rows.", "the top-level value must be a YAML array of mappings"),
        ("- insert: []\n  insert: []", 'duplicate key "insert" at line 2'),
        ("- !!bool maybe", "not valid YAML"),
        pytest.param("[" * 5000, "not valid YAML", id="deep nesting"),
        pytest.param("#" * 2**21, "larger than the limit", id="large file"),
        pytest.param(
            "- &a0 []\n" + "".join(f"- &a{index + 1} [*a{index}, *a{index}]\n" for index in range(40)),
            "aliases expand to too many values",
            id="exponential aliases",
        ),
        ("- insert: pkg", '"insert" must be an array of rows'),
        ("- insert: [{id: a}]", 'a string "name"'),
        ("- insert: [{id: a, name: pkg, config: !!binary aGk=}]", "not valid YAML"),
        ("- insert: &rows [{id: a, name: pkg, config: *rows}]", "not valid YAML: Circular"),
        ("- insert: [{id: a, name: pkg/absent}]", 'the bundle row "a" loads pkg/absent, which was not found'),
        ("- insert: [{name: pkg}, {id: a, name: absent}]", 'the bundle row "a" loads absent, which was not found'),
        ("- insert: [{id: a, name: renamed}]", 'no row of its bundle patch has the name "pkg"'),
    ],
)
def test_malformed_bundle_is_a_usage_error(write_bundle, patch, expected):
    with pytest.raises(UsageError, match=expected):
        find_source(write_bundle(patch, {"index.js": ""}))


@pytest.mark.parametrize(
    ("patch_path", "expected"),
    [("absent.yml", r"absent\.yml: the bundle patch is missing"), (3, "must be a path or an array of paths")],
)
def test_invalid_patch_path_is_a_usage_error(write_bundle, patch_path, expected):
    with pytest.raises(UsageError, match=expected):
        find_source(write_bundle([], {"index.js": ""}, dsh={"bundle": {"patch": patch_path}}))


@pytest.mark.node
def test_patch_may_have_a_bom_tabs_a_gbk_comment_and_infinity(write_bundle, open_world):
    plugin = write_bundle(
        [], {"index.js": REPORT_FUNCTION + "export const apply = (_, { a, b }) => report([a === -1 / 0, b]);"}
    )
    patch = "- insert:\t# 注释\r\n  - name:\tpkg\r\n    config: {a: -.inf, b: [http://host/?key=1, 1e3]}\r\n"
    (plugin / "patch.yml").write_bytes(codecs.BOM_UTF8 + patch.encode("gbk"))
    assert collect_reports(open_world(plugin, "dsh-0.4.0")) == [[True, ["http://host/?key=1", 1000]]]


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("dsh-0.4.0", "real:0.1.2rc1"))
@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        (
            "- insert: [{id: a, name: pkg}, {id: b, name: pkg/broken.js}]",
            "^the plugin fails to activate: Error: row error\n[^\n]*broken.js[^\n]*$",
        ),
        ("- insert: [{id: a, name: pkg, disabled: !!js 1 + 1 === 2}]", "every row of its bundle is disabled"),
    ],
    ids=["failing row", "no enabled row"],
)
def test_bundle_that_does_not_activate_raises_subject_fault(write_bundle, open_world, host, patch, expected):
    files = {
        "index.js": REPORTING_PLUGIN_SOURCE,
        "broken.js": "export function apply() { throw new Error('row error'); }",
    }
    with pytest.raises(SubjectFault, match=expected):
        open_world(write_bundle(patch, files), host).start()


@pytest.mark.node
def test_secondary_row_may_wait_for_a_service(write_bundle, dshsim):
    rows = [{"id": "a", "name": "pkg"}, {"id": "b", "name": "pkg/index.js", "inject": ["absent"]}]
    rows.append({"id": "jobs", "name": "@deepseek-ai/dsh-jobs"})
    run = dshsim("doctor", write_bundle(rows, {"index.js": REPORTING_PLUGIN_SOURCE}), "--host=dsh-0.4.0")
    assert "Row:     pkg/index.js (" in run.output
    assert "Rows left to the host: @deepseek-ai/dsh-jobs" in run.output
    assert (run.exit_code, "A part of the plugin waits on absent" in run.output) == (0, True)


@pytest.mark.node
@pytest.mark.parametrize(
    ("row", "host", "is_missing"),
    [
        ({"name": "@deepseek-ai/dsh-jbos"}, "dsh-0.4.0", True),
        ({"name": "@deepseek-ai/dsh-host-apiproxy"}, "dsh-0.4.0", True),
        ({"name": "@deepseek-ai/dsh-host-apiproxy"}, "api-proxy", False),
        ({"name": "@deepseek-ai/dsh-jbos", "disabled": True}, "dsh-0.4.0", False),
    ],
)
def test_row_of_a_package_that_the_release_lacks_fails(write_bundle, open_world, row, host, is_missing):
    world = open_world(
        write_bundle([{"id": "a", "name": "pkg"}, {"id": "b", **row}], {"index.js": REPORTING_PLUGIN_SOURCE}), host
    )
    expectation = pytest.raises(SubjectFault, match=f"mounts {row['name']}, which this DSH lacks")
    with expectation if is_missing else contextlib.nullcontext():
        world.start()


@pytest.mark.node
def test_loading_another_package_on_a_shape_raises_not_simulated(js_world):
    with pytest.raises(NotSimulated, match="the loader's import of other"):
        js_world("await ctx.loader.create({ name: 'other' })").wait(1)


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("api-proxy", "dsh-0.4.0", "real:0.1.2rc1", "real:0.2.1rc2"))
def test_child_fiber_that_fails_at_reload_fails_the_case(write_plugin, open_world, host):
    source = """export function apply(ctx) {
        ctx.inject(['webServer'], function routes({ webServer }) {
            webServer.register({ kind: 'exact', path: '/leaked', handler() {} });
        });
    }"""
    world = open_world(write_plugin(source), host)
    world.start()
    with pytest.raises(SubjectFault, match=r'^the fiber "routes" of the plugin fails to activate: .*duplicate'):
        world.reload()


@pytest.mark.node
def test_child_fiber_failure_at_start_fails_the_case_unless_the_check_is_off(write_plugin, open_world):
    with pytest.raises(SubjectFault, match="fails to activate: Error: child error"):
        open_world(write_plugin(FAILING_CHILD_PLUGIN_SOURCE)).start()
    open_world(write_plugin(FAILING_CHILD_PLUGIN_SOURCE, 'checks.off = ["fibers"]')).wait(1)


@pytest.mark.node
def test_failed_child_fiber_is_tolerated_if_the_plugin_disposes_of_it(js_world):
    body = """
        const fiber = ctx.plugin(() => { throw new Error('optional part'); });
        await fiber.await().catch(async (error) => { await fiber.dispose(); report(error.message); });"""
    assert collect_reports(js_world(body)) == ["optional part"]


@pytest.mark.node
def test_settings_list_the_plugin_row_but_its_value_raises_not_simulated(write_bundle, open_world):
    source = f"""{REPORT_FUNCTION}
        import z from '@deepseek-ai/schemastery';
        export const inject = ['settings'];
        export const Config = z.object({{ size: z.number().volatile() }});
        export function apply(ctx) {{
            setTimeout(() => report(ctx.settings.describe().find(({{ ns }}) => ns === 'mine').value));
        }}"""
    with pytest.raises(NotSimulated, match=r'describe\(\)\["mine"\]\.value'):
        open_world(write_bundle([{"id": "mine", "name": "pkg"}], {"index.js": source}), "dsh-0.4.0").wait(1)


@pytest.mark.real_host
def test_config_edit_on_real_dsh_persists_across_reload_and_restart(write_bundle, open_world):
    source = f"""{REPORT_FUNCTION}
        import z from '@deepseek-ai/schemastery';
        export const inject = ['settings'];
        export const Config = z.object({{ size: z.number().default(1).volatile() }});
        export function apply(ctx, config) {{
            setTimeout(async () => {{
                const readSize = () => ctx.settings.describe().find(({{ ns }}) => ns === 'mine').value.size;
                await ctx.settings.update('mine', {{ size: readSize() + 1 }});
                report([readSize(), config.size.get()]);
            }}, 100);
        }}"""
    plugin = write_bundle([{"id": "mine", "name": "pkg", "config": {"size": 5}}], {"index.js": source})
    world = open_world(plugin, "real:0.2.1rc2")
    for action in world.start, world.reload, world.restart_host:
        action()
        world.wait(5)
    assert get_reports(world) == [[6, 6], [7, 7], [8, 8]]


@pytest.mark.node
@pytest.mark.parametrize("importer", ["own", "dependency", "required"])
def test_reused_process_gives_each_case_the_cordis_of_its_host(write_bundle, open_world, importer):
    path = {"dependency": "node_modules/library/index.mjs", "required": "cordis.cjs"}.get(importer, "cordis.mjs")
    files = {
        "index.js": f"""{REPORT_FUNCTION} import {{ Context }} from './{path}';
            export const apply = (ctx) => report([ctx instanceof Context, 'root' in ctx, process.pid]);""",
        path: "exports.Context = require('@deepseek-ai/cordis').Context;"
        if importer == "required"
        else "export { Context } from '@deepseek-ai/cordis';",
        "node_modules/library/package.json": "{}",
    }
    plugin = write_bundle([{"id": "mine", "name": "pkg"}], files)
    hosts = ["dsh-0.2.2", "dsh-0.4.0", "format-v4", "dsh-0.3.0"]
    observations = [collect_reports(open_world(plugin, host))[0] for host in hosts]
    is_instance, has_root, process_ids = zip(*observations, strict=True)
    assert (is_instance, has_root) == ((True,) * 4, (True, False, True, False))
    assert len(set(process_ids)) == 1
