"""The shim's module loader, compared with Node's own on the graphs of module_graphs.toml, and its caches."""

import json
import os
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from dshsim.kernel.watchdog import Watchdog
from dshsim.node.cache import prune_module_cache
from dshsim.node.installation import SHIM_DIRECTORY, install_shim
from tests.support.file_trees import write_tree
from tests.support.plugin_output import collect_reports
from tests.support.plugin_sources import REPORT_FUNCTION

pytestmark = pytest.mark.node

GRAPHS = tomllib.loads(Path(__file__).with_name("module_graphs.toml").read_text(encoding="utf-8"))
DRIVER_PATH = Path(__file__).with_name("import_graphs.cjs")


@pytest.fixture(scope="module")
def cache_root(tmp_path_factory):
    """An empty cache directory, except for a link to the shim's packages."""
    root = tmp_path_factory.mktemp("cache")
    (root / "packages").symlink_to(install_shim().packages_directory)
    return root


@pytest.fixture(scope="module")
def import_graphs(cache_root):
    """Function that returns the results of import_graphs.cjs by directory, restarting Node when it stops early."""
    node_executable = install_shim().node_executable
    env = {"DSHSIM_SHIM": json.dumps({"packagesDirectory": str(cache_root / "packages")})}

    def run_driver(directories, shim_directory=SHIM_DIRECTORY):
        results = defaultdict(list)
        while remaining_directories := directories[len(results) :]:
            command = [node_executable, "--experimental-import-meta-resolve", DRIVER_PATH, shim_directory]
            output = subprocess.check_output([*command, *remaining_directories], env=env, timeout=60)
            for result in map(json.loads, output.splitlines()):
                results[Path(result["directory"])].append(result)
        return results

    return run_driver


@pytest.fixture(scope="module")
def results_by_graph(tmp_path_factory, import_graphs):
    """For each graph, the results with Node's loader, with an empty disk cache, and with a filled one."""
    directories = [write_tree(tmp_path_factory.mktemp("graph-"), sources) for sources in GRAPHS.values()]
    runs = [import_graphs(directories, ""), import_graphs(directories), import_graphs(directories)]
    return {name: [run[directory] for run in runs] for name, directory in zip(GRAPHS, directories, strict=True)}


@pytest.mark.parametrize("name", GRAPHS)
def test_every_evaluation_equals_nodes(results_by_graph, name):
    (expected,), cold_results, warm_results = results_by_graph[name]
    assert expected["observations"]
    for result in cold_results + warm_results:
        assert result["observations"] == expected["observations"]
        assert bool(result["failureReason"]) == name.startswith("native: ")


@pytest.mark.parametrize("name", ["cycle with hoisting and TDZ", "CommonJS exports"])
def test_module_is_compiled_once_per_process_and_cached_on_disk(results_by_graph, name):
    _, cold_results, warm_results = results_by_graph[name]
    module_count = len(GRAPHS[name])
    assert [result["compilations"] for result in cold_results] == [["new"] * module_count, []]
    assert [result["compilations"] for result in warm_results] == [["cached"] * module_count, []]


def test_disk_cache_is_not_used_for_an_edited_source_of_equal_length(tmp_path, import_graphs):
    directory = tmp_path / "graph-edited"
    for name in "ab":
        sources = {
            "main.mjs": f"import {{ {name} }} from './a.cjs'; log({name}, '{name}');",
            "a.cjs": f"exports.{name} = '{name}';",
        }
        result, _ = import_graphs([write_tree(directory, sources)])[directory]
        assert result["observations"] == [f'["{name}","{name}"]']


@pytest.mark.parametrize(
    "damage_content",
    [lambda content: content[:-20], lambda content: content.replace(b"intact", b"broken")],
    ids=["truncated", "overwritten"],
)
def test_damaged_disk_cache_is_replaced(tmp_path, cache_root, import_graphs, damage_content):
    directory = write_tree(tmp_path / "graph-damaged", {"main.mjs": "log('intact');"})
    import_graphs([directory])
    for cache_file in cache_root.glob("compiled/*/*"):
        cache_file.write_bytes(damage_content(cache_file.read_bytes()))
    results = [import_graphs([directory])[directory][0] for _ in range(2)]
    assert [(result["observations"], result["compilations"]) for result in results] == [
        (['["intact"]'], ["new"]),
        (['["intact"]'], ["cached"]),
    ]


