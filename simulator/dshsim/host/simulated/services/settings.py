"""The `settings` service, which merges the user's settings over a plugin's config and schema defaults."""

import asyncio
import functools
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from dshsim.cordis import (
    Context,
    Dispose,
    FrozenObject,
    HostObject,
    JsError,
    Json,
    Service,
    await_plugin,
    call_plugin,
    constant,
    create_not_simulated_error,
    get_caller_context,
    read_only,
    starts_eagerly,
)
from dshsim.cordis.objects import ObjectSpec
from dshsim.host.simulated.host_io import DOCUMENT_WRITE_OPERATIONS, wait_for_io
from dshsim.host.simulated.js_messages import create_type_error
from dshsim.host.simulated.runtime import HostRuntime
from dshsim.host.simulated.services import locale

_NAMESPACE_PATTERN = "[a-z][a-z0-9-]*"
_WEB_APP_NAMESPACE_PATTERN = re.compile("locale|ui-.*|agent-preset.*|subagent-model-selection.*")


@dataclass(eq=False)
class _NamespaceRegistration:
    schema: Any
    options: Json
    value: FrozenObject = field(init=False)
    revision: int = 0
    watchers: dict[asyncio.Lock, Any] = field(default_factory=dict)
    """The watchers, each keyed by the lock that serializes its calls."""

    def resolve_value(self, section: Json | None) -> FrozenObject:
        """Return `section` merged over the base config, after applying the schema and the plugin's validator."""
        value = call_plugin(self.schema, _deep_merge(self.options.get("base"), section))
        frozen_value = FrozenObject(_copy_plain_json(value, "settings whose value is"))
        if validate_settings := self.options.get("validate"):
            call_plugin(validate_settings, frozen_value)
        return frozen_value

    def add_watcher(self, watcher: object) -> Dispose:
        lock = asyncio.Lock()
        self.watchers[lock] = watcher

        def remove_watcher() -> None:
            self.watchers.pop(lock, None)

        return remove_watcher


class _UnsimulatedDescriptor(HostObject):
    """A row of `describe()` of which only `ns` is simulated."""

    def __init__(self, runtime: HostRuntime, namespace: str) -> None:
        super().__init__(_get_descriptor_spec(namespace), runtime.kernel.trace)
        self._namespace = namespace

    @constant
    def ns(self) -> str:
        return self._namespace


@functools.cache
def _get_descriptor_spec(namespace: str) -> ObjectSpec:
    return ObjectSpec(f'settings.describe()["{namespace}"]', None)


