"""Edits and restores a plugin's JSON config. A `BackupRecord` file allows recovery after a crash or SIGKILL."""

import contextlib
import hashlib
import itertools
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import msgspec

from dshsim.acceptance.json_text import (
    JsonChange,
    find_differences,
    get_value,
    is_same_value,
    parse_object,
    revert_change,
    set_value,
)
from dshsim.errors import UsageError
from dshsim.utils.text_files import decode_text, detect_encoding, read_bytes, read_text, replace_file

_FORMAT_VERSION = 1
_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
_PRIVATE_FILE_MODE = 0o600
"""Owner-only permissions, because a config may contain credentials."""
_LOCK_TIMEOUT_SECONDS = 10
_MAX_CONFIG_BYTES = 2**24


class BackupRecord(msgspec.Struct):
    format: int
    name: str
    sha256: str
    changes: list[JsonChange] | None = None
    """The changes in the order of application. None in a record of 0.5.0 or earlier."""


class RestoreResult(NamedTuple):
    backup: BackupRecord
    modified_copy_path: Path | None
    is_identical_to_backup: bool
    reverted_keys: list[str]
    conflicting_keys: list[str]
    """The keys that were modified again after dshsim changed them. They keep their current values."""


class ConfigEditor:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self._record_path = self._get_sibling_path("dshsim-restore")

    @property
    def backup(self) -> BackupRecord | None:
        """The record of the backup to restore, or None if no change is pending."""
        if not self._record_path.exists():
            return None
        try:
            record_fields = msgspec.json.decode(read_text(self._record_path), type=dict[str, object])
            if isinstance(format_version := record_fields.get("format"), int) and format_version > _FORMAT_VERSION:
                raise UsageError(
                    f"{self._record_path}: has format {format_version}, and this dshsim reads format {_FORMAT_VERSION}."
                    " Upgrade dshsim."
                )
            return msgspec.convert(record_fields, BackupRecord)
        except msgspec.DecodeError as error:
            raise UsageError(f"{self._record_path}: it is damaged: {error}. {self._manual_recovery_hint}") from None

    def apply_settings(self, settings: Sequence[tuple[str, str]]) -> list[JsonChange]:
        """Apply the `(key, raw value)` pairs in `settings` to the config, and return the changes.

        The config is backed up first, unless a backup for a pending change already exists.
        """
        with self._acquire_lock():
            content = read_bytes(self.path, _MAX_CONFIG_BYTES)
            if not os.access(self.path, os.W_OK):
                raise UsageError(f"{self.path}: it is read-only. Make it writable first.")
            if self.path.stat().st_nlink > 1:
                raise UsageError(f"{self.path}: replacing it would break its hard links. Use symbolic links instead.")
            text, changes = self._decode_config(content), []
            for key, raw_value in settings:
                text, change = set_value(text, key, raw_value)
                changes.append(change)
            if backup := self.backup:
                self._save_modified_copy(backup)
                backup.changes = [*self._get_changes(backup, content), *changes]
            else:
                backup_path = self._write_numbered_copy(content, f"{self.path.name}.bak-dshsim")
                backup = BackupRecord(_FORMAT_VERSION, backup_path.name, _compute_sha256(content), changes)
            self._read_original_content(backup)
            replace_file(self._record_path, msgspec.json.encode(backup) + b"\n", _PRIVATE_FILE_MODE)
            self._replace_content(_encode_with_original_encoding(content, text))
            return changes

    def restore_config(self) -> RestoreResult | None:
        """Revert the changed keys, or return None if no change is pending. Safe to call again after a crash."""
        with self._acquire_lock():
            if not (backup := self.backup):
                return None
            original_content = self._read_original_content(backup)
            content = read_bytes(self.path, _MAX_CONFIG_BYTES) if self.path.exists() else original_content
            changes = self._get_changes(backup, content)
            text = self._decode_config(content)
            is_reverted_by_key: dict[str, bool] = {}
            for change in reversed(changes):
                # The key already has its old value if an earlier restore was killed, or the user reverted it.
                if not is_same_value(get_value(text, change.key_path), change.old):
                    previous_text, text = text, revert_change(text, change)
                    is_reverted_by_key[change.key] = text != previous_text
            restored_content, modified_copy_path = (
                _encode_with_original_encoding(content, text),
                self._save_modified_copy(backup),
            )
            self._replace_content(restored_content)
            if read_bytes(self.path, _MAX_CONFIG_BYTES) != restored_content:
                raise UsageError(f"{self.path}: another process is writing to it. Stop DSH, and restore it again.")
            self._record_path.unlink()
            reverted_keys = [key for key in reversed(is_reverted_by_key) if is_reverted_by_key[key]]
            conflicting_keys = [key for key in reversed(is_reverted_by_key) if not is_reverted_by_key[key]]
            return RestoreResult(
                backup, modified_copy_path, restored_content == original_content, reverted_keys, conflicting_keys
            )

    def _get_changes(self, backup: BackupRecord, content: bytes) -> list[JsonChange]:
        """Return the changes recorded in `backup`, or else infer them from `content` if at most one key differs."""
        if backup.changes is not None:
            return backup.changes
        changes = list(
            find_differences(self._decode_config(self._read_original_content(backup)), self._decode_config(content))
        )
        if len(changes) > 1:
            key_list_text = ", ".join(change.key for change in changes)
            raise UsageError(
                f"{self.path}: these keys differ from {backup.name}: {key_list_text}."
                f" An earlier dshsim wrote {self._record_path.name}, and did not record which of them it changed."
                f" {self._manual_recovery_hint}"
            )
        return changes

    def _decode_config(self, content: bytes) -> str:
        text = decode_text(content, self.path)
        parse_object(text, self.path)
        return text

    def _replace_content(self, content: bytes) -> None:
        """Write `content` and preserve the file's owner. Otherwise DSH could not read a config written under sudo."""
        file_stat = self.path.stat() if self.path.exists() else None
        replace_file(self.path, content, _PRIVATE_FILE_MODE)
        if file_stat and hasattr(os, "chown"):
            with contextlib.suppress(PermissionError):
                os.chown(self.path, file_stat.st_uid, file_stat.st_gid)

    @property
    def _manual_recovery_hint(self) -> str:
        return f"The config is unchanged. Restore it manually, and delete {self._record_path.name}."

    def _read_original_content(self, backup: BackupRecord) -> bytes:
        path = self.path.parent / Path(backup.name).name
        if not path.is_file() or _compute_sha256(content := read_bytes(path, _MAX_CONFIG_BYTES)) != backup.sha256:
            raise UsageError(f"{path}: the backup is missing, or its hash has changed. {self._manual_recovery_hint}")
        return content

    def _save_modified_copy(self, backup: BackupRecord) -> Path | None:
        if not self.path.exists():
            return None
        return self._write_numbered_copy(read_bytes(self.path, _MAX_CONFIG_BYTES), f"{Path(backup.name).name}-evidence")

    def _write_numbered_copy(self, content: bytes, stem: str) -> Path:
        candidate_paths = (self.path.with_name(f"{stem}-{copy_number}") for copy_number in itertools.count(1))
        path = next(candidate_path for candidate_path in candidate_paths if not os.path.lexists(candidate_path))
        replace_file(path, content, _PRIVATE_FILE_MODE)
        return path

    def _get_sibling_path(self, suffix: str) -> Path:
        return self.path.parent / f"{self.path.name}.{suffix}"

    @contextlib.contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        if not (self.path.is_file() or self._record_path.exists()):
            raise UsageError(f"{self.path}: there is no such file. Specify the plugin's JSON config.")
        try:
            with filelock.FileLock(self._get_sibling_path("dshsim-lock"), timeout=_LOCK_TIMEOUT_SECONDS):
                yield
        except filelock.Timeout:
            raise UsageError(f"{self.path}: another dshsim is changing it. Try again.") from None
        except OSError as error:
            raise UsageError(f"{self.path.parent}: {error.strerror}. The backup must be written here.") from None


def _encode_with_original_encoding(content: bytes, text: str) -> bytes:
    byte_order_mark, encoding = detect_encoding(content)
    return byte_order_mark + text.encode(encoding, "backslashreplace")


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def restore_on_exit(restore_config: Callable[[], None]) -> Iterator[None]:
    """Call `restore_config` when the block exits, even on a termination signal, unless it raises `UsageError`."""
    for signal_number in _TERMINATION_SIGNALS:
        signal.signal(signal_number, signal.default_int_handler)
    has_usage_error = False
    try:
        yield
    except UsageError:
        # This command changed nothing, and must not revert a pending change of an earlier command.
        has_usage_error = True
        raise
    finally:
        for signal_number in _TERMINATION_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        if not has_usage_error:
            restore_config()
