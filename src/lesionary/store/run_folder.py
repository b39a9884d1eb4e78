"""A command's output folder. It belongs to one run, which its run.json names."""

import datetime
import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy

from lesionary.errors import LesionaryError, listed
from lesionary.store.files import lock, remove_partials, sha256_of, write_atomically
from lesionary.store.records import digest_of
from lesionary.version import __version__

FORMAT_VERSION = 1
RECORD = "run.json"
_LOCK = ".lesionary.lock"
_OUTPUTS = (
    *("report.html", "predictions.csv", "metrics.json", "splits.csv", "failures.csv", "cases.csv"),
    *("model", "figures", "tables", "pictures", "index", "detections.csv", "similar.csv", "methods.txt"),
)
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "scikit-image", "nibabel", "simpleitk", "torch", "timm", "onnxruntime")


@dataclass
class RunFolder:
    path: Path
    record: dict[str, Any]
    is_finished: bool = False  # The same run finished here before, and its files are intact.
    guarded: Sequence[str] = ()
    _written: list[str] = field(default_factory=list)

    def write(self, name: str, content: bytes | str) -> None:
        if name in self.guarded:  # Recorded first, or after a kill it would be taken for one that the user has edited.
            (self.path / name).unlink(missing_ok=True)
            self.record["files"][name] = hashlib.sha256(
                content.encode() if isinstance(content, str) else content
            ).hexdigest()
            self.save_record()
        write_atomically(self.path / name, content)
        self._written.append(name)

    def adopt(self, names: Iterable[str]) -> None:
        """Count files that were written here by other means among the run's."""
        self._written += names

    def finish(self, **results: object) -> None:
        checksums = {name: sha256_of(self.path / name) for name in sorted(self._written)}
        for stale in self.record["files"].keys() - checksums.keys():  # Guarded files of the run that this replaces.
            (self.path / stale).unlink(missing_ok=True)
        self.record |= {"status": "finished", "finished": _now(), **results, "files": checksums}
        self.save_record()

    def save_record(self) -> None:
        write_atomically(self.path / RECORD, json.dumps(self.record, indent=1))


@contextmanager
def claim_folder(
    path: Path, command: str, settings: Mapping[str, object], inputs: Mapping[str, object], own_files: Sequence[str]
) -> Iterator[RunFolder]:
    """Lock `path` for a run that starts or resumes there. `own_files` names its outputs beyond the usual ones."""
    record = _new_record(command, settings, inputs)
    with _locked(path, own_files) as earlier:
        if earlier and earlier["identity"] != record["identity"]:
            raise _taken_by(earlier, path, record)
        if earlier and earlier["status"] == "finished" and _is_intact(path, earlier["files"]):
            yield RunFolder(path, earlier, is_finished=True)
            return
        for name in _changed(path, earlier["files"] if earlier else {}):  # The user may have worked on it.
            (path / name).rename(path / f"{name}.edited-{sha256_of(path / name)[:6]}")
        yield _started(RunFolder(path, record))


@contextmanager
def reclaim_folder(
    path: Path, command: str, settings: Mapping[str, object], inputs: Mapping[str, object], guarded: Sequence[str] = ()
) -> Iterator[RunFolder]:
    """Lock `path` for a run that replaces any earlier one of its command.

    `guarded` names outputs of which a user may have an edited one. Those are never replaced.
    """
    record = _new_record(command, settings, inputs)
    with _locked(path, guarded) as earlier:
        if earlier and earlier["command"] != command:
            raise _taken_by(earlier, path, record)
        recorded = earlier["files"] if earlier else {}
        kept = {name: recorded[name] for name in _present(path, recorded) if name.split("/")[0] in guarded}
        if edited := _changed(path, dict.fromkeys(guarded, "") | kept):
            raise LesionaryError(
                f"{path / edited[0]} has changed since lesionary wrote it. Move it, or give another -o."
            )
        yield _started(RunFolder(path, record | {"files": kept}, guarded=guarded))


def lock_folder(path: Path) -> AcquireReturnProxy:
    if path.exists() and not path.is_dir():
        raise LesionaryError(f"{path} is a file. Give -o a folder.")
    path.mkdir(parents=True, exist_ok=True)
    return lock(path / _LOCK, path)


@contextmanager
def _locked(path: Path, own_files: Sequence[str]) -> Iterator[dict[str, Any] | None]:
    """Yields the record of the run that was here before, if one was."""

    def outputs() -> list[str]:
        return [name for name in (*_OUTPUTS, *own_files) if (path / name).exists()]

    with lock_folder(path):
        earlier = read_record(path) if (path / RECORD).exists() else None
        if earlier is None and outputs():
            raise LesionaryError(f"{path} already holds {listed(outputs())}, from elsewhere. Give -o a new folder.")
        try:
            yield earlier
        except LesionaryError:
            # A run that was refused before it wrote anything must not stand in the way of its correction.
            if earlier is None and not outputs():
                (path / RECORD).unlink(missing_ok=True)
            raise


def _new_record(command: str, settings: Mapping[str, object], inputs: Mapping[str, object]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        "status": "started",
        "started": _now(),
        "identity": digest_of(command, settings, inputs),
        "settings": settings,
        "versions": {"lesionary": __version__, "python": platform.python_version(), **_library_versions()},
        "inputs": inputs,
        "files": {},
    }


def _started(folder: RunFolder) -> RunFolder:
    remove_partials(folder.path)
    folder.save_record()
    return folder


def read_record(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads((path / RECORD).read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise LesionaryError(f"The run in {path} was written by a newer lesionary. Upgrade lesionary.")
        if {"identity", "status", "command", "settings"} <= record.keys():
            return {"files": {}, **record}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    raise LesionaryError(f"{path} has no {RECORD} that lesionary wrote. Give another folder.")


def _changed(path: Path, checksums: Mapping[str, str]) -> list[str]:
    """Those of the files that are there, inside the folder, with other content."""
    return [name for name in _present(path, checksums) if sha256_of(path / name) != checksums[name]]


def _present(path: Path, names: Iterable[str]) -> list[str]:
    return [
        name for name in names if (path / name).is_file() and (path / name).resolve().is_relative_to(path.resolve())
    ]


def _is_intact(path: Path, checksums: Mapping[str, str]) -> bool:
    return all((path / name).is_file() and sha256_of(path / name) == sha256 for name, sha256 in checksums.items())


def _taken_by(earlier: Mapping[str, Any], path: Path, record: Mapping[str, Any]) -> LesionaryError:
    before, now = earlier["settings"], record["settings"]
    if earlier["command"] != record["command"]:
        difference = f"of '{earlier['command']}'"
    elif changed := [name for name in {**now, **before} if digest_of(now.get(name)) != digest_of(before.get(name))]:
        difference = f"with other settings: {listed(changed)}"
    else:
        difference = "the table, its images or the model have changed"
    return LesionaryError(
        f"{path} holds a different run ({difference}). Give -o a new folder; finished work is reused through the cache."
    )


def _library_versions() -> dict[str, str]:
    return {found.name.lower(): found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
