"""Tests that a JavaScript plugin's writes outside its temporary directories are visible to one case only."""

import json
import os
import random
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from dshsim.errors import CouldNotRun
from dshsim.loader import overlay as overlay_module
from dshsim.loader.local_state import find_local_state
from dshsim.loader.overlay import FileOverlay
from dshsim.node import landlock
from tests.support.file_trees import snapshot_tree, write_tree
from tests.support.host_parameters import create_host_parameters
from tests.support.paths import TESTS_DIRECTORY
from tests.support.plugin_output import get_reports

COUNTER_PLUGIN_SOURCE = """
    import fs from 'node:fs';
    const file = new URL('./state.json', import.meta.url);
    export function apply() {
      const count = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : 0;
      fs.writeFileSync(file, JSON.stringify(count + 1));
      console.log('report', count);
    }
"""
TREE_ENTRIES = {
    "state.json": "old",
    "data/a.txt": "a",
    "data/nested/b.txt": "b",
    "empty/": None,
    "node_modules/dependency/cache.txt": "cached",
    "alias.json": Path("state.json"),
    "data-alias": Path("data"),
    "dangling": Path("missing.txt"),
}
OPERATIONS_PATH = TESTS_DIRECTORY / "plugins" / "file-operations" / "operations.mjs"


@pytest.mark.node
def test_file_operations_match_plain_node_and_leave_the_originals_unchanged(tmp_path, js_world):
    """The expected results come from Node without the overlay, on a second copy of the files."""
    real_directory, protected_directory = (write_tree(tmp_path / name, TREE_ENTRIES) for name in ("real", "protected"))
    (tmp_path / "temporary").mkdir()
    original_snapshot = snapshot_tree(protected_directory)
    source = f"""
        const {{ runOperations }} = await import({json.dumps(OPERATIONS_PATH.as_uri())});
        console.log('report', JSON.stringify(await runOperations(DIRECTORY)));
    """
    command = ["node", "--input-type=module", "-e", source.replace("DIRECTORY", json.dumps(str(real_directory)))]
    env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path / "temporary")}
    expected_results = json.loads(subprocess.check_output(command, env=env, text=True).removeprefix("report "))
    source = f"""
        const {{ runOperations }} = await import({json.dumps(OPERATIONS_PATH.as_uri())});
        for (const result of await runOperations({json.dumps(str(protected_directory))})) report(result);
    """
    world = js_world(source)
    world.wait(1)

    assert dict(get_reports(world)) == dict(expected_results)
    assert snapshot_tree(real_directory) != original_snapshot
    assert snapshot_tree(protected_directory) == original_snapshot


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("api-proxy", "real:0.2.1rc2"))
def test_written_file_persists_across_a_restart_but_not_across_cases(write_plugin, open_world, host):
    plugin = write_plugin(COUNTER_PLUGIN_SOURCE)
    (plugin / "state.json").write_text("10")
    original_snapshot = snapshot_tree(plugin)

    world = open_world(plugin, host)
    world.restart_host()
    assert get_reports(world) == [10, 11]
    assert any(f"changed a copy of {plugin / 'state.json'}" in note for note in world.kernel.trace.notes)
    world = open_world(plugin)
    world.start()
    assert get_reports(world) == [10]
    assert snapshot_tree(plugin) == original_snapshot


@pytest.mark.node
def test_module_loading_reflects_files_written_or_deleted_by_the_plugin(write_plugin, open_world):
    plugin = write_plugin("""
        import fs from 'node:fs';
        import { createRequire } from 'node:module';
        const require = createRequire(import.meta.url), getUrl = (name) => new URL(name, import.meta.url);
        const tryLoad = (load) => Promise.try(load).catch((error) => error.code);
        export async function apply() {
          const results = [
            await tryLoad(() => require('./new')),
            await tryLoad(() => require('./changed.json')),
            await tryLoad(() => require('./deleted.json')),
            await tryLoad(async () => (await import('./new.mjs?query')).default),
          ];
          console.log('report', JSON.stringify(results));
          for (const name of ['new.json', 'changed.json']) fs.writeFileSync(getUrl(name), '2');
          fs.writeFileSync(getUrl('new.mjs'), 'export { default } from "./changed.json" with { type: "json" };');
          fs.rmSync(getUrl('deleted.json'), { force: true });
        }
    """)
    write_tree(plugin, {"changed.json": "1", "deleted.json": "1"})
    for _ in range(2):
        world = open_world(plugin)
        world.restart_host()
        assert get_reports(world) == [["MODULE_NOT_FOUND", 1, 1, "ERR_MODULE_NOT_FOUND"], [2, 2, "MODULE_NOT_FOUND", 2]]


