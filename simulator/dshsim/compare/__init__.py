"""Compares two runs: which verdicts changed, and where the traces of those cases first diverge."""
