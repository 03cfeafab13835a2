"""Paths of the repository and of the test data."""

from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
REPOSITORY_ROOT = TESTS_DIRECTORY.parent
JS_BRIDGE_DIRECTORY = TESTS_DIRECTORY / "plugins" / "telegram-bridge"
