"""A figure is written as a file of its own, for a paper."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from replicability._io.marks import FIGURE_MARK
from replicability._io.output import atomic, check_destination

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}, ".png": {}}
"""Without a date, the same command writes the same file."""
DPI = 300
"""Journals ask for this resolution."""
TRUE_TYPE = 42
"""Journals refuse the Type 3 fonts that matplotlib embeds by default."""


def check_figures(*paths: Path | None, overwrite: bool) -> None:
    for path in filter(None, paths):
        check_destination(path, tuple(UNDATED), overwrite)


def write_figure(
    path: Path, draw: "Callable[[Axes], object]", size: tuple[float, float] | None = None
) -> None:
    # Matplotlib is slow to import, and most runs draw nothing.
    import matplotlib
    from matplotlib.figure import Figure

    from replicability.plots._style import SIZE

    figure = Figure(size or SIZE, layout="constrained")
    with matplotlib.rc_context({"pdf.fonttype": TRUE_TYPE, "svg.hashsalt": "replicability"}):
        draw(figure.subplots())
        metadata = {"Creator": FIGURE_MARK} | UNDATED[path.suffix.lower()]
        with atomic(path) as draft:
            figure.savefig(draft, dpi=DPI, metadata=metadata)
