"""The house style of figures, and their way to SVG."""

import io
import warnings
from collections.abc import Callable

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler

from lesionary.report.blocks import Figure

# Okabe and Ito's colours, which readers with any kind of colour vision tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
INK, GREY, WASH = "#1c2733", "#9aa5b1", "#f4f7f9"

_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # Class names are the user's text, dollar signs and all.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",  # Text stays editable for a journal.
    "svg.hashsalt": "lesionary",
}


def draw(name: str, caption: str, plot: Callable[[Axes], None], size_in: tuple[float, float] = (4.8, 3.9)) -> Figure:
    # Warnings here are about glyphs missing from the font that measures text; the browser draws them all the same.
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # type: ignore[arg-type]
        canvas = Canvas(size_in, layout="constrained")
        plot(canvas.add_subplot())
        svg = io.StringIO()
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return Figure(name, caption, svg.getvalue())


def short(text: str, length: int = 40) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
