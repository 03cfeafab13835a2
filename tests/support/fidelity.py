"""Fidelity test harness: runs a probe body on a simulated shape and on its real release, and compares the results.

A probe body is the JavaScript body of an async function. `createToolkit` in tests/plugins/probe/index.mjs defines the
functions in its scope; each call of `see(label, value)` records one row. For a release that is not on the package
index, the expected rows come from a stored recording (see fidelity_recordings.py).
"""

import contextlib
import dataclasses
import difflib
import json
import re
import tempfile

import pytest

from dshsim.host.releases import SOURCE_BUILD_VERSIONS
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE
from dshsim.host.turns import is_host_context
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.worker_context import WorkerContext
from dshsim.simulation.world import World
from tests.support.fidelity_recordings import RECORDER, Observation, compute_input_digest, serialize_row
from tests.support.paths import TESTS_DIRECTORY

PROBE_DIRECTORY = TESTS_DIRECTORY / "plugins" / "probe"

# The executables of these releases lack one package and their endpoint schemas. These are packaging defects, not
# behaviour of DSH, so no shape reproduces them and the comparison overrides the affected traits.
PACKAGING_DEFECT_TRAITS = dict.fromkeys(
    ("0.1.2a3", "0.1.2rc1", "0.1.5rc1"), (("has_model_titles", False), ("gateway_checks_values", False))
)

UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
ISO_TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
DURATION_KEYS = ("dt", "delayMs")
PROMPT_TEXT_KEYS = ("system", "tools", "description")


class ComparisonSide:
    """A simulated or real host with the probe plugin installed."""

    def __init__(self, host, trait_overrides=(), plugin=PROBE_DIRECTORY):
        self.worker_context = WorkerContext(ROLES, Settings(plugin=plugin))
        self.world = World(self.worker_context, MatrixEntry(host, None))
        if trait_overrides:
            self.world.host.shape = dataclasses.replace(self.world.host.shape, trait_overrides=trait_overrides)

    def run_probe_body(self, body, scripts):
        """Register the model `scripts`, execute the probe `body` and return its rows without temporary paths."""
        for prompt, script in scripts.items():
            self.world.host.model.add_script(prompt, script)

        async def run_probe():
            return await self.world.ctx.get("probe").run(body)

        self.world.start()
        rows_json = self.world.kernel.run_until_complete(run_probe(), timeout=3 * 3600)
        # Advance the clock by 60 s to drain the pending tasks of `body`, which could affect the next probe body.
        self.world.wait(60)
        temporary_root = self.worker_context.temporary_directories.root
        # DSH also derives a directory name from the workspace path, so `temporary_root.name` occurs without its parent.
        return json.loads(rows_json.replace(str(temporary_root), "").replace(temporary_root.name, ""))

    def close(self):
        self.world.close()
        self.worker_context.close()


