"""Stored sessions, independent of a running host: generation, and DSH's migration and repair of logs."""

STAT_TRACE_TEXT = "a stored session's stat is taken"
"""The trace text with which a simulated host records a stat of a stored session."""
LOG_READ_TRACE_TEXT = "a stored log is read"
"""The trace text with which a simulated host records a log read. Both texts are used to count store operations."""