@pytest.mark.node
def test_shim_can_write_to_its_cache(write_plugin, open_world):
    """A unique export name forces the shim to generate a stub module that is not cached yet."""
    symbol = f"export{uuid.uuid4().hex}"
    source = f"import {{ {symbol} }} from 'absent'; export const apply = () => console.log('report', {symbol}.length);"
    world = open_world(write_plugin(source, f'plugin.stand_ins.absent = ["{symbol}"]'))
    world.start()
    assert get_reports(world) == [0]


@pytest.mark.node
def test_companion_tarball_and_symlinked_checkout_are_not_modified(tmp_path, write_plugin, open_world, monkeypatch):
    monkeypatch.setattr(
        "dshsim.loader.tarball.ensure_cached_directory", lambda name, fill: fill(tmp_path / name) or tmp_path / name
    )
    with tarfile.open(tmp_path / "companion.tgz", "w:gz") as archive:
        archive.add(write_plugin(COUNTER_PLUGIN_SOURCE), "package")
    (tmp_path / "checkout").symlink_to(write_plugin(COUNTER_PLUGIN_SOURCE))

    for _ in range(2):
        world = open_world(tmp_path / "checkout", companions=(tmp_path / "companion.tgz",))
        world.restart_host()
        assert get_reports(world) == [0, 0, 1, 1]
    assert not list(tmp_path.rglob("state.json"))


@pytest.mark.node
@pytest.mark.parametrize("disables_landlock", [False, True])
def test_allowed_program_uses_the_overlay_and_landlock_denies_other_writes(
    tmp_path, run_js, monkeypatch, disables_landlock
):
    if disables_landlock:
        # No system call has this number, so the call fails with ENOSYS, as on a kernel without Landlock.
        monkeypatch.setattr(landlock, "_CREATE_RULESET", 9999)
        assert not landlock.has_landlock()
    expected_status, expected_state = (1, "old") if landlock.has_landlock() else (0, "")
    directory = write_tree(tmp_path / "checkout", {"state.json": "old"})
    body = f"""
        const fs = require('node:fs'), {{ spawnSync }} = require('node:child_process');
        const directory = {json.dumps(str(directory))};
        fs.writeFileSync(`${{directory}}/input.txt`, 'new');
        spawnSync('cp', [`${{directory}}/input.txt`, `${{directory}}/output.txt`]);
        report(fs.readFileSync(`${{directory}}/output.txt`, 'utf8'));
        report(spawnSync('cp', ['/dev/null', 'state.json'], {{ cwd: directory }}).status);
    """
    assert run_js(body, profile='[plugin]\nprograms = ["cp"]') == ["new", expected_status]
    assert (directory / "state.json").read_text() == expected_state
    assert [path.name for path in directory.iterdir()] == ["state.json"]


@pytest.mark.node
def test_parallel_workers_have_separate_overlays(write_plugin, dshsim, tmp_path):
    plugin = write_plugin("""
        import fs from 'node:fs';
        export function apply() {
          fs.writeFileSync(new URL('./lock', import.meta.url), '', { flag: 'wx' });
          const state = new URL('./state.json', import.meta.url);
          fs.appendFileSync(state, '1');
          if (fs.readFileSync(state, 'utf8') !== '01') throw new Error('state of another case');
        }
    """)
    write_tree(plugin, {"state.json": "0"})
    original_snapshot = snapshot_tree(plugin)
    scenarios_text = "".join(f"  Scenario: Case {index}\n    Then every check holds\n" for index in range(6))
    (tmp_path / "own.feature").write_text(f"Feature: F\n{scenarios_text}")
    run = dshsim("run", plugin, "--features=own.feature", "--host=remote", "--jobs=2")
    assert (run.exit_code, list(run.get_case_values("verdict").values())) == (0, ["passed"] * 6), run.output
    assert snapshot_tree(plugin) == original_snapshot


