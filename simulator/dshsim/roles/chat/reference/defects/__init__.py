"""Defects of the reference bridge, each a small override of the correct code. They verify that scenarios can fail."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from dshsim.cordis import Context
from dshsim.roles.chat.reference.bridge import BridgeComponents, ChatBridge
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.roles.chat.reference.defects.content import CONTENT_DEFECTS
from dshsim.roles.chat.reference.defects.controls import CONTROL_DEFECTS, TELEGRAM_DEFECTS
from dshsim.roles.chat.reference.defects.conversation import CHAT_DEFECTS
from dshsim.roles.chat.reference.defects.decisions import ACCESS_DEFECTS, DECISION_DEFECTS
from dshsim.roles.chat.reference.defects.delivery import DELIVERY_DEFECTS
from dshsim.roles.chat.reference.defects.extra_output import EXTRA_OUTPUT_DEFECTS
from dshsim.roles.chat.reference.defects.host import HOST_DEFECTS
from dshsim.roles.chat.reference.defects.lifecycle import LIFECYCLE_DEFECTS
from dshsim.roles.chat.reference.defects.services import SERVICE_DEFECTS
from dshsim.roles.chat.reference.gateway_adapter import GatewayAdapter
from dshsim.roles.chat.reference.outbox import Outbox

DEFECTS: dict[str, type] = {**HOST_DEFECTS, **CHAT_DEFECTS, **DELIVERY_DEFECTS, **LIFECYCLE_DEFECTS, **SERVICE_DEFECTS}
DEFECTS |= ACCESS_DEFECTS | DECISION_DEFECTS | CONTENT_DEFECTS | EXTRA_OUTPUT_DEFECTS
DEFECTS |= CONTROL_DEFECTS | TELEGRAM_DEFECTS


def build_apply_with_defect(defect_name: str) -> Callable[[Context, Mapping[str, Any]], Awaitable[None]]:
    """Return a plugin `apply` function that starts the bridge with the defect `defect_name`."""
    components = BridgeComponents(
        (CHAT_DEFECTS | DECISION_DEFECTS | CONTENT_DEFECTS | EXTRA_OUTPUT_DEFECTS | CONTROL_DEFECTS).get(
            defect_name, Conversation
        ),
        HOST_DEFECTS.get(defect_name, GatewayAdapter),
        DELIVERY_DEFECTS.get(defect_name, Outbox),
        (SERVICE_DEFECTS | TELEGRAM_DEFECTS).get(defect_name),
    )
    return lambda ctx, config: (
        (LIFECYCLE_DEFECTS | ACCESS_DEFECTS).get(defect_name, ChatBridge)(ctx, components).start(config)
    )
