"""Transport, decoding and rate limiting code shared by the channel fakes."""
