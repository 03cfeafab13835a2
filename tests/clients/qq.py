"""An echo bot that uses qq-botpy."""

import asyncio
import json
import os

import aiohttp
import botpy

server_info = json.loads(os.environ["DSHSIM_SERVED"])
botpy.http.Route.SCHEME, botpy.http.Route.DOMAIN = "http", server_info["origins"]["api.sgroup.qq.com"]
original_post = aiohttp.ClientSession.post


def post_to_fake(session, url, **options):
    """Redirect token requests to the fake service, because the SDK has no setting for the token URL."""
    return original_post(
        session, url.replace("https://bots.qq.com", f"http://{server_info['origins']['bots.qq.com']}"), **options
    )


class EchoClient(botpy.Client):
    async def on_c2c_message_create(self, message):
        await message.reply(content=f"echo: {message.content.strip()}")

    on_group_at_message_create = on_c2c_message_create


aiohttp.ClientSession.post = post_to_fake
# The SDK calls `get_event_loop()` outside a coroutine, where that function does not create a loop.
asyncio.set_event_loop(asyncio.new_event_loop())
EchoClient(botpy.Intents(public_messages=True), ext_handlers=False).run(
    server_info["bot"]["app_id"], server_info["bot"]["secret"]
)
