"""Incremental system prompt logging: from DSH 0.3.0, a `system/message` holds only the changed sections."""

from dshsim.cordis import FrozenObject, Json
from dshsim.host.simulated.core.session import SessionLog
from dshsim.host.simulated.runtime import HostRuntime


class PromptSectionLog:
    def __init__(self, runtime: HostRuntime, log: SessionLog) -> None:
        self._runtime = runtime
        self._log = log
        self._registered_sections: dict[str, Json] = {}
        """Every section that has been registered for this agent, by name."""
        self._logged_sections: dict[str, tuple[float, str]] = {}
        """The order and text of each section that is active in the log, by name."""
        self._message_seqs: list[int] = []
        self._needs_rebuild = False
        for event in log.events:
            if event["type"] == "system/message":
                self._fold_event(event)

    def build_retirements(self, registered_sections: dict[str, Json]) -> dict[str, Json]:
        """Return a retirement section for each logged section that is no longer in `registered_sections`."""
        self._registered_sections |= registered_sections
        return {
            section_name: {
                "order": section["order"],
                "text": f"{section_name} is retired.",
                "interpolate": False,
                "retire": True,
            }
            for section_name, section in self._registered_sections.items()
            if section_name in self._logged_sections and section_name not in registered_sections
        }

    def log_updates(self, step_position: Json, sections: list[Json]) -> None:
        """Log the changed `sections` at `step_position`. Their variables must already be interpolated."""
        sections = sorted(sections, key=lambda section: (section["order"], section["name"]))
        if self._needs_rebuild:
            self._rebuild_prompt(step_position, sections)
        elif changed_sections := [section for section in sections if self._has_changed(section)]:
            self._append_message(step_position, changed_sections)

    def _has_changed(self, section: Json) -> bool:
        if section["name"] not in self._logged_sections:
            return bool(section["text"]) and not section.get("retire")
        return bool(section.get("retire")) or self._logged_sections[section["name"]] != (
            section["order"],
            section["text"],
        )

    def _rebuild_prompt(self, step_position: Json, sections: list[Json]) -> None:
        """Replace an older release's sectionless prompt with `sections`, logged at `step_position`."""
        first_seq, *later_seqs = self._message_seqs
        for seq in later_seqs:
            self._append_message(step_position, [], replaced_seq=seq)
        self._logged_sections.clear()
        self._append_message(
            step_position, list(filter(self._has_changed, sections)), replaced_seq=first_seq, reset=True
        )

    def _append_message(
        self, step_position: Json, sections: list[Json], replaced_seq: int | None = None, **source_fields: bool
    ) -> None:
        block_texts: list[str] = []
        section_states: list[Json] = []
        for section in sections:
            section_name, text = section["name"], section["text"]
            section_state: Json = {"name": section_name, "state": "retired"}
            if section.get("retire") or (
                section_name in self._logged_sections and self._logged_sections[section_name][1] != text
            ):
                section_state["noticeIndex"] = [len(block_texts)]
                block_texts.append(text if section.get("retire") else f"{section_name} is replaced.")
            if not section.get("retire"):
                section_state |= {"order": section["order"], "state": "active", "contentIndex": len(block_texts)}
                block_texts.append(text)
            section_states.append(section_state)
        message_source = {"kind": "system-prompt", "sections": section_states, **source_fields}
        content = [{"type": "text", "text": text} for text in block_texts]
        event_data = {**step_position, "message": self._runtime.create_message("system", content, message_source)}
        self._fold_event(self._log.append_to_surface("system/message", event_data, replaced_seq=replaced_seq))

    def _fold_event(self, event: FrozenObject) -> None:
        message = event["data"]["message"]
        message_source = message["source"]
        message_seqs, replaced_seqs = self._message_seqs, event.get("sourceEventSeqs", ())
        message_index = next(
            (message_index for message_index, seq in enumerate(message_seqs) if seq in replaced_seqs), len(message_seqs)
        )
        message_seqs[message_index : message_index + 1] = (
            [event["seq"]] if message["content"] or message_index == 0 else []
        )
        if "sections" not in message_source or message_source.get("reset"):
            self._logged_sections.clear()
            self._needs_rebuild = "sections" not in message_source
        for section_state in message_source.get("sections", ()):
            if section_state["state"] == "retired":
                self._logged_sections.pop(section_state["name"], None)
            else:
                self._logged_sections[section_state["name"]] = (
                    section_state["order"],
                    message["content"][section_state["contentIndex"]]["text"],
                )
