"""Converts a session log into a scenario that replays it."""
