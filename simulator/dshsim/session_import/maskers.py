"""Replaces a user's text with random text of the same writing systems, sizes, whitespace and punctuation.

Each character is drawn independently, so the result is not a substitution cipher and cannot be decoded.
"""

import functools
import random
import string
import unicodedata
from collections import defaultdict

from dshsim.cordis import Json
from dshsim.host.scripted_tools import ESCALATION_REASON_PREFIX

_DSH_TOOL_NAMES_TEXT = """
    apply_patch ask_user_question bash change_host cordis_define cordis_inspect cordis_inspect_list cordis_inspect_query
    cordis_inspect_self cordis_run cordis_stop cordis_undefine create_goal create_worktree document_convert
    document_recalculate document_render edit enter_worktree exit_plan_mode exit_worktree followup_task get_goal glob
    grep im_history im_members im_read im_read_file im_read_image im_reply im_send im_send_file interrupt_agent job_kill
    job_list job_output list_agents list_host list_mcp_resource_templates list_mcp_resources list_session
    list_subagent_models list_workspace load_workspace_dependencies lsp office_convert office_recalculate office_render
    plugin_manager plugin_market present propose_action pwsh ralph read read_image read_mcp_resource report run_code
    schedule_create schedule_delete schedule_edit schedule_list schedule_update schedule_view send_message
    session_event_read session_event_search session_event_trace session_search session_send_message session_trace skill
    spawn_teammate stagehand_act stagehand_extract stagehand_navigate stagehand_observe stagehand_screenshot
    stagehand_tabs str_replace_editor subagent subagent_oar team_task_create team_task_get team_task_list
    team_task_update terminal_close terminal_list terminal_open terminal_read terminal_send terminal_signal todo_write
    update_goal user_terminal_list user_terminal_read wait_agent web_fetch web_search workflow working_directory write
"""
_DSH_ARGUMENT_KEYWORDS_TEXT = """
    code command content description file_path include input justification limit name new_string offset old_string path
    pattern plan prompt queries query replace_all run_in_background sandbox_permissions status timeoutMs todos url
    workdir completed danger-full-access in_progress pending read-only workspace-write
"""
"""The argument keys and enumerated values of DSH's tools. They stay unmasked, because plugins show them as progress."""
_TOOL_NAMES, _ARGUMENT_KEYWORDS = (
    frozenset(_DSH_TOOL_NAMES_TEXT.split()),
    frozenset(_DSH_ARGUMENT_KEYWORDS_TEXT.split()),
)

_CHINESE_CHARACTERS = "的一是在不了有和人这中大为上个我以要他时来用们生到作地于出就分对成会可"
_SYMBOLS_BY_BYTE_LENGTH = {2: "¤°±÷", 3: "■□▲△◆◇○●", 4: "".join(map(chr, range(0x1F600, 0x1F638)))}
_MAX_LETTER_CODE_POINT = 0x1FFFF
_MAX_MASKING_ATTEMPTS = 50


class TextMasker:
    """The identity masker, which returns all text unchanged."""

    def mask_text(self, text: str) -> str:
        return text

    def mask_term(self, text: str) -> str:
        return text

    def mask_tool_name(self, name: str) -> str:
        return name

    def mask_approval_reason(self, text: str) -> str:
        return text

    def mask_arguments(self, tool_name: str, arguments: Json) -> Json:
        return arguments


class RandomTextMasker(TextMasker):
    """A masker that substitutes random text, except for DSH's tool names and argument keywords."""

    def __init__(self) -> None:
        self._rng = random.Random(0)
        self._masked_terms: dict[str, str] = {}
        self._used_terms = set(_TOOL_NAMES | _ARGUMENT_KEYWORDS)

    def mask_text(self, text: str) -> str:
        get_random = self._rng.random
        return "".join(
            [
                character_pool[int(get_random() * len(character_pool))]
                for character_pool in map(_get_replacement_pool, text)
            ]
        )

    def mask_term(self, text: str) -> str:
        """Mask `text` consistently: equal texts stay equal, and different texts stay distinct.

        An answer therefore still matches its option, and repeated calls remain identical.
        """
        if text not in self._masked_terms:
            for _ in range(_MAX_MASKING_ATTEMPTS):
                if (masked_text := self.mask_text(text)) not in self._used_terms:
                    break
            self._masked_terms[text] = masked_text
            self._used_terms.add(masked_text)
        return self._masked_terms[text]

    def mask_tool_name(self, name: str) -> str:
        return name if name in _TOOL_NAMES else self.mask_term(name)

    def mask_approval_reason(self, text: str) -> str:
        return ESCALATION_REASON_PREFIX * text.startswith(ESCALATION_REASON_PREFIX) + self.mask_term(
            text.removeprefix(ESCALATION_REASON_PREFIX)
        )

    def mask_arguments(self, tool_name: str, arguments: Json) -> Json:
        public_keywords = _ARGUMENT_KEYWORDS if tool_name in _TOOL_NAMES else frozenset()

        def mask_value(value: object) -> object:
            match value:
                case dict():
                    return {mask_value(key): mask_value(nested_value) for key, nested_value in value.items()}
                case list():
                    return list(map(mask_value, value))
                case str():
                    return value if value in public_keywords else self.mask_term(value)
                case bool() | None:
                    return value
            masked_digits = self.mask_term("".join(filter(str.isdigit, repr(value))))
            return int(masked_digits[0].replace("0", "1") + masked_digits[1:])

        return {str(mask_value(key)): mask_value(nested_value) for key, nested_value in arguments.items()}


@functools.cache
def _get_replacement_pool(character: str) -> str:
    if character.isascii():
        character_pools = string.ascii_lowercase, string.ascii_uppercase, string.digits
        return next((character_pool for character_pool in character_pools if character in character_pool), character)
    writing_system, unicode_category, byte_length = character_class = _classify_character(character)
    if unicode_category[0] in "PZ":
        return character
    if writing_system == "CJK":
        return _CHINESE_CHARACTERS if byte_length == 3 else "".join(map(chr, range(0x20000, 0x20040)))
    character_pool = _build_letter_pools().get(character_class, "") if unicode_category[0] in "LMN" else ""
    return character_pool if len(character_pool) > 1 else _SYMBOLS_BY_BYTE_LENGTH[byte_length]


def _classify_character(character: str) -> tuple[str, str, int]:
    writing_system = unicodedata.name(character, "").partition(" ")[0]
    return writing_system, unicodedata.category(character), len(character.encode())


@functools.cache
def _build_letter_pools() -> dict[tuple[str, str, int], str]:
    character_pools = defaultdict(list)
    for character in map(chr, range(0x80, _MAX_LETTER_CODE_POINT)):
        if unicodedata.category(character)[0] in "LMN":
            character_pools[_classify_character(character)].append(character)
    return {character_class: "".join(character_pool) for character_class, character_pool in character_pools.items()}
