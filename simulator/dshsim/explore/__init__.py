"""Searches for failures that no scenario covers, and writes a minimal scenario that reproduces each."""
