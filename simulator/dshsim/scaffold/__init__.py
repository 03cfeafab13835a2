"""Infers a profile for `dshsim init`."""
