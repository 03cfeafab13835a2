"""Records the API surface of a real DSH release, and compares it with that of a simulated host."""

import contextlib
import textwrap
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dshsim.cordis import JsError
from dshsim.errors import CouldNotRun, SubjectFault, UsageError
from dshsim.host.host import HostDirectories
from dshsim.host.real.host import RealHost
from dshsim.host.real.surface_recorder import record_surface
from dshsim.host.registry import is_real_host, normalize_host_name
from dshsim.host.shapes import SHAPE_NAME_BY_RELEASE, SHAPES
from dshsim.host.surface import Surface
from dshsim.kernel import Kernel
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.node.process_pool import ProcessPool
from dshsim.reporting.output.file_ownership import build_overwrite_error
from dshsim.utils.text_files import read_text, translate_write_errors


@dataclass(frozen=True)
class SurfaceComparison:
    real_version: str | None
    shape_name: str
    shape_release: str
    change_lines: list[str]


def compare_surface(host_name: str, shape_name: str | None, output_path: Path | None) -> SurfaceComparison:
    """Compare the real host `host_name` with `shape_name`, or else with the nearest shape.

    The recorded surface is saved to `output_path`, if one is given.
    """
    _require_replaceable(output_path)
    host_name, shape_name = normalize_host_name(host_name), shape_name and normalize_host_name(shape_name)
    if not is_real_host(host_name) or (shape_name and is_real_host(shape_name)):
        raise UsageError("specify a real host, such as real:0.2.1rc2, and a simulated one with --against")
    surface, host = _record_host_surface(host_name)
    shape_name = shape_name or SHAPE_NAME_BY_RELEASE[host.nearest_shape.release]
    if output_path:
        _require_replaceable(output_path)
        with translate_write_errors(output_path):
            output_path.write_text(surface.to_json_text())
    shape = SHAPES[shape_name]
    return SurfaceComparison(
        host.real_version, shape_name, shape.release, _format_surface_changes(shape.surface, surface)
    )


def _require_replaceable(path: Path | None) -> None:
    """Raise `UsageError` if `path` is a non-empty regular file other than an unedited recording."""
    if path is None or not path.is_file():
        return
    with contextlib.suppress(UsageError, ValueError):
        text = read_text(path)
        if not text or msgspec.json.decode(text, type=Surface).to_json_text() == text:
            return
    raise build_overwrite_error(path)


def _record_host_surface(host_name: str) -> tuple[Surface, RealHost]:
    with contextlib.closing(TemporaryDirectories()) as directories, contextlib.closing(Kernel()) as kernel:
        directories.reset({})
        with contextlib.closing(
            RealHost(
                kernel,
                HostDirectories(directories.home, directories.dsh_home, directories.workspace),
                host_name,
                ProcessPool(is_enabled=False),
            )
        ) as host:
            ctx = host.launch(directories.env, ()).root
            try:
                kernel.run_until_complete(host.start(ctx, {}, {}))
                return kernel.run_until_complete(record_surface(host)), host
            except (JsError, SubjectFault, TimeoutError) as error:
                raise CouldNotRun(f"{host_name} has changed too much for dshsim to drive it: {error}") from None


def _format_surface_changes(old_surface: Surface, new_surface: Surface) -> list[str]:
    lines, old_names_by_kind = [], old_surface.get_names_by_kind()
    for member_kind, new_names in new_surface.get_names_by_kind().items():
        for change_label, changed_names in (
            ("Removed", old_names_by_kind[member_kind] - new_names),
            ("Added", new_names - old_names_by_kind[member_kind]),
        ):
            if changed_names:
                lines += [f"\n{change_label} {member_kind}:", textwrap.indent("\n".join(sorted(changed_names)), "  ")]
    return lines
