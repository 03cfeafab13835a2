"""The removal of a case's files, and the descriptors that it keeps open meanwhile."""

import contextlib
import os
import sys
import threading

import pytest

from dshsim.loader.directory_cleaner import DirectoryCleaner
from tests.support.file_trees import write_tree


@pytest.fixture
def cleaner():
    with contextlib.closing(DirectoryCleaner()) as directory_cleaner:
        yield directory_cleaner


def test_everything_below_the_directory_is_removed_without_following_links(cleaner, tmp_path):
    case_files = {f"case/{index}/nested/file": "" for index in range(50)}
    write_tree(tmp_path, case_files | {"case/.hidden": "", "outside/kept": ""})
    for index in range(50):
        (tmp_path / "case" / str(index) / "link").symlink_to(tmp_path / "outside")
        (tmp_path / "case" / str(index) / "nested").chmod(0o500)

    cleaner.empty_directories(tmp_path / "case")

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["case", "kept", "outside"]


@pytest.mark.parametrize(("directory_count", "expected_count"), [(3, 3), (100, 64)])
def test_a_bounded_number_of_directories_is_closed_on_another_thread(
    cleaner, tmp_path, monkeypatch, directory_count, expected_count
):
    write_tree(tmp_path, {f"{index}/file": "" for index in range(directory_count)})
    closing_threads, close_descriptor = [], os.close
    monkeypatch.setattr(os, "close", lambda fd: (closing_threads.append(threading.get_ident()), close_descriptor(fd)))

    cleaner.empty_directories(tmp_path)
    cleaner.close()

    background_count = len(closing_threads) - closing_threads.count(threading.get_ident())
    assert background_count == (expected_count if sys.platform == "linux" else 0)
