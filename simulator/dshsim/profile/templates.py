"""Renders the `{{ ... }}` templates in a profile's strings and keys."""

import functools
import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

lazy import jinja2
lazy from jinja2 import StrictUndefined
lazy from jinja2.sandbox import SandboxedEnvironment

from dshsim.errors import UsageError

_NUMBER_TEMPLATE_PATTERN = re.compile(r"\{\{[^{}]*\|\s*number\s*\}\}")


@functools.cache
def _compile_template(template_text: str) -> jinja2.Template:
    environment = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    environment.filters["sha256"] = lambda text: hashlib.sha256(str(text).encode()).hexdigest()
    environment.filters["number"] = lambda value: int(str(value))
    return environment.from_string(template_text)


def render_templates(
    value: Any, variables: Mapping[str, object], profile_path: object, *, should_convert_numbers: bool = False
) -> Any:
    """Render the templates in `value` recursively with `variables`.

    With `should_convert_numbers`, a string that consists only of `{{ ... | number }}` becomes an integer.
    """
    render_item = functools.partial(
        render_templates, variables=variables, profile_path=profile_path, should_convert_numbers=should_convert_numbers
    )
    if isinstance(value, dict):
        return {render_item(key, should_convert_numbers=False): render_item(item) for key, item in value.items()}
    if isinstance(value, list):
        return [render_item(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"{profile_path}: {value} cannot be passed to a plugin as JSON. Use a finite number.")
    if not isinstance(value, str):
        # TOML has date and time types, but JSON does not.
        return value if isinstance(value, int | float) else value.isoformat()
    if "{{" not in value and "{%" not in value:
        return value
    try:
        rendered_text = _compile_template(value).render(variables)
        return (
            int(rendered_text)
            if should_convert_numbers and _NUMBER_TEMPLATE_PATTERN.fullmatch(value)
            else rendered_text
        )
    except Exception as error:
        raise UsageError(
            f'{profile_path}: in "{value}": {error}. Available variables: {", ".join(variables)}.'
        ) from None
