"""npm version ranges, matched by npm's `semver` as in DSH. Python's ports treat prereleases differently."""

import itertools
import json
import subprocess
from collections.abc import Iterable

from dshsim.errors import CouldNotRun
from dshsim.node.installation import SHIM_DIRECTORY, install_shim

_match_cache: dict[tuple[str, str], bool] = {}


def match_ranges(versions: Iterable[str], ranges: Iterable[str]) -> dict[tuple[str, str], bool]:
    """Map each pair of `versions` and `ranges` to whether the range includes the version. Invalid ranges match none."""
    version_range_pairs = list(itertools.product(versions, ranges))
    if uncached_pairs := [pair for pair in version_range_pairs if pair not in _match_cache]:
        installation = install_shim()
        command = [installation.node_executable, SHIM_DIRECTORY / "semver.cjs", installation.packages_directory]
        completed_process = subprocess.run(command, input=json.dumps(uncached_pairs), capture_output=True, text=True)
        if completed_process.returncode:
            raise CouldNotRun(
                f"could not evaluate the plugin's DSH version range: {completed_process.stderr.strip()[-800:]}"
            )
        _match_cache.update(zip(uncached_pairs, json.loads(completed_process.stdout), strict=True))
    return {pair: _match_cache[pair] for pair in version_range_pairs}
