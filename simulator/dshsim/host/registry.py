"""Lookup and creation of hosts by name. Host implementations are imported lazily."""

from collections.abc import Mapping

from dshsim.errors import NotSimulated, create_unknown_name_error
from dshsim.host import REAL_HOST_PREFIX
from dshsim.host.releases import RELEASE_VERSIONS
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE, SHAPES, Shape, find_nearest_shape
lazy from dshsim.host.host import Host, HostDirectories
lazy from dshsim.host.real.build import find_build, normalize_real_host_name
lazy from dshsim.host.real.host import RealHost
lazy from dshsim.host.simulated.host import SimulatedHost
lazy from dshsim.kernel import Kernel
lazy from dshsim.node.process_pool import ProcessPool

HOST_SUMMARIES = {shape_name: shape.summary for shape_name, shape in SHAPES.items()} | {
    f"{REAL_HOST_PREFIX}{release}": "That release itself, installed on first use" for release in RELEASE_VERSIONS
}


def is_real_host(name: str) -> bool:
    return name.lower().startswith(REAL_HOST_PREFIX)


def normalize_host_name(name: str) -> str:
    """Return the canonical spelling of the host `name`. Raise `UsageError` if the host is unknown."""
    if is_real_host(name):
        return normalize_real_host_name(name)
    if name.lower() not in SHAPES:
        raise create_unknown_name_error("host", name, HOST_SUMMARIES)
    return name.lower()


def get_host_shape(name: str, real_version: str | None) -> Shape:
    """Return the shape of the host `name`. For a real host, return the shape nearest to `real_version`."""
    return find_nearest_shape(real_version or RELEASE_VERSIONS[0]) if is_real_host(name) else SHAPES[name]


def resolve_installed_shape(name: str) -> Shape:
    """Return the shape of the host `name` without starting it. A real host is installed first, if necessary."""
    if not is_real_host(name):
        return SHAPES[name]
    return find_nearest_shape(find_build(name).version)


def select_host_sections[T](name: str, sections_by_host: Mapping[str, T]) -> list[T]:
    """Return the values of `sections_by_host` whose normalized key is the host `name`.

    For a real host, the sections of its nearest shape are included and come first.
    """
    host_names = [name]
    if is_real_host(name) and sections_by_host:
        host_names.insert(0, SHAPE_NAME_BY_RELEASE[resolve_installed_shape(name).release])
    return [
        section
        for host_name in host_names
        for section_host_name, section in sections_by_host.items()
        if normalize_host_name(section_host_name) == host_name
    ]


def append_real_host_hint(error: BaseException, name: str) -> str:
    """Return the message of `error`. For `NotSimulated` on the simulated host `name`, suggest the real release."""
    if isinstance(error, NotSimulated) and not is_real_host(name):
        return f"{error}\nTry the real release: --host {REAL_HOST_PREFIX}{SHAPES[name].release}"
    return str(error)


def create_host(name: str, kernel: Kernel, directories: HostDirectories, process_pool: ProcessPool) -> Host:
    if is_real_host(name):
        return RealHost(kernel, directories, name, process_pool)
    return SimulatedHost(kernel, directories, SHAPES[name])
