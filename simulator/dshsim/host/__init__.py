"""The DSH hosts that plugins run on: the `Host` interface, the scripted model, and the simulated and real hosts."""

REAL_HOST_PREFIX = "real:"
