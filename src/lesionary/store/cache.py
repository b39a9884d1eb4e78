"""The private, size-capped cache of work that several folds, methods and runs share."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import platformdirs
from pydantic import ValidationError

from lesionary.errors import LesionaryError
from lesionary.store.files import sha256_of, write_atomically
from lesionary.store.records import Record, digest_of

R = TypeVar("R", bound=Record)

_LIMIT_VARIABLE = "LESIONARY_CACHE_GB"
_DEFAULT_LIMIT_GB = 10.0
_CHECKSUM_BYTES = 32
_REHASH_BELOW_BYTES = 1 << 20  # Hashing this much costs no more than looking its hash up.


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit_bytes: int

    @classmethod
    def open(cls, parent: Path | str | None = None) -> Self:
        # Entries get a folder of their own, so that clearing a --cache shared with other files spares those.
        folder = Path(parent or platformdirs.user_cache_dir("lesionary", appauthor=False)).absolute() / "lesionary-work"
        try:
            limit_gb = float(os.environ.get(_LIMIT_VARIABLE, _DEFAULT_LIMIT_GB))
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except ValueError:
            raise LesionaryError(f"{_LIMIT_VARIABLE} must be a number of gigabytes.") from None
        except OSError as error:
            raise LesionaryError(f"Cannot use {folder} as the cache ({error.strerror}). Give --cache DIR.") from None
        return cls(folder, int(limit_gb * 1e9))

    def read(self, key: str) -> bytes | None:
        """Return an entry, or None if it is absent or damaged."""
        path = self._path(key)
        try:
            stored = path.read_bytes()
            os.utime(path)  # Trimming drops the longest unused first.
        except FileNotFoundError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        return content if hashlib.sha256(content).digest() == stored[:_CHECKSUM_BYTES] else None

    def require(self, key: str, what: str) -> bytes:
        """Return an entry that this run has put there."""
        if (content := self.read(key)) is None:
            raise LesionaryError(f"{what} left the cache during the run. Run the command again.")
        return content

    def write(self, key: str, content: bytes) -> None:
        write_atomically(self._path(key), hashlib.sha256(content).digest() + content, durable=False)

    def remember(self, key: str, kind: type[R], compute: Callable[[], R]) -> R:
        if (content := self.read(key)) is not None:
            with suppress(ValidationError):  # Another version of lesionary wrote it, in another form.
                return kind.from_bytes(content)
        record = compute()
        self.write(key, record.to_bytes())
        return record

    def content_hash(self, files: Sequence[Path]) -> str:
        """The SHA-256 of a file, or a hash of several files' hashes, remembered by path, size and time."""

        def hash_now() -> str:
            hashes = sorted(map(sha256_of, files))
            return hashes[0] if len(hashes) == 1 else digest_of(hashes)

        stats = [path.stat() for path in files]
        if sum(stat.st_size for stat in stats) < _REHASH_BELOW_BYTES:
            return hash_now()
        stamps = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        key = digest_of("content hash", [str(path.absolute()) for path in files], stamps)
        if (known := self.read(key)) is None:
            self.write(key, known := hash_now().encode())
        return known.decode()

    def size_bytes(self) -> int:
        return sum(size for _, size, _ in self._entries())

    def trim(self, limit_bytes: int | None = None) -> int:
        """Drop the longest unused entries until the rest fit the limit; return the bytes freed."""
        limit_bytes = self.limit_bytes if limit_bytes is None else limit_bytes
        seen_bytes = freed_bytes = 0
        for _, size, path in sorted(self._entries(), reverse=True):
            seen_bytes += size
            if seen_bytes > limit_bytes:
                Path(path).unlink(missing_ok=True)
                freed_bytes += size
        return freed_bytes

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key

    def _entries(self) -> Iterator[tuple[float, int, str]]:
        for shard in self.folder.glob("??"):
            for entry in os.scandir(shard):
                with suppress(FileNotFoundError):  # Another run may be trimming too.
                    yield entry.stat().st_mtime, entry.stat().st_size, entry.path
