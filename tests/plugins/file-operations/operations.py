"""Calls every kind of file API below `root`, and returns the results with that path replaced by "ROOT"."""

import contextlib
import os
import shutil
import sqlite3
import tarfile
import tempfile
from pathlib import Path


def run_operations(root):
    return [repr(result).replace(str(root), "ROOT") for result in _iterate_results(root)]


def _iterate_results(root):
    with (root / "alias").open("a") as file:
        yield file.name, file.write("+")
    yield (root / "state.json").read_text()
    with tempfile.NamedTemporaryFile("w", dir=root, delete=False) as file:
        file.write("atomic")
    Path(file.name).replace(root / "state.json")
    yield (root / "alias").read_text(), Path(file.name).exists()
    with tempfile.TemporaryDirectory(dir=root) as directory:
        yield Path(directory, "file").write_text("temporary")
    (root / "x/y").mkdir(parents=True)
    (root / "link").symlink_to("data/nested")
    (root / "link/c.txt").touch()
    yield (root / "link/c.txt").resolve(), (root / "link").readlink()
    descriptor = os.open(os.fsencode(root / "data/a.txt"), os.O_RDONLY)
    os.fchmod(descriptor, 0o600)
    os.close(descriptor)
    os.truncate(root / "data/a.txt", 0)
    yield (root / "data/a.txt").stat().st_mode, (root / "data/a.txt").read_text()
    shutil.copytree(root / "data", root / "copy")
    with tarfile.open(root / "archive.tar", "w") as archive:
        archive.add(root / "copy", "copy")
        yield archive.getnames()
    with contextlib.closing(sqlite3.connect(root / "state.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    with contextlib.closing(sqlite3.connect(f"{(root / 'state.db').as_uri()}?mode=rw", uri=True)) as database:
        yield database.execute("SELECT n FROM t").fetchall()
    with contextlib.chdir(root / "x"):
        yield Path("../relative.txt").write_text("relative"), Path.cwd()
    for action in (root / "absent/file").touch, (root / "data").mkdir, (root / "data").rmdir:
        try:
            action()
        except OSError as error:
            yield str(error)
    yield sorted(root.rglob("*.txt"))
    shutil.rmtree(root / "data")
    yield sorted((directory, sorted(directories), sorted(files)) for directory, directories, files in os.walk(root))
