"""The `world.hand_over` API and the hand-over invariants, run against the reference plugin."""

import re

import pytest

from dshsim import Say, SubjectFault, Tool, Use, Work
from dshsim.roles.hand_over.lineage import LineageTracker
from dshsim.roles.hand_over.log_follower import LogFollower
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.registry import ROLES
from tests.support.call_counts import record_calls

REFERENCE_PLUGIN_DIRECTORY = ROLES.get_role("hand-over").reference_directory


def test_note_call_template_receives_the_current_plan(open_world, tmp_path):
    (profile := tmp_path / "profile.toml").write_text("hand_over.notes.write_plan.arguments.old = '{{ current_plan }}'")
    world = open_world(REFERENCE_PLUGIN_DIRECTORY, host="format-v3", profile=profile)
    world.hand_over.sessions.fill("old", 800_000)
    world.hand_over.notes.plant()
    world.hand_over.latest.expect_pass()
    assert world.turns[1].calls[0].arguments["old"] == world.hand_over.notes.seeded_texts[0]


@pytest.mark.parametrize(
    ("defect", "check"),
    [("old-turn-not-stopped", "overlap"), ("queue-runs-on", "overlap"), ("stops-every-session", "successor")],
)
def test_invariant_detects_its_defect_without_a_step(open_world, defect, check):
    world = open_world(host="format-v3", defect=defect)
    world.hand_over.sessions.send("other", Work(600))
    world.hand_over.sessions.send("old", Use(800_000), Work(600))
    world.hand_over.sessions.send("old", Work(600))
    world.wait(400)
    with pytest.raises(SubjectFault, match=f'the check "{check}"'):
        world.finish_case()


def test_missing_successor_fails_even_if_the_case_ends_during_the_ritual(open_world):
    world = open_world(host="format-v3", defect="ritual-timeout-aborts")
    world.hand_over.script_ritual(Work(600))
    world.hand_over.sessions.send("old", Use(800_000), Work(600))
    world.hand_over.cards.decide(agree=True)
    with pytest.raises(SubjectFault, match='the check "successor"'):
        world.finish_case()


def test_invariants_allow_the_ritual_a_later_turn_and_a_user_cancellation(open_world):
    world = open_world(REFERENCE_PLUGIN_DIRECTORY, host="format-v3")
    hand_over = world.hand_over
    hand_over.script_ritual(Work(120))
    hand_over.script_new_sessions(Work(600))
    hand_over.sessions.send("other", Work(600))
    world.web.cancel()
    hand_over.sessions.send("old", Use(800_000), Work(600))
    hand_over.cards.decide(agree=True)
    hand_over.sessions.send("old", Work(600))
    world.wait(300)
    assert [turn.ending for turn in world.turns] == ["aborted", "aborted", "completed", None, None]
    world.finish_case()


def test_countdown_is_timed_from_the_first_card_that_was_not_rejected(open_world):
    world = open_world(host="format-v3", defect="countdown-restarts")
    world.hand_over.sessions.send("old", Use(800_000), Work(1200, every=10))
    world.hand_over.cards.decide(agree=False)
    world.wait(600)
    with pytest.raises(SubjectFault, match=r"began anew \d+ time\(s\)\nbut it took 6\d\d"):
        world.hand_over.latest.expect_delay(0, 200)


def get_missing_card_message(world, label="old"):
    with pytest.raises(SubjectFault, match="none came in 10 minutes") as exc_info:
        world.hand_over.cards.expect(label)
    return str(exc_info.value)


def test_missing_card_message_names_the_first_applicable_cause(open_world):
    world = open_world(REFERENCE_PLUGIN_DIRECTORY, host="format-v3")
    panel, sessions = world.hand_over.panel, world.hand_over.sessions
    panel.configure(enabled=False)
    assert "switched off" in get_missing_card_message(world)
    panel.configure(enabled=True)
    panel.reload()
    assert "logged nothing" in get_missing_card_message(world)
    sessions.send("other", Use(800_000), Say("Slowly.", seconds=700))
    assert "model is not known" in get_missing_card_message(world, "other")
    world.hand_over.latest.expect()
    sessions.fill("old", 800_000)
    assert re.search(r"cooldown of 30 minutes has 179\d s left", get_missing_card_message(world))
    sessions.send("old", Use(10_000), Tool()).expect_ending()
    world.wait(1800)
    assert "below the threshold" in get_missing_card_message(world)


def test_log_follower_handles_partial_lines_and_truncation(open_world, tmp_path):
    log_patterns, path = (
        open_world(REFERENCE_PLUGIN_DIRECTORY, host="format-v3").profile.get_section(HandOverSection).log,
        tmp_path / "a.log",
    )
    follower, format_line = (
        LogFollower(path, log_patterns),
        "2026-09-01T00:00:00.000Z auto-continue armed: sid={} ratio=0.80\n".format,
    )
    assert follower.cards == []
    for text, expected_sessions in (
        (format_line("a"), "a"),
        (format_line("a") + format_line("b")[:9], "a"),
        (format_line("a") + format_line("b"), "ab"),
    ):
        path.write_text(text)
        assert [card.old_session for card in follower.cards] == list(expected_sessions)
    path.write_text(format_line("c"))
    assert [card.old_session for card in follower.cards] == ["c"]


def test_chain_fails_as_soon_as_a_successor_is_overdue(open_world):
    world = open_world(host="format-v3", defect="status-read-after-cancel")
    lineage = world.hand_over.lineage
    world.hand_over.sessions.send("old", Use(800_000), Work(600))
    with pytest.raises(SubjectFault, match='the check "successor"'):
        lineage.expect_chain_after(86_400, 1, 1)
    assert world.now == pytest.approx(world.turns[0].ended_at + lineage.timeout, abs=0.002)


def test_chain_runs_to_its_end_if_the_successor_check_is_disabled(open_world, tmp_path):
    (profile := tmp_path / "profile.toml").write_text("checks.off = ['successor']")
    world = open_world(host="format-v3", defect="status-read-after-cancel", profile=profile)
    world.hand_over.sessions.send("old", Use(800_000), Work(600))
    world.hand_over.lineage.expect_chain_after(3600, 0, 0)
    assert world.now > 3600


def test_long_wait_for_a_hand_over_polls_rarely_and_scans_each_event_once(open_world, tmp_path, monkeypatch):
    (profile := tmp_path / "profile.toml").write_text("hand_over.timings.max_ritual_timeout_seconds = 14400")
    world = open_world(host="format-v3", defect="status-read-after-cancel", profile=profile)
    polls = record_calls(monkeypatch, LineageTracker, "find_attempts")
    scans = record_calls(monkeypatch, LineageTracker, "_is_ritual_event")
    world.hand_over.sessions.send("old", Use(800_000), Work(600))
    with pytest.raises(SubjectFault, match="no new session followed"):
        world.hand_over.latest.expect()
    assert 14_500 < world.now - world.turns[0].ended_at < 14_600
    assert len(polls) < 800
    assert len(scans) == sum(map(len, world.host.turn_log.events.values()))
