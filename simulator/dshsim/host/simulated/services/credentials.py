"""The `credentials` service."""

import re
from collections.abc import Mapping

from dshsim.cordis import JsError, Json, Service, returns_promise
from dshsim.host.scripted_model import API_KEY_ENV
from dshsim.host.simulated.host_io import DOCUMENT_WRITE_OPERATIONS, wait_for_io
from dshsim.host.simulated.js_messages import create_undefined_property_error
from dshsim.host.simulated.runtime import HostRuntime


class CredentialService(Service):
    """The credential store. Any `ref` is accepted, because only `credentialRef()` validates names."""

    def __init__(self, runtime: HostRuntime, env: Mapping[str, str]) -> None:
        super().__init__(*runtime.get_host_object_args("credentials"))
        self._runtime = runtime
        self._stored_credentials = runtime.storage.credentials
        self._env = {**env, **API_KEY_ENV}

    @returns_promise
    def resolve(self, ref: str) -> Json | None:
        return self._find_credential(ref)

    @returns_promise
    def describe(self, ref: str) -> Json:
        credential = self._find_credential(ref)
        source_fields = {"source": credential["source"]} if credential else {}
        if credential and credential["source"] == "file" and self._runtime.traits.describes_masked_credential:
            source_fields["masked"] = _mask_credential(credential["value"])
        return {"configured": bool(credential), **source_fields, "writable": not self._is_shadowed(ref)}

    async def set(self, ref: str, value: str | None) -> None:
        if value is None:
            raise create_undefined_property_error("length")
        if not value:
            raise JsError(f'credentials-local: an empty value cannot be stored for "{ref}"; use unset')
        await self._write_credential("set", ref, value)

    async def unset(self, ref: str) -> None:
        await self._write_credential("unset", ref, "")

    def _is_shadowed(self, ref: str) -> bool:
        return self._runtime.traits.environment_shadows_credentials and bool(self._env.get(ref))

    def _find_credential(self, ref: str) -> Json | None:
        if self._stored_credentials.get(ref) and not self._is_shadowed(ref):
            return {"value": self._stored_credentials[ref], "source": "file"}
        return {"value": self._env[ref], "source": "env"} if self._env.get(ref) else None

    async def _write_credential(self, operation_name: str, ref: str, value: str) -> None:
        if self._is_shadowed(ref):
            raise JsError(
                f'credentials-local: "{ref}" is supplied read-only by the launching environment,'
                f" so {operation_name} would be shadowed; unset it in the shell you start dsh from instead"
            )
        if value or self._stored_credentials.get(ref):
            await wait_for_io(DOCUMENT_WRITE_OPERATIONS)
            self._stored_credentials[ref] = value
            self._runtime.ctx.emit(self._runtime.traits.credentials_event, ref)


def _mask_credential(value: str) -> str:
    """Mask `value` except for its prefix, the next 5 characters and the last 4.

    Mask every character if fewer than 8 would otherwise be masked.
    """
    visible_prefix_length = 5 + (separator_match.end() if (separator_match := re.search("[-_]", value)) else 0)
    masked_length = len(value) - visible_prefix_length - 4
    return value[:visible_prefix_length] + "•" * masked_length + value[-4:] if masked_length >= 8 else "•" * len(value)
