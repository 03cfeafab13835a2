"""An echo bot that uses wecom-aibot-python-sdk."""

import json
import os

import aibot
import aibot.ws

server_info = json.loads(os.environ["DSHSIM_SERVED"])
url = f"ws://{server_info['origins']['openws.work.weixin.qq.com']}"
# The SDK passes its TLS context even for a ws:// URL, which the websockets library rejects.
aibot.ws._SSL_CONTEXT = None
client = aibot.WSClient(
    aibot.WSClientOptions(bot_id=server_info["bot"]["id"], secret=server_info["bot"]["secret"], ws_url=url)
)


@client.on("message.text")
async def echo_message(frame):
    text = frame["body"]["text"]["content"]
    await client.reply_stream(frame, aibot.generate_req_id("stream"), f"echo: {text}", finish=True)


client.run()
