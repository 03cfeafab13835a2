"""An echo bot that uses slack-sdk."""

import asyncio
import json
import os

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient


async def echo_message(client, request):
    await client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
    event = request.payload.get("event", {})
    if event.get("text") and "bot_id" not in event:
        await client.web_client.chat_postMessage(channel=event["channel"], text=f"echo: {event['text']}")


async def main():
    server_info = json.loads(os.environ["DSHSIM_SERVED"])
    web_client = AsyncWebClient(
        server_info["bot"]["token"], base_url=f"http://{server_info['origins']['slack.com']}/api/"
    )
    client = SocketModeClient(server_info["bot"]["app_token"], web_client=web_client)
    web_client.proxy = client.proxy = None  # The SDK reads a proxy URL from the environment.
    client.socket_mode_request_listeners.append(echo_message)
    await web_client.auth_test()
    await client.connect()
    await asyncio.Event().wait()


asyncio.run(main())
