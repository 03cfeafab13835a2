"""The Discord channel, which converts user actions to Gateway events."""

from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Button, Chat, Message, Person
from dshsim.channels.discord.api import API_HOST, DiscordApi
from dshsim.channels.discord.gateway import GATEWAY_HOST, DiscordGateway
from dshsim.channels.discord.interactions import InteractionApi
from dshsim.channels.discord.limits import LIMITS, VARIANTS
from dshsim.channels.discord.objects import BOT_ID, BOT_NAME, TOKEN, SnowflakeGenerator, compute_user_id
from dshsim.kernel import Kernel

_STICKER_ITEM = {"id": "500000000000000001", "name": "Wave", "format_type": 1}


class Discord(Channel):
    """Discord's Gateway and REST API, version 10."""

    name = "discord"
    title = "Discord"
    hosts = (API_HOST, GATEWAY_HOST)
    features = frozenset({"groups", "buttons", "quotes"})
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.gateway = DiscordGateway(self)
        self.secrets.add(TOKEN.rpartition(".")[2])
        id_generator = SnowflakeGenerator(kernel)
        self._interaction_api = InteractionApi(self.gateway, id_generator)
        self._api = DiscordApi(self.gateway, self._interaction_api, id_generator)

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {"id": BOT_ID, "token": TOKEN, "name": BOT_NAME}

    @property
    def is_listening(self) -> bool:
        return self.gateway.is_listening

    def get_user_id(self, person: Person) -> str:
        return compute_user_id(person)

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        """Send `text`, split into several messages if it exceeds `text_length`. Return the last message."""
        text = (f"<@{BOT_ID}> {text}" if mentions_bot else text).strip()
        max_length = int(self.get_limit("text_length"))
        for start_offset in range(0, len(text), max_length):
            message = self._api.conversations[chat].post_user_message(
                person, {"content": text[start_offset : start_offset + max_length]}, quoted_message
            )
        return message

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        return self._api.conversations[chat].post_user_message(
            person, {"content": "", "sticker_items": [_STICKER_ITEM]}, None
        )

    def count_unacknowledged_clicks(self) -> int:
        return self._interaction_api.count_unacknowledged_clicks()

    def _deliver_click(self, chat: Chat, person: Person, message: Message, button: Button) -> None:
        if button.value:
            conversation = self._api.conversations[chat]
            self._interaction_api.dispatch_click(conversation, person, conversation.posts[message], button)

    def _register_chat(self, chat: Chat) -> None:
        conversation = self._api.add_conversation(chat)
        if chat.is_group:
            self.gateway.add_guild_channel(conversation.channel_object)
