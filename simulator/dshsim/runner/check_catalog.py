"""Looks up whether a check exists, regardless of which checks a run selects."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from dshsim.runner.features import BUILT_IN_FEATURES_DIRECTORY, FEATURE_SUFFIX, get_feature_name, read_scenarios
from dshsim.utils.text_files import MAX_BYTES, read_text


class CheckCatalog:
    """The checks in the built-in features and in `paths`, the files and directories of a run."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = {BUILT_IN_FEATURES_DIRECTORY, *paths}
        self._get_check_ids = functools.cache(_read_check_ids)

    def has_check(self, check_id: str, file: Path | None) -> bool:
        """Return whether `check_id` exists in `file` or, if that is None, in the file that the id refers to."""
        module_path, is_test, test_id = check_id.partition("::")
        if is_test:
            # Search for the function name only: listing a test's parameters would require importing the module.
            function_name, file = test_id.partition("[")[0].rpartition("::")[2], file or Path(module_path)
            return file.is_file() and bool(
                re.search(rf"\b{re.escape(function_name)}\b", read_text(file, 16 * MAX_BYTES))
            )
        feature_name = check_id.partition("/")[0]
        feature_paths = (
            [file] if file else [path for path in self._feature_files if get_feature_name(path) == feature_name]
        )
        return any(check_id in self._get_check_ids(path) for path in feature_paths if path.is_file())

    @functools.cached_property
    def _feature_files(self) -> list[Path]:
        candidate_paths = (file for path in self._paths for file in (path.rglob("*") if path.is_dir() else [path]))
        return [file for file in candidate_paths if file.suffix.lower() == FEATURE_SUFFIX]


def _read_check_ids(file: Path) -> set[str]:
    return {check_id for scenario in read_scenarios(file.resolve()) for check_id in scenario.check_ids}
