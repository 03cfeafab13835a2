"""The registry of conversations and users, and the Web API methods that query it."""

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat
from dshsim.channels.slack.arguments import MethodArguments
from dshsim.channels.slack.conversation import SlackConversation, SlackMessage
from dshsim.channels.slack.errors import build_api_error
from dshsim.channels.slack.workspace import BOT_ID, BOT_NAME, BOT_USER_ID, TEAM_ID, compute_user_id
from dshsim.channels.wire.decoding import Json, UnmodelledFeatureError


class SlackDirectory:
    def __init__(self, channel: Channel) -> None:
        self.conversations: dict[Chat, SlackConversation] = {}
        self._channel = channel
        self._conversations_by_id: dict[str, SlackConversation] = {}
        self._names_by_id = {BOT_USER_ID: BOT_NAME}

    def register_chat(self, chat: Chat) -> None:
        channel_id = f"{'C' if chat.is_group else 'D'}{len(self._conversations_by_id) + 1:010}"
        self._conversations_by_id[channel_id] = self.conversations[chat] = SlackConversation(
            chat, channel_id, self._names_by_id
        )
        for person in chat.members:
            self._names_by_id[compute_user_id(person)] = person.display_name

    def get_conversation(self, channel_id: str) -> SlackConversation:
        if channel_id not in self._conversations_by_id:
            raise build_api_error("channel_not_found")
        return self._conversations_by_id[channel_id]

    def get_or_open_conversation(self, channel_or_user_id: str) -> SlackConversation:
        """Return the conversation for `channel_or_user_id`. A user ID selects that user's direct chat."""
        chat = self._channel.find_direct_chat(channel_or_user_id)
        return self.conversations[chat] if chat else self.get_conversation(channel_or_user_id)

    def get_post(self, channel_id: str, ts: str) -> tuple[SlackConversation, SlackMessage]:
        """Return the conversation `channel_id` and its message `ts`. Raise an API error if either is unknown."""
        conversation = self.get_conversation(channel_id)
        if post := conversation.find_post(ts):
            return conversation, post
        raise build_api_error("message_not_found")

    def get_bot_identity(self, arguments: MethodArguments) -> Json:
        team_fields = {"url": "https://dshsim.slack.com/", "team": "dshsim", "team_id": TEAM_ID}
        return team_fields | {
            "user": BOT_NAME,
            "user_id": BOT_USER_ID,
            "bot_id": BOT_ID,
            "is_enterprise_install": False,
        }

    def get_user_info(self, arguments: MethodArguments) -> Json:
        display_name = self._names_by_id.get(arguments.user)
        if display_name is None:
            raise build_api_error("user_not_found")
        user_fields = {
            "id": arguments.user,
            "team_id": TEAM_ID,
            "name": display_name,
            "is_bot": arguments.user == BOT_USER_ID,
        }
        return {
            "user": user_fields
            | {"real_name": display_name, "profile": {"display_name": display_name, "real_name": display_name}}
        }

    def get_conversation_info(self, arguments: MethodArguments) -> Json:
        conversation = self.get_conversation(arguments.channel)
        chat = conversation.chat
        channel_fields: Json = (
            {"name": conversation.id.lower()} if chat.is_group else {"user": compute_user_id(chat.members[0])}
        )
        return {
            "channel": {
                "id": conversation.id,
                "is_channel": chat.is_group,
                "is_im": not chat.is_group,
                **channel_fields,
            }
        }

    def open_chat(self, arguments: MethodArguments) -> Json:
        if "," in arguments.users:
            raise UnmodelledFeatureError("direct chats of several people")
        if not (arguments.users or arguments.channel):
            raise build_api_error("users_list_not_supplied")
        if arguments.users and arguments.users not in self._channel.people_by_id:
            raise build_api_error("user_not_found")
        return {"channel": {"id": self.get_or_open_conversation(arguments.users or arguments.channel).id}}
