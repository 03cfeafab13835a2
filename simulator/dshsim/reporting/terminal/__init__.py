"""Terminal output: the heading of a run, and its summary."""
