"""The content of an acceptance report, independent of language and format."""
