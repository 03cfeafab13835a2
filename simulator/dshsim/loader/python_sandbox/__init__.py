"""Isolates a Python subject, which runs in dshsim's process, as a Node process isolates a JavaScript plugin."""
