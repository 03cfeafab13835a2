"""Virtual time, the in-memory network, the trace and the seed. Independent of DSH and of chat services."""

from dshsim.kernel.kernel import EPOCH_MS, Kernel

__all__ = ["EPOCH_MS", "Kernel"]
