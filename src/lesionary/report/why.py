"""Draws a scorer's reason beside the lesion. Orange speaks for the class in question, blue against it."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lesionary.images.lesion import Lesion
from lesionary.learners.reasons import Pushes, Reason, ScoreMap, SliceVotes
from lesionary.report.pictures import SIDE_PX, outlined, shown_square, to_jpeg

_FOR, _AGAINST, _PAPER, _INK = (213, 94, 0), (0, 114, 178), (244, 247, 249), (28, 39, 51)
_MOST_BARS, _MOST_SLICES = 7, 12
_MAP_OPACITY = 0.55


def why_picture(lesion: Lesion, reason: Reason) -> bytes:
    if isinstance(reason, Pushes):
        panel = _bars(reason)
    elif isinstance(reason, SliceVotes):
        panel = _votes(lesion, reason)
    else:
        panel = _overlay(lesion, reason)
    return to_jpeg(np.hstack([outlined(lesion, lesion.largest_slice), np.asarray(panel)]))


def legend_of(reason: Reason) -> str:
    if isinstance(reason, ScoreMap):
        return reason.title
    return "Votes per slice" if isinstance(reason, SliceVotes) else "Features"


def _blank(width_px: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    panel = Image.new("RGB", (width_px, SIDE_PX), _PAPER)
    return panel, ImageDraw.Draw(panel)


def _bars(reason: Pushes) -> Image.Image:
    panel, pen = _blank(SIDE_PX * 4 // 3)
    pushes = sorted(reason.by_family.items(), key=lambda item: -abs(item[1]))[:_MOST_BARS]
    zero_x, reach_px = panel.width - 62, 56 / max(abs(pushes[0][1]), 1e-12)
    top = (SIDE_PX - 21 * len(pushes)) // 2
    for rank, (family, push) in enumerate(pushes):
        y, end_x = top + 21 * rank, zero_x + push * reach_px
        pen.text((8, y + 10), family[:15], _INK, ImageFont.load_default(12), anchor="lm")
        pen.rectangle((min(zero_x, end_x), y + 4, max(zero_x, end_x), y + 17), _FOR if push > 0 else _AGAINST)
    pen.line((zero_x, top, zero_x, top + 21 * len(pushes)), _INK)
    return panel


def _votes(lesion: Lesion, reason: SliceVotes) -> Image.Image:
    """One tile for each distinct slice, with its probability and, where it was repeated, its number of votes."""
    indices, first, votes = np.unique(reason.indices, return_index=True, return_counts=True)
    shown = np.unique(np.linspace(0, len(indices) - 1, _MOST_SLICES).round().astype(int))
    rows = 1 + (len(shown) > 1) + (len(shown) > 6)
    tile_px = SIDE_PX // rows
    panel, pen = _blank(tile_px * -(-len(shown) // rows))
    for rank, which in enumerate(shown):
        row, column = divmod(rank, panel.width // tile_px)
        x, y, probability = column * tile_px, row * tile_px, reason.probabilities[first[which]]
        colour = _FOR if probability >= 0.5 else _AGAINST
        panel.paste(Image.fromarray(outlined(lesion, indices[which])).resize((tile_px, tile_px)), (x, y))
        pen.rectangle((x, y, x + tile_px - 1, y + tile_px - 1), outline=colour, width=2)
        pen.rectangle((x, y + tile_px - 13, x + tile_px - 1, y + tile_px - 1), colour)
        text = f"{probability:.0%}" + f" x{votes[which]}" * bool(votes[which] > 1)
        pen.text((x + tile_px / 2, y + tile_px - 7), text, "white", ImageFont.load_default(11), anchor="mm")
    return panel


def _overlay(lesion: Lesion, reason: ScoreMap) -> Image.Image:
    scores = shown_square(lesion, np.nan_to_num(reason.scores))[..., None]
    opacity = _MAP_OPACITY * np.abs(scores)
    blended = (1 - opacity) * outlined(lesion, reason.index) + opacity * np.where(scores > 0, _FOR, _AGAINST)
    return Image.fromarray(blended.astype(np.uint8))
