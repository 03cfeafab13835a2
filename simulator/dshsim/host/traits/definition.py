"""The declaration of a trait as a dataclass field."""

from dataclasses import field
from typing import Any


def define_trait[T](description: str, initial_value: T, related_names: str = "") -> T:
    """Return a dataclass field whose default is `initial_value`, the trait's value in the oldest release.

    `related_names` are the members, events and endpoints that the trait affects, separated by spaces. If a failing
    plugin has used one of them, the explanation of the failure quotes `description`.
    """
    trait_field: Any = field(
        default=initial_value, metadata={"description": description, "related_names": related_names.split()}
    )
    return trait_field  # type: ignore[no-any-return]
