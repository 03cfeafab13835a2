"""The recorded DSH releases. Each module defines one `Release` by its differences from the previous one."""

from dshsim.host.releases import v0_1_0rc8, v0_1_2a3, v0_1_2rc1, v0_1_5rc1, v0_2_1rc2, v0_2_2rc5, v0_3_0rc5, v0_4_0rc2
from dshsim.host.releases.record import Release

_RELEASE_RECORDS = (
    v0_1_0rc8.RELEASE,
    v0_1_2a3.RELEASE,
    v0_1_2rc1.RELEASE,
    v0_1_5rc1.RELEASE,
    v0_2_1rc2.RELEASE,
    v0_2_2rc5.RELEASE,
    v0_3_0rc5.RELEASE,
    v0_4_0rc2.RELEASE,
)

RELEASES_BY_VERSION: dict[str, Release] = {release.version: release for release in _RELEASE_RECORDS}
RELEASE_VERSIONS = tuple(RELEASES_BY_VERSION)
"""The versions of all recorded releases, oldest first."""
INSTALLABLE_VERSIONS = tuple(release.version for release in _RELEASE_RECORDS if release.is_installable)
"""The versions whose installation from a package index is tested."""
SOURCE_BUILD_VERSIONS = tuple(release.version for release in _RELEASE_RECORDS if not release.is_installable)
"""The versions that were recorded from builds of their tagged sources."""
