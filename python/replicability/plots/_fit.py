"""Plots of one fitted effect show its first eps, unless they are given another."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability._wording.explanation import Explanation
from replicability._wording.scale import Scale
from replicability.checks._spread import smoothed_cdf
from replicability.plots import _style as style
from replicability.plots._axis import band, effect_axis, effect_name

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

MOST_KS = 12
"""A table with more rows would be taller than it is wide."""
MOST_NAMED = 6
"""More studies than this would need more colours than can be told apart."""


def _eps(model: "ReplicabilityEstimator | Explanation", eps: float | None) -> float:
    return float(model._thresholds(eps).flat[0])


def _pooling(model: "ReplicabilityEstimator | Explanation") -> str:
    return "mixture" if isinstance(model, Explanation) else "hierarchical"


def _posterior(model: "ReplicabilityEstimator") -> xr.Dataset:
    if isinstance(model, Explanation):
        raise InputError(
            "This plot needs draws, and the mixture keeps none. Use explain(X, triplet, "
            "analysis='hierarchical')."
        )
    return model.draws("hierarchical")


def _flat(draws: xr.DataArray) -> Floats:
    """The chains are joined, which gives (draw, column)."""
    return draws.to_numpy().reshape(draws.sizes["chain"] * draws.sizes["draw"], -1)


def _density(draws: Floats, grid: Floats) -> Floats:
    return np.asarray(np.gradient(smoothed_cdf(draws, grid, smoothing=1.6), grid, axis=1))


def densities(
    model: "ReplicabilityEstimator", ax: Axes | None = None, *, eps: float | None = None
) -> Axes:
    """Curves show the posteriors of the studies', the generative and a new study's effects."""
    threshold, posterior = _eps(model, eps), _posterior(model)
    ax, scale = style.axes(ax), Scale.of(model.measure_)
    effects, beta, new = (_flat(posterior[name]) for name in ("beta_s", "beta", "beta_new"))
    ends = *np.quantile(effects, [0.002, 0.998], axis=0).ravel(), *np.quantile(new, [0.02, 0.98])
    grid = np.linspace(min(ends), max(ends), 300)
    effect_axis(ax, scale, min(*ends, -threshold), max(*ends, threshold))
    band(ax, scale, threshold)
    x, curves = scale.natural(grid), _density(effects, grid)
    if len(curves) <= MOST_NAMED:
        names = (f" {style.label(name)}" for name in posterior["study"].to_numpy())
        style.lines(ax, x, zip(names, curves, strict=True), linewidth=1.2)
    else:
        ax.plot(x, curves.T, color=style.SKY, linewidth=0.6, alpha=0.7)[0].set_label("each study")
    ax.plot(x, _density(beta, grid)[0], color="black", linewidth=2.2, label="underlying effect")
    ax.plot(x, _density(new, grid)[0], "--", color=style.GREY, linewidth=2.2, label="a new study")
    ax.set(xlabel=effect_name(scale), ylabel="Posterior density", yticks=[], ylim=(0, None))
    return style.legend(ax)


def table_by_k(
    model: "ReplicabilityEstimator | Explanation",
    ax: Axes | None = None,
    *,
    eps: float | None = None,
) -> Axes:
    """A table gives the chance that k studies share a class, by analysis, for up to 13 k."""
    threshold, headline = _eps(model, eps), model._headline_k()
    count = int(model.studies_["used"].sum())
    ks = np.union1d(np.linspace(2, count, MOST_KS).round().astype(int), [headline])
    ax = style.axes(ax, (style.SIZE[0], 1.2 + 0.26 * len(ks)))
    classes = list(style.CLASS_NAMES)
    results = [
        model.probabilities(a, eps=threshold, k=ks) for a in ("independent", _pooling(model))
    ]
    table = np.column_stack([result[name] for result in results for name in classes])
    shades = LinearSegmentedColormap.from_list("", ["#F7F7F7", style.BLUE])
    ax.pcolormesh(
        np.arange(7) - 0.5, np.arange(len(ks) + 1) - 0.5, table, cmap=shades, vmin=0, vmax=1
    )
    for (row, column), share in np.ndenumerate(table):
        colour = "white" if share > 0.65 else "black"
        ax.text(
            column,
            row,
            f"{share:.2f}",
            ha="center",
            va="center",
            color=colour,
            fontsize=9,
            in_layout=False,
        )
    ax.axvline(2.5, color="white", linewidth=6)
    style.name_rows(ax, [f"k = {k}" for k in ks])
    ax.get_yticklabels()[int(np.searchsorted(ks, headline))].set_fontweight("bold")
    scale = Scale.of(model.measure_)
    sides = [scale.sides(threshold)[name].replace(" ", "\n", 1) for name in classes]
    ax.set_xticks(range(6), sides * 2, fontsize=8.5)
    ax.set_xlabel(f"Probability that at least k of the {count} {scale.noun}s are so")
    ax.set_title("Each study alone", x=0.25, loc="left", ha="center", fontsize=10)
    ax.set_title("With the others", x=0.75, loc="right", ha="center", fontsize=10)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def prior_posterior(
    model: "ReplicabilityEstimator", parameter: str = "beta", ax: Axes | None = None
) -> Axes:
    """Curves show the prior and the posterior of `beta`, `tau_beta`, `alpha` or `tau_alpha`."""
    posterior = _posterior(model)
    check_choice(
        "parameter",
        parameter,
        [n for n in ("beta", "tau_beta", "alpha", "tau_alpha") if n in posterior],
    )
    ax = style.axes(ax)
    loc, scale = (getattr(model.priors_, f"{parameter}_{part}") for part in ("loc", "scale"))
    draws, is_scale = _flat(posterior[parameter]), parameter.startswith("tau")
    kept = special.stdtr(3, loc / scale) if is_scale else 1.0
    bulk = loc - scale * special.stdtrit(3, kept * np.array([0.85, 0.15]))
    first, last = np.quantile(draws, [0.001, 0.995])
    low, high = 0.0 if is_scale else min(first, *bulk), max(last, *bulk)
    # The posterior may be far narrower than the prior, so it gets points of its own.
    grid = np.union1d(np.linspace(low, high, 200), np.linspace(first, last, 150)[1:-1])
    # Reflected at zero, so that the estimate loses no mass there.
    density = _density(draws, grid)[0] + (_density(-draws, grid)[0] if is_scale else 0)
    prior = 2 / (np.pi * np.sqrt(3) * scale * kept) / (1 + ((grid - loc) / scale) ** 2 / 3) ** 2
    shown = Scale.of(model.measure_)
    if parameter == "beta":
        effect_axis(ax, shown, low, high)
        grid = shown.natural(grid)
    style.lines(ax, grid, [("posterior", density), ("prior", prior)])
    meaning = {
        "beta": f"Underlying {shown.noun}",
        "tau_beta": f"Heterogeneity of the effect (tau_beta){shown.link_note}",
    }
    name = meaning.get(parameter, parameter)
    ax.set(xlabel=name, ylabel="Density", yticks=[], ylim=(0, None))
    return style.legend(ax)


def eps_curves(
    model: "ReplicabilityEstimator | Explanation",
    ax: Axes | None = None,
    *,
    eps: ArrayLike | None = None,
) -> Axes:
    """The headline probabilities are drawn over a list of eps, by default all that matter."""
    fitted, k = _eps(model, None), model._headline_k()
    if eps is None:
        if isinstance(model, Explanation):
            reach = model.studies_[["effect_lower", "effect_upper"]].abs().max().max()
        else:
            reach = np.quantile(abs(model.posterior_["beta_new"]), 0.95)
        eps = np.linspace(0, max(reach, 1.3 * fitted), 40)
    pooled, alone = (
        model.probabilities(a, eps=np.ravel(eps), k=[k]).squeeze("k")
        for a in (_pooling(model), "independent")
    )
    ax = style.axes(ax)
    curves = {
        f"{k} agree on an effect": pooled["directional"],
        "the same, each study alone": alone["directional"],
        f"{k} agree on no effect": pooled["null"],
    }
    if "beta_non_null" in pooled:
        curves["underlying effect matters"] = pooled["beta_non_null"]
        curves["a new study has the effect"] = (
            pooled[["new_pos", "new_neg"]].to_dataarray().max("variable")
        )
    scale = Scale.of(model.measure_)
    if scale.is_transformed:
        effect_axis(ax, scale, min(*np.ravel(eps), fitted), max(*np.ravel(eps), fitted))
    style.lines(ax, scale.natural(pooled["eps"]), curves.items())
    ax.axvline(float(scale.natural(fitted)), color=style.GREY, linewidth=0.8, label="chosen eps")
    either = ", or its reciprocal" if scale.is_ratio else ""
    ax.set_xlabel(f"eps: the smallest {scale.noun} that matters{either}")
    style.probability_axis(ax)
    return style.legend(ax)
