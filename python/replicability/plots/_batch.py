"""Plots of a batch."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from replicability._data.sources import Reduced
from replicability._data.studies import find_study
from replicability._utils.errors import InputError
from replicability._utils.messages import SURE
from replicability.plots import _style as style


def probability_distribution(
    result: xr.Dataset | pd.DataFrame, ax: Axes | None = None, *, metric: str = "directional"
) -> Axes:
    """A histogram over the triplets, from `probabilities` or `transform` at one eps and one k."""
    values, ok = np.ravel(result[metric]), np.ravel(result["status"]) == "ok"
    if len(values) != len(ok):
        raise InputError("Select one eps and one k first.")
    ax = style.axes(ax)
    groups = [values[chosen & ~np.isnan(values)] for chosen in (ok, ~ok)]
    names = ["enough evidence", "too weak to say, or not converged"]
    ax.hist(
        groups,
        np.linspace(0, 1, 21).tolist(),
        stacked=True,
        color=[style.BLUE, "#BBBBBB"],
        label=names,
        rwidth=0.92,
    )
    ax.set(xlabel=f"Probability ({metric})", ylabel="Triplets", xlim=(0, 1))
    return style.legend(ax)


def effect_against_effect(
    reduced: Reduced,
    first: Hashable,
    second: Hashable,
    ax: Axes | None = None,
    *,
    result: xr.Dataset | pd.DataFrame | None = None,
) -> Axes:
    """Two studies' estimates, from `batch.reduce(X, y)`. A `result` marks what replicates."""
    studies = reduced.studies
    chosen = [find_study(name, studies.labels) for name in (first, second)]
    x, y = studies.by_label(studies.estimate)[:, chosen].T
    ax = style.axes(ax, (5.0, 5.0))
    groups = {"triplets": (np.ones(len(x), dtype=bool), style.BLUE)}
    if result is not None:
        sure = (np.ravel(result["directional"]) >= SURE) & (np.ravel(result["status"]) == "ok")
        groups = {
            "other triplets": (~sure, "#999999"),
            f"replicates (≥ {SURE})": (sure, style.BLUE),
        }
    for name, (members, colour) in groups.items():
        ax.plot(
            x[members],
            y[members],
            ".",
            color=colour,
            markersize=3,
            label=name,
            rasterized=len(x) > 500,
        )
    ax.axline((0, 0), slope=1, color="black", linewidth=0.7)
    ax.axhline(0, color=style.GREY, linewidth=0.5)
    ax.axvline(0, color=style.GREY, linewidth=0.5)
    ax.set_xlabel(f"Estimate in {style.label(first)}", **style.verbatim())
    ax.set_ylabel(f"Estimate in {style.label(second)}", **style.verbatim())
    return style.legend(ax, 2)
