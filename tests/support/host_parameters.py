"""Test parameters for host names."""

import pytest

from dshsim.host.registry import is_real_host


def create_host_parameters(*hosts):
    """Return a pytest parameter for each name in `hosts`. Real hosts get the marker `real_host`."""
    return [pytest.param(host, marks=pytest.mark.real_host if is_real_host(host) else ()) for host in hosts]
