"""An echo bot that uses lark-oapi, Feishu's official Python SDK."""

import json
import os

import lark_oapi as lark
from lark_oapi.api.im.v1 import ReplyMessageRequest, ReplyMessageRequestBody

server_info = json.loads(os.environ["DSHSIM_SERVED"])
app_id, app_secret = server_info["bot"]["app_id"], server_info["bot"]["app_secret"]
domain = f"http://{server_info['origins']['open.feishu.cn']}"
client = lark.Client.builder().app_id(app_id).app_secret(app_secret).domain(domain).build()


def echo_message(payload):
    message = payload.event.message
    if message.message_type == "text":
        content = json.dumps({"text": f"echo: {json.loads(message.content)['text']}"})
        body = ReplyMessageRequestBody.builder().msg_type("text").content(content).build()
        client.im.v1.message.reply(
            ReplyMessageRequest.builder().message_id(message.message_id).request_body(body).build()
        )


handler = lark.EventDispatcherHandler.builder("", "").register_p2_im_message_receive_v1(echo_message).build()
lark.ws.Client(app_id, app_secret, event_handler=handler, domain=domain).start()
