"""The emulation of QQ's Node SDK, tested through a minimal plugin."""

import pytest

from dshsim import CouldNotRun
from tests.support.channel_client import ANN

pytestmark = pytest.mark.node

SDK_PACKAGE = "@tencent-connect/qqbot-nodejs"
PROFILE_TEXT = f"""
plugin.stand_ins."{SDK_PACKAGE}" = ["QQBot", "typingIndicator", "other"]
channels.qq.config = {{ appId = "{{{{ bot.app_id }}}}", appSecret = "{{{{ bot.secret }}}}" }}
"""
PLUGIN_TEMPLATE = """
import { QQBot, typingIndicator, other } from '@tencent-connect/qqbot-nodejs';
export function apply(ctx, config) {
  const bot = new QQBot(config).use(typingIndicator({ keepAlive: true }));
  bot.on('message', async (_, { content, replyTarget: target }) => { ACTION });
  bot.start();
  ctx.effect(() => () => bot.stop());
}
"""


@pytest.fixture
def open_chat(write_plugin, open_world):
    """Factory for a world and a chat with a plugin whose message handler runs the JavaScript `action`."""

    def open_plugin_chat(action, **options):
        world = open_world(write_plugin(PLUGIN_TEMPLATE.replace("ACTION", action), PROFILE_TEXT), **options)
        world.wait(1)
        return world, world.channel.open_chat(ANN)

    return open_plugin_chat


def send_message_and_wait(world, chat, seconds):
    world.kernel.call_on_loop(lambda: world.channel.send_user_text(chat, ANN, "hi"))
    world.wait(seconds)


@pytest.mark.parametrize("fault_method", ["reset_connections", "blackhole_connections"])
def test_sdk_resumes_session_and_renews_expired_token(open_chat, fault_method):
    world, chat = open_chat("await bot.sendText(target, `echo: ${content}`);")
    channel, kernel = world.channel, world.kernel
    channel.expire_token()
    kernel.call_on_loop(lambda: getattr(kernel.network, fault_method)(channel.hosts[0]))
    send_message_and_wait(world, chat, 180)
    assert [message.text for message in chat.visible_messages] == ["hi", "echo: hi"]


@pytest.mark.real_host
def test_sdk_works_on_single_executable_dsh_build(open_chat):
    world, chat = open_chat("await bot.sendText(target, `echo: ${content}`);", host="real:0.1.5rc1")
    send_message_and_wait(world, chat, 1)
    assert [message.text for message in chat.visible_messages] == ["hi", "echo: hi"]


def test_stream_is_throttled_and_retries_after_rate_limit(open_chat):
    world, chat = open_chat("""
        const stream = bot.openStream({ target });
        for (const text of ['a', 'ab', 'abc']) await stream.update(text);
        await new Promise((resolve) => setTimeout(resolve, 1000));
        await stream.update('abcd');
        await stream.complete();
    """)
    world.channel.faults.schedule_send_fault("rate-limited", "the next call", lambda: True)
    send_message_and_wait(world, chat, 5)
    assert [text for _, text in chat.bot_text_history] == ["a", "abc", "abcd"]


@pytest.mark.parametrize(("action", "name"), [("bot.sendImage(target);", "QQBot.sendImage"), ("other();", "other")])
def test_unsimulated_sdk_member_raises_could_not_run(open_chat, action, name):
    world, chat = open_chat(action)
    with pytest.raises(CouldNotRun, match=f"{name} of {SDK_PACKAGE}"):
        send_message_and_wait(world, chat, 1)
