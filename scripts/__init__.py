"""Maintenance scripts for this repository."""
