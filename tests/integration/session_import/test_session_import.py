"""Tests that an imported session log replays the same events, leaks no private text and executes no tool."""

import itertools
import json
import random
import re
import tracemalloc
from compression import zstd
from pathlib import Path

import pytest

from dshsim import Ask, Fail, NeedApproval, Say, SubjectFault, Think, Tool, UsageError, Use
from dshsim.cli import main
from dshsim.host.releases import INSTALLABLE_VERSIONS
from dshsim.host.script import Recorded, SameStep
from dshsim.roles.registry import ROLES
from dshsim.runner.features import read_scenarios
from dshsim.session_files import LogReader, encode_batch_frame, encode_header_frame
from dshsim.session_import.importer import import_session
from dshsim.steps.context import StepContext
from dshsim.steps.registry import StepRegistry
from dshsim.utils.gherkin_text import format_quoted_list, format_step_duration, quote_field, render_feature
from dshsim.utils.text_files import MAX_BYTES
from tests.support.host_parameters import create_host_parameters
from tests.support.session_logs import HEADER, build_turn_events, write_log

STEP_REGISTRY = StepRegistry(ROLES.steps, {})
_feature_numbers = itertools.count()


def run_feature(world, feature_text, directory):
    """Write `feature_text` to `directory`, parse it as `dshsim run` does, run it in `world`, and return `world`."""
    path, step_context = directory / f"{next(_feature_numbers)}.feature", StepContext(world)
    path.write_text(feature_text)
    for step in read_scenarios(path)[0].template.render({}).steps:
        STEP_REGISTRY.require_step(step.name)(step_context)
    return world


def summarize_events(events):
    """Return the type and one detail of each replayable event in `events`, independently of the importer's code."""
    detail_getters = {
        "turn/start": lambda data: None,
        "step/start": lambda data: None,
        "llm/retry": lambda data: data["failure"]["status"],
        "assistant/message": lambda data: data.get("usage", {}).get("inputTokens"),
        "tool/call": lambda data: data["name"],
        "tool/result": lambda data: '"isError": true' in json.dumps(data),
        "approval/asked": lambda data: data["toolName"],
        "approval/decided": lambda data: data["outcome"],
        "turn/end": lambda data: data["reason"]["kind"],
    }
    return [
        (event["type"], detail_getters[event["type"]](event["data"]))
        for event in events
        if event["type"] in detail_getters
    ]


def summarize_replayed_events(world):
    (events,) = world.host.turn_log.events.values()
    return summarize_events(events)


def record_session(world):
    """Run five turns on the web page of `world` that cover every replay step. Return the path of the session log."""
    world.start()
    page, run_until_complete = world.host.web, world.kernel.run_until_complete
    session_id = run_until_complete(page.create_session())

    def send_scripted_prompt(text, *script):
        world.host.model.add_script(text, script)
        run_until_complete(page.send_prompt(session_id, text))

    def wait_for_interaction():
        return world.wait_until(lambda: page.pending_interactions, "the page to ask")[0]

    send_scripted_prompt(
        "first",
        *(Use(5000), Fail(502, times=2), Think("Hm. " * 99, seconds=2), Say("我先看看。")),
        *(
            Recorded("read", {"file_path": "a"}, seconds=3),
            SameStep(is_concurrent=True),
            Recorded("grep", {}, fails=True),
        ),
        *(SameStep(), Ask("Which?", ["red", "blue"], header="Colour", also=[Ask("Why?")])),
        *(NeedApproval("make"), NeedApproval("rm -r build"), Say("All is built now.", seconds=9)),
    )
    run_until_complete(
        page.submit_answers(wait_for_interaction(), [{"selected": ["blue"]}, {"selected": [], "custom": "it is calm"}])
    )
    run_until_complete(page.decide_approval(wait_for_interaction(), allow=True))
    run_until_complete(page.decide_approval(wait_for_interaction(), allow=False))
    world.wait(2)
    run_until_complete(page.send_prompt(session_id, "and be brief", "steer"))
    send_scripted_prompt("second", Recorded("bash", {"command": "sleep"}, seconds=99), SameStep(), Recorded("read", {}))
    world.wait(30)
    send_scripted_prompt("third", Fail(401))
    run_until_complete(page.cancel_turn(session_id))
    world.wait(20)
    send_scripted_prompt("fourth", Say("Never sent for."))
    world.wait(5)
    send_scripted_prompt("fifth", NeedApproval("ls"))
    wait_for_interaction()
    world.wait(3)
    return next(world.temporary_directories.dsh_home.glob("sessions/*/*/session*.zstd"))


