"""The roles that a plugin can claim. Each is one subpackage that exports a `Role`, listed in `registry`."""
