"""An echo bot that uses python-telegram-bot."""

import json
import os

from telegram.ext import ApplicationBuilder, MessageHandler, filters


async def echo_message(update, context):
    await update.message.reply_text(f"echo: {update.message.text}")


server_info = json.loads(os.environ["DSHSIM_SERVED"])
base_url = f"http://{server_info['origins']['api.telegram.org']}/bot"
application = ApplicationBuilder().token(server_info["bot"]["token"]).base_url(base_url).build()
application.add_handler(MessageHandler(filters.TEXT, echo_message))
application.run_polling()
