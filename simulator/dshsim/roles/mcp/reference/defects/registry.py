"""The registry of the MCP bridge's defects."""

from collections.abc import Callable

DEFECTS: dict[str, type] = {}


def register_defect[T: type](defect_name: str) -> Callable[[T], T]:
    """Return a class decorator that adds the class to `DEFECTS` under `defect_name`."""

    def register_class(defect_class: T) -> T:
        DEFECTS[defect_name] = defect_class
        return defect_class

    return register_class
