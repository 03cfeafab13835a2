"""Handlers for `iq` queries about the account, users and groups."""

from collections.abc import Callable

from dshsim.channels.whatsapp.directory import (
    ACCOUNT,
    BOT_DEVICE_ID,
    SERVER_DOMAIN,
    ContactDirectory,
    WhatsAppChatState,
    WhatsAppUser,
)
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.signal_decryptor import SignalDecryptor

_REMAINING_PRE_KEY_COUNT = 812
"""The number of pre-keys that Baileys uploads when a device is linked."""

QueryHandler = Callable[[Node], list[Node]]


def build_query_handlers(directory: ContactDirectory, decryptor: SignalDecryptor) -> dict[str, QueryHandler]:
    """Return the query handlers, keyed by the query's namespace and the tag of its first child.

    A handler rejects a query by returning an `error` node.
    """

    def build_constant_handler(*content: Node) -> QueryHandler:
        return lambda _: list(content)

    def get_key_bundles(query: Node) -> list[Node]:
        jids = [user_node.attrs.get("jid", "") for user_node in query.find_all("key", "user")]
        user_nodes = [
            Node("user", {"jid": jid}, decryptor.key_bundle if directory.find_user(jid) else [_build_not_found_node()])
            for jid in jids
        ]
        return [Node("list", {}, user_nodes)]

    def look_up_users(query: Node) -> list[Node]:
        user_nodes = [_look_up_user(directory, user_node) for user_node in query.find_all("usync", "list", "user")]
        return [Node("usync", {}, [Node("list", {}, user_nodes)])]

    def get_group(query: Node) -> list[Node]:
        group = directory.groups.get(query.attrs.get("to", ""))
        return [_build_group_node(directory, group) if group else _build_not_found_node()]

    return {
        "w:p ping": build_constant_handler(),
        "w:stats add": build_constant_handler(),
        "abt props": build_constant_handler(Node("props")),
        "blocklist": build_constant_handler(Node("list")),
        "privacy privacy": build_constant_handler(
            Node("privacy", {}, [Node("category", {"name": "readreceipts", "value": "all"})])
        ),
        "privacy tokens": build_constant_handler(),
        "encrypt count": build_constant_handler(Node("count", {"value": str(_REMAINING_PRE_KEY_COUNT)})),
        "encrypt digest": build_constant_handler(Node("digest")),
        "encrypt registration": build_constant_handler(),
        "encrypt rotate": build_constant_handler(),
        "encrypt key": get_key_bundles,
        "usync usync": look_up_users,
        "w:g2 query": get_group,
        "w:g2 participating": lambda _: [
            Node("groups", {}, [_build_group_node(directory, group) for group in directory.groups.values()])
        ],
    }


def _build_not_found_node() -> Node:
    return Node("error", {"code": "404", "text": "item-not-found"})


def _look_up_user(directory: ContactDirectory, user_node: Node) -> Node:
    """Return the `usync` result for `user_node`, which holds a JID or a phone number in a `contact` child."""
    phone_number = b"".join(contact_node.data for contact_node in user_node.find_all("contact")).decode(
        errors="replace"
    )
    jid = user_node.attrs.get("jid") or f"{phone_number.removeprefix('+')}@{SERVER_DOMAIN}"
    user = directory.find_user(jid)
    child_nodes = [Node("contact", {"type": "in" if user else "out"})] if phone_number else []
    if user:
        child_nodes.append(Node("devices", {}, [Node("device-list", {}, _build_device_nodes(user))]))
        if not jid.endswith("@lid"):
            child_nodes.append(Node("lid", {"val": user.format_jid(use_lid=True)}))
    return Node("user", {"jid": jid}, child_nodes)


def _build_device_nodes(user: WhatsAppUser) -> list[Node]:
    linked_devices = [Node("device", {"id": str(BOT_DEVICE_ID), "key-index": "1"})] if user == ACCOUNT else []
    return [Node("device", {"id": "0"}), *linked_devices]


def _build_group_node(directory: ContactDirectory, group: WhatsAppChatState) -> Node:
    use_lid = directory.is_lid_addressed(group.chat)
    alias_attribute = "phone_number" if use_lid else "lid"
    participant_nodes = [
        Node(
            "participant",
            {"jid": user.format_jid(use_lid=use_lid), alias_attribute: user.format_jid(use_lid=not use_lid)},
        )
        for user in dict.fromkeys(map(directory.get_user, (None, *group.chat.members)))
    ]
    attrs = {"id": str(group.group_jid).removesuffix("@g.us"), "subject": group.chat.title}
    return Node("group", attrs | {"addressing_mode": "lid" if use_lid else "pn"}, participant_nodes)
