"""The subcommands. Each module's `main` takes the parsed options and returns the exit code."""
