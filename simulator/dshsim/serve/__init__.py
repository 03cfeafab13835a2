"""Serves the chat fakes and a simulated host on real loopback ports, in real time, for external programs."""
