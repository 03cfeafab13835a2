"""Formats that CI services read: JUnit XML and the GitHub job summary."""
