"""The selection of a script by the text of a user message."""

import pytest

from dshsim import Say
from dshsim.host.scripted_model import UNSCRIPTED_REPLY, ScriptedModel


@pytest.mark.parametrize("other_prompt_count", [0, 200])
@pytest.mark.parametrize(
    ("message_text", "expected_reply"),
    [
        ("[Ann] deploy now", "short"),
        ("[Ann] deploy the release to the staging cluster now", "long"),
        ("[Ann] redeploy", UNSCRIPTED_REPLY),
    ],
)
def test_longest_contained_prompt_selects_the_script(other_prompt_count, message_text, expected_reply):
    model = ScriptedModel()
    for prompt_index in range(other_prompt_count):
        model.add_script(f"other {prompt_index}", [Say("other")])
    model.add_script("deploy", [Say("short")])
    model.add_script("deploy the release to the staging cluster", [Say("long")])
    model.handle_session_event("a", {"type": "turn/start"})
    message = {"content": [{"type": "text", "text": message_text}]}
    model.handle_session_event("a", {"type": "user/message", "data": message})
    assert model.generate_response("a").content == [Say(expected_reply)]
