"""Fixtures for the loader's tests."""

import pytest

from tests.support.file_trees import write_tree
from tests.support.plugin_sources import serialize_content


@pytest.fixture
def write_package(tmp_path):
    """Return a function that writes `files` and a default package.json to the directory `name`."""

    def write_files(files, name="插件 one"):
        files = {"package.json": {"name": name, "type": "module"}, **files}
        return write_tree(tmp_path / name, {path: serialize_content(content) for path, content in files.items()})

    return write_files
