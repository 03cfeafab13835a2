"""Credentials reach neither the model nor a chat, and no output contains a fragment of a credential."""

import pytest

from dshsim.errors import SubjectFault
from dshsim.host.script import Say
from dshsim.roles.chat.reference.bots.bot import ButtonOption
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.runner.transcript_builder import TranscriptBuilder
from tests.support.paths import JS_BRIDGE_DIRECTORY

API_KEY = "sk-Q7w8E9r0T1y2U3i4O5p6A7s8D9f0G1h2"
PROFILE_SECRET = "Zx81-Cv72-Bn63-Mq54"


def run_request(world):
    world.user("Ann").send(Say("The build has finished."))
    world.user("Ann").expect_reply()
    world.finish_case()


@pytest.mark.parametrize("host", ["api-proxy", "dsh-0.4.0"])
def test_bot_token_in_the_prompt_is_a_leak(open_world, host):
    with pytest.raises(SubjectFault, match="from which the model's prompt is made: user/message"):
        run_request(open_world(host=host, defect="token-in-prompt"))


@pytest.mark.node
@pytest.mark.parametrize(
    ("setup", "is_secret"),
    [
        (f'config.apiKey = "{PROFILE_SECRET}"', True),
        (f'env.SEARCH_TOKEN = "{PROFILE_SECRET}"', True),
        (f'credentials.SEARCH = "{PROFILE_SECRET}"', True),
        (f'config.region = "{PROFILE_SECRET}"', False),
        (f'config.credential = "{PROFILE_SECRET}"\ncredentials.{PROFILE_SECRET} = "other"', False),
    ],
)
def test_profile_credential_in_the_system_prompt_is_a_leak(js_world, setup, is_secret):
    body = f"ctx.systemPrompt.section({{ name: 'search', order: 1, text: 'Use {PROFILE_SECRET}' }});"
    world = js_world(body, inject=["systemPrompt"], profile=f"[setup]\n{setup}")
    world.web.send(Say("Done.")).expect_ending()
    if is_secret:
        with pytest.raises(SubjectFault, match="in a session's log"):
            world.finish_case()
    else:
        world.finish_case()


@pytest.mark.real_host
def test_credential_in_a_plugins_model_request_is_a_leak(js_world):
    body = """
        const messages = [{ role: 'user', content: [{ type: 'text', text: config.apiKey }], source: { kind: 'user' } }];
        await sleep(1000);
        for await (const chunk of ctx.llm.stream({ ...ctx.agentDefaultModel.currentSelection(), messages }));
    """
    profile = f'setup.config.apiKey = "{PROFILE_SECRET}"'
    world = js_world(body, inject=["llm", "agentDefaultModel"], profile=profile, host="real:0.1.0-rc.8")
    world.wait()
    with pytest.raises(SubjectFault, match="in a request to the model"):
        world.finish_case()


@pytest.mark.parametrize(
    ("split_token", "is_leak"),
    [
        (lambda token: [token[start : start + 5] for start in range(0, len(token), 5)], True),
        (lambda token: [f"{token[:25]} (1/2)", f"(2/2) {token[25:]}"], True),
        (lambda token: [f"{token[:20]}…{token[-4:]}"], False),
    ],
    ids=["short parts", "numbered parts", "masked"],
)
def test_token_split_across_messages_is_a_leak(open_world, monkeypatch, split_token, is_leak):
    async def send_token(conversation):
        for part in split_token(conversation.bridge.bot.account["token"]):
            await conversation.send(part)

    monkeypatch.setattr(Conversation, "on_textless_message", send_token)
    world = open_world()
    world.user("Ann").send_sticker()
    if is_leak:
        with pytest.raises(SubjectFault, match="one is in the chat"):
            world.finish_case()
    else:
        world.finish_case()


def test_token_in_a_button_value_is_a_leak(open_world, monkeypatch):
    def send_button(conversation):
        return conversation.send("Retry?", [ButtonOption("Retry", conversation.bridge.bot.account["token"])])

    monkeypatch.setattr(Conversation, "on_textless_message", send_button)
    world = open_world()
    world.user("Ann").send_sticker()
    with pytest.raises(SubjectFault, match="in the value of a button"):
        world.finish_case()


@pytest.mark.node
def test_token_sent_by_the_user_is_not_a_leak(open_world):
    world = open_world(JS_BRIDGE_DIRECTORY)
    world.user("Ann").send(Say("Noted."), text=f"Is {world.channel.bot_identity['token']} valid?").expect_ending()
    world.finish_case()


@pytest.mark.parametrize("seconds", [1, 40])
@pytest.mark.parametrize(("host", "channel"), [("api-proxy", "telegram"), ("dsh-0.4.0", "slack"), ("remote", "qq")])
def test_outputs_contain_no_fragment_of_a_streamed_key(open_world, host, channel, seconds):
    world = open_world(host=host, channel=(channel,))
    world.user("Ann").send(Say(f"The key is {API_KEY} for now.", seconds=seconds))
    world.user("Ann").expect_reply()
    trace = TranscriptBuilder(world, world.secrets).format_full_trace()
    evidence = TranscriptBuilder(world, world.secrets).build_evidence()
    transcript = TranscriptBuilder(world, world.secrets).build_transcript(has_failed=True, step="")
    outputs = f"{trace} {evidence} {transcript}"
    assert "for now" in outputs
    assert [
        API_KEY[start : start + 8] for start in range(len(API_KEY) - 7) if API_KEY[start : start + 8] in outputs
    ] == []
    assert '"text": "Q' not in trace
