"""Generates the profile, the first feature and the CI workflow of a plugin."""

import contextlib
import functools
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from dshsim.errors import UsageError
from dshsim.loader.tarball import is_tarball
from dshsim.node.installation import install_shim
from dshsim.profile.schema import PROFILE_FILE_NAME
from dshsim.roles.registry import ROLES
from dshsim.scaffold.profile_draft import ProfileDraft
from dshsim.simulation.default_hosts import select_default_hosts
from dshsim.utils.text_files import translate_write_errors
lazy from dshsim.reporting.terminal.printer import TerminalPrinter
lazy from dshsim.scaffold.probe_runner import ProbeRunner
lazy from dshsim.scaffold.profile_prober import ProfileProber

_INSTALL_COMMANDS_BY_LOCK_FILE = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "corepack enable && pnpm install --frozen-lockfile",
    "yarn.lock": "corepack enable && yarn install",
}


class ScaffoldGenerator:
    def __init__(self, plugin_path: Path, entry: Path | None) -> None:
        if is_tarball(plugin_path):
            raise UsageError(
                f"{plugin_path}: a tarball cannot be written into. Give the directory that it was packed from."
            )
        self.source = source = ROLES.find_subject(plugin_path, entry=entry, profile=None, defect=None).source
        self.directory = plugin_path if plugin_path.is_dir() else plugin_path.parent
        self.has_profile = source.profile_path is not None
        self.default_hosts = select_default_hosts(source)
        is_entry_explicit = entry or (plugin_path.is_file() and plugin_path.name != "package.json")
        self.draft = ProfileDraft(
            Path(os.path.relpath(source.entry, source.directory)).as_posix() if is_entry_explicit else None
        )

    @property
    def role(self) -> str | None:
        """The role that the first feature tests."""
        return "chat" if self.draft.bot else next(iter(self.source.profile.roles), None)

    @property
    def is_profile_complete(self) -> bool:
        draft = self.draft
        return self.has_profile or bool(draft.compatible_hosts and (draft.reaches_agent or not draft.bot))

    def infer_profile(self) -> None:
        """Complete `draft` by running the plugin with candidate settings."""
        if self.source.entry.suffix != ".py":
            # Without Node every probe would fail, and the resulting empty profile would block the next attempt.
            install_shim()
        with (
            TerminalPrinter(sys.stdout) as printer,
            contextlib.closing(ProbeRunner(self.source, printer, is_entry_explicit=bool(self.draft.entry))) as runner,
        ):
            self.draft = ProfileProber(runner, self.source, self.default_hosts).complete_draft(self.draft)

    def write_files(self) -> Iterator[tuple[Path, bool]]:
        """Create each missing file. Yield the path of every file, and whether it was created."""
        install_commands = _INSTALL_COMMANDS_BY_LOCK_FILE.items()
        install_command = next(
            (command for lock_file_name, command in install_commands if (self.directory / lock_file_name).exists()),
            "npm install",
        )
        render_template = functools.partial(
            self.draft.render_template, role=self.role, source=self.source, install_command=install_command
        )
        role = ROLES.get_role(self.role) if self.role else ROLES.default
        for path, file_content in (
            (
                self.directory / PROFILE_FILE_NAME,
                render_template("overlay.toml" if self.has_profile else PROFILE_FILE_NAME),
            ),
            (self.directory / "features" / "first.feature", (role.directory / "first.feature").read_text()),
            (self.directory / ".github" / "workflows" / "dshsim.yml", render_template("workflow.yml")),
        ):
            yield path, _create_if_missing(path, file_content)

    def format_probe_results(self) -> str:
        return self.draft.render_template("probe_results.txt")

    def format_next_steps(self) -> str:
        return self.draft.render_template(
            "next_steps.txt",
            role=self.role,
            is_profile_complete=self.is_profile_complete,
            directory=self.directory,
            quote_path=_quote_path,
        )


def _create_if_missing(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(text)
    return True


def _quote_path(path: Path) -> str:
    return shlex.quote(path.as_posix())
