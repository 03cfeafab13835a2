"""Serves a `FileOverlay` to Node. The client is `shim/file-overlay.cjs`."""

from dshsim.errors import CouldNotRun
from dshsim.loader.local_state import find_local_state
from dshsim.loader.overlay import AccessMode, FileOverlay
from dshsim.loader.subject import PluginSource
from dshsim.node.link import NodeLink


def attach_overlay(link: NodeLink, overlay: FileOverlay, source: PluginSource) -> None:
    """Redirect the writes of the process of `link` to `overlay`. Call this before `source` is imported."""
    overlay.on_note = link.kernel.trace.add_note
    for plugin_source in source.load_order:
        overlay.hide_paths(find_local_state(plugin_source.directory))
    sent_names = set(overlay.affected_names)

    def resolve_path(path: str, access: AccessMode, follows_symlink: bool) -> tuple[str, list[str]]:
        try:
            physical_path = overlay.resolve(path, access, follows_symlink)
        except CouldNotRun as error:
            link.kernel.halt(error)
            raise
        new_names = overlay.affected_names - sent_names
        sent_names.update(new_names)
        return physical_path, list(new_names)

    link.handlers["resolvePath"] = resolve_path
    link.post_message("attachOverlay", str(overlay.temporary_root), str(overlay.directory), list(sent_names))
