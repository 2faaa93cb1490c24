"""The plots share one style. Its colours, Okabe and Ito's, stay apart in colour blindness."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY, BAND = "#666666", "#E6E6E6"
COLOURS = (BLUE, ORANGE, GREEN, RED, PINK, SKY, "black")
DASHES = ("-", "--", "-.", ":")
CLASS_COLOURS = {"pos": BLUE, "null": "#B0B0B0", "neg": RED}
CLASS_NAMES = {"pos": "above eps", "null": "within ±eps", "neg": "below \N{MINUS SIGN}eps"}
SIZE = (7.0, 3.8)
LONGEST_LABEL = 30
"""A longer label would leave too little room for the plot."""
MOST_LABELS = 150
"""This many rows fill a few pages. Beyond them, only some rows are named."""
_WIDE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Noto Sans")


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def tall(rows: int) -> tuple[float, float]:
    """The figure grows with its rows, so that their labels stay legible."""
    return SIZE[0], 1.3 + min(rows, MOST_LABELS) * (0.3 if rows < 12 else 0.17)


@cache
def verbatim() -> dict[str, Any]:
    """Users' text is never read as mathematics, and may use any font that has more scripts."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    wide = [name for name in _WIDE_FONTS if name in installed]
    return {
        "parse_math": False,
        "usetex": False,
        "fontfamily": ["DejaVu Sans", *wide, "sans-serif"],
    }


def label(value: Any, longest: int = LONGEST_LABEL) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(value))
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def name_rows(ax: Axes, names: Sequence[Any], longest: int = LONGEST_LABEL) -> None:
    """Row i stands at y = i, counting from the top."""
    shown = range(len(names))[:: -(-len(names) // MOST_LABELS)]
    size = 9 if len(names) < 20 else 8
    ax.set_yticks(shown, [label(names[row], longest) for row in shown], fontsize=size, **verbatim())
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def lines(ax: Axes, x: Any, curves: Iterable[tuple[str, Any]], **style: Any) -> None:
    for index, (name, y) in enumerate(curves):
        dash = DASHES[index % len(DASHES)]
        ax.plot(x, y, color=COLOURS[index % len(COLOURS)], linestyle=dash, label=name, **style)


def probability_axis(ax: Axes, name: str = "Probability") -> None:
    ax.set(ylim=(-0.03, 1.03), ylabel=name)
    ax.grid(axis="y", color=BAND)


def legend(ax: Axes, columns: int = 3, centred: bool = False) -> Axes:
    """The legend stands above the axes, where it can hide nothing."""
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
    if centred:
        place |= {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 1.0}
    found = ax.legend(**place, ncols=columns, frameon=False, fontsize=8.5, columnspacing=1.2)
    for text in found.get_texts():
        text.set(**verbatim())
    return ax
