"""Sessions, the agent loop, and the services that a turn uses."""
