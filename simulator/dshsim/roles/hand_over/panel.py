"""The web user's interface to the plugin: the config file, and the HTTP routes that the card calls."""

import contextlib
import functools
import json
from typing import Any

import msgspec
lazy import aiohttp

from dshsim.cordis import Json
from dshsim.errors import SubjectFault, create_unknown_name_error
from dshsim.profile.schema import SetupSection
from dshsim.roles.hand_over.evaluation.records import Round
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.text_matching import quote_text


class PluginPanelClient:
    """The client of the plugin's config file and HTTP routes, exposed as `world.hand_over.panel`."""

    def __init__(self, world: BaseWorld, profile: HandOverSection) -> None:
        self._world = world
        self._profile = profile
        self._previous_configs: list[Json] = []
        """The config before each edit. The plugin may still be using any of these versions."""

    @property
    def cooldown_minutes(self) -> float:
        """The cooldown according to the current config file."""
        return self._get_cooldown_minutes(self._read_config())

    @property
    def min_cooldown_minutes(self) -> float:
        """The shortest cooldown in any version of the config file during this test case."""
        return min(map(self._get_cooldown_minutes, [*self._previous_configs, self._read_config()]))

    def get_setting(self, name: str) -> object:
        """Return the config file's value for `name`, a key of `[hand_over.settings]`, or None if it is not set."""
        return self._read_config().get(getattr(self._profile.settings, name))

    def get_round(self) -> Round | None:
        """Return the configured round, or None if the setting changed while the plugin was running."""
        configs = [*self._previous_configs, self._read_config()]
        disabled_flags = {config.get(self._profile.settings.notes) is False for config in configs}
        return None if len(disabled_flags) > 1 else "A" if True in disabled_flags else "B"

    def get_ritual_timeout_range(self) -> tuple[float, float]:
        """Return the minimum and maximum effective ritual timeout. A value over the limit may be clamped or ignored."""
        timeout_seconds, timings = self.get_setting("ritual_timeout_seconds"), self._profile.timings
        if not isinstance(timeout_seconds, int | float):
            return timings.ritual_timeout_seconds, timings.ritual_timeout_seconds
        if timeout_seconds > timings.max_ritual_timeout_seconds:
            return timings.ritual_timeout_seconds, timings.max_ritual_timeout_seconds
        return timeout_seconds, timeout_seconds

    def configure(self, **settings: float) -> None:
        """Write `settings`, whose keys are those of `[hand_over.settings]`, to the plugin's config file.

        If the plugin is running, this does not make it reload the file.
        """
        setting_keys = msgspec.structs.asdict(self._profile.settings)
        if unknown_names := settings.keys() - setting_keys:
            raise create_unknown_name_error("setting", min(unknown_names), setting_keys)
        config_changes, config_file = (
            {setting_keys[key]: value for key, value in settings.items()},
            self._profile.config_file,
        )
        if not self._world.lifecycle.is_started:
            self._world.lifecycle.override_setup(SetupSection(files={config_file: config_changes}))
            return
        self._previous_configs.append(self._read_config())
        (self._world.temporary_directories.dsh_home / config_file).write_text(
            json.dumps(self._read_config() | config_changes)
        )

    def reload(self) -> None:
        """Request the route that makes the plugin reload its config file."""
        self._fetch_json(self._profile.routes.reload)

    def read_state_fields(self, *fields: str) -> list[Any]:
        """Return the values of `fields` (keys of `[hand_over.fields]`) from one state response, None where absent."""
        state_response = self._fetch_json(self._profile.routes.state)
        return [_get_value_by_path(getattr(self._profile.fields, field_name), state_response) for field_name in fields]

    def get_level(self, session_id: str) -> object:
        """Return the context level that the plugin reports for `session_id`."""
        return _get_value_by_path(
            self._profile.fields.level, self._fetch_json(f"{self._profile.routes.level}?sessionId={session_id}")
        )

    def decide(self, card_id: object, *, agree: bool) -> None:
        """Post the decision on `card_id`: acceptance if `agree`, else rejection.

        Do not wait for the response, because the plugin responds to an acceptance only after the hand-over ends.
        """
        routes, kernel = self._profile.routes, self._world.kernel
        request_body = self._world.render_template(routes.agree if agree else routes.reject, True, card_id=card_id)

        async def post_decision() -> None:
            with contextlib.suppress(aiohttp.ClientError):
                status_code, response_text = await self._world.host.web.send_request(
                    "POST", routes.decide, request_body
                )
                if status_code != 200:
                    kernel.trace.add_note(f"{routes.decide} answered {status_code}: {response_text}")

        kernel.call_on_loop(lambda: kernel.spawn_task(post_decision()))

    def expect_enabled(self, enabled: bool) -> None:
        """Assert that the state route's `hand_over.fields.enabled` equals `enabled`."""
        if (reported_value := self.read_state_fields("enabled")[0]) is not enabled:
            raise SubjectFault(
                f"expected the plugin to report that hand-over is switched {'on' if enabled else 'off'}"
                f"\nbut {self._profile.fields.enabled} was {json.dumps(reported_value)}"
            )

    def _get_cooldown_minutes(self, config: Json) -> float:
        configured_minutes = config.get(self._profile.settings.cooldown_minutes)
        return (
            configured_minutes
            if isinstance(configured_minutes, int | float) and configured_minutes
            else self._profile.cooldown_minutes
        )

    def _read_config(self) -> Json:
        path = self._world.temporary_directories.dsh_home / self._profile.config_file
        try:
            return msgspec.json.decode(path.read_bytes(), type=Json) if path.exists() else {}
        except msgspec.DecodeError as error:
            raise SubjectFault(f"expected {path.name} to hold a JSON object\nbut: {error}") from None

    def _fetch_json(self, path: str) -> object:
        self._world.start()
        try:
            status_code, response_text = self._world.kernel.run_until_complete(
                self._world.host.web.send_request("GET", path)
            )
            if status_code == 200:
                return json.loads(response_text)
            error_description = f"{status_code} {quote_text(response_text)}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            error_description = str(error)
        raise SubjectFault(f"expected the plugin to answer GET {path} with JSON\nbut it gave: {error_description}")


def _get_value_by_path(dotted_path: str, response: object) -> Any:
    return functools.reduce(
        lambda value, key: value.get(key) if isinstance(value, dict) else None, dotted_path.split("."), response
    )
