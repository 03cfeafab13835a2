"""Garbage collector settings for a process that imports much code and then runs many short test cases."""

import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
"""The allocation count of a few test cases. With Python's default, a world is traversed many times before release."""


def raise_collection_threshold() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def freeze_loaded_objects() -> None:
    """Exclude all existing objects from later garbage collections, including the one at exit."""
    gc.freeze()