class SettingsService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("settings"))
        self._runtime = runtime
        self._registrations: dict[str, _NamespaceRegistration] = {}
        self._sections = runtime.storage.settings_by_namespace
        """The sections as of the host's first start. Unlike real DSH, the simulation does not watch the file."""
        self._write_lock = asyncio.Lock()
        self._host_namespaces = [
            namespace
            for namespace in runtime.traits.built_in_namespaces.split()
            if not (runtime.custom_profile and _WEB_APP_NAMESPACE_PATTERN.fullmatch(namespace))
        ]

    @property
    def writable(self) -> bool:
        return True

    def register(self, namespace: str, schema: object, options: Json | None = None) -> Json:
        registration = self._register_namespace(get_caller_context(), namespace, schema, options or {})
        return {
            "get": lambda: registration.value,
            "watch": registration.add_watcher,
            "update": lambda patch: self._write_section("update", namespace, patch, None),
            "replace": lambda section: self._write_section("replace", namespace, section, None),
        }

    def install_section(self, owner: Context, namespace: str, schema: object, config: Json, hooks: Any) -> None:
        """Register `namespace` for `owner`. If the registration is disposed first, `owner` reverts to `config`."""
        ctx, owner_disposed_event = get_caller_context(), asyncio.Event()
        registration = self._register_namespace(
            ctx, namespace, schema, {"base": config, "validate": hooks.get("validate")}
        )

        def notify_owner(get_config: Callable[[], Json] | None = None) -> None:
            if not owner_disposed_event.is_set():
                if get_config:
                    call_plugin(hooks["setSource"], get_config)
                call_plugin(hooks["onChange"])

        ctx.effect(lambda: lambda: notify_owner(lambda: config))
        owner.effect(lambda: owner_disposed_event.set)
        notify_owner(lambda: registration.value)
        registration.add_watcher(lambda: notify_owner())

    def describe(self, options: Json | None = None) -> list[object]:
        self._register_locale()
        should_redact = bool(options and options.get("redactSecrets"))
        runtime = self._runtime
        row_ids = runtime.ctx.list_settings_row_ids() if runtime.traits.settings_are_plugin_config else []
        return [
            self._describe_namespace(namespace, redact_secrets=should_redact)
            for namespace in dict.fromkeys([*self._host_namespaces, *self._registrations, *row_ids])
        ]

    @read_only
    def get(self, namespace: str) -> FrozenObject | None:
        registration = self._find_registration(namespace)
        return registration.value if registration else None

    def update(self, namespace: str, patch: object, revision: int | None = None) -> Awaitable[None]:
        return self._write_section("update", namespace, patch, revision)

    def replace(self, namespace: str, section: object, revision: int | None = None) -> Awaitable[None]:
        return self._write_section("replace", namespace, section, revision)

    def _describe_namespace(self, namespace: str, *, redact_secrets: bool) -> object:
        registration = self._registrations.get(namespace)
        if not registration or (redact_secrets and namespace != locale.NAMESPACE):
            return _UnsimulatedDescriptor(self._runtime, namespace)
        config_layers = {"base": registration.options.get("base"), "user": self._sections.get(namespace)}
        if self._runtime.traits.settings_are_plugin_config:
            config_layers = {"autoGenerate": False} | {name: layer or {} for name, layer in config_layers.items()}
        return {
            "ns": namespace,
            "schema": call_plugin(registration.schema.toJSON),
            "value": registration.value,
            "revision": registration.revision,
            **{name: layer for name, layer in config_layers.items() if layer is not None},
            "applies": registration.options.get("applies", "live"),
            **({"secrets": []} if redact_secrets else {}),
        }

    def _register_locale(self) -> None:
        """Register the locale namespace lazily, so that an invalid preference affects only cases that read it."""
        if locale.NAMESPACE in self._host_namespaces and locale.NAMESPACE not in self._registrations:
            schema = locale.LocaleSchema(accepts_any_language=self._runtime.traits.locale_accepts_any_language)
            registration = _NamespaceRegistration(schema, {})
            registration.value = registration.resolve_value(self._sections.get(locale.NAMESPACE))
            self._registrations[locale.NAMESPACE] = registration

    def _find_registration(self, namespace: str) -> _NamespaceRegistration | None:
        traits = self._runtime.traits
        if namespace == locale.NAMESPACE:
            self._register_locale()
        elif traits.settings_are_plugin_config or namespace in self._host_namespaces:
            raise create_not_simulated_error(f'the settings of "{namespace}"')
        if traits.checks_namespaces and not re.fullmatch(_NAMESPACE_PATTERN, namespace):
            raise create_type_error(f'settings namespace "{namespace}" must match /^{_NAMESPACE_PATTERN}$/')
        return self._registrations.get(namespace)

    def _register_namespace(
        self, owner_context: Context, namespace: str, schema: object, options: Json
    ) -> _NamespaceRegistration:
        if namespace in self._host_namespaces or self._find_registration(namespace):
            raise JsError(f'settings namespace "{namespace}" is already registered')
        if not callable(schema):
            raise create_type_error("schema is not a function")
        if not isinstance(self._sections.get(namespace, {}), dict):
            raise create_type_error(f'settings section "{namespace}" must be an object of keys')
        registration = _NamespaceRegistration(schema, options)
        registration.value = registration.resolve_value(self._sections.get(namespace))
        self._registrations[namespace] = registration
        owner_context.effect(lambda: lambda: self._registrations.__delitem__(namespace))
        return registration

    @starts_eagerly
    def _write_section(
        self, operation_name: str, namespace: str, new_values: object, expected_revision: int | None
    ) -> Awaitable[None]:
        if not (registration := self._find_registration(namespace)):
            raise JsError(f'settings namespace "{namespace}" is not registered')
        if not isinstance(new_values, dict):
            raise create_type_error(f'settings {operation_name} for "{namespace}" must be a plain object')
        return self._commit_section(
            operation_name,
            namespace,
            registration,
            _copy_plain_json(new_values, f"settings.{operation_name} with what is"),
            expected_revision,
        )

    async def _commit_section(
        self,
        operation_name: str,
        namespace: str,
        registration: _NamespaceRegistration,
        new_values: Json,
        expected_revision: int | None,
    ) -> None:
        ctx = self._runtime.ctx
        async with self._write_lock:
            if self._registrations.get(namespace) is not registration:
                raise JsError(
                    f'settings namespace "{namespace}" registration was disposed before the queued {operation_name} ran'
                )
            if expected_revision not in (None, registration.revision):
                raise JsError(
                    f'settings namespace "{namespace}" changed since it was read'
                    f" (expected revision {expected_revision}, now {registration.revision})",
                    name="SettingsConflictError",
                    code="SETTINGS_CONFLICT",
                )
            previous_section = self._sections.get(namespace, {})
            section = _deep_merge(previous_section, new_values) if operation_name == "update" else new_values
            value, previous_value = registration.resolve_value(section), registration.value
            await wait_for_io(DOCUMENT_WRITE_OPERATIONS)
            self._sections[namespace] = section
            if section != previous_section:
                registration.revision += 1
                ctx.emit("settings/document-updated", namespace, registration.revision)
            if value != previous_value:
                registration.value = value
                for lock in registration.watchers:
                    self._runtime.kernel.spawn_task(
                        self._call_watcher(namespace, registration, lock, value, previous_value)
                    )
                if not self._runtime.traits.settings_are_plugin_config:
                    ctx.emit("settings/updated", namespace, value, previous_value, "update")
                # The watchers are called, though not awaited, before the write resolves.
                await asyncio.sleep(0)

    async def _call_watcher(
        self, namespace: str, registration: _NamespaceRegistration, lock: asyncio.Lock, *watcher_arguments: Json
    ) -> None:
        async with lock:
            try:
                if watcher := registration.watchers.get(lock):
                    await await_plugin(watcher, *watcher_arguments)
            except JsError as error:
                self._runtime.ctx.log("warn", f'settings: watcher for "{namespace}" failed: {error.stack}')


def _deep_merge(base_value: Any, override_value: Any) -> Any:
    if not (isinstance(base_value, dict) and isinstance(override_value, dict)):
        return base_value if override_value is None else override_value
    return base_value | {
        key: None if value is None else _deep_merge(base_value.get(key), value) for key, value in override_value.items()
    }


def _copy_plain_json(value: object, description: str) -> Json:
    def raise_not_simulated_error(_: object) -> None:
        raise create_not_simulated_error(f"{description} no plain JSON object")

    json_copy: Json = json.loads(json.dumps(value, default=raise_not_simulated_error))
    if not isinstance(json_copy, dict):
        raise_not_simulated_error(json_copy)
    return json_copy