def test_least_recently_used_cache_entries_are_pruned_once_per_interval(tmp_path, monkeypatch):
    monkeypatch.setenv("DSHSIM_CACHE", str(tmp_path))
    prune_module_cache()
    directory = write_tree(tmp_path / "compiled" / "modules", dict.fromkeys("abc", "1234"))
    for access_time, name in enumerate("bac"):
        os.utime(directory / name, (access_time, 0))
    for max_bytes in 8, 0:
        prune_module_cache(max_bytes)
        assert sorted(cache_file.name for cache_file in directory.iterdir()) == ["a", "c"]


def test_parsing_resets_the_watchdog_once_per_file_and_leaves_the_trace_unchanged(
    write_plugin, open_world, monkeypatch
):
    resets = []
    monkeypatch.setattr(Watchdog, "reset_timeout", lambda watchdog: resets.append(watchdog))
    plugin = write_plugin(f"""{REPORT_FUNCTION}
        export function apply() {{
            for (const delay of [1500, 2500])
                setTimeout(async () => report((await import(`./large.mjs?${{delay}}`)).default.length), delay);
        }}
    """)
    write_tree(plugin, {"large.mjs": f"export default [{'0,' * 25_000}];"})
    traces = []
    for is_cached in False, True:
        world = open_world(plugin)
        world.wait(1)
        for expected_reports, expects_reset in ([25_000], not is_cached), ([25_000] * 2, False):
            resets.clear()
            assert collect_reports(world) == expected_reports
            assert bool(resets) == expects_reset
        traces.append(list(world.kernel.trace.entries))
    assert traces[0] == traces[1]


def test_watchdog_reset_restarts_the_timeout():
    stalls = []
    watchdog = Watchdog(0.25, lambda: 0, lambda: stalls.append(True))
    watchdog.close()
    for _ in range(5):
        watchdog.check_progress()
        watchdog.reset_timeout()
    assert not stalls
    for _ in range(3):
        watchdog.check_progress()
    assert stalls


@pytest.mark.parametrize("isolate", [False, True])
def test_only_isolate_uses_nodes_loader(write_plugin, open_world, isolate):
    plugin = write_plugin(f"""{REPORT_FUNCTION}
        const {{ stack }} = new Error();
        export const apply = () => report(stack.includes('ModuleJob'));
    """)
    assert collect_reports(open_world(plugin, isolate=isolate)) == [isolate]


def test_module_that_a_case_overwrites_is_unchanged_in_the_next(write_plugin, open_world):
    plugin = write_plugin(f"""{REPORT_FUNCTION}
        import {{ existsSync, writeFileSync }} from 'node:fs';
        export async function apply() {{
            if (existsSync(new URL('overwrites', import.meta.url)))
                for (const name of ['a.mjs', 'b.cjs']) writeFileSync(new URL(name, import.meta.url), 'report("new")');
            globalThis.report = report;
            await import('./importer.mjs');
        }}
    """)
    sources = {"a.mjs": 'report("old")', "b.cjs": 'report("old")', "importer.mjs": "import './a.mjs'; import './b.cjs'"}
    write_tree(plugin, sources)
    assert collect_reports(open_world(plugin)) == ["old", "old"]
    (plugin / "overwrites").touch()
    assert collect_reports(open_world(plugin)) == ["new", "new"]
    (plugin / "overwrites").unlink()
    assert collect_reports(open_world(plugin)) == ["old", "old"]


def test_object_from_a_large_table_equals_the_native_result(write_plugin, open_world):
    plugin = write_plugin(f"""{REPORT_FUNCTION}
        import {{ isDeepStrictEqual }} from 'node:util';
        const filler = Array.from({{ length: 200 }}, (_, index) => [`key${{index % 150}}`, index]);
        const entries = [...filler, ['__proto__', {{}}], [Symbol(), 1], [2, 2], [{{}}], []];
        // An iterator is always passed to the native function.
        const describe = (object) => [Reflect.ownKeys(object), Object.getOwnPropertyDescriptors(object), object];
        const results = [entries, entries.values()].map((table) => describe(Object.fromEntries(table)));
        const getErrorMessage = async (table) => Promise.try(Object.fromEntries, table).catch(String);
        export const apply = async () => report([isDeepStrictEqual(...results), await getErrorMessage([...filler, 1])]);
    """)
    assert collect_reports(open_world(plugin)) == [[True, "TypeError: Iterator value 1 is not an entry object"]]
