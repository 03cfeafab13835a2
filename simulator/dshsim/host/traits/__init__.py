"""Traits: the behavioural differences between DSH releases that their API surfaces do not show."""

import dataclasses

from dshsim.host.traits.api import ApiTraits
from dshsim.host.traits.definition import define_trait
from dshsim.host.traits.loop import LoopTraits
from dshsim.host.traits.members import MemberTraits
from dshsim.host.traits.stores import StoreTraits
from dshsim.host.traits.web import WebTraits


@dataclasses.dataclass(frozen=True)
class Traits(LoopTraits, ApiTraits, StoreTraits, WebTraits, MemberTraits):
    """The behaviour of one release. The defaults describe the oldest release; `host/releases/` overrides them."""

    cordis_version: str = define_trait("the version of Cordis", "4.0", "@deepseek-ai/cordis")
