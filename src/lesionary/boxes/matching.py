"""Which annotated object each detection hits."""

import numpy as np

from lesionary.boxes.overlap import Boxes, overlaps

LEAST_IOU = 0.5


def match(found: Boxes, annotated: Boxes) -> np.ndarray:
    """For each found box, the index of its annotated box, or −1. Classes play no part.

    By falling score, each box takes the free annotated box that it fits best, so that matches are one to one.
    """
    ones, others, shared = overlaps(found, annotated)
    iou = shared / (found.areas[ones] + annotated.areas[others] - shared)
    order = np.lexsort([-iou, ones, -found.scores[ones]])
    order = order[iou[order] >= LEAST_IOU]
    hit, is_taken = np.full(len(found), -1), np.zeros(len(annotated), bool)
    for one, other in zip(ones[order].tolist(), others[order].tolist(), strict=True):
        if hit[one] < 0 and not is_taken[other]:
            hit[one], is_taken[other] = other, True
    return hit
