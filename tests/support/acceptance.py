"""Helpers for the tests of `dshsim accept`."""

import io
import sys

from dshsim.cli import main

SECRET = "xoxb-1234567890-abcdefghijkl"


def create_accept_runner(directory, monkeypatch, capsys):
    """Return a function that runs `dshsim accept` in process in `directory`, and returns the exit code and output."""

    def run_accept(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        return main(["accept", *map(str, arguments)]), "".join(capsys.readouterr())

    monkeypatch.chdir(directory)
    monkeypatch.setenv("LC_ALL", "C")
    return run_accept
