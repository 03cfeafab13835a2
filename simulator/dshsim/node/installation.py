"""Finds Node, and installs the shim's pinned npm packages into the user's cache directory on first use."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from dshsim.errors import CouldNotRun
from dshsim.node.cache import ensure_cached_directory, prune_module_cache, run_installer

SHIM_DIRECTORY = Path(__file__).parent / "shim"
MINIMUM_NODE_VERSION = Version("26.13.1")
"""The first release of Node 26 that satisfies the `engines` field of DSH 0.4.0."""


@dataclass(frozen=True)
class ShimInstallation:
    """The Node executable and the installed npm packages that the shim runs with."""

    node_executable: Path
    packages_directory: Path


def install_shim() -> ShimInstallation:
    """Find Node, and install the shim's npm packages unless they are cached."""
    prune_module_cache()
    node_executable, manifest = find_node(), (SHIM_DIRECTORY / "package.json").read_bytes()
    populate_directory = functools.partial(_install_shim_packages, node_executable, manifest)
    return ShimInstallation(
        node_executable,
        ensure_cached_directory(f"shim-{hashlib.sha256(manifest).hexdigest()[:12]}", populate_directory),
    )


def _install_shim_packages(node_executable: Path, manifest: bytes, directory: Path) -> None:
    """Install `manifest` into `directory`, and each of its `variants` into a subdirectory.

    A variant has its own copy of DSH's packages, so that those packages import the variant's Cordis.
    """
    description = "the npm packages that JavaScript plugins need"
    install_manifest(node_executable, manifest, description, directory)
    package = json.loads(manifest)
    dsh_dependencies = {
        name: version for name, version in package["dependencies"].items() if name.startswith("@deepseek-ai/")
    }
    for variant_name, version_overrides in package["variants"].items():
        (directory / variant_name).mkdir()
        # `overrides` keeps the transitive dependencies pinned.
        variant_package = {
            "dependencies": dsh_dependencies | version_overrides,
            "overrides": package["dependencies"] | version_overrides,
        }
        install_manifest(node_executable, json.dumps(variant_package).encode(), description, directory / variant_name)


def find_node() -> Path:
    """Return the Node executable from `DSHSIM_NODE` or PATH. Raise `CouldNotRun` if it is missing or too old."""
    node_command = os.environ.get("DSHSIM_NODE") or "node"
    requirement_message = f"JavaScript plugins need Node {MINIMUM_NODE_VERSION} or later"
    installation_hint = "Install it, or set DSHSIM_NODE to its executable."
    command_path = shutil.which(node_command)
    if command_path is None:
        raise CouldNotRun(f'{requirement_message}, but "{node_command}" was not found. {installation_hint}')
    try:
        # Version managers put a launcher on PATH, which would not work in a case's scrubbed environment.
        completed_process = subprocess.run(
            [command_path, "-p", "process.versions.node + ' ' + process.execPath"],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            timeout=60,
        )
        version_text, _, executable_path = completed_process.stdout.strip().partition(" ")
        node_version = Version(version_text.partition("-")[0])
    except OSError, subprocess.TimeoutExpired, InvalidVersion:
        raise CouldNotRun(
            f"{requirement_message}, but {command_path} does not run as Node. {installation_hint}"
        ) from None
    if node_version < MINIMUM_NODE_VERSION:
        raise CouldNotRun(f"{requirement_message}, but {command_path} is Node {node_version}. {installation_hint}")
    return Path(executable_path)


def install_manifest(node_executable: Path, manifest: bytes, description: str, directory: Path) -> None:
    """Install the dependencies of the package.json `manifest` into `directory`, without peers or install scripts."""
    search_path = os.pathsep.join([str(node_executable.parent), os.environ.get("PATH", "")])
    npm_executable = shutil.which("npm", path=search_path)
    if npm_executable is None:
        raise CouldNotRun(
            f"could not install {description}: npm was found neither beside {node_executable} nor on PATH"
        )
    (directory / "package.json").write_bytes(manifest)
    npm_options = "--ignore-scripts --legacy-peer-deps --no-audit --no-fund --no-package-lock --no-global"
    run_installer(
        "npm", [npm_executable, "install", *npm_options.split()], directory, description, env={"PATH": search_path}
    )
