"""The session store of a case: generated sessions, and probes of the host's store API."""
