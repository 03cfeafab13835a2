"""The entry point of the reference hand-over plugin."""

from collections.abc import Mapping
from typing import Any

from dshsim.cordis import Context
from dshsim.roles.hand_over.reference.factory import HandOverComponents, start_plugin
from dshsim.roles.hand_over.reference.variants import VARIANTS

inject = ("webServer", "tools")


def apply(ctx: Context, config: Mapping[str, Any]) -> None:
    variant_name = config.get("variant")
    start_plugin(
        ctx,
        config,
        HandOverComponents.from_overrides(*VARIANTS[variant_name]) if variant_name else HandOverComponents(),
    )
