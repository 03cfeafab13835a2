"""Creation of peers, the identities with which clients and plugins call the gateway."""

import functools

from dshsim.cordis import (
    AbortSignal,
    HostObject,
    IdentityObject,
    JsError,
    Json,
    create_not_simulated_error,
    returns_promise,
)
from dshsim.host.simulated.runtime import HostRuntime


class PeerFactory:
    def __init__(self, runtime: HostRuntime) -> None:
        self._runtime = runtime

    @functools.cached_property
    def browser_peer(self) -> IdentityObject:
        """The peer of every request that has the login cookie."""
        return self.create_peer({"principal": {"kind": "owner"}})

    def create_peer(self, options: Json) -> IdentityObject:
        runtime, principal = self._runtime, options.get("principal")
        if not (isinstance(principal, dict) and principal.get("kind") == "owner"):
            raise create_not_simulated_error("a peer whose principal is not the owner")
        peer_id, signal = runtime.generate_uuid(), AbortSignal()
        return IdentityObject(
            id=peer_id,
            ctx=HostObject(*runtime.get_host_object_args("peer.ctx")),
            principal=principal,
            interactions=options.get("interactions") or "answer",
            signal=signal,
            scope=HostObject(*runtime.get_host_object_args("peer.scope")),
            dispose=returns_promise(lambda: signal.abort(JsError(f"Peer {peer_id} was disposed"))),
        )
