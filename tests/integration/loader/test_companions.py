"""Tests of companion plugins, which are loaded together with the subject."""

from pathlib import Path

import pytest

from dshsim import SubjectFault, UsageError
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from tests.support.host_parameters import create_host_parameters
from tests.support.paths import JS_BRIDGE_DIRECTORY
from tests.support.plugin_output import collect_reports
from tests.support.plugin_sources import EMPTY_PLUGIN, REPORT_FUNCTION, find_source

pytestmark = pytest.mark.node

PROVIDER_PLUGIN_SOURCE = "export function apply(ctx) { ctx.provide('greeting', 'hello'); }"
CONSUMER_PLUGIN_SOURCE = (
    REPORT_FUNCTION + "export const inject = ['greeting']; export function apply(ctx) { report(ctx.greeting); }"
)


@pytest.mark.parametrize("host", create_host_parameters("api-proxy", "real:0.1.2rc1"))
def test_companions_are_applied_first_in_order_and_with_their_own_setup(write_package, open_world, host):
    def write_reporting_plugin(name, delay_ms, profile):
        source = f"""{REPORT_FUNCTION}
            import fs from 'node:fs';
            export const inject = ['credentials'];
            export async function apply(ctx, config) {{
                await new Promise((resolve) => setTimeout(resolve, {delay_ms}));
                const file = fs.readFileSync(`${{process.env.DSH_HOME}}/a`, 'utf8');
                report(['{name}', config, process.env.WHO, file, (await ctx.credentials.resolve('KEY')).value]);
            }}
        """
        return write_package({"index.js": source, "dshsim.toml": profile}, name)

    setup_toml = "[setup]\nconfig.a = 1\nenv.WHO = 'first'\nfiles.a = 'text'\ncredentials.KEY = 'secret'"
    write_reporting_plugin("first", 300, setup_toml + "\n[channels.telegram]\nconfig.token = 'not for a companion'")
    second_plugin = write_reporting_plugin("second", 200, "plugin.with = ['../main', '../first']")
    main_plugin = write_reporting_plugin(
        "main", 0, "plugin.with = ['../first']\nsetup = { config.b = 2, env.WHO = 'main' }"
    )
    shared_values = ["main", "text", "secret"]
    assert collect_reports(open_world(main_plugin, host, companions=(second_plugin,))) == [
        ["first", {"a": 1}, *shared_values],
        ["second", {}, *shared_values],
        ["main", {"b": 2}, *shared_values],
    ]


@pytest.mark.parametrize(
    ("companion_source", "main_source"),
    [(PROVIDER_PLUGIN_SOURCE, CONSUMER_PLUGIN_SOURCE), (CONSUMER_PLUGIN_SOURCE, PROVIDER_PLUGIN_SOURCE)],
    ids=["companion provides", "companion injects"],
)
def test_plugin_can_inject_a_service_of_another_plugin(write_package, open_world, companion_source, main_source):
    plugin, companion_directory = (
        write_package({"index.js": main_source}),
        write_package({"index.js": companion_source}, "other"),
    )
    for _ in range(2):
        assert collect_reports(open_world(plugin, companions=(companion_directory,))) == ["hello"]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("import 'absent';", "the companion plugin other fails to import"),
        ("await new Promise(() => {});", "importing the companion plugin other has not finished"),
        (
            "export function apply() { throw new Error('no'); }",
            "the companion plugin other fails to activate: Error: no",
        ),
        (
            CONSUMER_PLUGIN_SOURCE.replace("report(ctx.greeting)", "null.x"),
            "the companion plugin other fails to activate: TypeError",
        ),
        (
            "export const apply = () => new Promise(() => {});",
            r"the companion plugin other does not activate: its apply",
        ),
        (
            CONSUMER_PLUGIN_SOURCE.replace("greeting", "absent"),
            "the companion plugin other does not activate: .* on absent, [^\n]*$",
        ),
    ],
)
def test_failing_companion_is_named_in_the_fault(write_package, open_world, source, expected_message):
    world = open_world(
        write_package({"index.js": PROVIDER_PLUGIN_SOURCE}), companions=(write_package({"index.js": source}, "other"),)
    )
    with pytest.raises(SubjectFault, match=f"^{expected_message}"):
        world.start()


def test_companion_has_its_own_programs_stand_ins_and_module_state(write_package, open_world):
    counter_source = REPORT_FUNCTION + "let applyCount = 0; export function apply() { report(++applyCount); }"
    import_statements = "import 'absent'; import { execFileSync } from 'node:child_process';"
    source = import_statements + counter_source.replace("report(++", "execFileSync('node', ['-v']); report(++")
    profile = "[plugin]\nprograms = ['node']\nstand_ins.absent = []"
    companion_directory = write_package({"index.js": source, "dshsim.toml": profile}, "other")
    plugin = write_package({"index.js": counter_source})
    assert [collect_reports(open_world(plugin, companions=(companion_directory,))) for _ in range(2)] == [
        [1, 1],
        [1, 1],
    ]


def test_with_option_adds_a_companion(write_package, dshsim):
    write_package({"index.js": PROVIDER_PLUGIN_SOURCE}, "other")
    run = dshsim("doctor", write_package({"index.js": CONSUMER_PLUGIN_SOURCE}), "--with", "other", "--host=remote")
    assert (run.exit_code, "With:    other (" in run.output) == (0, True)
    assert Settings(companions=[Path("a"), Path("b")]).to_arguments("dshsim-") == ["--dshsim-with=a", "--dshsim-with=b"]


def test_invalid_companion_raises_usage_error(write_package):
    for plugin, companion in (
        (None, JS_BRIDGE_DIRECTORY),
        (JS_BRIDGE_DIRECTORY, ROLES.get_role("chat").reference_directory),
    ):
        with pytest.raises(UsageError, match=r"plugin\.py: a Python subject cannot be loaded with another plugin"):
            find_source(plugin, companions=[companion])
    with pytest.raises(UsageError, match=r"dshsim\.toml: in plugin\.with: .*absent does not exist"):
        find_source(write_package({"index.js": EMPTY_PLUGIN, "dshsim.toml": "plugin.with = ['absent']"}))
