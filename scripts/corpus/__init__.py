"""Runs the corpus of public plugins in `tests/corpus/`, and generates `docs/reference/public-plugins.md`."""
