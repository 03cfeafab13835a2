"""Actions and assertions for callbacks, which are configured per task or for all tasks in the plugin's preset."""

import functools

from dshsim.cordis import Json
from dshsim.errors import SubjectFault, UsageError
from dshsim.profile.schema import merge_tables
from dshsim.roles.mcp.call import map_names
from dshsim.roles.mcp.callback_receiver import RECEIVER_URL, CallbackDelivery, CallbackReceiver
from dshsim.roles.mcp.tasks import TaskDriver
from dshsim.roles.mcp.tool_client import ToolClient
from dshsim.simulation.text_matching import quote_text

_SIGNING_SECRET = "callback-secret"
_MAX_TIMEOUT_SECONDS = 120


class CallbackDriver:
    """The driver of HTTP callbacks, exposed as `world.mcp.callbacks`."""

    url = RECEIVER_URL
    """The URL of `receiver`."""

    def __init__(self, client: ToolClient, task_driver: TaskDriver) -> None:
        self._task_driver = task_driver
        self._client = client
        self._world = client.world
        self._pending_fields: Json | None = None
        self._all_requested_fields: Json = {}

    @functools.cached_property
    def receiver(self) -> CallbackReceiver:
        """The HTTP server that receives the callbacks. It starts on first access."""
        self._client.require_claim(self._client.profile.callbacks, "mcp.callbacks")
        return CallbackReceiver(self._world)

    def add_fields(self, *, in_preset: bool = False, **fields: object) -> None:
        """Add `fields` to the callback of the next task or, if `in_preset`, to the plugin's preset.

        The keys are `url`, `events`, `method`, `timeoutMs`, `headers` and `replyContext`.
        """
        _ = self.receiver
        self._all_requested_fields = merge_tables(self._all_requested_fields, fields)
        if in_preset:
            self._client.configure("callback_preset", map_names(fields, self._client.profile.names))
        else:
            self._pending_fields = merge_tables(self._pending_fields or {}, fields)

    def pop_arguments(self) -> Json:
        """Return the pending callback fields as tool arguments, and clear the fields."""
        fields, self._pending_fields = self._pending_fields, None
        return {} if fields is None else {"callback": fields}

    def configure_secret(self) -> None:
        self._client.configure("callback_secret", _SIGNING_SECRET)

    def expect_delivery(self, status: str | None = None) -> CallbackDelivery:
        """Assert that the latest task causes exactly one callback, with `status` if specified. Return the delivery."""
        expectation, task_id = "the receiver to be called back", self._task_driver.last_task.id
        self._world.wait_until(lambda: self._find_deliveries(task_id), expectation, instead=self._describe_deliveries)
        self._world.wait()
        (delivery, body), *duplicates = self._find_deliveries(task_id)
        self._require_condition(not duplicates, "come once", f"it came {len(duplicates) + 1} times")
        self._require_condition(
            status in (None, body.get("status")), f'say "{status}"', f'it said "{body.get("status")}"'
        )
        return delivery

    def expect_no_delivery(self) -> None:
        """Assert that no callback for the latest task arrives within 60 seconds."""
        task_id = self._task_driver.last_task.id
        self._world.wait(60)
        if self._find_deliveries(task_id):
            raise SubjectFault(f"expected the receiver not to be called back\nbut {self._describe_deliveries()}")

    def expect_method(self, method: str) -> None:
        actual_method = self.expect_delivery().method
        self._require_condition(actual_method == method, f"come by {method}", f"it came by {actual_method}")

    def expect_signature(self, secret: str = _SIGNING_SECRET) -> None:
        """Assert that the latest task's callback is signed with `secret`."""
        signature_scheme = self._client.require_claim(self._client.profile.callbacks, "mcp.callbacks")
        self._client.require_claim(signature_scheme.signature_header, "mcp.callbacks.signature_header")
        signature_error = self.receiver.find_signature_error(self.expect_delivery(), secret, signature_scheme)
        self._require_condition(not signature_error, "be signed with the secret", str(signature_error))

    def expect_headers_and_context(self) -> None:
        """Assert that the callback has every header and the whole reply context from the preset and the task."""
        headers, reply_context = (
            self._all_requested_fields.get("headers", {}),
            self._all_requested_fields.get("replyContext", {}),
        )
        if not (headers or reply_context):
            raise UsageError("neither the preset nor the task has a header or a reply context")
        delivery = self.expect_delivery()
        for header_name, expected_value in headers.items():
            actual_value = delivery.headers.get(header_name)
            self._require_condition(
                actual_value == expected_value,
                f"have the header {header_name}: {expected_value}",
                f"it had {actual_value}",
            )
        actual_value = map_names(delivery.value, self._client.canonical_names).get("replyContext")
        self._require_condition(
            not reply_context or actual_value == reply_context,
            f"have the reply context {reply_context}",
            f"it had {actual_value}",
        )

    def expect_disconnect(self, seconds: float) -> None:
        """Assert that the plugin disconnects from the unresponsive receiver after `seconds`."""
        if self.receiver.should_respond:
            raise UsageError("the receiver responds to callbacks. First make the receiver never answer.")
        delivery = self.expect_delivery()
        self._world.kernel.run_until(
            lambda: delivery.disconnected_after_seconds is not None, timeout=_MAX_TIMEOUT_SECONDS
        )
        elapsed_seconds = delivery.disconnected_after_seconds
        actual_description = (
            "the plugin was still waiting"
            if elapsed_seconds is None
            else f"the plugin hung up after {elapsed_seconds:g} s"
        )
        self._require_condition(
            elapsed_seconds is not None and abs(elapsed_seconds - seconds) < 0.5,
            f"be given up after {seconds:g} s",
            actual_description,
        )

    def expect_optional_url(self) -> None:
        """Assert that the `queue` tool's schema does not require the callback's `url`."""
        tool_name = self._client.get_tool_name("queue")
        schema = map_names(self._client.schemas().get(tool_name, {}), self._client.canonical_names)
        if "url" in schema.get("properties", {}).get("callback", {}).get("required", ()):
            raise SubjectFault(
                f"expected {tool_name} to list the callback's URL as optional\nbut its schema requires it"
            )

    def _find_deliveries(self, task_id: str) -> list[tuple[CallbackDelivery, Json]]:
        deliveries_with_bodies = (
            (delivery, map_names(delivery.value, self._client.canonical_names)) for delivery in self.receiver.deliveries
        )
        return [
            (delivery, body)
            for delivery, body in deliveries_with_bodies
            if isinstance(body, dict) and body.get("taskId") == task_id
        ]

    def _describe_deliveries(self) -> str:
        deliveries = self.receiver.deliveries
        return (
            f"it had got {quote_text(deliveries[-1].body.decode(errors='replace'), 200)}"
            if deliveries
            else "none had come"
        )

    def _require_condition(self, condition: object, expectation: str, actual_description: str) -> None:
        if not condition:
            raise SubjectFault(f"expected the callback to {expectation}\nbut {actual_description}")
