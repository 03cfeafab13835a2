"""The schema of `dshsim.toml`, and the built-in profiles."""