@pytest.mark.node
def test_git_ignored_files_are_hidden_from_a_case(write_plugin, open_world):
    plugin = write_plugin(COUNTER_PLUGIN_SOURCE)
    write_tree(plugin, {"state.json": "10", ".gitignore": "state.json"})
    subprocess.run(["git", "init", "-q"], cwd=plugin, check=True)

    world = open_world(plugin)
    world.restart_host()
    assert get_reports(world) == [0, 1]
    assert any("hidden from cases because git ignores it" in note for note in world.kernel.trace.notes)
    assert (plugin / "state.json").read_text() == "10"


def test_local_state_excludes_code_and_packaged_files(tmp_path):
    ignore_patterns = [".env", "data", "dist", "node_modules", "assets", "generated.js", "*.bin"]
    files = [".env", "data/chats.json", "dist/index.js", "dist/page.html", "node_modules/x/x.json", "assets/a.png"]
    files += ["generated.js", "models/a.bin", "models/README.md", "other.bin", "tracked.json"]
    manifest_text = json.dumps({"files": ["./assets/", "models/*.bin", "!other.bin"]})
    write_tree(
        tmp_path, dict.fromkeys(files, "") | {".gitignore": "\n".join(ignore_patterns), "package.json": manifest_text}
    )
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)

    assert {path.name for path in find_local_state(tmp_path)} == {".env", "data", "other.bin"}
    assert find_local_state(tmp_path / "data") == ()


def test_local_state_tolerates_git_dir_and_an_unreadable_directory(tmp_path, monkeypatch):
    write_tree(tmp_path, {".gitignore": ".env\nvolume", ".env": "", "volume/index.js": ""})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "another-repository"))
    # Patch os.access, because mode bits do not restrict the root user.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert find_local_state(tmp_path) == (tmp_path / ".env", tmp_path / "volume")


@pytest.mark.node
def test_exceeding_the_copy_limit_raises_could_not_run(tmp_path, js_world, monkeypatch):
    monkeypatch.setattr(overlay_module, "MAX_COPY_COUNT", 2)
    directory = write_tree(tmp_path / "large", dict.fromkeys("abc", ""))
    world = js_world(f"require('node:fs').rmSync({json.dumps(str(directory))}, {{ recursive: true }});")
    with pytest.raises(CouldNotRun, match="changes more than 256 MiB or 2 existing files"):
        world.start()
    assert len(list(directory.iterdir())) == 3


@pytest.mark.parametrize("seed", range(20))
def test_random_operations_match_a_real_directory(tmp_path, seed):
    rng, overlay = random.Random(seed), FileOverlay(tmp_path / "overlay")
    real_directory, protected_directory = (write_tree(tmp_path / name, TREE_ENTRIES) for name in ("real", "protected"))
    original_snapshot = snapshot_tree(protected_directory)
    operations = [
        lambda resolve, first_path, second_path: Path(resolve(first_path, "write")).write_text(second_path),
        lambda resolve, first_path, second_path: Path(resolve(first_path, "read")).read_text(),
        lambda resolve, first_path, second_path: sorted(
            path.name for path in Path(resolve(first_path, "list")).iterdir()
        ),
        lambda resolve, first_path, second_path: Path(resolve(first_path, "create", False)).mkdir(),
        lambda resolve, first_path, second_path: Path(resolve(first_path, "create", False)).symlink_to(second_path),
        lambda resolve, first_path, second_path: Path(resolve(first_path, "replace", False)).unlink(),
        lambda resolve, first_path, second_path: shutil.rmtree(resolve(first_path, "replace", False)),
        lambda resolve, first_path, second_path: bool(
            Path(resolve(first_path, "replace", False)).rename(resolve(second_path, "replace", False))
        ),
    ]
    relative_paths = [
        *(name.rstrip("/") for name in TREE_ENTRIES),
        "data",
        "data/nested",
        "data-alias/a.txt",
        "new",
        "new/a.txt",
    ]

    def try_operation(*arguments):
        try:
            return operation(*arguments)
        except OSError:
            return "error"

    for _ in range(60):
        operation, paths = rng.choice(operations), rng.choices(relative_paths, k=2)
        expected_result = try_operation(lambda name, *_: real_directory / name, *paths)
        assert (
            try_operation(lambda name, *mode: overlay.resolve(f"{protected_directory}/{name}", *mode), *paths)
            == expected_result
        )
    assert snapshot_tree(protected_directory) == original_snapshot
