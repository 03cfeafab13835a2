"""The `World` of a test case: a subject, a host, a channel, simulated users, fault injection and invariants."""
