"""Fidelity of plugin composition: the loader's `await()`, and DSH profiles without the web app."""

import contextlib
import json

import pytest

from dshsim import Ask, CouldNotRun, NeedApproval, Say
from dshsim.errors import NotApplicable, SubjectFault
from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.node.js_object import invoke_js
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from tests.support.fidelity import PROBE_DIRECTORY, HostPair, mark_releases

MODEL_SCRIPTS = {"ask": [Ask("Which?", ["a", "b"]), Say("Done.")], "approve": [NeedApproval("ls"), Say("Done.")]}
STORAGE_ROWS = ["storage", "storage-json", "storage-domain"]
QUESTION_PROVIDER_SOURCE = (
    "export const inject = ['userQuestions']; export const apply = (ctx) => { ctx.userQuestions.registerProvider({}) };"
)
SLEEP_SOURCE = "const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));"
SIBLING_SOURCES = {
    "waiter": "export function apply(ctx) { ctx.get('loader').await().then(() => console.log('row: loaded')); }",
    "missing-dependency": "export const inject = ['nothing']; export function apply() {}",
    "dependent": f"{SLEEP_SOURCE} export const inject = ['late']; export async function apply() {{ await sleep(500); console.log('row: woken'); }}",
    "slow": f"{SLEEP_SOURCE} export async function apply(ctx) {{ await sleep(500); ctx.provide('late', {{}}); console.log('row: slow'); }}",
}


def write_bundle(directory, source, *rows, profile=""):
    """Write a plugin with `source` to `directory`. Its bundle patch inserts the DSH packages `rows` before it."""
    directory.mkdir(exist_ok=True)
    (directory / "index.mjs").write_text(source)
    package = {"name": directory.name, "main": "index.mjs", "dsh": {"bundle": {"patch": "./patch.yml"}}}
    (directory / "package.json").write_text(json.dumps(package))
    inserted_rows = [{"id": row, "name": f"@deepseek-ai/dsh-{row}"} for row in rows]
    inserted_rows.append({"id": directory.name, "name": directory.name, "config": {}})
    (directory / "patch.yml").write_text(json.dumps([{"insert": inserted_rows}]))
    (directory / "dshsim.toml").write_text(f"[plugin]\n{profile}")
    return directory


@contextlib.contextmanager
def start_world(directory, host="api-proxy"):
    with (
        contextlib.closing(WorkerContext(ROLES, Settings(plugin=directory))) as worker_context,
        contextlib.closing(World(worker_context, MatrixEntry(host, None))) as world,
    ):
        world.start()
        yield world


def collect_row_output(world):
    """Advance `world` by 2 seconds, and return the text after "row: " of each trace entry that has that marker."""
    world.wait(2)
    return [entry.text.partition("row: ")[2] for entry in world.kernel.trace.entries if "row: " in entry.text]


def list_services(side):
    world = side.world
    return sorted(
        world.kernel.call_on_loop(lambda: [*invoke_js(world.host.cordis.shim.reflection, "listServices", world.ctx)])
    )


def test_real_loader_waits_for_every_row_being_applied(pair, tmp_path):
    """Real DSH loads these rows, which establishes the behaviour that the next two tests require of dshsim."""
    sources = {
        **SIBLING_SOURCES,
        "deadlocked": "export async function apply(ctx) { await ctx.get('loader').await(); console.log('row: free'); }",
    }
    urls = {name: (write_bundle(tmp_path / name, source) / "index.mjs").as_uri() for name, source in sources.items()}
    body_template = (
        "for (const name of %s) ctx.get('loader').create({ name }).catch(() => {}); await sleep(2000); see('', 0);"
    )

    def load_rows(names):
        def read_output(side):
            side.run_probe_body(body_template % json.dumps([urls[name] for name in names]), {})
            return collect_row_output(side.world)

        return pair.observe_real(read_output, [body_template, [sources[name] for name in names]])

    assert load_rows(SIBLING_SOURCES) == ["slow", "woken", "loaded"]
    assert "free" not in load_rows(["deadlocked"])


