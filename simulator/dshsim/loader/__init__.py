"""Finds the plugin under test, loads it, and isolates it from the real environment."""
