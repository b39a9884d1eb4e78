"""What the two detectors share: a network run over windows, one for all stains or for each, and hard negatives."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lesionary.boxes.merging import suppress
from lesionary.boxes.overlap import Boxes, overlaps
from lesionary.errors import LesionaryError
from lesionary.features.fields import Field, Fields
from lesionary.inference.onnx_network import OnnxNetwork, prediction_device
from lesionary.inference.weights import Backbone
from lesionary.learners.base import FitContext, Insight, Learner, Scorer
from lesionary.learners.detection.crops import Augmentation, Crop, Cropper
from lesionary.learners.detection.windows import Windows
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.network import trained_network
from lesionary.networks.schedule import Schedule
from lesionary.store.records import Array, Record
from lesionary.targets.boxes import ALL_STAINS, BoxTruth, Candidates, as_rows

if TYPE_CHECKING:
    from lesionary.networks.training import Batch, Trainable

LEAST_SCORE = 0.05
_HARD_NEGATIVE_SCORE = 0.3
_GATE_EXAMPLES, _GATE_EXAMPLE_PX = 32, 128


class Search(Record):
    """How a network is run over a field. Sizes are in µm or, for pictures without a scale, in their pixels."""

    pixel_size: float
    object_size: float  # The median width of the training objects.
    classes: tuple[str, ...]  # Of objects. The network may know one more, for look-alikes.

    @property
    def view_count(self) -> int:
        return 1

    def downsample(self, field: Field) -> float:
        """A power of two is read much faster, so a scale within 3% of one is taken for it."""
        exact = self.pixel_size / (field.reading.mpp or 1)
        level = 2.0 ** round(math.log2(exact))
        return level if abs(level / exact - 1) < 0.03 else exact

    def windows(self, field: Field) -> Windows:
        raise NotImplementedError

    def look(self, network: OnnxNetwork, rgb: np.ndarray) -> np.ndarray:
        """One window's boxes as rows of corners, score and class. Windows of one size give as many, padded with 0."""
        raise NotImplementedError

    def candidates(self, field: Field, windows: Windows, seen: np.ndarray, stain: str) -> Candidates:
        """`seen` holds what `look` gave for each window."""
        seen = seen if seen.size else np.empty((0, 0, 6))
        window, place = np.nonzero((seen[..., 4] >= LEAST_SCORE) & (seen[..., 5] < len(self.classes)))
        rows = seen[window, place].astype(float)
        corners = (rows[:, :4] + np.tile(windows.corners_px[window], 2)) * windows.downsample
        boxes = Boxes.of(corners.clip(0, np.tile(field.reading.size_px, 2)).round(1), rows[:, 4].round(4), rows[:, 5])
        boxes = boxes.take(boxes.areas > 0)
        um_per_px = self.merging_um_per_px(field)
        boxes = boxes.ranked() if um_per_px else suppress(boxes)
        boxes = boxes.take(field.holds(boxes.centres))
        return Candidates(boxes=boxes, classes=self.classes, stain=stain, merging_um_per_px=um_per_px)

    def merging_um_per_px(self, field: Field) -> float | None:
        """None if the best box of an object stands as it is."""
        return None


class Detector(Record):
    search: Search
    onnx: Array  # The file's bytes.

    def seconds_to_search(self, windows: Windows) -> float:
        """A rough figure for one core. A network's time goes by its pixels and the size of its weights."""
        megapixels = len(windows.corners_px) * math.prod(windows.size_px) / 1e6
        return megapixels * (0.06 + self.search.view_count * 0.04 * len(self.onnx) / 1e6)

    def find(self, fields: Sequence[Field], stain: str, trained_on: str = "cpu") -> list[Candidates]:
        """In this process. A worker that has just trained is here, while the others train other folds."""
        device = prediction_device("cpu" if trained_on == "cpu" else "auto")
        network, found = OnnxNetwork(self.onnx.tobytes(), device), []
        for field in fields:
            windows = self.search.windows(field)
            with field.reading.open() as slide:
                seen = [
                    self.search.look(network, slide.read(x, y, *windows.size_px, downsample=windows.downsample).rgb)
                    for x, y in windows.corners_px.tolist()
                ]
            found.append(self.search.candidates(field, windows, np.array(seen), stain))
        return found


class DetectorScorer(Scorer):
    detectors: Mapping[str, Detector]  # By stain, or under `ALL_STAINS`.

    def stain_for(self, field: Field) -> str:
        return ALL_STAINS if ALL_STAINS in self.detectors else field.stain

    def score_after_fit(self, inputs: Inputs, context: FitContext) -> np.ndarray:
        """`Candidates` for each row. A saved detector goes through the tile pipeline instead."""
        fields, scores = inputs.of(Fields()).values, np.empty(inputs.case_count, object)
        for stain, detector in self.detectors.items():
            rows = [row for row, field in enumerate(fields) if self.stain_for(field) == stain]
            scores[rows] = as_rows(detector.find(list(fields[rows]), stain, context.device))
        return scores


