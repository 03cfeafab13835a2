"""The schemas of the bot's frames, and the error codes of acknowledgements."""

from msgspec import Struct, field

from dshsim.channels.wire.decoding import Json

SYSTEM_BUSY = -1
INVALID_TYPE = 40008
INVALID_PARAMETER = 40058
INVALID_REQ_ID = 846605
TOO_FREQUENT = 846607
STREAM_EXPIRED = 846608
NOT_SUBSCRIBED = 846609
INVALID_SECRET = 853000


class WecomApiError(Exception):
    """An error that is returned in the `errcode` and `errmsg` fields of an acknowledgement."""

    def __init__(self, errcode: int, errmsg: str) -> None:
        super().__init__(errmsg)
        self.errcode = errcode


class RateLimitError(WecomApiError):
    def __init__(self) -> None:
        super().__init__(TOO_FREQUENT, "aibot send msg frequency limit exceeded")


class FrameHeaders(Struct):
    req_id: str = ""


class Frame(Struct):
    cmd: str = ""
    headers: FrameHeaders = field(default_factory=FrameHeaders)
    body: object = None


class LoginBody(Struct):
    bot_id: str
    secret: str


class MarkdownBody(Struct):
    content: str


class StreamChunk(Struct):
    id: str
    content: str | None = None
    finish: bool = False
    msg_item: list[Json] | None = None


class CardTextArea(Struct):
    """A text area of a card, with the fields of all area types."""

    title: str = ""
    desc: str = ""
    quote_text: str = ""
    keyname: str = ""
    value: str = ""


class CardButton(Struct):
    text: str
    key: str


class TemplateCard(Struct):
    card_type: str
    task_id: str = ""
    source: CardTextArea | None = None
    main_title: CardTextArea | None = None
    emphasis_content: CardTextArea | None = None
    quote_area: CardTextArea | None = None
    image_text_area: CardTextArea | None = None
    sub_title_text: str = ""
    vertical_content_list: list[CardTextArea] = []
    horizontal_content_list: list[CardTextArea] = []
    jump_list: list[CardTextArea] = []
    button_list: list[CardButton] = []
    button_selection: Json | None = None


class OutgoingMessage(Struct):
    msgtype: str
    chatid: str = ""
    markdown: MarkdownBody | None = None
    stream: StreamChunk | None = None
    template_card: TemplateCard | None = None


class CardUpdate(Struct):
    response_type: str
    template_card: TemplateCard
