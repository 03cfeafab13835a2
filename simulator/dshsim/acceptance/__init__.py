"""Manual acceptance testing on real clients and machines, and the ledger that records its verdicts."""
