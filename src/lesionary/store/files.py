"""Files and folders that appear whole or not at all."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from lesionary.errors import LesionaryError

PARTIAL_SUFFIX = ".lesionary-partial"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 100


def write_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Write `content` (text as UTF-8). `durable` waits for the disk, so that a power cut leaves no empty file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_name(path)
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` once the block succeeds."""
    partial = _partial_name(path)
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            # Files that someone else put there are copied along, so nothing of theirs is lost if this fails.
            replaced = [entry.name for entry in partial.iterdir()]
            shutil.copytree(
                path, partial, symlinks=True, ignore=lambda at, _: replaced * (Path(at) == path), dirs_exist_ok=True
            )
            shutil.rmtree(path.rename(_partial_name(path)))
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def lock(lock_file: Path, output: Path) -> AcquireReturnProxy:
    try:
        return FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise LesionaryError(f"Another lesionary command is writing to {output}. Wait, or give another -o.") from None


def remove_partials(folder: Path) -> None:
    """Remove what a killed writer left in `folder`."""
    for partial in list(folder.rglob(f"*{PARTIAL_SUFFIX}")):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def safe_file_name(identifier: str) -> str:
    """A file name for an id that is valid on Windows and macOS. Different ids get different names.

    Ids of letters, digits, `-`, `_` and inner dots stay as they are. Any other gets `_` for its other characters,
    then `~` and a hash. Cohorts refuse ids that differ only in case, which those systems cannot tell apart.
    """
    name = re.sub(r"[^A-Za-z0-9._-]|^\.|\.$", "_", identifier)[:_LONGEST_NAME]
    if _WINDOWS_DEVICE.match(name):
        name = f"_{name}"
    return name if name == identifier else f"{name}~{hashlib.sha256(identifier.encode()).hexdigest()[:10]}"


def _partial_name(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}{PARTIAL_SUFFIX}")
