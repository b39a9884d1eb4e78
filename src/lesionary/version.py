"""Which code is running."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.3.0"


@cache
def code_digest() -> str:
    """A hash of the package's source, so that fits cached by other code are never taken for this code's."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
