"""The command line: it parses, calls the API and prints."""

import signal
import sys

from lesionary.errors import LesionaryError


def _stop(signal_number: int, _: object) -> None:
    """Unwinds, so that workers end and no partial file stays. Finished work is in the cache already."""
    print("Stopped. Run the same command to resume.", file=sys.stderr)
    sys.exit(128 + signal_number)


def main() -> None:
    from lesionary.cli.commands import app  # Worker processes import this package too, and need no parser.

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]  # A Windows pipe lacks many characters.
    signal.signal(signal.SIGTERM, _stop)
    try:
        app(prog_name="lesionary")
    except LesionaryError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
