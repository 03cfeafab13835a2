"""The record of DSH 0.1.2rc1."""

from dataclasses import replace

from dshsim.host.releases.record import PackageChange, Release
from dshsim.host.releases.v0_1_2a3 import RELEASE as PREVIOUS

RELEASE = Release(
    version="0.1.2rc1",
    is_installable=True,
    shape_name="snapshot",
    summary="the log is session.snapshotEvents(), and session.events is gone",
    titles=("as {version}, with `snapshotEvents()`", "对应 {version}，只有 `snapshotEvents()`"),
    cordis=PREVIOUS.cordis,
    models=PREVIOUS.models,
    signed_out_providers=PREVIOUS.signed_out_providers,
    traits=replace(
        PREVIOUS.traits,
        cached_snapshot_parameters=("inheritedEventCount", "keys"),
        header_has_seeded_flag=True,
        log_reader_error_message="session.snapshotEvents is not a function",
        reports_inherited_event_count=True,
    ),
    package_changes=(
        PackageChange(
            "0.1.2-alpha.4",
            added="dsh-experimental-code-runtime-python",
            removed="dsh-code-runtime-python dsh-tool-subagent-report",
        ),
    ),
)
