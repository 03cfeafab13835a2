"""The Cordis version and the modules that a simulated host provides to a JavaScript plugin."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CordisRuntime:
    surface_file: Path
    """The file that lists the release's modules and their exports."""
    variant: str
    """A key of `variants` in the shim's package.json, or "" for its unmodified `dependencies`."""
    emulations: tuple[str, ...]
    """The functions in shim/emulations.cjs that make the installed Cordis behave like the release's version."""
    timer_service: str
    root_services: tuple[str, ...]
    """The services provided on the root context, which every plugin can read without `inject`."""
