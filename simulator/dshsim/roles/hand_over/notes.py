"""The plan and the ledger (the notes) that the plugin stores for the old session's workspace."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from dshsim.cordis import Json
from dshsim.errors import SubjectFault, UsageError
from dshsim.host.script import Tool
from dshsim.host.turns import ToolCall
from dshsim.kernel import EPOCH_MS
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.hand_over.sessions import HandOverSessionDriver
from dshsim.simulation.base_world import BaseWorld

_MAX_RESULT_LENGTH = 300


class _LazyArguments(Mapping[str, object]):
    """Tool arguments that are rendered when the model makes the call, because they can depend on the plan file."""

    def __init__(self, render_arguments: Callable[[], Json]) -> None:
        self._render_arguments = render_arguments

    def __getitem__(self, key: str) -> object:
        return self._render_arguments()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._render_arguments())

    def __len__(self) -> int:
        return len(self._render_arguments())


class HandOverNotesDriver:
    """The driver of the plan and ledger files, exposed as `world.hand_over.notes`."""

    def __init__(self, world: BaseWorld, profile: HandOverSection, session_driver: HandOverSessionDriver) -> None:
        self.content_kinds: Sequence[str] = ()
        self.seeded_texts: list[str] = []
        """The texts that `plant()` wrote to disk, bypassing the plugin."""
        self._world = world
        self._notes_section = profile.notes
        self._session_driver = session_driver

    @property
    def directory(self) -> Path:
        """The directory that `hand_over.notes.folder` specifies."""
        temporary_directories = self._world.temporary_directories
        relative_path: str = self._world.render_template(
            self._notes_section.folder, cwd=str(self._session_driver.old_cwd)
        )
        directory = (temporary_directories.dsh_home / relative_path).resolve()
        if not all(
            (directory / file_name).resolve().is_relative_to(temporary_directories.root)
            for file_name in self._get_file_names(0)
        ):
            raise UsageError(
                f"the profile's hand_over.notes paths (in {directory}) are outside the temporary directory."
                " Use paths inside DSH_HOME."
            )
        return directory

    @functools.cached_property
    def agent_texts(self) -> list[str]:
        """The texts of the plan and the ledger, as the agent writes them."""
        return [self._generate_text(), self._generate_text()]

    @property
    def ledger_paths(self) -> list[Path]:
        return sorted(self.directory.glob(re.sub("(%.)+", "*", self._notes_section.ledger)))

    def calls(self) -> list[Tool]:
        """Return the script actions with which the agent writes the plan and the ledger."""
        # Render once now, so that a template error is raised here and not during a turn.
        self._world.render_template(
            [self._notes_section.write_plan.arguments, self._notes_section.write_ledger.arguments],
            text="",
            current_plan="",
        )
        templates_and_texts = zip(
            (self._notes_section.write_plan, self._notes_section.write_ledger), self.agent_texts, strict=True
        )
        return [
            Tool(
                call_template.tool,
                _LazyArguments(functools.partial(self._render_arguments, call_template.arguments, text)),
                fails=None,
            )
            for call_template, text in templates_and_texts
        ]

    def plant(self) -> None:
        """Write a plan and a ledger with generated text directly to disk, bypassing the plugin."""
        self._world.start()
        self.directory.mkdir(parents=True, exist_ok=True)
        for file_name in self._get_file_names(self._world.now):
            self.seeded_texts.append(self._generate_text())
            (self.directory / file_name).write_text(self.seeded_texts[-1])

    def get_latest_texts(self) -> list[str]:
        """Return the plan and the ledger expected in a new session: the agent's, or else the latest seeded ones."""
        return self.seeded_texts[-2:] if self.seeded_texts and not any(self._find_write_calls()) else self.agent_texts

    def find_write_errors(self) -> list[str]:
        """Return a description of each note that the agent wrote with the plugin's tool but that is not on disk."""
        error_descriptions = []
        paths_per_note = [self.directory / self._notes_section.plan], self.ledger_paths
        for note_kind, text, call, candidate_paths in zip(
            ("plan", "ledger"), self.agent_texts, self._find_write_calls(), paths_per_note, strict=True
        ):
            if call and not any(
                path.is_file() and text in path.read_text(errors="replace") for path in candidate_paths
            ):
                result_excerpt = (call.result or "")[:_MAX_RESULT_LENGTH]
                error_descriptions.append(
                    f'{call.name} returned "{result_excerpt}" for hand_over.notes.write_{note_kind}'
                )
        return error_descriptions

    def expect_written(self) -> None:
        """Assert that the plan file and the ledger file contain the texts that the agent wrote."""
        tool_name = self._notes_section.write_ledger.tool
        call_times = [call.started_at for turn in self._world.turns for call in turn.calls if call.name == tool_name]
        for file_name, text in zip(
            self._get_file_names(call_times[-1] if call_times else 0), self.agent_texts, strict=True
        ):
            path = self.directory / file_name
            if not (path.is_file() and text in path.read_text("utf-8", "replace")):
                file_names = ", ".join(sorted(file_path.name for file_path in self.directory.glob("*"))) or "nothing"
                raise SubjectFault(
                    f"expected {file_name} to hold what the agent wrote\nbut it did not. Its folder has {file_names}"
                )

    def _generate_text(self) -> str:
        world = self._world
        return (
            world.content_generator.generate_reply(self.content_kinds) if self.content_kinds else world.text("Chinese")
        )

    def _render_arguments(self, template: Json, text: str) -> Json:
        path = self.directory / self._notes_section.plan
        current_plan = path.read_bytes().decode(errors="replace") if path.is_file() else ""
        return dict(self._world.render_template(template, text=text, current_plan=current_plan))

    def _find_write_calls(self) -> list[ToolCall | None]:
        """Return the latest finished call that wrote the plan, and the latest that wrote the ledger."""
        calls = [call for turn in self._world.turns for call in turn.calls if call.result is not None][::-1]
        encoded_texts = (json.dumps(text)[1:-1] for text in self.agent_texts)
        return [next((call for call in calls if text in json.dumps(call.arguments)), None) for text in encoded_texts]

    def _get_file_names(self, virtual_time_seconds: float) -> tuple[str, str]:
        return self._notes_section.plan, datetime.fromtimestamp(EPOCH_MS / 1000 + virtual_time_seconds, UTC).strftime(
            self._notes_section.ledger
        )
