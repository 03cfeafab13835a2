"""An echo bot that uses discord.py."""

import json
import os

import discord
import yarl

server_info = json.loads(os.environ["DSHSIM_SERVED"])
discord.http.Route.BASE = f"http://{server_info['origins']['discord.com']}/api/v10"
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"ws://{server_info['origins']['gateway.discord.gg']}/")
client = discord.Client(intents=discord.Intents.default(), guild_ready_timeout=0.1)


@client.event
async def on_message(message):
    if message.author != client.user and message.content:
        await message.channel.typing()
        await message.reply(f"echo: {message.content}")


client.run(server_info["bot"]["token"])
