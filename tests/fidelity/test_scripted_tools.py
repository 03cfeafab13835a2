"""Scripted tool calls on the releases that freeze a step's tool set when the step begins."""

import pytest

from dshsim import CouldNotRun, Fail, NeedApproval, Say, Tool
from dshsim.host.releases import SOURCE_BUILD_VERSIONS
from dshsim.host.script import Recorded
from dshsim.host.scripted_model import ScriptedModel
from tests.support.fidelity import mark_releases

MODEL_SCRIPTS = {
    "CASE:first": [
        Fail(502, times=1),
        Tool("unregistered"),
        Recorded("plugin_tool", {}, result="replayed"),
        Tool("plugin_tool"),
        NeedApproval("ls"),
        Say("Done."),
    ]
}
PROBE_BODY = """
    ctx.tools.register({
        name: 'plugin_tool', description: 'Registered by the plugin.', parameters: { type: 'object' }, execute: async () => 'executed',
        output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
    });
    ctx.on('approval/request', () => 'allowed-once', { prepend: true });
    ctx.on('session/event', (_, { type, data }) => {
        if (type === 'tool/result') see('result', [data.error?.code ?? null, data.message.content[0].text]);
    });
    await prompt(await newSession(), 'CASE:first');
    await sleep(30_000);
"""


@pytest.mark.parametrize("pair", mark_releases(SOURCE_BUILD_VERSIONS), indirect=True)
def test_generated_replayed_and_plugin_tools_run_in_one_turn(pair):
    results = [value for label, value in pair.compare(PROBE_BODY, MODEL_SCRIPTS) if label == "result"]
    assert [error_code for error_code, _ in results] == [None] * 4
    assert [text for _, text in results[1:3]] == ["replayed", "executed"]


def test_scripted_tool_registered_too_late_raises_could_not_run(open_world, monkeypatch):
    monkeypatch.setattr(ScriptedModel, "peek_calls", lambda *_: ())
    world = open_world(host="dsh-0.4.0")
    with pytest.raises(CouldNotRun, match='did not register the scripted tool "unregistered" in time'):
        world.web.send(Tool("unregistered"), Say("Done.")).expect_ending()