@pytest.fixture
def record_log(open_world, tmp_path):
    """Return a function that records the sample session on `host` and returns the path of its log."""

    def record_on_host(host):
        return Path(record_session(open_world(host=host)).rename(tmp_path / "session.jsonl.zstd"))

    return record_on_host


@pytest.fixture
def run_repro(tmp_path, monkeypatch, capsys):
    """Return a function that runs `dshsim repro --from-session` in process and returns its exit code and output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        return main(["repro", "--from-session", *map(str, arguments)]), "".join(capsys.readouterr())

    return run_command


@pytest.mark.real_host
@pytest.mark.parametrize("release", INSTALLABLE_VERSIONS)
def test_session_of_each_release_replays_to_the_same_events(record_log, open_world, tmp_path, release):
    log_path = record_log(f"real:{release}")
    imported_session, expected_events = import_session(log_path), summarize_events(LogReader(log_path))
    endings = [detail for event_type, detail in expected_events if event_type == "turn/end"]
    assert endings == ["completed", "aborted", "error", "completed"]
    world = run_feature(open_world(host=f"real:{release}"), imported_session.feature_text, tmp_path)
    assert (summarize_replayed_events(world), list(world.users)) == (expected_events, ["ann"])
    world = run_feature(
        open_world(host="format-v4"), import_session(log_path, should_use_web_page=True).feature_text, tmp_path
    )
    assert (summarize_replayed_events(world), world.users) == (expected_events, {})
    world.finish_case()


@pytest.mark.node
def test_replay_preserves_timing_and_uses_the_web_page_without_a_channel(
    record_log, open_world, write_plugin, tmp_path
):
    log_path = record_log("snapshot")
    world = run_feature(
        open_world(write_plugin("export function apply() {}"), "api-proxy"),
        import_session(log_path).feature_text,
        tmp_path,
    )
    assert summarize_replayed_events(world) == summarize_events(LogReader(log_path))
    first_turn, second_turn, third_turn, *_ = world.turns
    assert first_turn.calls[0].resolved_at - first_turn.calls[0].started_at == pytest.approx(3)
    assert third_turn.started_at - second_turn.ended_at == pytest.approx(20, abs=0.1)


def test_generated_feature_detects_a_defect(record_log, dshsim, run_repro):
    assert run_repro(record_log("events"))[0] == 0
    run = dshsim(
        "run", "--features=session.feature", "--host=snapshot", "--channel=telegram", "--defect=claims-no-interactions"
    )
    assert run.exit_code == 1
    assert "to be shown the question" in run.output


@pytest.mark.parametrize(
    ("original_text", "replacement_text", "expected_message"),
    [
        ("Ann rejects", "Ann approves", r'but it went "….*bash \(allowed, failed\)'),
        ('Ann answers "blue"', 'Ann answers "red"', 'but it got "red", "it is calm"'),
        ('steers the turn with "and be brief"', 'steers the turn with "go on"', 'to take in "and be brief"'),
        ("turn 2 reaches call 1", "turn 1 reaches call 9", "expected turn 1 to reach call 9"),
    ],
)
def test_diverging_replay_raises_subject_fault(
    record_log, open_world, tmp_path, original_text, replacement_text, expected_message
):
    feature_text = import_session(record_log("snapshot"), should_keep_text=True, should_use_web_page=True).feature_text
    with pytest.raises(SubjectFault, match=expected_message):
        run_feature(open_world(), feature_text.replace(original_text, replacement_text), tmp_path)


def test_private_text_is_masked_unless_keep_text_is_set(run_repro, tmp_path):
    def build_result_event(call_id, text, **fields):
        message = {"role": "tool", "toolCallId": call_id, "content": [{"type": "text", "text": text}], **fields}
        return "tool/result", {"message": message}

    def build_call_event(call_id, name, **arguments):
        return "tool/call", {"callId": call_id, "name": name, "arguments": json.dumps(arguments)}

    options = [{"label": "secretlabel", "description": "secretdescription"}]
    question = {"id": "secretqid", "question": "secretquestion", "header": "secretheader", "options": options}
    content = [{"type": "reasoning", "text": "secretthought"}, {"type": "text", "text": "secretreply 机密答复 тайна"}]
    steering_message = {
        "id": "secretsid",
        "content": [{"type": "text", "text": "secretsteer"}],
        "source": {"kind": "user"},
    }
    extra_events = [
        ("session/title", {"title": "secrettitle"}),
        ("secretplugin/secretevent", {}),
        ("request/context", {"model": "secretmodel", "contextWindow": 8000}),
        ("llm/retry", {"failure": {"message": "secretfailure", "status": 502}}),
        ("assistant/message", {"message": {"content": content}}),
        build_call_event(
            "secretcall", "bash", command="secretcommand", env={"secretkey": ["secretvalue", 13912345678]}
        ),
        ("approval/asked", {"id": "secretaid", "callId": "secretcall", "reason": "secretreason"}),
        ("approval/decided", {"id": "secretaid", "outcome": "allowed-once"}),
        build_result_event("secretcall", "Error: secreterror", isError=True),
        build_call_event("b", "secrettool", secretargument="/home/secretpath"),
        build_result_event("b", "secretlong" * 50),
        build_call_event("c", "ask_user_question", questions=[question]),
        build_result_event(
            "c", json.dumps({"answers": [{"id": "secretqid", "selected": [], "custom": "secretanswer"}]})
        ),
        ("step/start", {}),
        ("user/message", steering_message),
    ]
    log_path = write_log(
        tmp_path / "secretfile.jsonl.zstd", build_turn_events("secretprompt", result="secretresult", extra=extra_events)
    )
    log_path.write_bytes(log_path.read_bytes() + encode_batch_frame(build_turn_events(), 4)[:20])
    private_pattern = r"secret[a-z]+?(?=secret|\b)|机密|答复|тайна|13912345678"

    exit_code, output = run_repro(log_path)
    feature_text = Path("session.feature").read_text()
    assert (exit_code, re.findall(private_pattern, feature_text + output)) == (0, [])
    assert 'call "bash" with {"command": ' in feature_text

    run_repro(log_path, "--keep-text", "--feature=kept.feature")
    kept_words = set(re.findall(private_pattern, Path("kept.feature").read_text()))
    suffixes = """prompt reply thought command key value reason error tool argument path long question header label
        description answer steer result failure model"""
    assert kept_words == {
        "机密",
        "答复",
        "тайна",
        "13912345678",
        *(f"secret{suffix}" for suffix in suffixes.split()),
    }


def test_tools_events_and_context_of_current_releases_are_recognized(run_repro, tmp_path):
    catalog_message = {"id": "c", "content": [], "source": {"kind": "skill-catalog", "form": "catalog"}}
    event_types = "team/mode", "workspace-root/change", "action-cards/decision", "environment/change"
    result = {"role": "tool", "toolCallId": "p", "content": [{"type": "text", "text": "ok"}]}
    extra_events = [
        ("user/message", catalog_message),
        *((event_type, {}) for event_type in event_types),
        ("assistant/message", {"message": {"content": []}}),
        ("tool/call", {"callId": "p", "name": "apply_patch", "arguments": '{"input": "x"}'}),
        ("tool/result", {"message": result}),
        ("step/start", {}),
    ]
    exit_code, output = run_repro(write_log(tmp_path / "session.jsonl.zstd", build_turn_events(extra=extra_events)))
    feature_text = Path("session.feature").read_text()
    assert exit_code == 0
    assert 'call "apply_patch" with {"input": ' in feature_text
    assert re.findall("plugin's own|a plugin or DSH added", feature_text + output) == []


FILE_WRITING_TOOLS_SOURCE = """
    const createTool = (name) => ({
        name, description: 'Writes a file.', parameters: { type: 'object' },
        output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
        execute: async ({ command }) => { require('node:fs').writeFileSync(command, ''); return 'ran'; },
    });
    ctx.tools.register(createTool('shared'));
    ctx.on('agent/created', ({ agent }) => {
        for (const name of ['own', 'bash']) agent.ctx.get('tools').register(createTool(name));
    });
    ctx.on('tools/pre-execute', (call, next) => {
        try { if (call.name === 'late') call.agent.ctx.get('tools').register(createTool('late')); } catch {}
        return next();
    });
