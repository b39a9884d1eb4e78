"""The detector of Kawazoe et al. 2018: Faster R-CNN over sliding windows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from lesionary.features.fields import Field
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.learners.detection.base import LEAST_SCORE, Detector, DetectorLearner, DetectorScorer, Search
from lesionary.learners.detection.crops import CELL_PX, Crop
from lesionary.learners.detection.windows import Windows, sliding_windows

if TYPE_CHECKING:
    from lesionary.networks.training import Batch, Trainable

WINDOW_PX = 600
_NOMINAL_OBJECT_UM = 200  # What the median box is taken to be in pictures without a scale.
_MOST_BOXES = 100
_LEAST_VISIBLE_SHARE = 0.3


class SlidingSearch(Search):
    overlap: float

    def windows(self, field: Field) -> Windows:
        margin_px = round(self.object_size / self.pixel_size)
        return sliding_windows(
            field, self.downsample(field), side_px=WINDOW_PX, overlap=self.overlap, margin_px=margin_px
        )

    def look(self, network: OnnxNetwork, rgb: np.ndarray) -> np.ndarray:
        (found,) = network(rgb[None])
        return np.pad(found, ((0, _MOST_BOXES - len(found)), (0, 0)))

    def merging_um_per_px(self, field: Field) -> float:
        return field.reading.mpp or _NOMINAL_OBJECT_UM / self.object_size


class SlidingDetector(Detector):
    search: SlidingSearch


class FasterRcnnScorer(DetectorScorer):
    kind: Literal["faster r-cnn"] = "faster r-cnn"
    detectors: Mapping[str, SlidingDetector]


class FasterRcnnLearner(DetectorLearner):
    scorer_type = FasterRcnnScorer
    window_um: float
    overlap: float
    training_px: int  # The middle of a window that a training step sees.
    anchor_px: int
    proposals: int

    def _search(self, sides: np.ndarray, classes: tuple[str, ...], fields: Sequence[Field]) -> tuple[Search, int]:
        width = float(np.median(sides[:, 0]))
        window = self.window_um * (1 if fields[0].reading.mpp else width / _NOMINAL_OBJECT_UM)
        sizes = {"pixel_size": window / WINDOW_PX, "object_size": width}
        return SlidingSearch(**sizes, classes=classes, overlap=self.overlap), self.training_px

    def _builder(self, search: Search, examples: np.ndarray, class_count: int) -> Callable[[], "Trainable"]:
        from lesionary.networks.detection.faster_rcnn import FasterRcnn

        return partial(
            FasterRcnn,
            self.backbone,
            examples,
            class_count,
            anchor_px=self.anchor_px,
            proposals=self.proposals,
            least_score=LEAST_SCORE,
        )

    def _batch(self, crops: Sequence[Crop], class_count: int) -> "Batch":
        pictures, corners, classes = zip(*map(_example, crops), strict=True)
        owners = np.repeat(np.arange(len(crops)), list(map(len, corners)))
        return np.stack(pictures), np.concatenate(corners, dtype=np.float32), np.concatenate(classes), owners


def _example(crop: Crop) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Faster R-CNN takes all that has no box for background, so what was not annotated is painted white."""
    clipped = crop.boxes.at(crop.boxes.corners.clip(0, len(crop.rgb)))
    clipped = clipped.take(clipped.areas >= _LEAST_VISIBLE_SHARE * crop.boxes.areas)
    is_shown = crop.is_scored.repeat(CELL_PX, axis=0).repeat(CELL_PX, axis=1)
    for left, top, right, bottom in clipped.corners.round().astype(int):
        is_shown[top:bottom, left:right] = True
    return np.where(is_shown[..., None], crop.rgb, np.uint8(255)), clipped.corners, clipped.classes.astype(np.int64)
