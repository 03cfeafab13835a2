"""The schema of the `locale` settings namespace, which stores the user's interface language."""

import re

from dshsim.cordis import Json, create_not_simulated_error

NAMESPACE = "locale"
_LANGUAGE_TAG_PATTERN = "^[A-Za-z]{2,8}(?:-[A-Za-z0-9]{1,8})*$"
_BUILT_IN_LANGUAGES = ("zh", "en")


class LocaleSchema:
    """A minimal Schemastery schema, with the two members that the `settings` service uses."""

    def __init__(self, *, accepts_any_language: bool) -> None:
        self._accepts_any_language = accepts_any_language

    def __call__(self, section: Json | None) -> Json:
        language_tag = (section or {}).get("preference")
        language_pattern = _LANGUAGE_TAG_PATTERN if self._accepts_any_language else "|".join(_BUILT_IN_LANGUAGES)
        if language_tag is not None and not (
            isinstance(language_tag, str) and re.fullmatch(language_pattern, language_tag)
        ):
            raise create_not_simulated_error(f"the rejection of the locale preference {language_tag!r}")
        return section or {}

    def toJSON(self) -> Json:
        schemas_by_uid: Json = {"1": {"type": "object", "meta": {"default": {}}, "dict": {"preference": 2}}}
        if self._accepts_any_language:
            pattern = {"source": _LANGUAGE_TAG_PATTERN, "flags": "u"}
            schemas_by_uid["2"] = {"type": "string", "meta": {"pattern": pattern, "required": False}}
        else:
            schemas_by_uid["2"] = {"type": "union", "meta": {"required": False}, "list": [3, 4]}
            for uid, language in enumerate(_BUILT_IN_LANGUAGES, 3):
                schemas_by_uid[str(uid)] = {"type": "const", "meta": {"required": True}, "value": language}
        return {"uid": 1, "refs": schemas_by_uid}
