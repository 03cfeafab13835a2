"""An echo bot that uses DingTalk's official Python SDK."""

import json
import os

SERVER_INFO = json.loads(os.environ["DSHSIM_SERVED"])
# The SDK reads this environment variable at import time.
os.environ["DINGTALK_OPENAPI_ENDPOINT"] = f"http://{SERVER_INFO['origins']['api.dingtalk.com']}"

import dingtalk_stream  # noqa: E402


class EchoHandler(dingtalk_stream.ChatbotHandler):
    async def process(self, callback):
        message = dingtalk_stream.ChatbotMessage.from_dict(callback.data)
        if message.text:
            self.reply_text(f"echo: {message.text.content.strip()}", message)
        return dingtalk_stream.AckMessage.STATUS_OK, "OK"


class LoopbackClient(dingtalk_stream.DingTalkStreamClient):
    def get_host_ip(self):
        """Return the loopback address. The SDK's implementation opens a UDP socket to a public address."""
        return "127.0.0.1"


client = LoopbackClient(
    dingtalk_stream.Credential(SERVER_INFO["bot"]["client_id"], SERVER_INFO["bot"]["client_secret"])
)
client.register_callback_handler(dingtalk_stream.ChatbotMessage.TOPIC, EchoHandler())
client.start_forever()
