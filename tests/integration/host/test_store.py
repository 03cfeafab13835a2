"""Tests of generated session stores, and of the simulated latency of operations on them.

The tests in tests/fidelity compare this behaviour with real DSH.
"""

import collections
import itertools
import shutil

import pytest

from dshsim import Say, Work
from dshsim.cordis import JsError
from dshsim.errors import NotApplicable, SubjectFault, UsageError
from dshsim.session_files import VERSION_BY_FORMAT, LogReader
from tests.support.scenarios import run_steps

LARGE_STORE_STEP = "the store holds 14 v4, 137 v3 and 49 legacy sessions in 30 projects"
SMALL_STORE_STEP = "the store holds 2 v4, 3 v3 and 4 legacy sessions in 3 projects"
ENABLE_SEARCH_STEP = "session search is turned on"


@pytest.fixture
def start_world(open_world):
    """Return a function that opens a world, runs `step_texts` in it, starts it and returns it."""

    def run_steps_and_start(*step_texts, host="format-v4", **settings):
        world = run_steps(open_world(host=host, **settings), *step_texts)
        world.start()
        return world

    return run_steps_and_start


def call_service(world, service, method, *args):
    """Call `method` of `service` with `args`. Return the result and the elapsed virtual time in milliseconds."""

    async def measure_call():
        started_ms = world.kernel.unix_ms
        return await getattr(world.ctx.get(service), method)(*args), world.kernel.unix_ms - started_ms

    return world.kernel.run_until_complete(measure_call(), timeout=3600)


def search_session_ids(world, query):
    page, _ = call_service(world, "sessionQuery", "search_sessions", {"query": query, "limit": 100})
    return {item["header"]["id"] for item in page["items"]}


