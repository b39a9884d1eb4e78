"""torchvision's Faster R-CNN with the settings of Kawazoe et al. 2018."""

import numpy as np
import torch
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import AnchorGenerator, RPNHead
from torchvision.ops import MultiScaleRoIAlign

from lesionary.inference.weights import Backbone
from lesionary.networks.backbones import load_backbone
from lesionary.networks.detection.pyramid import Pyramid, channels_first
from lesionary.networks.training import Trainable

_ANCHOR_SCALES, _ANCHOR_RATIOS = (0.25, 0.5, 1, 2), (0.5, 1, 2)
_LOSS_WEIGHTS = {"loss_objectness": 1, "loss_rpn_box_reg": 2, "loss_classifier": 1, "loss_box_reg": 2}
_LIGHT_CHANNELS, _LIGHT_CROP, _LIGHT_FEATURES = 64, 5, 256
_INCEPTION_CHANNELS, _INCEPTION_CROP, _INCEPTION_FEATURES = 1088, 17, 1536


class FasterRcnn(Trainable):
    def __init__(
        self,
        backbone: Backbone,
        examples: np.ndarray,
        class_count: int,
        *,
        anchor_px: int,
        proposals: int,
        least_score: float,
    ) -> None:
        super().__init__()
        self._is_inception = "inception_resnet_v2" in backbone.name
        if self._is_inception:
            trunk, box_head = _inception(backbone)
            crop, features = _INCEPTION_CROP, _INCEPTION_FEATURES
        else:
            trunk, crop, features = Pyramid(backbone, examples, _LIGHT_CHANNELS), _LIGHT_CROP, _LIGHT_FEATURES
            box_head = TwoMLPHead(_LIGHT_CHANNELS * crop**2, features)
        sides_px = tuple(round(anchor_px * scale) for scale in _ANCHOR_SCALES)
        self.detector = FasterRCNN(
            trunk,
            rpn_anchor_generator=AnchorGenerator((sides_px,), (_ANCHOR_RATIOS,)),
            rpn_head=RPNHead(trunk.out_channels, len(sides_px) * len(_ANCHOR_RATIOS)),
            rpn_pre_nms_top_n_train=10 * proposals,
            rpn_pre_nms_top_n_test=10 * proposals,
            rpn_post_nms_top_n_train=proposals,
            rpn_post_nms_top_n_test=proposals,
            rpn_nms_thresh=0.7,
            box_roi_pool=MultiScaleRoIAlign(["0"], crop, sampling_ratio=2),
            box_head=box_head,
            box_predictor=FastRCNNPredictor(features, 1 + class_count),
            box_batch_size_per_image=min(64, proposals // 3),
            box_score_thresh=least_score,
            box_nms_thresh=0.6,
            box_detections_per_img=100,
        )
        self.detector.transform = _AsGiven()
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "FasterRcnn":
        """One window a step is too little for batch statistics, so Inception keeps its pretrained ones."""
        super().train(mode)
        # Anchors are no buffers, so those of the last step would stay on the GPU in float16 and reach the export.
        self.detector.rpn.anchor_generator.set_cell_anchors(torch.float32, torch.device("cpu"))
        for layer in self.modules() if self._is_inception else ():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """One picture as (1, y, x, 3) uint8 gives (box, 6): corners, score and class."""
        (found,) = self.detector(channels_first(pictures))
        return torch.cat([found["boxes"], found["scores"][:, None], (found["labels"][:, None] - 1).float()], dim=1)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        """Each of the batch's boxes names its picture in `owners`."""
        pictures, corners, classes, owners = batch
        targets = [
            {"boxes": corners[owners == index], "labels": classes[owners == index] + 1}
            for index in range(len(pictures))
        ]
        losses = self.detector(channels_first(pictures), targets)
        return torch.stack([weight * losses[name] for name, weight in _LOSS_WEIGHTS.items()]).sum()


class _AsGiven(nn.Module):
    """Windows come at the right scale and of one size, so nothing is resized or padded."""

    def forward(self, pictures: torch.Tensor, targets: object) -> tuple[ImageList, object]:
        return ImageList(pictures, [pictures.shape[-2:]] * len(pictures)), targets

    def postprocess(self, found: object, *_: object) -> object:
        return found


def _inception(backbone: Backbone) -> tuple[nn.Module, nn.Module]:
    """Inception-ResNet-v2 in two parts: an atrous trunk with a stride of 8, and the last blocks, for each proposal."""
    network, standardise = load_backbone(backbone, num_classes=0)
    names, layers = zip(*network.named_children(), strict=True)
    first_on_crops = names.index("mixed_7a")
    trunk = nn.Sequential(standardise, *layers[:first_on_crops])
    trunk.out_channels = _INCEPTION_CHANNELS  # type: ignore[assignment]
    for layer in trunk.modules():  # Padded, a feature lies over the pixels that it describes, as anchors assume.
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d) and layer.kernel_size in (3, (3, 3)):
            layer.padding = (1, 1)
    for layer in network.mixed_6a.modules():
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
            layer.stride = (1, 1)
    for layer in network.repeat_1.modules():
        if isinstance(layer, nn.Conv2d):
            layer.dilation, layer.padding = (2, 2), tuple(2 * int(side) for side in layer.padding)
    return trunk, nn.Sequential(*layers[first_on_crops:])
