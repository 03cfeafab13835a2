"""Reporting of calls to gateway endpoints that the host lacks. Plugins usually suppress the resulting error."""

import functools

from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE, SHAPES
from dshsim.kernel.trace import Trace


def record_missing_endpoint(trace: Trace, endpoint: str) -> None:
    """Record the access to `endpoint` in `trace`, with a note that lists the hosts that provide it."""
    trace.record_access(endpoint)
    trace.add_note(_build_note(endpoint))


@functools.lru_cache
def _build_note(endpoint: str) -> str:
    note = f"The plugin called the gateway endpoint {endpoint}, which this host does not have."
    unmodified_shape_names = SHAPE_NAME_BY_RELEASE.values()
    host_names = [
        shape_name
        for shape_name in SHAPES
        if shape_name in unmodified_shape_names and endpoint in SHAPES[shape_name].surface.endpoints
    ]
    return f"{note} It exists on {', '.join(host_names)}." if host_names else note
