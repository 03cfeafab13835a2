"""The data model of `results.json`, and operations on it: sharding, merging, revisions and drift diagnosis."""
