"""Storage, validation and pruning of the probe recordings of unpublished releases."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from dshsim import Say
from tests.support.fidelity_recordings import Observation, Recorder, compute_input_digest, read_recording

RELEASE = "9.9.9"
ROWS = [["a", {"text": "你好\u2028"}], ["b", 1], ["a", {"text": "你好\u2028"}], ["b", 1], ["c", None]]


def create_item(test_name):
    return SimpleNamespace(
        name=f"{test_name}[{RELEASE}]", path=Path("test_example.py"), callspec=SimpleNamespace(id=RELEASE)
    )


def record_test(directory, recorded_test_name, collected_names, pytest_argument="tests"):
    """Store an observation for `recorded_test_name` in `directory`, and return the names of all recorded tests."""
    recorder = Recorder(directory)
    recorder.release = RELEASE
    recorder.pytest_collection_modifyitems(
        SimpleNamespace(args=[pytest_argument]), [*map(create_item, collected_names)]
    )
    recorder.pytest_runtest_setup(create_item(recorded_test_name))
    recorder.store_observation(Observation("digest", ROWS, [0.5]))
    return {test_name.partition("[")[0] for test_name in read_recording(directory / RELEASE / "test_example.jsonl")}


def load_observation(directory, test_name, input_digest):
    recorder = Recorder(directory)
    recorder.pytest_runtest_setup(create_item(test_name))
    return recorder.load_observation(RELEASE, input_digest)


def test_observation_with_repeated_rows_round_trips(tmp_path):
    record_test(tmp_path, "test_a", ["test_a"])
    assert load_observation(tmp_path, "test_a", "digest") == Observation("digest", ROWS, [0.5])


@pytest.mark.parametrize(("name", "problem"), [("test_a", "stale"), ("test_b", "missing")])
def test_stale_or_missing_recording_fails_with_record_command(tmp_path, name, problem):
    record_test(tmp_path, "test_a", ["test_a"])
    with pytest.raises(pytest.fail.Exception, match=f"(?s)is {problem}.*make recordings HOST=real:PATH TESTS=tests/"):
        load_observation(tmp_path, name, "other digest")


def test_only_observations_of_deleted_tests_are_pruned(tmp_path):
    record_test(tmp_path, "test_a", ["test_a", "test_b"])
    assert record_test(tmp_path, "test_b", ["test_a", "test_b"]) == {"test_a", "test_b"}
    assert record_test(tmp_path, "test_b", ["test_b"], "test_example.py::test_b") == {"test_a", "test_b"}
    assert record_test(tmp_path, "test_b", ["test_b"]) == {"test_b"}


def test_input_digest_covers_body_and_script_but_not_whitespace():
    input_digest = compute_input_digest(["see(1); see(2);", {"p": [Say("a")]}])
    assert input_digest == compute_input_digest(["see(1);\n    see(2);", {"p": [Say("a")]}])
    assert input_digest != compute_input_digest(["see(1); see(3);", {"p": [Say("a")]}])
    assert input_digest != compute_input_digest(["see(1); see(2);", {"p": [Say("a", seconds=1)]}])
