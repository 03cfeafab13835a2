"""The baseline of known failures: parsing, evaluation of results, and updating."""
