"""Evaluation of a hand-over: from host events in a scenario, and from the plugin's log on a real machine."""
