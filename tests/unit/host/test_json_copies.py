"""The copies that a simulated host makes of a plugin's data before it logs them."""

import enum
import json

import pytest

from dshsim.cordis import FrozenObject, JsError, LossyObject
from dshsim.host.simulated.core.session import copy_as_lossless_json


def test_copy_equals_a_json_round_trip_and_shares_no_container():
    kind = enum.StrEnum("Kind", ["text"]).text
    data = FrozenObject(blocks=[{"type": kind, "range": (1, [2.5])}], flags={1: True, "none": None})
    expected_text = repr(json.loads(json.dumps(data)))
    copy = copy_as_lossless_json(data, "the value")
    data["blocks"][0]["range"][1].clear()
    data["blocks"][0].clear()
    data["flags"].clear()
    assert (type(copy), repr(copy)) == (dict, expected_text)


@pytest.mark.parametrize("value", [LossyObject({}, ["missing"]), b"bytes", print], ids=["lossy", "bytes", "function"])
def test_nested_value_that_json_cannot_represent_is_rejected(value):
    with pytest.raises(JsError, match="the value carries non-JSON-serializable data"):
        copy_as_lossless_json({"outer": [{"inner": value}]}, "the value")
