"""The reference hand-over plugin. Its routes, files and log are compatible with those of dsh-auto-memory."""