def snapshot_files(store_root):
    files = (path for path in store_root.rglob("*") if path.is_file())
    return {
        path.relative_to(store_root): (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        for path in files
    }


def test_session_metadata_matches_the_files_on_disk(start_world):
    world = start_world(
        LARGE_STORE_STEP,
        '3 stored sessions mention "蓝鲸"',
        '150 stored sessions share a passage that mentions "蓝鲸"',
        '5 stored sessions mention "中国"',  # This word is also in the text generator's vocabulary.
        "4 stored logs are torn",
        "2 stored logs cannot be migrated",
    )
    sessions, passages = list(world.store.sessions), set()
    assert {session.path for session in sessions} == set(world.store.root.glob("*/*/session*.jsonl.zstd"))
    assert collections.Counter(session.format for session in sessions) == {"v4": 14, "v3": 137, "legacy": 49}
    assert len(list(world.store.root.iterdir())) == len({session.cwd for session in sessions}) == 30
    for session in sessions:
        events = list(reader := LogReader(session.path))
        header = reader.header
        assert (header["id"], header["createdAt"], header["cwd"]) == (session.id, session.created_ms, session.cwd)
        assert (header["version"], bool(reader.warning)) == (VERSION_BY_FORMAT[session.format], session.is_torn)
        assert session.path.stat().st_mtime_ns == session.modified_ms * 10**6
        assert [event["data"]["title"] for event in events if event["type"] == "session/title"] == [session.title]
        assert {word for word in ("蓝鲸", "中国") if word in str(events)} == {*session.planted, *session.boilerplate}
        messages = (event["data"] for event in events if event["type"] == "user/message")
        passages |= {message["content"][0]["text"] for message in messages if message["source"]["kind"] != "user"}
    flag_names = "planted", "boilerplate", "is_torn", "is_unmigratable"
    assert [sum(bool(getattr(session, flag_name)) for session in sessions) for flag_name in flag_names] == [
        8,
        150,
        4,
        2,
    ]
    assert len(passages) == 1
    creation_times, modification_times = (
        [session.created_ms for session in sessions],
        [session.modified_ms for session in sessions],
    )
    assert len({*creation_times, *modification_times}) == 400
    assert creation_times == sorted(creation_times)
    assert modification_times != sorted(modification_times)
    assert max(creation_times) < min(modification_times) < max(modification_times) < world.kernel.unix_ms


def test_generated_sessions_depend_only_on_the_seed(start_world):
    def list_titles(seed):
        return [
            (session.id, session.title)
            for session in start_world(SMALL_STORE_STEP, seed=seed, isolate=seed == 1).store.sessions
        ]

    assert (
        list_titles(1)
        == [(session.id, session.title) for session in start_world(SMALL_STORE_STEP, seed=1).store.sessions]
        != list_titles(2)
    )


def test_store_is_reused_and_restored_between_cases(start_world):
    world = start_world("the store holds 10 v4 sessions in 10 projects")
    store_root, sessions = world.store.root, world.store.sessions
    original_files, original_ctime_ns = snapshot_files(store_root), sessions[9].path.stat().st_ctime_ns
    world.user("Ann").send(Say("Hello."))
    world.wait_until_idle()
    call_service(world, "agents", "resume", {"resumeSessionId": sessions[0].id})
    sessions[1].path.write_bytes(bytes(sessions[1].path.stat().st_size))
    sessions[2].path.chmod(0o644)
    sessions[3].path.with_name("stray").touch()
    shutil.rmtree(sessions[4].path.parents[1])
    assert not start_world().store.root.exists()
    assert snapshot_files(start_world("the store holds 10 v4 sessions in 10 projects").store.root) == original_files
    assert sessions[9].path.stat().st_ctime_ns == original_ctime_ns
    shutil.rmtree(store_root)
    assert snapshot_files(start_world("the store holds 10 v4 sessions in 10 projects").store.root) == original_files


@pytest.mark.parametrize(
    ("step_texts", "expected_message"),
    [
        (["the store holds 3 v5 sessions in 1 project"], '"3 v5" is not a count and a log format'),
        (["the store holds 100,001 v4 sessions in 1 project"], "at most 100,000 sessions"),
        (["the store holds 2 v4 sessions in 0 projects"], "at least one project"),
        (["1 stored log is torn"], "Fill it first"),
        ([SMALL_STORE_STEP, "8 stored logs cannot be migrated"], "only legacy and v3"),
        ([SMALL_STORE_STEP, "the plugin has started", ENABLE_SEARCH_STEP], "after the host has started"),
        (["DSH has fixed upstream-stat"], 'Did you mean "upstream-stat-linear"'),
    ],
)
def test_invalid_store_steps_raise_usage_error(start_world, step_texts, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        start_world(*step_texts)


@pytest.mark.parametrize(
    "step_text", ["DSH has fixed upstream-stat-linear", "the plugin has read at most 0 stored logs"]
)
def test_fix_and_count_steps_are_not_applicable_on_a_real_host(open_world, step_text):
    with pytest.raises(NotApplicable):
        run_steps(open_world(host="real:0.2.1rc2"), step_text)


@pytest.mark.parametrize(
    ("fix_steps", "expected_count"), [([], 14), (["DSH has fixed upstream-locate-current-version"], 200)]
)
def test_locate_assumes_the_current_format_unless_fixed(start_world, fix_steps, expected_count):
    world = start_world(LARGE_STORE_STEP, *fix_steps)
    locate = world.ctx.get("sessionPersistence").locate
    assert expected_count == sum(locate(vars(session))["path"] == str(session.path) for session in world.store.sessions)


@pytest.mark.parametrize(
    ("step_texts", "expected_ms"),
    [
        (["the store holds 5 v4 sessions in 1 project"], 3),
        (["the store holds 5 v4 sessions in 30 projects"], 47),
        (["the store holds 5 v4 sessions in 300 projects"], 459),
        (["the store holds 197 v3 sessions in 30 projects"], 60),
        (["the store holds 197 v3 sessions in 30 projects", "DSH has fixed upstream-stat-linear"], 3),
    ],
)
def test_stat_latency_is_proportional_to_the_project_count(start_world, step_texts, expected_ms):
    world = start_world(*step_texts)
    session = world.store.sessions[0]
    snapshot, elapsed_ms = call_service(world, "sessionPersistence", "stat", session.id)
    assert (snapshot["sizeBytes"], elapsed_ms) == (session.path.stat().st_size, expected_ms)


def test_externally_created_directories_increase_latency_immediately(start_world):
    world = start_world("the store holds 2 v4 sessions in 1 project")
    session = world.store.sessions[0]
    assert call_service(world, "sessionPersistence", "stat", session.id)[1] == 3
    for directory_index in range(29):
        (world.store.root / f"--other-{directory_index}--").mkdir()
    assert call_service(world, "sessionPersistence", "stat", session.id)[1] == 47
    for directory_index in range(8):
        session.path.parent.with_name(f"session-{directory_index}").mkdir()
    assert call_service(world, "sessionPersistence", "list")[1] == 25


@pytest.mark.node
def test_stat_and_read_calls_from_javascript_are_delayed_and_counted(js_world):
    body = """const store = ctx.sessionPersistence, items = await store.list(); report(`list ${elapsed()}`);
        await Promise.all(items.map(({ header }) => store.stat(header.id)));
        for (const { header } of items.slice(0, 50))
            await (await store.open(header.id, 'read')).read(), report(`${header.id} ${elapsed()}`);"""
    world = run_steps(js_world(body, inject=["sessionPersistence"], host="format-v4"), LARGE_STORE_STEP)
    world.wait(60)
    report_fields = [entry.text.split() for entry in world.kernel.trace.entries if "stdout: report" in entry.text]
    elapsed_ms_by_name = {name.strip('"'): int(elapsed_text.strip('"')) for *_, name, elapsed_text in report_fields}
    read_ms_by_id = {session.id: 52 if session.format == "v4" else 402 for session in world.store.sessions}
    assert elapsed_ms_by_name.pop("list") == 500
    list_and_stat_ms = 500 + 14 * 47 + 186 * 60
    assert list(elapsed_ms_by_name.values()) == [
        list_and_stat_ms + cumulative_read_ms
        for cumulative_read_ms in itertools.accumulate(map(read_ms_by_id.get, elapsed_ms_by_name))
    ]
    assert len(elapsed_ms_by_name) == 50
    run_steps(world, "the plugin has called stat at most 200 times", "the plugin has read at most 50 stored logs")
    for step_text in "the plugin has called stat at most 199 times", "the plugin has read at most 49 stored logs":
        with pytest.raises(SubjectFault):
            run_steps(world, step_text)


def test_initially_empty_store_has_no_latency(start_world):
    world = start_world()
    world.user("Ann").send(Say("Hello."))
    world.wait_until_idle()
    (listed_session,), elapsed_ms = call_service(world, "sessionPersistence", "list")
    assert (elapsed_ms, call_service(world, "sessionPersistence", "stat", listed_session["header"]["id"])) == (
        0,
        (listed_session, 0),
    )
    assert (world.store.stat_calls, world.store.log_reads) == (1, 0)


@pytest.mark.parametrize(
    ("cause_steps", "is_busy", "expected_message"),
    [
        (["1 stored log cannot be migrated"], False, "observation failed"),
        ([], True, "did not stabilize"),
    ],
)
def test_search_fails_until_its_upstream_bug_is_fixed(start_world, cause_steps, is_busy, expected_message):
    def search_matches_expected_sessions(bug_name):
        store_steps = "the store holds 40 v3 sessions in 30 projects", '3 stored sessions mention "蓝鲸"'
        world = start_world(*store_steps, *cause_steps, ENABLE_SEARCH_STEP, f"DSH has fixed {bug_name}")
        if is_busy:
            world.user("Ann").send(Work(60, every=1))
        return search_session_ids(world, "蓝鲸") == {session.id for session in world.store.sessions if session.planted}

    with pytest.raises(JsError, match=expected_message) as exc_info:
        search_matches_expected_sessions("upstream-locate-current-version")
    assert exc_info.value.properties["code"] == "SESSION_QUERY_PERSISTENCE_FAILED"
    assert search_matches_expected_sessions("upstream-search-persistence-failed")


def test_resuming_a_legacy_log_writes_a_copy_in_the_current_format(start_world):
    world = start_world("the store holds 1 legacy session in 1 project", "1 stored log is torn")
    (session,) = world.store.sessions
    original_bytes = session.path.read_bytes()
    handle, _ = call_service(world, "agents", "resume", {"resumeSessionId": session.id})
    events = handle["agent"].session.snapshot_events()
    assert [event["type"] for event in events[-3:]] == ["step/end", "turn/end", "session/end-seed"]
    assert list(LogReader(session.path.with_name("session.v4.jsonl.zstd"))) == events
    assert session.path.read_bytes() == original_bytes
