"""The QQ bot's credentials, and QQ's formats for ids and timestamps."""

import hashlib
from datetime import datetime, timedelta, timezone

from dshsim.kernel import Kernel

APP_ID = "102000001"
SECRET = "dshsimNotARealQqAppSecret0000001"
BOT_USER = {"id": "11000000000000000001", "username": "dshsim"}

_BEIJING_TIMEZONE = timezone(timedelta(hours=8))


def compute_openid(seed_text: str) -> str:
    return hashlib.sha256(seed_text.encode()).hexdigest()[:32].upper()


def generate_id(kernel: Kernel) -> str:
    return kernel.get_rng("qq").randbytes(20).hex()


def format_timestamp(kernel: Kernel) -> str:
    return datetime.fromtimestamp(kernel.unix_ms // 1000, _BEIJING_TIMEZONE).isoformat()
