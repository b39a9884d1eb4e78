"""Gets a pretrained encoder into the cache as ONNX, converting it only once."""

from functools import partial
from pathlib import Path

from lesionary.engine.workspace import Workspace
from lesionary.features.embedding import Embedding
from lesionary.images.context import SIDE_PX
from lesionary.inference.onnx_network import share_network
from lesionary.inference.weights import Backbone, Weights, find_weights
from lesionary.store.records import digest_of

_EXPORT_VERSION = 1


def find_backbone(name: str, local_weights: Path | None, workspace: Workspace) -> Backbone:
    """Raises, saying how to supply them, if there are no weights to be had."""
    if "/" not in name and "." not in name and local_weights is None:
        name = workspace.executor.run_apart(_tagged_name, name)
    weights = find_weights(name, local_weights, workspace.progress.say)
    files = [weights.file, *filter(None, [weights.config])]
    return Backbone(name=name, weights=weights, content_hash=workspace.cache.content_hash(files))


def prepare_encoder(name: str, local_weights: Path | None, slices: int, workspace: Workspace) -> Embedding:
    name, sha256 = _converted(find_backbone(name, local_weights, workspace), workspace)
    return Embedding(encoder=name, network_sha256=sha256, slices=slices)


def prepare_maps(name: str, local_weights: Path | None, depths: int, workspace: Workspace) -> tuple[str, str]:
    """The full name and the hash of an encoder that turns the wide view into the maps of its first `depths` depths."""
    return _converted(find_backbone(name, local_weights, workspace), workspace, depths)


def _converted(backbone: Backbone, workspace: Workspace, *depths: int) -> tuple[str, str]:
    cache, name = workspace.cache, backbone.name
    key = digest_of("encoder", _EXPORT_VERSION, name, backbone.content_hash, *depths)
    sha256 = (cache.read(key) or b"").decode()
    if not sha256 or cache.read(sha256) is None:
        workspace.progress.say(f"Converting the encoder {name} for this CPU, once (about 10 s).")
        sha256 = share_network(workspace.executor.run_apart(partial(_export, depths), backbone.weights), cache)
        cache.write(key, sha256.encode())
    return name, sha256


def _tagged_name(name: str) -> str:
    from lesionary.networks.encoders import tagged_name

    return tagged_name(name)


def _export(depths: tuple[int, ...], weights: Weights) -> bytes:
    from lesionary.networks.encoders import export_encoder, export_maps

    return export_maps(weights, SIDE_PX, *depths) if depths else export_encoder(weights)
