"""The Datasets that the checks return are drawn at their first eps."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from replicability._utils.messages import short
from replicability._utils.validation import majority
from replicability.plots import _style as style


def _one_eps(result: xr.Dataset) -> xr.Dataset:
    return result.isel(eps=0, missing_dims="ignore")


def leave_one_out(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Bars show how probably each study and the others' prediction share each class."""
    result, rows = _one_eps(result), np.arange(result.sizes["study"])
    ax, left = style.axes(ax, style.tall(len(rows))), np.zeros(len(rows))
    for name, colour in style.CLASS_COLOURS.items():
        right = left + result[f"loo_{name}"].to_numpy()
        # One filled outline for a class is far quicker to draw than a bar for each study.
        edges, gap = (rows[:, None] + [-0.35, 0.35, np.nan]).ravel(), 3
        words = f"both {style.CLASS_NAMES[name]}"
        ax.fill_betweenx(
            edges, left.repeat(gap), right.repeat(gap), color=colour, linewidth=0, label=words
        )
        left = right
    style.name_rows(ax, list(result["study"].to_numpy()))
    ax.set(xlim=(0, 1), xlabel="Probability of agreeing with the others' prediction")
    return style.legend(ax)


def _headlines(result: xr.Dataset, ax: Axes | None, k: int | None, ticks: list[str]) -> Axes:
    k = majority(result.sizes["study"]) if k is None else k
    result, ax = _one_eps(result).sel(k=k), style.axes(ax)
    new = "new_pos" if result["new_pos"].sum() >= result["new_neg"].sum() else "new_neg"
    names = {
        "directional": f"{k} agree on an effect",
        "null": f"{k} agree on no effect",
        "beta_non_null": "underlying effect matters",
        new: "a new study has the effect",
    }
    for index, (name, words) in enumerate(names.items()):
        x = np.arange(len(ticks)) + 0.03 * (index - 1.5)
        look = style.DASHES[index] + "os^D"[index]
        ax.errorbar(
            x,
            result[name],
            2 * result[f"{name}_mcse"],
            fmt=look,
            color=style.COLOURS[index],
            markersize=4,
            label=words,
        )
    ax.set_xticks(range(len(ticks)), ticks)
    style.probability_axis(ax, "Probability, ±2 MCSE")
    return style.legend(ax, 2)


def sensitivity(result: xr.Dataset, ax: Axes | None = None, *, k: int | None = None) -> Axes:
    """The result of `checks.prior_sensitivity` is drawn at `k`, by default the majority."""
    pairs = zip(result["percentile"].to_numpy(), result["prior_median"].to_numpy(), strict=True)
    ax = _headlines(
        result, ax, k, [f"{short(median)}\n({percentile:g}%)" for percentile, median in pairs]
    )
    ax.set_xlabel(f"Prior median size of {result.attrs['parameter']} (percentile of the original)")
    return ax


def simulation(result: xr.Dataset, ax: Axes | None = None, *, k: int | None = None) -> Axes:
    """The result of `checks.simulation_calibration` is drawn at `k`, by default the majority."""
    parameter = result.attrs["parameter"]
    ax = _headlines(result, ax, k, [short(value) for value in result[parameter].to_numpy()])
    ax.set_xlabel(f"True {parameter}; means of {result.attrs['n_simulations']} simulations")
    return ax
