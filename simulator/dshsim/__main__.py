"""The entry point of the command: the process-wide settings around `cli.main`."""

import codecs
import io
import locale
import os
import sys

from dshsim import cli
from dshsim.utils import gc_tuning


def main() -> int:
    _use_terminal_encoding()
    gc_tuning.raise_collection_threshold()
    try:
        return cli.main()
    finally:
        gc_tuning.freeze_loaded_objects()


def _use_terminal_encoding() -> None:
    """Apply the locale's encoding, unless it is ASCII (unset), to the standard streams.

    UTF-8 mode ignores the locale, but a POSIX terminal still uses its encoding.
    """
    locale_encoding = codecs.lookup(locale.getencoding()).name
    if os.name == "posix" and locale_encoding not in ("utf-8", "ascii") and not os.environ.get("PYTHONIOENCODING"):
        for stream in sys.stdin, sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=locale_encoding, errors=stream.errors)


if __name__ == "__main__":
    sys.exit(main())
