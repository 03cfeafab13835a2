"""Test harnesses that run one channel fake, with raw HTTP and WebSocket clients or a reference bot as the bot."""

import asyncio
import contextlib
import json

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from dshsim.channels import load_channel_class
from dshsim.channels.chat import Person
from dshsim.kernel import Kernel
from dshsim.kernel.httpx_client import HttpxMemoryTransport
from dshsim.roles.chat.reference.bots import load_bot_class
from dshsim.roles.chat.reference.bots.bot import CONNECTION_ERRORS, TLS_CONTEXT, BotApiError

ANN, BO = Person("Ann", "Ann Lee"), Person("Bo", "Bo")


class ChannelHarness:
    """The fake of the channel `channel_name` on a new kernel, with Ann's direct chat and an HTTP client."""

    def __init__(self, channel_name):
        self.kernel = kernel = Kernel()
        self.channel = load_channel_class(channel_name)(kernel)
        self.chat = self.channel.open_chat(ANN)
        self.http_client = kernel.call_on_loop(
            lambda: httpx.AsyncClient(transport=HttpxMemoryTransport(kernel), timeout=60)
        )

    def send_request(self, method, url, **request_options):
        return self.kernel.run_until_complete(self.http_client.request(method, url, **request_options), timeout=120)

    def connect_websocket(self, url):
        async def open_socket():
            return await connect(url, ssl=TLS_CONTEXT, proxy=None, compression=None, ping_interval=None, max_size=None)

        return WebSocketClient(self.kernel, self.kernel.run_until_complete(open_socket()))

    def send_user_text(self, text, chat=None, person=ANN, **message_options):
        """Send `text` as `person` to `chat` (default: Ann's direct chat) and return the message."""
        return self.kernel.call_on_loop(
            lambda: self.channel.send_user_text(chat or self.chat, person, text, **message_options)
        )

    def click_button(self, chat=None, person=ANN):
        """Click the first button of the latest message in `chat` as `person`."""
        chat = chat or self.chat
        self.kernel.call_on_loop(
            lambda: self.channel.click_button(chat, person, chat.messages[-1], chat.messages[-1].buttons[0])
        )

    def get_bot_texts(self, chat=None):
        """Return the texts of the bot's visible messages in `chat` (default: Ann's direct chat)."""
        return [message.text for message in (chat or self.chat).visible_messages if message.author is None]

    def close(self):
        self.kernel.halt_error = None
        self.kernel.run_until_complete(self.http_client.aclose())
        self.kernel.close()


class ReferenceBotHarness(ChannelHarness):
    """A harness whose reference bot is listening and has received one message from Ann."""

    def __init__(self, channel_name):
        super().__init__(channel_name)
        self.incoming_messages = []
        self.bot = load_bot_class(channel_name)(self.http_client, self.channel.bot_identity)
        self.start_listening()
        self.send_user_text("hello")
        self.chat_id = self.collect_incoming_messages()[0].chat_id

    def start_listening(self):
        """Start the bot's receive loop and wait until the channel reports that the bot is listening."""

        async def receive_messages():
            with contextlib.suppress(BotApiError, *CONNECTION_ERRORS):
                async for incoming_message in self.bot.listen():
                    self.incoming_messages.append(incoming_message)

        self.listener_task = self.kernel.spawn_task(receive_messages())
        assert self.kernel.run_until(lambda: self.channel.is_listening, timeout=30)

    def collect_incoming_messages(self):
        """Advance the clock by one second and return the messages that the bot received since the last call."""
        self.kernel.advance_time(1)
        received_messages, self.incoming_messages = self.incoming_messages, []
        return received_messages

    def send_bot_text(self, text, *buttons, chat_id=None):
        self.kernel.run_until_complete(self.bot.send(chat_id or self.chat_id, text, buttons), timeout=120)


class WebSocketClient:
    """A synchronous WebSocket client that encodes and decodes text frames as JSON."""

    def __init__(self, kernel, socket):
        self.socket = socket
        self._kernel = kernel
        self._frames = []
        kernel.spawn_task(self._read_frames())

    @property
    def close_code(self):
        return self.socket.close_code

    def send(self, frame):
        self._kernel.run_until_complete(
            self.socket.send(frame if isinstance(frame, str | bytes) else json.dumps(frame))
        )

    def receive_frames(self):
        """Return the frames received since the last call."""
        self._kernel.run_until_idle()
        frames, self._frames = self._frames, []
        return frames

    async def _read_frames(self):
        with contextlib.suppress(ConnectionClosed, asyncio.CancelledError):
            async for frame in self.socket:
                self._frames.append(frame if isinstance(frame, bytes) else json.loads(frame))
