"""Mutation testing of the built-in scenarios, on the JavaScript fixture bridge."""
