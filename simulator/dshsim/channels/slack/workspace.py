"""The hosts, IDs and tokens of the single simulated workspace."""

import hashlib

from dshsim.channels.chat import Person

API_HOST = "slack.com"
SOCKET_HOST = "wss-primary.slack.com"
FILE_HOST = "files.slack.com"
WEBHOOK_HOST = "hooks.slack.com"

TEAM_ID = "T0DSHSIM001"
APP_ID = "A0DSHSIM001"
BOT_ID = "B0DSHSIM001"
BOT_USER_ID = "U0DSHSIM001"
BOT_NAME = "dshsim"
BOT_TOKEN = "xoxb-dshsim-not-a-real-bot-token"
APP_TOKEN = "xapp-dshsim-not-a-real-app-token"


def compute_user_id(person: Person) -> str:
    return "U" + hashlib.sha256(person.name.encode()).hexdigest()[:10].upper()
