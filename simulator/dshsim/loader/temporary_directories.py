"""The home, workspace and temporary directories of a case. Their paths are constant, and they start empty."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.loader.directory_cleaner import DirectoryCleaner
from dshsim.loader.overlay import FileOverlay


class TemporaryDirectories:
    def __init__(self) -> None:
        self._root_directory = tempfile.TemporaryDirectory(prefix="dshsim-", ignore_cleanup_errors=True)
        self.root = Path(self._root_directory.name).resolve()
        self.home = self.root / "home"
        self.dsh_home = self.home / ".dsh"
        self.workspace = self.root / "workspace"
        self._temp_directory = self.root / "tmp"
        self.overlay = FileOverlay(self.root)
        self._cleaner = DirectoryCleaner()

    @property
    def env(self) -> dict[str, str]:
        return {
            "DSH_HOME": str(self.dsh_home),
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self.home)),
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._temp_directory)),
        }

    def reset(self, files: Mapping[str, object]) -> None:
        """Empty the directories and the overlay, then write `files` into DSH_HOME, as JSON unless they are text."""
        # Keep these directories, because the workspace is the working directory of a running Node process.
        directories = self.home, self.workspace, self._temp_directory
        for directory in directories:
            directory.mkdir(exist_ok=True)
        self._cleaner.empty_directories(*directories)
        self.overlay.reset()
        self.dsh_home.mkdir()
        for file_name, content in files.items():
            path = (self.dsh_home / file_name).resolve()
            if not path.is_relative_to(self.root):
                raise UsageError(
                    f'the profile\'s file "{file_name}" is outside the temporary directory; specify a path in DSH_HOME'
                )
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content if isinstance(content, str) else json.dumps(content))
            except OSError as error:
                raise UsageError(f'the profile\'s file "{file_name}" cannot be written: {error.strerror}') from None

    def close(self) -> None:
        self._cleaner.close()
        self._root_directory.cleanup()
