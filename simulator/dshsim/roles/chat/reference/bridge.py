"""The bridge's core, which routes incoming chat messages and host frames to their `Conversation`."""

import asyncio
import functools
import itertools
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from dshsim.cordis import Context, Json
from dshsim.roles.chat.reference.bots import load_bot_class
from dshsim.roles.chat.reference.bots.bot import (
    CONNECTION_ERRORS,
    Bot,
    BotApiError,
    IncomingMessage,
)
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.roles.chat.reference.gateway_adapter import GatewayAdapter
from dshsim.roles.chat.reference.host_client import HostClient, HttpHostClient, InProcessHostClient
from dshsim.roles.chat.reference.http_client import CookielessClient
from dshsim.roles.chat.reference.outbox import Outbox
from dshsim.roles.chat.reference.state_store import StateStore

_RECONNECT_DELAY_SECONDS = 5


@dataclass(frozen=True)
class BridgeComponents:
    """The classes that a `ChatBridge` instantiates. A defect replaces one of them with a subclass."""

    conversation_class: type[Conversation] = Conversation
    adapter_class: type[GatewayAdapter] = GatewayAdapter
    outbox_class: type[Outbox] = Outbox
    bot_class: type[Bot] | None = None
    """A replacement for the channel's bot class, used only if it is a subclass of that class."""


class ChatBridge:
    """The running plugin: owns the bot, the host client and one `Conversation` per chat."""

    bot: Bot
    store: StateStore

    def __init__(self, ctx: Context, components: BridgeComponents) -> None:
        self.conversations: dict[str, Conversation] = {}
        self.components = components
        self.ctx = ctx
        self._conversations_by_session: dict[str, Conversation] = {}
        self._queues_by_conversation: dict[Conversation, asyncio.Queue[Callable[[], Awaitable[None]]]] = {}
        self._background_tasks: list[asyncio.Task[None]] = []
        self._id_counter = itertools.count()
        self._http_client = CookielessClient()
        self.host_client: HostClient
        if api_proxy := ctx.get("apiProxy"):
            self.host_client = InProcessHostClient(api_proxy)
        elif ctx.get("sessionController"):
            self.host_client = components.adapter_class(ctx)
        else:
            self.host_client = HttpHostClient(self._http_client, ctx.get("webServer").port)

    async def start(self, config: Mapping[str, Any]) -> None:
        """Load the state and credentials named in `config`, then connect to the host and the chat service."""
        self.ctx.effect(lambda: self.stop)
        self.allowed_user_ids: list[str] | None = config.get("allowed_user_ids")
        self.store = StateStore(Path(config["state_file"]))
        # Request IDs include the start count, because DSH ignores duplicate request IDs, even across restarts.
        self._start_count = int(self.store.get("starts") or 0) + 1
        self.store.put("starts", str(self._start_count))
        account_credential = await self.ctx.get("credentials").resolve(config["account_ref"])
        bot_class = load_bot_class(config["channel"])
        if self.components.bot_class and issubclass(self.components.bot_class, bot_class):
            bot_class = self.components.bot_class
        self.bot = bot_class(self._http_client, json.loads(account_credential["value"]))
        self._spawn_task(self._route_frames(await self.host_client.subscribe()))
        self._spawn_task(self.run_reconnect_loop())

    def generate_id(self) -> str:
        return f"im-bridge-{self._start_count}-{next(self._id_counter)}"

    def create_outbox(self, chat_id: str) -> Outbox:
        return self.components.outbox_class(self.bot, chat_id)

    async def call_host(self, method: str, rpc_id: str, **payload: object) -> Json:
        rpc_result = await self.host_client.call(method, rpc_id, payload)
        if not rpc_result["ok"]:
            raise RuntimeError(f"{method}: {rpc_result['error']['message']}")
        return dict(rpc_result["value"])

    async def open_session(self, conversation: Conversation) -> str:
        session_id: str = (await self.call_host("create", self.generate_id()))["sessionId"]
        self.store.put(f"session of {conversation.chat_id}", session_id)
        self._conversations_by_session[session_id] = conversation
        return session_id

    async def run_reconnect_loop(self) -> None:
        while True:
            await self.receive_messages()
            await asyncio.sleep(_RECONNECT_DELAY_SECONDS)

    async def receive_messages(self) -> None:
        """Route the allowed, non-duplicate messages of one connection until it closes or fails."""
        try:
            async for incoming_message in self.bot.listen():
                if self.is_allowed(incoming_message) and self.is_first_delivery(incoming_message):
                    self._route_message(incoming_message)
        except (BotApiError, *CONNECTION_ERRORS) as error:
            self.log_error(error)

    def is_allowed(self, incoming_message: IncomingMessage) -> bool:
        return self.allowed_user_ids is None or incoming_message.sender_id in self.allowed_user_ids

    def is_first_delivery(self, incoming_message: IncomingMessage) -> bool:
        """Record the ID of `incoming_message` and return whether the ID was new."""
        store_key = f"message {incoming_message.id}"
        if self.store.get(store_key):
            return False
        self.store.put(store_key, "taken")
        return True

    def log_error(self, error: Exception) -> None:
        self.ctx.log("error", repr(error))

    async def stop(self) -> None:
        for task in self._background_tasks:
            task.cancel()
        await asyncio.gather(*self._background_tasks, return_exceptions=True)
        await self._http_client.aclose()

    def _spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._background_tasks.append(task)
        task.add_done_callback(self._background_tasks.remove)

    def _route_message(self, incoming_message: IncomingMessage) -> None:
        if incoming_message.chat_id not in self.conversations:
            conversation = self.conversations[incoming_message.chat_id] = self.components.conversation_class(
                self, incoming_message.chat_id
            )
            if session_id := self.store.get(f"session of {incoming_message.chat_id}"):
                conversation.session_id, self._conversations_by_session[session_id] = session_id, conversation
            self._queues_by_conversation[conversation] = asyncio.Queue()
            self._spawn_task(self._process_queue(conversation))
        conversation = self.conversations[incoming_message.chat_id]
        self._queues_by_conversation[conversation].put_nowait(
            functools.partial(conversation.handle_incoming_message, incoming_message)
        )

    async def _route_frames(self, frames: AsyncIterator[Json]) -> None:
        async for frame in frames:
            if conversation := self._conversations_by_session.get(frame["payload"]["sessionId"]):
                self._queues_by_conversation[conversation].put_nowait(
                    functools.partial(conversation.handle_frame, frame)
                )

    async def _process_queue(self, conversation: Conversation) -> None:
        while True:
            queued_handler = await self._queues_by_conversation[conversation].get()
            try:
                await queued_handler()
            except (BotApiError, RuntimeError, httpx.HTTPError, *CONNECTION_ERRORS) as error:
                self.log_error(error)
