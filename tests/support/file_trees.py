"""Helpers that create directory trees and take snapshots of them for change detection."""

from pathlib import Path


def write_tree(directory, content_by_path):
    """Create an entry in `directory` for each relative path in `content_by_path`, and return `directory`.

    The content is a string for a file, a `Path` for the target of a symbolic link, or None for a directory.
    """
    for relative_path, content in content_by_path.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir()
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content)
    return directory


def snapshot_tree(directory):
    """Return the ctime and the content of each path in `directory`.

    The ctime also changes with the mode, the owner or the link count.
    """
    return {
        str(path.relative_to(directory)): (path.lstat().st_ctime_ns, path.read_bytes() if path.is_file() else None)
        for path in (directory, *directory.rglob("*"))
    }
