"""Low-level clients for the Discord and QQ fakes, which share a gateway protocol, and fuzz inputs for both."""

import contextlib
import copy
import random
from abc import ABC, abstractmethod

from dshsim import CouldNotRun
from tests.support.channel_client import ChannelHarness

FUZZ_VALUES = [
    None,
    True,
    -1,
    0,
    2,
    7,
    10**30,
    1.5,
    "",
    "x",
    "\ud83d",
    "汉" * 7000,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"a": 1},
]
MALFORMED_BODIES = [b"", b"\xff\xfe", b"{", b"[]", b"null", b"[" * 5000, b" " * (5 * 2**20)]


class GatewayHarness(ChannelHarness, ABC):
    gateway_url: str
    intents: int

    @abstractmethod
    def get_token(self): ...

    def start_session(self, intents=None):
        """Return a WebSocket client with a new session, after consuming its initial frames."""
        client = self.open_socket(2, token=self.get_token(), intents=self.intents if intents is None else intents)
        client.ready_payload = client.receive_frames()[0]["d"]
        return client

    def resume_session(self, previous_client, sequence_number):
        return self.open_socket(
            6, token=self.get_token(), session_id=previous_client.ready_payload["session_id"], seq=sequence_number
        )

    def open_socket(self, opcode=None, **payload):
        client = self.connect_websocket(self.gateway_url)
        assert [frame["op"] for frame in client.receive_frames()] == [10]
        if opcode is not None:
            client.send({"op": opcode, "d": payload})
        return client

    def reset_connections(self):
        self.kernel.call_on_loop(lambda: [self.kernel.network.reset_connections(host) for host in self.channel.hosts])

    @contextlib.contextmanager
    def suppress_unmodelled_errors(self):
        """Suppress `CouldNotRun` for an unmodelled feature, which fuzz input can request. Propagate other errors."""
        try:
            yield
        except CouldNotRun as error:
            if "does not model" not in str(error):
                raise
            self.kernel.halt_error = None


class DiscordHarness(GatewayHarness):
    gateway_url = "wss://gateway.discord.gg/?v=10&encoding=json"
    intents = 1 << 9 | 1 << 12

    def __init__(self):
        super().__init__("discord")

    def get_token(self):
        return self.channel.bot_identity["token"]

    def call_api(self, method, path, body=None, **options):
        headers = {"Authorization": f"Bot {self.get_token()}"}
        return self.send_request(method, f"https://discord.com/api/v10/{path}", json=body, headers=headers, **options)


class QQHarness(GatewayHarness):
    gateway_url = "wss://api.sgroup.qq.com/websocket/"
    intents = 1 << 25 | 1 << 26

    def __init__(self):
        super().__init__("qq")

    def request_token(self, secret=None):
        credentials = {
            "appId": self.channel.bot_identity["app_id"],
            "clientSecret": secret or self.channel.bot_identity["secret"],
        }
        return self.send_request("POST", "https://bots.qq.com/app/getAppAccessToken", json=credentials).json()

    def get_token(self):
        return f"QQBot {self.request_token()['access_token']}"

    def call_api(self, method, path, body=None, token=None, **options):
        headers = {"Authorization": token or self.get_token()}
        return self.send_request(method, f"https://api.sgroup.qq.com/{path}", json=body, headers=headers, **options)


def generate_mutations(value, mutation_count):
    """Yield `mutation_count` copies of `value`, each with one nested item replaced by a fuzz value."""
    rng = random.Random(0)
    for _ in range(mutation_count):
        mutated_value = copy.deepcopy(value)
        container, key = rng.choice(list(_iter_item_locations(mutated_value)))
        container[key] = rng.choice(FUZZ_VALUES)
        yield mutated_value


def _iter_item_locations(value):
    """Yield the container and the key or index of every nested item in `value`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _iter_item_locations(value[key])
