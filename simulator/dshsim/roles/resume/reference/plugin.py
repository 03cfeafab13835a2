"""The entry point of the reference resume plugin."""

from collections.abc import Mapping
from typing import Any

from dshsim.cordis import Context
from dshsim.roles.resume.reference.resume_plugin import ResumePlugin

inject = ("agents", "sessionQuery")


async def apply(ctx: Context, config: Mapping[str, Any]) -> None:
    await ResumePlugin(ctx, config).start()
