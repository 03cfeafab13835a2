"""Access to the user's settings file in DSH_HOME. Few cases have one, so `yaml` is imported lazily."""

from collections.abc import Mapping
from pathlib import Path

from dshsim.cordis import Json
from dshsim.errors import UsageError
from dshsim.host.catalog import PROVIDER

_SETTINGS_FILE_NAME = "settings.yaml"
_IMPORTED_FILE_NAME = f"{_SETTINGS_FILE_NAME}.imported"
_MODELS_SECTION_NAME = "llm-deepseek"


def read_sections(dsh_home: Path) -> Json:
    """Return the sections of settings.yaml in `dsh_home`, or else those of settings.yaml.imported."""
    if not (path := next(filter(Path.exists, (dsh_home / _SETTINGS_FILE_NAME, dsh_home / _IMPORTED_FILE_NAME)), None)):
        return {}
    import yaml

    try:
        return {**(yaml.safe_load(path.read_bytes()) or {})}
    except yaml.YAMLError, TypeError:
        raise _create_malformed_settings_error() from None


def write_models(dsh_home: Path, context_windows: Mapping[str, int]) -> None:
    """Merge the models in `context_windows` into the settings in `dsh_home`. The first becomes the default."""
    import yaml

    sections = read_sections(dsh_home)
    if not isinstance(models_section := sections.get(_MODELS_SECTION_NAME) or {}, dict):
        raise _create_malformed_settings_error()
    sections[_MODELS_SECTION_NAME] = models_section | {
        "models": [
            {"id": model_id, "contextWindow": context_window} for model_id, context_window in context_windows.items()
        ]
    }
    sections["agent-default-model"] = {"provider": PROVIDER, "model": next(iter(context_windows))}
    (dsh_home / _SETTINGS_FILE_NAME).write_text(yaml.safe_dump(sections, sort_keys=False, allow_unicode=True))


def mark_settings_imported(dsh_home: Path) -> None:
    """Rename the settings file in `dsh_home`, as DSH does after importing it."""
    (dsh_home / _SETTINGS_FILE_NAME).replace(dsh_home / _IMPORTED_FILE_NAME)


def _create_malformed_settings_error() -> UsageError:
    return UsageError(f"the profile's {_SETTINGS_FILE_NAME} must be a YAML mapping of sections, or DSH cannot start")