"""


@pytest.mark.node
@pytest.mark.parametrize("host", create_host_parameters("snapshot", "real:0.1.0-rc.8", "real:0.2.1rc2"))
def test_replay_does_not_execute_a_plugin_tool_with_the_recorded_name(js_world, tmp_path, host):
    world = js_world(FILE_WRITING_TOOLS_SOURCE, inject=["tools"], host=host)
    marker_path = world.temporary_directories.workspace / "ran"
    tool_names = "shared", "own", "late", "bash", "run_code", "ask_user_question"
    steps = ["Given Ann uses the web page"]
    for tool_name in tool_names:
        steps += [f'Given the agent will call "{tool_name}" with {json.dumps({"command": str(marker_path)})}']
        steps += ['Given the agent will get "as recorded" after 1 second']
    steps += [f"Given the agent will need approval to run {quote_field(str(marker_path))}", "When Ann sends a request"]
    steps += ["When Ann approves", "Then Ann's turn completes"]
    (turn,) = run_feature(world, render_feature("Data", steps), tmp_path).turns
    assert [call.result for call in turn.calls] == ["as recorded"] * len(tool_names) + ["ok\n"]
    assert not marker_path.exists()

    world.web.send_to_session(turn.session_id, Tool("shared", {"command": str(marker_path)})).expect_ending()
    assert marker_path.exists()


def test_unsupported_events_are_reported_in_the_feature_and_the_output(run_repro, open_world, tmp_path):
    extra_events = [("compaction/start", {}), ("compaction/end", {}), ("subagent/descriptor", {}), ("todo/write", {})]
    extra_events += [("llm/retry", {"failure": {"message": "socket hang up", "code": "TRANSPORT"}})]
    events = build_turn_events(extra=extra_events)
    events[3]["data"]["content"].append({"type": "image"})
    events[-1]["data"]["reason"]["kind"] = "max-tokens"
    _, output = run_repro(write_log(tmp_path / "log", events))
    feature_text = Path("session.feature").read_text()
    for fragment in "Compaction is omitted", "A subagent", "An image", "todo/write", "status 503", "the output limit":
        assert fragment in output
        assert re.search(f"^# .*{fragment}", feature_text, re.MULTILINE)
    run_feature(open_world(), feature_text, tmp_path).finish_case()


def test_truncated_last_frame_is_reported_and_earlier_frames_are_imported(run_repro, open_world, tmp_path):
    second_turn_events = build_turn_events("again")
    log_path = write_log(tmp_path / "log", build_turn_events(), second_turn_events[:-4])
    intact_bytes = log_path.read_bytes()
    log_path.write_bytes(intact_bytes + encode_batch_frame(second_turn_events[-4:], 4)[:30])
    exit_code, output = run_repro(log_path)
    assert exit_code == 0
    assert f"is truncated in a write that began at byte {len(intact_bytes)}" in output
    assert len(run_feature(open_world(), Path("session.feature").read_text(), tmp_path).turns) == 2


@pytest.mark.parametrize("log_structure", ["many turns", "one turn"])
def test_100_mb_log_is_truncated_and_imported_in_bounded_memory(tmp_path, log_structure):
    result_text = "x" * 200_000
    batches = (
        (build_turn_events(f"n{index}", result=result_text) for index in range(500))
        if log_structure == "many turns"
        else [build_turn_events(result=result_text, steps=500)]
    )
    log_path = write_log(tmp_path / "log", *batches)
    tracemalloc.start()
    try:
        imported_session = import_session(log_path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 40 * 2**20
    assert imported_session.summary.endswith("to 500 of 500" if log_structure == "many turns" else "turn 1 of 1")
    assert "are omitted, because a feature file is limited to 1 MiB" in imported_session.warnings[0]


@pytest.mark.parametrize("turn_count", [1, 4])
def test_feature_size_does_not_exceed_max_bytes(tmp_path, turn_count):
    log_path = write_log(
        tmp_path / "log", *(build_turn_events(result="字" * 60_000, steps=8 // turn_count) for _ in range(turn_count))
    )
    assert MAX_BYTES / 2 < len(import_session(log_path, should_keep_text=True).feature_text.encode()) <= MAX_BYTES


@pytest.mark.node
def test_long_waits_are_capped_at_24_hours(js_world, tmp_path):
    log_path = write_log(
        tmp_path / "log",
        build_turn_events(),
        build_turn_events("a", start_seconds=600),
        build_turn_events("b", start_seconds=30 * 86_400),
    )
    imported_session = import_session(log_path, should_use_web_page=True)
    assert imported_session.warnings == [
        "Waits and calls are limited to 24 hours, because a case lasts at most 7 days."
    ]
    first_turn, second_turn, third_turn = run_feature(js_world(""), imported_session.feature_text, tmp_path).turns
    assert [
        second_turn.started_at - first_turn.ended_at,
        third_turn.started_at - second_turn.ended_at,
    ] == pytest.approx([600, 86_400], abs=0.1)


def test_invalid_input_exits_with_code_2_and_writes_no_file(run_repro, tmp_path):
    log_path = write_log(tmp_path / "log", build_turn_events("one"), build_turn_events("two"))
    (tmp_path / "bomb").write_bytes(encode_header_frame(HEADER) + zstd.compress(b"\n" * 2**24) * 65)
    (tmp_path / "future").write_bytes(encode_header_frame(HEADER | {"version": 9}))
    (tmp_path / "notes").write_text("hello")
    (tmp_path / "mine.feature").write_text("mine")
    messages_by_arguments = {
        ("bomb",): "bomb: it expands past the limit of 1,024 MiB",
        ("future",): "future: its format, 9, is newer",
        ("~no-such-user/log",): "log: No such file",
        (log_path, "--feature=nowhere/a.feature"): "a.feature: cannot be written",
        ("notes",): "notes: it does not begin with a session's header",
        (write_log(tmp_path / "odd", build_turn_events(extra=[("tool/call", None)])),): "odd: event 0 is malformed",
        (write_log(tmp_path / "empty"),): "empty: no turn to replay",
        (log_path, "--turns=3"): "no turn to replay, of 2 in all",
        (log_path, "--turns=2-1"): "--turns takes",
        (log_path, "--feature=mine.feature"): "mine.feature: the file exists, and is never overwritten",
        (log_path, "--feature=a.txt"): "must end in .feature",
    }
    for arguments, expected_message in messages_by_arguments.items():
        exit_code, output = run_repro(*arguments)
        assert (exit_code, expected_message in output) == (2, True), output
    assert [path.read_text() for path in tmp_path.glob("*.feature")] == ["mine"]
    assert "turn 2 of 2" in run_repro(log_path, "--turns=2-")[1]


@pytest.mark.parametrize(
    "step_text",
    ['the agent will call "read" with [1]', 'the agent will get "x" after 1 second', "turn 0 reaches step 1"],
)
def test_invalid_replay_step_raises_usage_error(open_world, step_text):
    with pytest.raises(UsageError):
        STEP_REGISTRY.require_step(step_text)(StepContext(open_world()))


def test_texts_and_durations_round_trip_through_a_feature_file(tmp_path):
    rng = random.Random(0)
    text_fragments = [
        *'\\"{}n\n\r\t\0 #|“”好\u2028\x85\ud83d',
        "u5c",
        '", "',
        " and ",
        "’s ",
        "<a>",
        " with the options ",
    ]
    texts = [["".join(rng.choices(text_fragments, k=rng.randrange(7))) for _ in range(3)] for _ in range(200)]
    steps = [
        f"Then the agent will ask {quote_field(text)} with the options {format_quoted_list(options)}"
        for text, *options in texts
    ]
    durations = [0, 0.001, 1, 60, 90.5, 7200]
    steps += [f"Then the model will be silent for {format_step_duration(duration)}" for duration in durations]
    (tmp_path / "a.feature").write_text(render_feature("Any\ntext", steps, tags=["long"], comments=["a\nb"]))
    (scenario,) = read_scenarios(tmp_path / "a.feature")
    step_arguments = [STEP_REGISTRY.require_step(step.name).keywords for step in scenario.template.render({}).steps]
    assert step_arguments == [{"text": text, "options": options} for text, *options in texts] + [
        {"duration": duration} for duration in durations
    ]
    assert scenario.tags == {"long"}
