"""Finds an encoder's pretrained weights, without torch, and with the network only if they are not here yet."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lesionary.errors import LesionaryError
from lesionary.store.files import sha256_of
from lesionary.store.records import Record

DEFAULT_ENCODER = "resnet18.a1_in1k"
WIDE_ENCODER = "resnet50.a1_in1k"  # For tags, which are many and learnt from few lesions each.
LIGHT_ENCODER = "mobilenetv3_large_100.ra_in1k"  # For slides, which have thousands of tiles.
_WEIGHTS_FILE, _CONFIG_FILE = "model.safetensors", "config.json"

HOW_TO_SUPPLY = (
    "Either fetch them on a machine with internet (lesionary fetch {name}) and copy its Hugging Face cache (HF_HOME), "
    "or give a local file (--set weights=model.safetensors), or go without an encoder (--set encoder=none)."
)


@dataclass(frozen=True)
class Weights:
    name: str
    file: Path
    config: Path | None  # None for a bare file, whose architecture timm knows by `name`.

    @property
    def is_timm(self) -> bool:
        return self.config is None or "model_type" not in json.loads(self.config.read_bytes())


class Backbone(Record):
    """A timm network to fine-tune. It holds local paths, so it belongs in a learner and never in a scorer."""

    name: str
    weights: Weights | None = None  # None starts from random weights.
    content_hash: str = ""


def find_weights(name: str, local: Path | None, announce: Callable[[str], None], *, repairs: bool = False) -> Weights:
    """`name` is a timm name with its tag or a Hugging Face repository. `local` is a file or a downloaded folder.

    With `repairs`, an earlier download is checked, and repeated if it is damaged.
    """
    if local is not None:
        file = local / _WEIGHTS_FILE if local.is_dir() else local
        if not file.is_file() or file.suffix != ".safetensors":
            raise LesionaryError(f"There are no .safetensors weights at {file}. {HOW_TO_SUPPLY.format(name=name)}")
        config = local / _CONFIG_FILE
        return Weights(name, file.absolute(), config.absolute() if config.is_file() else None)

    import huggingface_hub

    repository = name if "/" in name else f"timm/{name}"
    files = []
    try:
        for file_name in (_CONFIG_FILE, _WEIGHTS_FILE):
            path = huggingface_hub.try_to_load_from_cache(repository, file_name)
            is_damaged = repairs and isinstance(path, str) and _is_damaged(Path(path))
            if is_damaged or not isinstance(path, str):
                announce(f"Downloading {file_name} of {repository} from huggingface.co, once. No patient data is sent.")
                path = huggingface_hub.hf_hub_download(repository, file_name, force_download=is_damaged)
            files.append(Path(path))
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise LesionaryError(
            f"The pretrained weights '{repository}' are not on this machine and could not be downloaded "
            f"({cause}). {HOW_TO_SUPPLY.format(name=name)}"
        ) from None
    return Weights(name, files[1], files[0])


def _is_damaged(path: Path) -> bool:
    """Where it can use links, the hub's cache names large files by their SHA-256."""
    stored = path.resolve()
    return len(stored.name) == 64 and sha256_of(stored) != stored.name
