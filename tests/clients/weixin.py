"""An echo bot that uses wechatbot-sdk."""

import json
import os
import tempfile
from pathlib import Path

from wechatbot import WeChatBot

server_info = json.loads(os.environ["DSHSIM_SERVED"])
base_url = f"http://{server_info['origins']['ilinkai.weixin.qq.com']}"


class ProvisionedBot(WeChatBot):
    async def login(self, *, force=False):
        """Log in with the stored token. Exit on `force`, which would request a QR code from the real service."""
        if force:
            raise SystemExit(f"{base_url} rejected the bot token")
        return await super().login()


with tempfile.TemporaryDirectory() as directory:
    credentials_path = Path(directory, "credentials.json")
    credentials_path.write_text(
        json.dumps({"token": server_info["bot"]["token"], "baseUrl": base_url, "accountId": server_info["bot"]["id"]})
    )
    bot = ProvisionedBot(base_url=base_url, cred_path=str(credentials_path))

    @bot.on_message
    async def echo_message(message):
        await bot.send_typing(message.user_id)
        await bot.reply(message, f"echo: {message.text}")

    bot.run()
