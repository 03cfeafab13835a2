"""Decrypted message content: the modelled subset of WhatsApp's protobuf `Message`."""

from dataclasses import dataclass, field
from typing import Annotated

from dshsim.utils.protobuf_codec import BaseMessage, Field

REVOKE_TYPE = 0
EDIT_TYPE = 14


@dataclass
class QuotedMessage(BaseMessage):
    conversation: Annotated[str | None, Field(1)] = None


@dataclass
class ContextInfo(BaseMessage):
    stanza_id: Annotated[str | None, Field(1)] = None
    participant: Annotated[str | None, Field(2)] = None
    quoted_message: Annotated[QuotedMessage | None, Field(3)] = None
    mentioned_jid: Annotated[list[str], Field(15)] = field(default_factory=list)


@dataclass
class ExtendedText(BaseMessage):
    text: Annotated[str, Field(1)] = ""
    context_info: Annotated[ContextInfo | None, Field(17)] = None


@dataclass
class EditedMessage(BaseMessage):
    conversation: Annotated[str | None, Field(1)] = None
    extended_text_message: Annotated[ExtendedText | None, Field(6)] = None


@dataclass
class MessageKey(BaseMessage):
    id: Annotated[str, Field(3)] = ""


@dataclass
class ProtocolMessage(BaseMessage):
    key: Annotated[MessageKey | None, Field(1)] = None
    type: Annotated[int, Field(2)] = REVOKE_TYPE
    edited_message: Annotated[EditedMessage | None, Field(14)] = None


@dataclass
class StickerMessage(BaseMessage):
    mimetype: Annotated[str, Field(5)] = "image/webp"


@dataclass
class ReactionMessage(BaseMessage):
    text: Annotated[str, Field(2)] = ""


@dataclass
class Content(BaseMessage):
    conversation: Annotated[str | None, Field(1)] = None
    extended_text_message: Annotated[ExtendedText | None, Field(6)] = None
    protocol_message: Annotated[ProtocolMessage | None, Field(12)] = None
    sticker_message: Annotated[StickerMessage | None, Field(26)] = None
    reaction_message: Annotated[ReactionMessage | None, Field(46)] = None


def get_extended_text(content: Content | EditedMessage | None) -> ExtendedText | None:
    """Return the text of `content` from `conversation` or `extended_text_message`, or None if it has neither."""
    if content is None:
        return None
    return content.extended_text_message if content.conversation is None else ExtendedText(content.conversation)
