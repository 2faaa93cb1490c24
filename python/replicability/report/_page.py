"""All reports fill one template."""

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from replicability._core import __version__
from replicability._io.marks import FORMAT_VERSION
from replicability._utils.types import Seed
from replicability._wording.answers import Story
from replicability.plots._style import SIZE
from replicability.priors import Priors

STEPS = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0)
"""The slider stops at these multiples of eps."""


@dataclass(frozen=True)
class Picture:
    caption: str
    svg: str
    heading: str = ""


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    pictures: list[Picture]


def picture(
    caption: str,
    draw: Callable[[Axes], object],
    size: tuple[float, float] = SIZE,
    heading: str = "",
) -> Picture:
    figure, text = Figure(size, layout="constrained"), io.StringIO()
    # Text stays text, so the browser finds glyphs that matplotlib's fonts lack.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": heading + caption}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw(figure.subplots())
        figure.savefig(
            text,
            format="svg",
            dpi=150,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    svg = text.getvalue()
    return Picture(caption, svg[svg.index("<svg") :], heading)


def software(engine: str, seed: Seed) -> str:
    libraries = ["numpy", "scipy", *(["cmdstanpy"] if engine == "stan" else [])]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in libraries)
    seeded = f"random seed {seed}" if isinstance(seed, int | np.integer) else "no fixed random seed"
    return f"We used replicability {__version__} ({versions}), with {seeded}."


def prior_rows(priors: Priors, noun: str = "triplet") -> dict[str, str]:
    rows = {}
    for name in ("beta", "tau_beta", "alpha", "tau_alpha", "sigma"):
        loc, scale = (getattr(priors, f"{name}_{part}") for part in ("loc", "scale"))
        if scale is not None:
            positive = "" if name in ("beta", "alpha") else ", truncated at 0"
            own = f", in each {noun}'s own unit" if priors.standardized and "beta" in name else ""
            rows[name] = f"t(3, {loc or 0:.4g}, {scale:.4g}){positive}{own}"
    if priors.intercept is not None:
        rows["intercept"] = "at x = 0" if priors.intercept == "zero" else "at each study's mean x"
    return rows


def render(stories: Mapping[str, Story], chosen: str, **parts: Any) -> str:
    """`stories` holds one for each stop of the slider, under its label."""
    folder = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=folder, autoescape=True, undefined=jinja2.StrictUndefined
    )
    stops = [{"label": label, **asdict(story)} for label, story in stories.items()]
    start = list(stories).index(chosen)
    optional: dict[str, Any] = {"doubts": [], "results": "", "lists": {}, "pictures": []}
    optional |= {"warning": "", "listing": None, "sections": []}
    return environment.get_template("page.html").render(
        optional | parts, stops=stops, start=start, version=FORMAT_VERSION
    )
