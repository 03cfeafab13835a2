"""Chinese translations of the built-in steps.

`chinese/NAME.toml` translates the step module `NAME.py` in its parent directory. Each `[[step]]` table maps the
English phrases of one step to Chinese phrases, and its `meaning` key translates the step's docstring.
"""

import functools
import tomllib
from pathlib import Path
from typing import NamedTuple


class Translation(NamedTuple):
    """A Chinese phrase, its step's description, and the headings of its section in the step reference."""

    phrase: str
    description: str
    heading: str
    english_heading: str


@functools.cache
def read_translations(module_path: Path) -> dict[str, Translation]:
    """Return the translations of the step module at `module_path`, by English phrase."""
    translation_path = module_path.parent / "chinese" / f"{module_path.stem}.toml"
    if not translation_path.exists():
        return {}
    translation_tables = tomllib.loads(translation_path.read_text())
    return {
        english_phrase: Translation(
            chinese_phrase, step_table["meaning"], translation_tables["title"], translation_tables["english_title"]
        )
        for step_table in translation_tables["step"]
        for english_phrase, chinese_phrase in step_table.items()
        if english_phrase != "meaning"
    }