class HostPair:
    """A shape and its real release. The hosts persist between comparisons, so both have the same history.

    `real` is None if the release is replayed from a recording. `sides` are the hosts that run probe bodies.
    """

    def __init__(self, release, plugin=PROBE_DIRECTORY):
        self.release, self._plugin = release, plugin
        self._is_recording = release == RECORDER.release
        self._open_sides()

    def _open_sides(self):
        self.simulated = ComparisonSide(
            SHAPE_NAME_BY_RELEASE[self.release], PACKAGING_DEFECT_TRAITS.get(self.release, ()), self._plugin
        )
        if self._is_recording:
            self.real = ComparisonSide(RECORDER.host, plugin=self._plugin)
            self.sides = [self.real]
        elif self.release in SOURCE_BUILD_VERSIONS:
            self.real = None
            self.sides = [self.simulated]
        else:
            self.real = ComparisonSide(f"real:{self.release}", plugin=self._plugin)
            self.sides = [self.simulated, self.real]

    def compare(self, body, scripts=None, *, depends_on_history=False):
        """Run `body` on both sides, fail if the rows differ, and return the rows as `[label, value]` pairs.

        Set `depends_on_history` if `body` reads state from earlier comparisons. The hosts of a recorded release are
        then recreated, so that the recording is valid for any selection of tests.
        """
        scripts = scripts or {}
        if depends_on_history and self.release in SOURCE_BUILD_VERSIONS:
            self.close()
            self._open_sides()
        observation = self._collect_observation(
            lambda side: normalize_rows(side.run_probe_body(body, scripts)), [body, scripts]
        )
        expected_rows = observation.rows
        assert expected_rows, "the probe body recorded no rows: it must call see() or attempt()"
        if self._is_recording:
            return expected_rows
        # Retry delays are random. Reuse the real jitter, so that both sides are in the same state at each action.
        retry_jitters = iter(observation.retry_jitters)
        self.simulated.world.kernel.get_rng("retry").uniform = lambda lower_bound, upper_bound: next(retry_jitters, 0)
        actual_rows = normalize_rows(self.simulated.run_probe_body(body, scripts))
        if actual_rows != expected_rows:
            lines_by_side = [[serialize_row(row) for row in rows] for rows in (expected_rows, actual_rows)]
            diff_lines = difflib.unified_diff(*lines_by_side, f"real:{self.release}", "simulated", n=1, lineterm="")
            pytest.fail("\n".join(list(diff_lines)[:40]), pytrace=False)
        return expected_rows

    def observe_real(self, read_rows, inputs=()):
        """Return the JSON list `read_rows(real_side)`, live or recorded. Changing `inputs` invalidates a recording."""
        return [
            value
            for (value,) in self._collect_observation(lambda side: [[row] for row in read_rows(side)], inputs).rows
        ]

    def _collect_observation(self, read_rows, inputs):
        input_digest = compute_input_digest(inputs)
        if not self.real:
            return RECORDER.load_observation(self.release, input_digest)
        trace_entries = self.real.world.kernel.trace.entries
        start_index = len(trace_entries)
        observation = Observation(
            input_digest, read_rows(self.real), compute_retry_jitters(trace_entries[start_index:])
        )
        if self._is_recording:
            rows_json = serialize_row(observation.rows)
            for local_path in (
                RECORDER.host.partition(":")[2],
                PROBE_DIRECTORY.parents[2],
                f"{tempfile.gettempdir()}/dshsim",
            ):
                assert str(local_path) not in rows_json, f"the observation contains the local path {local_path}"
            RECORDER.store_observation(observation)
        return observation

    def close(self):
        self.simulated.close()
        if self.real:
            self.real.close()


def compute_retry_jitters(trace_entries):
    """Return the random jitter, from -1 to 1, of the delay of each `llm/retry` event in `trace_entries`."""
    host_events = (entry.data for entry in trace_entries if entry.category == "host" and entry.data)
    retry_payloads = (event["data"] for event in host_events if event["type"] == "llm/retry")
    return [
        10 * (retry_payload["delayMs"] / (250 * 2 ** retry_payload["retry"]) - 1) for retry_payload in retry_payloads
    ]


def mark_releases(releases):
    """Return `releases` as pytest parameters, marked `node` for a recorded release and `real_host` otherwise."""
    return [
        pytest.param(release, marks=pytest.mark.node if release in SOURCE_BUILD_VERSIONS else pytest.mark.real_host)
        for release in releases
    ]


@contextlib.contextmanager
def open_pair(release):
    """Yield a `HostPair` for `release`, and close it on exit."""
    with contextlib.closing(HostPair(release)) as host_pair:
        yield host_pair


def normalize_rows(rows):
    """Return `rows` with UUIDs numbered in order of appearance, and with times and the host's prompt text masked."""
    id_placeholders = {}

    def replace_uuid(match):
        return id_placeholders.setdefault(match[0], f"<id {len(id_placeholders)}>")

    def normalize_text(text):
        return ISO_TIME_PATTERN.sub("<time>", UUID_PATTERN.sub(replace_uuid, text))

    def normalize_value(value, key=None, is_in_prompt=False):
        if key in PROMPT_TEXT_KEYS or (key == "text" and is_in_prompt):
            return "<prompt text>"
        if isinstance(value, dict):
            is_in_prompt |= _is_from_host(value)
            return {
                normalize_text(item_key): normalize_value(item, item_key, is_in_prompt)
                for item_key, item in sorted(value.items())
            }
        if isinstance(value, list):
            return [normalize_value(item, key, is_in_prompt) for item in value]
        if isinstance(value, int | float) and (value > 1e12 or key in DURATION_KEYS):
            return "<time>"
        return normalize_text(value) if isinstance(value, str) else value

    return normalize_value(rows)


def _is_from_host(message):
    message_source = message.get("source")
    return isinstance(message_source, dict) and (
        is_host_context(message) or message.get("role") == "system" or "title-llm" in json.dumps(message_source)
    )
