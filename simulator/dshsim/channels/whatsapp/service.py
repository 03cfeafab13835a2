"""The WhatsApp channel, which converts user actions into stanzas for the bot's device."""

from collections.abc import Mapping

from dshsim.channels.channel import Channel
from dshsim.channels.chat import Chat, Message, Person
from dshsim.channels.whatsapp.content import Content, ContextInfo, ExtendedText, QuotedMessage, StickerMessage
from dshsim.channels.whatsapp.device import LinkedDevice
from dshsim.channels.whatsapp.directory import ACCOUNT, BOT_NAME, ContactDirectory
from dshsim.channels.whatsapp.gateway import WhatsAppGateway
from dshsim.channels.whatsapp.inbox import WhatsAppInbox
from dshsim.channels.whatsapp.limits import LIMITS, VARIANTS
from dshsim.channels.whatsapp.nodes import Node
from dshsim.kernel import Kernel


class WhatsApp(Channel):
    """WhatsApp's multi-device protocol, as implemented by Baileys."""

    name = "whatsapp"
    title = "WhatsApp"
    hosts = ("web.whatsapp.com",)
    features = frozenset({"groups", "quotes"})
    rejects_with_server_error = False
    limits = LIMITS
    variants = VARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._device = LinkedDevice(kernel.get_rng(self.name))
        self._directory = ContactDirectory(self.active_variants)
        self._inbox = WhatsAppInbox(self)
        self._gateway = WhatsAppGateway(self, self._device, self._directory, self._inbox)
        self.secrets |= self._device.secrets

    @property
    def bot_identity(self) -> Mapping[str, str]:
        return {
            "jid": ACCOUNT.format_jid(),
            "lid": ACCOUNT.format_jid(use_lid=True),
            "phone": ACCOUNT.phone,
            "name": BOT_NAME,
            "creds": self._device.creds_json,
        }

    @property
    def is_listening(self) -> bool:
        return self._inbox.is_listening

    def get_user_id(self, person: Person) -> str:
        return self._directory.get_user(person).format_jid()

    def _deliver_user_text(
        self, chat: Chat, person: Person, text: str, mentions_bot: bool, quoted_message: Message | None
    ) -> Message:
        use_lid, context_info, displayed_text = self._directory.is_lid_addressed(chat), ContextInfo(), text
        if mentions_bot:
            context_info.mentioned_jid = [ACCOUNT.format_jid(use_lid=use_lid)]
            displayed_text = f"@{BOT_NAME} {text}".rstrip()
            text = f"@{ACCOUNT.lid if use_lid else ACCOUNT.phone} {text}".rstrip()
        if quoted_message:
            context_info.stanza_id = self._directory.conversations[chat].ids_by_message[quoted_message]
            context_info.participant = self._directory.get_user(quoted_message.author).format_jid(use_lid=use_lid)
            context_info.quoted_message = QuotedMessage(quoted_message.text)
        content = (
            Content(extended_text_message=ExtendedText(text, context_info))
            if mentions_bot or quoted_message
            else Content(text)
        )
        return self._deliver_message(
            chat, chat.post_message(person, displayed_text, quoted_message=quoted_message), person, content
        )

    def send_sticker(self, chat: Chat, person: Person) -> Message:
        return self._deliver_message(
            chat, chat.post_message(person, ""), person, Content(sticker_message=StickerMessage())
        )

    def unlink(self) -> None:
        """Unlink the bot's device, as the account owner can on their phone. Its credentials become invalid."""
        self._gateway.unlink_device()

    def _register_chat(self, chat: Chat) -> None:
        self._directory.register_chat(chat)

    def _deliver_message(self, chat: Chat, message: Message, person: Person, content: Content) -> Message:
        message_id = self.kernel.get_rng(self.name).randbytes(16).hex().upper()
        self._directory.conversations[chat].add_message(message_id, message)
        attrs = {
            "id": message_id,
            "t": str(self.kernel.unix_ms // 1000),
            "type": "media" if content.sticker_message else "text",
            "notify": BOT_NAME if self._directory.get_user(person) == ACCOUNT else person.display_name,
        }
        self._inbox.push_message(
            Node("message", attrs | self._build_address_attributes(chat, person), [Node("plaintext", content=content)])
        )
        return message

    def _build_address_attributes(self, chat: Chat, person: Person) -> dict[str, str]:
        user, use_lid = self._directory.get_user(person), self._directory.is_lid_addressed(chat)
        sender_jid, alias_jid = user.format_jid(use_lid=use_lid), user.format_jid(use_lid=not use_lid)
        addressing_mode, other_mode = ("lid", "pn") if use_lid else ("pn", "lid")
        if group_jid := self._directory.conversations[chat].group_jid:
            return {
                "from": group_jid,
                "participant": sender_jid,
                f"participant_{other_mode}": alias_jid,
                "addressing_mode": addressing_mode,
            }
        if user == ACCOUNT:
            return {"from": sender_jid, "recipient": sender_jid, f"peer_recipient_{other_mode}": alias_jid}
        return {"from": sender_jid, f"sender_{other_mode}": alias_jid}
