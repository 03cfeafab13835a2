"""The simulated host. It is implemented against `Context`, so it serves both Python and JavaScript subjects."""
