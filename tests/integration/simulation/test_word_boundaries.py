"""The text steps of every role match whole words."""

import contextlib

import pytest

from dshsim import Say, SubjectFault
from dshsim.roles.mcp.reference.agent_manager import AgentManager
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from tests.support.scenarios import run_steps


@pytest.fixture
def mcp_world():
    with (
        contextlib.closing(WorkerContext(ROLES, Settings(), "mcp")) as worker_context,
        contextlib.closing(World(worker_context, MatrixEntry("format-v4", None))) as world,
    ):
        yield world


def test_mcp_result_matches_whole_words_after_an_escaped_newline(mcp_world):
    run_steps(
        mcp_world,
        r'the client calls "fs_write" with {"path": "{{ workspace }}/a.txt", "content": "one\nhundred"}',
        'the client calls "fs_read" with {"path": "{{ workspace }}/a.txt"}',
        'the result contains "hundred"',
    )
    with pytest.raises(SubjectFault, match='give a result with "red"'):
        run_steps(mcp_world, 'the result contains "red"')


def test_prompt_text_matches_whole_words(open_world):
    request = open_world().user("Ann").send(Say("Done."), text="Change one hundred files")
    request.expect_prompt_text("hundred")
    with pytest.raises(SubjectFault, match='take in "red"'):
        request.expect_prompt_text("red")


def test_mcp_result_must_omit_an_earlier_identical_reply(mcp_world, monkeypatch):
    original_run_turn, events = AgentManager.run_turn, []

    async def run_turn_with_history(self, agent, prompt):
        events.extend(await original_run_turn(self, agent, prompt))
        return events

    monkeypatch.setattr(AgentManager, "run_turn", run_turn_with_history)
    say_step, check_step = 'the agent will say "Done."', "the client gets the agent's whole reply"
    run_steps(
        mcp_world,
        say_step,
        "the client runs a task",
        check_step,
        say_step,
        "the client runs a task in the same session",
    )
    with pytest.raises(SubjectFault, match="leave out the earlier reply"):
        run_steps(mcp_world, check_step)
