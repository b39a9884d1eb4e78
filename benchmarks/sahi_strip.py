"""Seconds a window of SAHI with torchvision's Faster R-CNN ResNet-50. Random weights cost as much as trained ones."""

import sys
import time
from pathlib import Path

import tifffile
import torch
from sahi import AutoDetectionModel
from sahi.predict import get_prediction, get_sliced_prediction
from torchvision.models.detection import fasterrcnn_resnet50_fpn

if __name__ == "__main__":
    slide, result = sys.argv[1], Path(sys.argv[6])
    width, height, overlap, count = int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5])
    strip = tifffile.imread(slide, key=0)[:height, : width + (count - 1) * (width - int(overlap * width))].copy()
    torch.set_grad_enabled(False)
    network = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=2)
    names = {"0": "background", "1": "glomerulus"}
    model = AutoDetectionModel.from_pretrained(
        "torchvision", model=network, device="cpu", confidence_threshold=0.9, category_mapping=names
    )
    get_prediction(strip[:, :width], model)  # The first call is slower.
    started = time.perf_counter()
    get_sliced_prediction(
        strip, model, slice_height=height, slice_width=width, overlap_width_ratio=overlap, perform_standard_pred=False
    )
    result.write_text(str((time.perf_counter() - started) / count))
