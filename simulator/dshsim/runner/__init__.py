"""Runs test cases as pytest items: feature collection, verdicts, and the recording of results."""
