"""Reads a folder that may come from a stranger, and nothing outside it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError

from lesionary.errors import LesionaryError


@contextmanager
def explaining_damage(what: str, folder: Path) -> Iterator[None]:
    """Around the functions below, and whatever makes sense of what they return."""
    try:
        yield
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise LesionaryError(
            f"The {what} in {folder} is damaged, or needs a newer lesionary ({where}: {error.errors()[0]['msg']})."
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError, SafetensorError) as error:
        raise LesionaryError(f"The {what} in {folder} is damaged ({error}). Copy the whole folder again.") from None


def read_versioned(folder: Path, name: str, newest: int) -> dict[str, Any]:
    """A JSON file whose `format_version` is at most `newest`."""
    fields: dict[str, Any] = json.loads(_read(folder, name))
    if fields["format_version"] > newest:
        raise LesionaryError(
            f"{folder / name} has format {fields['format_version']}, and this lesionary reads up to {newest}. "
            "Upgrade lesionary."
        )
    return fields


def read_verified(folder: Path, name: str, sha256: str) -> bytes:
    if hashlib.sha256(content := _read(folder, name)).hexdigest() != sha256:
        raise ValueError(f"{name} does not match its checksum")
    return content


def inside(folder: Path, path: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise LesionaryError(
            f"{path} is a link that leads out of its folder. If you trust it, put a copy in its place."
        )
    return path


def _read(folder: Path, name: str) -> bytes:
    if not inside(folder, folder / name).is_file():  # A pipe would be read without end.
        raise ValueError(f"{name} is missing")
    return (folder / name).read_bytes()
