"""The `--out` directory: locking, invalidation of earlier results, and protection of the user's files."""
