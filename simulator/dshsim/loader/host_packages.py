"""Looks up which packages a DSH version provides, for the bundle rows that mount host packages."""

from packaging.version import Version

from dshsim.host.releases import RELEASES_BY_VERSION


def is_package_missing(specifier: str, dsh_version: str) -> bool:
    """Return whether DSH `dsh_version` lacks the package of `specifier`, which begins with `@deepseek-ai/`.

    Return False for a version after the newest tag that the release records list.
    """
    package_changes = [change for release in RELEASES_BY_VERSION.values() for change in release.package_changes]
    parsed_version, package_name = Version(dsh_version), specifier.split("/")[1]
    if parsed_version > Version(package_changes[-1].version):
        return False
    is_missing = True
    for change in package_changes:
        if Version(change.version) > parsed_version:
            break
        if package_name in change.added.split():
            is_missing = False
        elif package_name in change.removed.split():
            is_missing = True
    return is_missing
