"""The simulated DSH services outside the agent loop: storage, queries, settings, commands and jobs."""
