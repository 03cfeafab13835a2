"""DingTalk's robot API: messages and reactions authenticated by an access token instead of a session webhook."""

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat
from dshsim.channels.dingtalk.directory import CLIENT_ID, DingTalkDirectory
from dshsim.channels.dingtalk.errors import CamelCaseBody, build_api_error
from dshsim.channels.dingtalk.markup import MARKDOWN_DIALECT
from dshsim.channels.dingtalk.tokens import DingTalkTokenStore
from dshsim.channels.markup.commonmark import render_markdown
from dshsim.channels.wire.decoding import Json, decode_json
from dshsim.channels.wire.http import ApiCall

_UNMODELLED_MESSAGE_KEYS = (
    "sampleImageMsg",
    "sampleLink",
    "sampleActionCard",
    "sampleAudio",
    "sampleFile",
    "sampleVideo",
)


class _SendRequest(CamelCaseBody):
    robot_code: str
    msg_key: str
    msg_param: str


class _DirectSendRequest(_SendRequest):
    user_ids: list[str]


class _GroupSendRequest(_SendRequest):
    open_conversation_id: str


class _ReactionRequest(CamelCaseBody):
    robot_code: str
    open_conversation_id: str
    open_msg_id: str


class _TextContent(CamelCaseBody):
    content: str


class _MarkdownContent(CamelCaseBody):
    text: str
    title: str = ""


class RobotApi:
    def __init__(self, channel: Channel, token_store: DingTalkTokenStore, directory: DingTalkDirectory) -> None:
        self._channel = channel
        self._token_store = token_store
        self._directory = directory

    async def send_to_users(self, call: ApiCall) -> Json:
        """Send a direct message to each of `userIds`. Unknown ids are listed in the response, without an error."""
        self._token_store.authenticate_call(call)
        send_request = call.decode_body(_DirectSendRequest)
        if not send_request.user_ids:
            raise build_api_error(400, "invalidParameter.userIds.empty", "userIds is empty")
        chats_by_user_id = {user_id: self._channel.find_direct_chat(user_id) for user_id in send_request.user_ids}
        response_body = await self._send_message(send_request, [chat for chat in chats_by_user_id.values() if chat])
        unknown_user_ids = [user_id for user_id, chat in chats_by_user_id.items() if not chat]
        return response_body | {"invalidStaffIdList": unknown_user_ids, "flowControlledStaffIdList": []}

    async def send_to_group(self, call: ApiCall) -> Json:
        self._token_store.authenticate_call(call)
        send_request = call.decode_body(_GroupSendRequest)
        chat = self._directory.find_group(send_request.open_conversation_id)
        if chat is None:
            raise build_api_error(400, "invalid.openConversationId", "there is no such group")
        return await self._send_message(send_request, [chat])

    def handle_reaction(self, call: ApiCall) -> Json:
        """Validate a request to add or recall a reaction. The chat model does not store reactions."""
        self._token_store.authenticate_call(call)
        _validate_robot_code(call.decode_body(_ReactionRequest).robot_code)
        return {"success": True}

    async def _send_message(self, send_request: _SendRequest, chats: list[Chat]) -> Json:
        text, title = self._parse_message(send_request)
        async with self._channel.faults.intercept_delivery("robot: send"):
            for chat in chats:
                chat.post_message(None, text)
                chat.record_notice("title", title)
        return {"processQueryKey": self._channel.kernel.generate_uuid(self._channel.name)}

    def _parse_message(self, send_request: _SendRequest) -> tuple[str, str]:
        """Return the text of `send_request`, and its title for the chat list preview."""
        _validate_robot_code(send_request.robot_code)
        if len(send_request.msg_param.encode()) > self._channel.get_limit("robot_message_bytes"):
            raise build_api_error(400, "invalidParameter.msgParam.tooLong", "msgParam is too long")
        if send_request.msg_key == "sampleText":
            return decode_json(send_request.msg_param, _TextContent).content, ""
        if send_request.msg_key == "sampleMarkdown":
            markdown_content = decode_json(send_request.msg_param, _MarkdownContent)
            return render_markdown(markdown_content.text, MARKDOWN_DIALECT), markdown_content.title
        if send_request.msg_key.startswith(_UNMODELLED_MESSAGE_KEYS):
            self._channel.halt_unmodelled(f"robot message {send_request.msg_key[:40]}")
        raise build_api_error(400, "invalidParameter.msgKey.invalid", "there is no such msgKey")


def _validate_robot_code(robot_code: str) -> None:
    if robot_code != CLIENT_ID:
        raise build_api_error(400, "invalidParameter.robotCode.notExist", "there is no such robot")
