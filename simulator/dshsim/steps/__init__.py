"""Phrase matching, and the step definitions that all roles share, independent of channel and plugin."""
