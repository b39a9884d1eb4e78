"""The colours of classes, which are the same in reports and in QuPath."""

import zlib
from collections.abc import Iterable

from lesionary.annotations.shapes import role_of

# Readers with any kind of colour vision tell apart Okabe and Ito's colours. Tol's muted ones follow when those run out.
_PALETTES = (
    ("#0072b2", "#d55e00", "#009e73", "#f0e442", "#56b4e9", "#e69f00", "#cc79a7"),
    ("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733", "#aa4499"),
)
_OF_ROLES = {"region": "#000000", "ignore": "#999999"}


def class_colours(names: Iterable[str]) -> dict[str, str]:
    """'#rrggbb' for each name, all different for up to 14 classes.

    The name picks its colour, and moves on only if an alphabetically earlier name took it. So pass all of a model's
    classes, not those of one slide.
    """
    colours: dict[str, str] = {}
    free: list[list[str | None]] = []
    for name in sorted(set(names)):
        if role := role_of(name):
            colours[name] = _OF_ROLES[role]
            continue
        free = [palette for palette in free if any(palette)] or [list(palette) for palette in _PALETTES]
        palette = free[0]
        slot = zlib.crc32(name.encode(errors="replace")) % len(palette)
        while (colour := palette[slot]) is None:
            slot = (slot + 1) % len(palette)
        colours[name], palette[slot] = colour, None
    return colours
