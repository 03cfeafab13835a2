"""Real DSH as a host: installed on first use, and run on the virtual clock."""
