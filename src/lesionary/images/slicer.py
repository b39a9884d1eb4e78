"""3D Slicer's .seg.nrrd: named segments, in several layers where they overlap."""

import itertools
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from lesionary.images.itk import open_itk_layers
from lesionary.images.segments import Segment
from lesionary.images.volume import Volume


@dataclass(frozen=True)
class Segmentation:
    layers: list[Volume]
    offset_zyx: np.ndarray  # Of its first voxel in the scan that it was drawn on.
    segments: list[Segment]
    _layers_and_labels: list[tuple[np.ndarray, int]]

    def mask_of(self, segment: Segment) -> np.ndarray:
        layer, label = self._layers_and_labels[self.segments.index(segment)]
        return layer == label


def read_segmentation(path: Path) -> Segmentation | None:
    """None for an NRRD file that names no segments. Segments are numbered by label, or from 1 if labels repeat."""
    layers, fields = open_itk_layers(path)
    prefixes = (f"Segment{index}_" for index in itertools.count())
    names, places = [], []
    for index, prefix in enumerate(
        itertools.takewhile(lambda one: f"{one}Name" in fields or f"{one}ID" in fields, prefixes)
    ):
        names.append(fields.get(f"{prefix}Name", "").strip())
        # Before Slicer 4.11, each segment had a layer to itself and no label.
        layer = int(fields.get(f"{prefix}Layer", index if len(layers) > 1 else 0))
        places.append((layer, int(fields.get(f"{prefix}LabelValue", 1))))
    if not names:
        return None

    @cache
    def labels_in(layer: int) -> set[int]:
        values = layers[layer].read_all()
        return set(np.unique(values[values != 0]).tolist())

    labels = [label for _, label in places]
    numbers = labels if len(set(labels)) == len(labels) else range(1, len(labels) + 1)
    segments = [
        Segment(number, name, is_empty=label not in labels_in(layer))
        for number, name, (layer, label) in zip(numbers, names, places, strict=True)
    ]
    offset_xyz = np.array(fields.get("Segmentation_ReferenceImageExtentOffset", "0 0 0").split(), float).reshape(3)
    return Segmentation(
        layers, offset_xyz[::-1], segments, [(layers[layer].read_all(), label) for layer, label in places]
    )
