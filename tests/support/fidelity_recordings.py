"""Recorded observations of releases that are not on the package index, and the pytest plugin that records them.

`tests/probe_recordings/RELEASE/MODULE.jsonl` has a JSON object for each observation, then a JSON array for each of
its rows. A row that occurred earlier in the file is abbreviated to its hash; consecutive hashes share one JSON string.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
from dataclasses import dataclass

import pytest
from packaging.version import Version

from dshsim.host.real.build import find_build
from dshsim.host.releases import SOURCE_BUILD_VERSIONS
from tests.support.paths import TESTS_DIRECTORY

RECORDINGS_DIRECTORY = TESTS_DIRECTORY / "probe_recordings"


@dataclass
class Observation:
    """The rows of one probe run on a real release, with the digest of its inputs and its retry jitter values."""

    input_digest: str
    rows: list
    retry_jitters: list


def serialize_row(row):
    return json.dumps(row, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def compute_input_digest(inputs):
    """Return a hash of `inputs` that ignores whitespace and script action fields that have their default value."""

    def encode_action(action):
        field_values = ((field, getattr(action, field.name)) for field in dataclasses.fields(action))
        return [type(action).__name__, [value for field, value in field_values if value != field.default]]

    return hash_text("".join(json.dumps(inputs, default=encode_action).replace("\\n", "").split()))


def read_recording(path):
    """Return the observations in the file at `path`, as a dict of lists keyed by test name."""
    observations_by_test, lines_by_hash = {}, {}
    for line in path.read_text().split("\n")[:-1] if path.exists() else ():
        match json.loads(line):
            case {"test": test_name, "input": input_digest, **optional_fields}:
                rows = []
                observations_by_test.setdefault(test_name, []).append(
                    Observation(input_digest, rows, optional_fields.get("jitters", []))
                )
            case str(row_hashes):
                rows.extend(json.loads(lines_by_hash[row_hash]) for row_hash in row_hashes.split())
            case row:
                lines_by_hash[hash_text(line)] = line
                rows.append(row)
    return observations_by_test


def write_recording(path, observations_by_test):
    """Write `observations_by_test`, a dict of lists keyed by test name, to the file at `path`."""
    lines, lines_by_hash = [], {}

    def abbreviate_row(row):
        line = serialize_row(row)
        row_hash = hash_text(line)
        is_repeated = lines_by_hash.get(row_hash) == line
        lines_by_hash[row_hash] = line
        return is_repeated, row_hash if is_repeated else line

    for test_name in sorted(observations_by_test):
        for observation in observations_by_test[test_name]:
            optional_fields = {"jitters": observation.retry_jitters} if observation.retry_jitters else {}
            lines.append(
                json.dumps(
                    {"test": test_name, "input": observation.input_digest, **optional_fields}, ensure_ascii=False
                )
            )
            for is_repeated, row_group in itertools.groupby(
                map(abbreviate_row, observation.rows), lambda abbreviated_row: abbreviated_row[0]
            ):
                row_texts = [text for _, text in row_group]
                lines.extend([json.dumps(" ".join(row_texts))] if is_repeated else row_texts)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), newline="\n")


class Recorder:
    """Pytest plugin that loads observations. With `--record=real:PATH`, it runs that release's tests to store them."""

    def __init__(self, directory=RECORDINGS_DIRECTORY):
        self.directory = directory
        self.host = self.release = self.item = None
        self._observation_count = 0
        self._collected_tests = {}
        self._read_recording = functools.cache(read_recording)

    def pytest_sessionstart(self, session):
        if host := session.config.getoption("record"):
            build_version = Version(find_build(host).version)
            self.host = host
            self.release = next(
                (release for release in SOURCE_BUILD_VERSIONS if Version(release) == build_version), None
            )
            if not self.release:
                raise pytest.UsageError(
                    f"--record: {host} is DSH {build_version}, expected one of {SOURCE_BUILD_VERSIONS}"
                )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config, items):
        if not self.release:
            return
        items[:] = [item for item in items if hasattr(item, "callspec") and self.release in item.callspec.id]
        if not any("::" in argument for argument in config.args):
            for item in items:
                self._collected_tests.setdefault(self._get_path(self.release, item), set()).add(item.name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        self.item, self._observation_count = item, 0

    def store_observation(self, observation):
        """Store `observation` for the current test, and prune the observations of tests that no longer exist."""
        path, test_name = self._get_path(self.release, self.item), self.item.name
        observations_by_test = read_recording(path)
        observations_by_test[test_name] = [
            *observations_by_test.get(test_name, [])[: self._observation_count],
            observation,
        ]
        self._observation_count += 1
        existing_test_names = self._collected_tests.get(path, observations_by_test)
        write_recording(
            path,
            {
                test_name: observations_by_test[test_name]
                for test_name in existing_test_names
                if test_name in observations_by_test
            },
        )

    def load_observation(self, release, input_digest):
        """Return the current test's next observation of `release`. Fail if it is missing or `input_digest` differs."""
        observations = self._read_recording(self._get_path(release, self.item)).get(self.item.name, [])
        observation = next(iter(observations[self._observation_count :]), None)
        self._observation_count += 1
        if not observation or observation.input_digest != input_digest:
            failure_reason = "stale: the probe body or the model script has changed" if observation else "missing"
            pytest.fail(
                f"The recording of {self.item.name} is {failure_reason}. With DSH {release} built at PATH, run:\n"
                f"  make recordings HOST=real:PATH TESTS=tests/fidelity/{self.item.path.name}",
                pytrace=False,
            )
        return observation

    def _get_path(self, release, item):
        return self.directory / release / f"{item.path.stem}.jsonl"


RECORDER = Recorder()
