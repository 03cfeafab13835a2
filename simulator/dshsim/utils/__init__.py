"""Helpers for files, text, JSON, time and redaction."""
