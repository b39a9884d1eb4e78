"""The command line: it parses, calls the API and prints."""

import sys

from lesionary.errors import LesionaryError


def main() -> None:
    from lesionary.cli.commands import app  # Worker processes import this package too, and need no parser.

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]  # A Windows pipe lacks many characters.
    try:
        app(prog_name="lesionary")
    except LesionaryError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
