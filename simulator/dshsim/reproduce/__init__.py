"""Reproductions of real incidents, and their bug reports."""
