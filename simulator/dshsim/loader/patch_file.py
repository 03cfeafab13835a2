"""Parses a bundle's patch file as DSH does: YAML 1.2's core schema, with `!!js` expressions."""

import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError

from dshsim.profile.section import Table
from dshsim.utils.text_files import ENCODING, read_bytes

_YAML_TAG_PREFIX = "tag:yaml.org,2002:"
_MAX_JSON_TOKENS = 200_000
_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
}


class _CoreSchemaLoader(Composer, yaml.CSafeLoader):
    """Combines libyaml's parser, which accepts tabs between tokens, with PyYAML's composer.

    The C composer would overflow the stack on deep nesting.
    """

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen_keys = set()
        for key_node, _ in node.value:
            if key_node.value in seen_keys:
                raise ConstructorError(problem=f'duplicate key "{key_node.value}"', problem_mark=key_node.start_mark)
            seen_keys.add(key_node.value)
        return mapping


def _construct_float(loader: _CoreSchemaLoader, node: yaml.ScalarNode) -> float | Table:
    """Return the float in `node`. Infinity and NaN become expressions, because rows are sent to Node as JSON."""
    value = loader.construct_yaml_float(node)
    return value if math.isfinite(value) else {"__jsExpr": json.dumps(value)}


# PyYAML's default resolvers implement YAML 1.1, where `on` is true and `12:30` is 750.
_CoreSchemaLoader.yaml_implicit_resolvers = {
    None: [
        (_YAML_TAG_PREFIX + tag_name, re.compile(f"(?:{pattern})$")) for tag_name, pattern in _SCALAR_PATTERNS.items()
    ]
}
_CoreSchemaLoader.yaml_constructors = {
    tag: yaml.SafeLoader.yaml_constructors[tag]
    for tag in (None, *(_YAML_TAG_PREFIX + tag_name for tag_name in ("str", "seq", "map", "null", "bool")))
}
_CoreSchemaLoader.add_constructor(f"{_YAML_TAG_PREFIX}js", lambda _, node: {"__jsExpr": node.value})
_CoreSchemaLoader.add_constructor(
    f"{_YAML_TAG_PREFIX}int", lambda _, node: int(node.value, 0 if node.value[:2] in ("0o", "0x") else 10)
)
_CoreSchemaLoader.add_constructor(f"{_YAML_TAG_PREFIX}float", _construct_float)


def parse_patch_file(path: Path) -> list[Table]:
    """Return the patches in the file at `path`. Raise `ValueError` if it is not an array of mappings.

    A `!!js` value becomes `{"__jsExpr": source}`, as DSH's loader expects.
    """
    try:
        # Node also replaces invalid UTF-8, so a comment in another encoding is accepted.
        patches = _CoreSchemaLoader(read_bytes(path).decode(ENCODING, "replace")).get_single_data()
        # The encoder rejects circular aliases.
        if next(itertools.islice(json.JSONEncoder().iterencode(patches), _MAX_JSON_TOKENS, None), None):
            raise ValueError("its aliases expand to too many values")
    except (yaml.YAMLError, ValueError, TypeError, LookupError, RecursionError) as error:
        error_text = str(error).replace('in "<unicode string>",', "at")
        raise ValueError(f"not valid YAML: {' '.join(error_text.split())}") from None
    if not isinstance(patches, list) or not all(isinstance(patch, dict) for patch in patches):
        raise ValueError("the top-level value must be a YAML array of mappings")
    return patches