class DetectorLearner(Learner):
    uses_gpu = True
    is_inspected = True
    scorer_type: ClassVar[type[DetectorScorer]]

    backbone: Backbone
    schedule: Schedule
    augmentation: Augmentation
    per_stain: bool
    mines_hard_negatives: bool
    step_seconds: float

    def fit(self, examples: Examples[BoxTruth], context: FitContext) -> DetectorScorer:
        stains = np.array([field.stain if self.per_stain else ALL_STAINS for field in _fields_of(examples)])
        detectors = {}
        for stain in np.unique(stains).tolist():
            own = examples.take(np.flatnonzero(stains == stain))
            own = replace(own, truth=own.truth.without_absent_classes())
            if not own.truth.classes:
                raise LesionaryError(
                    f"One fold has no annotated object to train on{f' in the stain {stain}' * bool(stain)}. "
                    "Annotate more patients or regions."
                )
            detector, insight = self._train(own, context)
            if self.mines_hard_negatives:
                detector, insight = self._train(_with_hard_negatives(own, detector, context.device), context)
            detectors[stain] = dict(detector)
        insight = Insight(curve=insight.curve, thresholds=dict.fromkeys(detectors, ()))
        return self.scorer_type.model_validate({"featurisers": [Fields()], "detectors": detectors, "insight": insight})

    def seconds_to_fit(self, case_count: int) -> float:
        return 10 + (self.schedule.most_steps or 0) * self.step_seconds * (1 + self.mines_hard_negatives)

    def _search(self, sides: np.ndarray, classes: tuple[str, ...], fields: Sequence[Field]) -> tuple[Search, int]:
        """The search for objects with these (object, xy) sides, and the side of a training window in pixels."""
        raise NotImplementedError

    def _builder(self, search: Search, examples: np.ndarray, class_count: int) -> Callable[[], "Trainable"]:
        raise NotImplementedError

    def _batch(self, crops: Sequence[Crop], class_count: int) -> "Batch":
        raise NotImplementedError

    def _train(self, examples: Examples[BoxTruth], context: FitContext) -> tuple[Detector, Insight]:
        from lesionary.networks.export import to_onnx_of_any_size
        from lesionary.networks.training import Lesson

        fields, truth, schedule = _fields_of(examples), examples.truth, self.schedule
        sides = [boxes.sides * (field.reading.mpp or 1) for field, boxes in zip(fields, truth.objects, strict=True)]
        search, side_px = self._search(np.concatenate(sides), truth.classes, fields)
        has_look_alikes = any((boxes.classes == len(truth.classes)).any() for boxes in truth.drawn)
        with closing(
            Cropper(fields, list(truth.drawn), list(map(search.downsample, fields)), side_px, self.augmentation)
        ) as cropper:

            def batch(samples: np.ndarray, rng: np.random.Generator | None) -> "Batch":
                assert rng is not None
                return self._batch(cropper.draw(len(samples), rng), len(truth.classes))

            rng = np.random.default_rng(context.seed)
            pictures = np.stack(
                [crop.rgb[:_GATE_EXAMPLE_PX, :_GATE_EXAMPLE_PX] for crop in cropper.draw(_GATE_EXAMPLES, rng)]
            )
            samples = np.arange((schedule.most_steps or 0) * schedule.batch_size)  # Each is drawn afresh.
            build = self._builder(search, pictures, len(truth.classes) + has_look_alikes)
            lesson = Lesson(batch, samples, np.empty(0, int), readers=1)  # The cropper holds one open slide.
            network, curve = trained_network(self, examples, context, build, lesson, schedule)
            onnx = to_onnx_of_any_size(network, cropper.draw(1, rng)[0].rgb[None])
        return Detector(search=search, onnx=np.frombuffer(onnx, np.uint8)), Insight(curve=curve)


def _fields_of(examples: Examples) -> list[Field]:
    return list(examples.inputs.of(Fields()).values)


def _with_hard_negatives(examples: Examples[BoxTruth], detector: Detector, device: str) -> Examples[BoxTruth]:
    """What the detector sees in its own training fields, clear of every drawn box, becomes a look-alike."""
    truth, drawn = examples.truth, []
    for boxes, candidates in zip(truth.drawn, detector.find(_fields_of(examples), ALL_STAINS, device), strict=True):
        found = candidates.above(_HARD_NEGATIVE_SCORE)
        ones, others, shared = overlaps(found, boxes)
        touching = ones[shared > 0.2 * np.minimum(found.areas[ones], boxes.areas[others])]
        mined = Boxes.of(np.delete(found.corners, touching, axis=0), classes=len(truth.classes))
        drawn.append(Boxes.joined([boxes, mined]))
    return Examples(examples.inputs, BoxTruth(truth.classes, as_rows(drawn), truth.strata), examples.patients)