@pytest.mark.node
@pytest.mark.parametrize("host", ["api-proxy", "format-v4", pytest.param("real:0.1.5rc1", marks=pytest.mark.real_host)])
def test_loader_waits_for_plugins_loaded_later(host, tmp_path):
    for name in "waiter", "dependent":
        write_bundle(tmp_path / name, SIBLING_SOURCES[name])
    with start_world(
        write_bundle(tmp_path / "slow", SIBLING_SOURCES["slow"], profile='with = ["../waiter", "../dependent"]'), host
    ) as world:
        assert collect_row_output(world) == ["slow", "woken", "loaded"]


@pytest.mark.node
def test_apply_that_awaits_loader_never_returns(tmp_path):
    directory = write_bundle(tmp_path, "export async function apply(ctx) { await ctx.get('loader').await(); }")
    with pytest.raises(SubjectFault, match=r"its apply\(\) has not returned"), start_world(directory):
        pass


@pytest.mark.parametrize("release", mark_releases(RELEASE_VERSIONS))
def test_profile_without_web_app_matches_release(release, tmp_path):
    rows = ["tool-ask-user", "workspace", *(STORAGE_ROWS if release == RELEASE_VERSIONS[0] else [])]
    with contextlib.closing(
        HostPair(release, write_bundle(tmp_path, (PROBE_DIRECTORY / "index.mjs").read_text(), *rows))
    ) as pair:
        observed_rows = pair.compare(
            """const { agent } = await newAgent({ setup: undefined }); watch();
            const runTurn = async (text) => (agent.followup(message(text)), agent.whenIdle(), sleep(3000));
            see('commands', ctx.commands.list(agent).map(({ name }) => name).sort());
            await runTurn('ask'); await runTurn('approve');
            const ask = async () => ({ answers: [{ id: 'q1', selected: ['b'] }] });
            if (ctx.userQuestions.registerProvider) ctx.userQuestions.registerProvider({ ask });
            else ctx.on('user-questions/request', ask);
            ctx.on('approval/request', async () => 'allowed-once');
            await runTurn('ask'); await runTurn('approve');
            see('port', await fetch('http://127.0.0.1:3080/').then(() => 'open', () => 'closed'));""",
            MODEL_SCRIPTS,
        )
        assert ["port", "closed"] in observed_rows
        assert all(outcome in json.dumps(observed_rows) for outcome in ("unavailable", "allowed-once"))
        world = pair.simulated.world
        shape = world.host.shape
        expected = {
            "probe",
            *world.host.custom_profile.list_services(shape.surface.services, is_legacy=shape.is_legacy),
        }
        assert {*pair.observe_real(list_services)} == expected


@pytest.mark.node
@pytest.mark.parametrize(("rows", "profile"), [(["workspace"], ""), ([], "web_app = false")])
def test_profile_without_web_app_accepts_provider_and_has_no_web_user(rows, profile, tmp_path):
    with (
        start_world(write_bundle(tmp_path, QUESTION_PROVIDER_SOURCE, *rows, profile=profile)) as world,
        pytest.raises(NotApplicable, match="without the web app"),
    ):
        world.web.send(Say("Hello."))


@pytest.mark.node
@pytest.mark.parametrize(("rows", "profile"), [(["tool-ask-user"], ""), (["workspace"], "web_app = true")])
def test_second_question_provider_in_web_profile_fails(rows, profile, tmp_path):
    with (
        pytest.raises(SubjectFault, match="already registered"),
        start_world(write_bundle(tmp_path, QUESTION_PROVIDER_SOURCE, *rows, profile=profile)),
    ):
        pass


@pytest.mark.node
def test_bundle_with_web_server_row_raises_could_not_run(tmp_path):
    with (
        pytest.raises(CouldNotRun, match="dsh-host-webserver"),
        start_world(write_bundle(tmp_path, QUESTION_PROVIDER_SOURCE, "workspace", "host-webserver")),
    ):
        pass
