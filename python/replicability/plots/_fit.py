"""Plots of one fitted effect show its first eps, unless they are given another."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.messages import short
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.checks._spread import smoothed_cdf
from replicability.plots import _style as style

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

MOST_KS = 12
"""A table with more rows would be taller than it is wide."""
MOST_NAMED = 6
"""More studies than this would need more colours than can be told apart."""


def _eps(model: "ReplicabilityEstimator", eps: float | None) -> float:
    return float(model._thresholds(eps).flat[0])


def _flat(draws: xr.DataArray) -> Floats:
    """The chains are joined, which gives (draw, column)."""
    return draws.to_numpy().reshape(draws.sizes["chain"] * draws.sizes["draw"], -1)


def forest(
    model: "ReplicabilityEstimator", ax: Axes | None = None, *, eps: float | None = None
) -> Axes:
    """Medians and 95% intervals show each study alone and pooled, `beta`, and a new study."""
    threshold, own = _eps(model, eps), model._fitted().studies.to_frame()
    count = len(own)
    ax = style.axes(ax, style.tall(count + 2))
    style.band(ax, threshold)
    margin = special.stdtrit(own["df"].to_numpy(), 0.975) * own["se"].to_numpy()
    alone = own["estimate"].to_numpy() + np.array([[-1], [0], [1]]) * margin

    def draw(rows: ArrayLike, ends: Floats, colour: str, marker: str, name: str | None) -> None:
        lower, median, upper = ends
        ax.hlines(rows, lower, upper, color=colour, linewidth=1.2 if name else 2)
        ax.plot(median, rows, marker, color=colour, markersize=3.5 if name else 6, label=name)

    def pooled(name: str) -> Floats:
        return np.asarray(np.quantile(_flat(model.posterior_[name]), [0.025, 0.5, 0.975], axis=0))

    draw(np.arange(count) - 0.17, alone, style.ORANGE, "s", "study alone")
    draw(np.arange(count) + 0.17, pooled("beta_s"), style.BLUE, "o", "with the others")
    draw([count], pooled("beta"), "black", "D", None)
    draw([count + 1], pooled("beta_new"), style.GREEN, "D", None)
    ax.axhline(count - 0.5, color=style.GREY, linewidth=0.6)
    style.name_rows(ax, [*own.index, "Underlying effect", "A new study"])
    ax.set_xlabel("Effect, with 95% interval")
    return style.legend(ax)


def _density(draws: Floats, grid: Floats) -> Floats:
    return np.asarray(np.gradient(smoothed_cdf(draws, grid, smoothing=1.6), grid, axis=1))


def densities(
    model: "ReplicabilityEstimator", ax: Axes | None = None, *, eps: float | None = None
) -> Axes:
    """Curves show the posteriors of the studies', the generative and a new study's effects."""
    threshold, posterior = _eps(model, eps), model.draws("hierarchical")
    ax = style.axes(ax)
    style.band(ax, threshold)
    effects, beta, new = (_flat(posterior[name]) for name in ("beta_s", "beta", "beta_new"))
    ends = *np.quantile(effects, [0.002, 0.998], axis=0).ravel(), *np.quantile(new, [0.02, 0.98])
    grid = np.linspace(min(ends), max(ends), 300)
    curves = _density(effects, grid)
    if len(curves) <= MOST_NAMED:
        names = (f" {style.label(name)}" for name in posterior["study"].to_numpy())
        style.lines(ax, grid, zip(names, curves, strict=True), linewidth=1.2)
    else:
        ax.plot(grid, curves.T, color=style.SKY, linewidth=0.6, alpha=0.7)[0].set_label(
            "each study"
        )
    ax.plot(grid, _density(beta, grid)[0], color="black", linewidth=2.2, label="underlying effect")
    ax.plot(
        grid, _density(new, grid)[0], "--", color=style.GREY, linewidth=2.2, label="a new study"
    )
    ax.set(xlabel="Effect", ylabel="Posterior density", yticks=[], ylim=(0, None))
    return style.legend(ax)


def table_by_k(
    model: "ReplicabilityEstimator", ax: Axes | None = None, *, eps: float | None = None
) -> Axes:
    """A table gives the chance that k studies share a class, by analysis, for up to 13 k."""
    threshold, headline = _eps(model, eps), model._headline_k()
    count = model._fitted().study_count
    ks = np.union1d(np.linspace(2, count, MOST_KS).round().astype(int), [headline])
    ax = style.axes(ax, (style.SIZE[0], 1.2 + 0.26 * len(ks)))
    classes = list(style.CLASS_NAMES)
    results = [model.probabilities(a, eps=threshold, k=ks) for a in ("independent", "hierarchical")]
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
    ax.set_xticks(range(6), list(style.CLASS_NAMES.values()) * 2, fontsize=8.5)
    ax.set_xlabel(
        f"Probability that at least k of {count} effects are so, at eps = {short(threshold)}"
    )
    ax.set_title("Each study alone", x=0.25, loc="left", ha="center", fontsize=10)
    ax.set_title("With the others", x=0.75, loc="right", ha="center", fontsize=10)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def prior_posterior(
    model: "ReplicabilityEstimator", parameter: str = "beta", ax: Axes | None = None
) -> Axes:
    """Curves show the prior and the posterior of `beta`, `tau_beta`, `alpha` or `tau_alpha`."""
    posterior = model.draws("hierarchical")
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
    style.lines(ax, grid, [("posterior", density), ("prior", prior)])
    meaning = {"beta": "Underlying effect", "tau_beta": "Heterogeneity of the effect"}
    name = f"{meaning[parameter]} ({parameter})" if parameter in meaning else parameter
    ax.set(xlabel=name, ylabel="Density", yticks=[], ylim=(0, None))
    return style.legend(ax)


def eps_curves(
    model: "ReplicabilityEstimator", ax: Axes | None = None, *, eps: ArrayLike | None = None
) -> Axes:
    """The headline probabilities are drawn over a list of eps, by default all that matter."""
    fitted, k = _eps(model, None), model._headline_k()
    if eps is None:
        reach = np.quantile(abs(model.posterior_["beta_new"]), 0.95)
        eps = np.linspace(0, max(reach, 1.3 * fitted), 40)
    pooled, alone = (
        model.probabilities(a, eps=np.ravel(eps), k=[k]).squeeze("k")
        for a in ("hierarchical", "independent")
    )
    ax = style.axes(ax)
    curves = {
        f"{k} agree on an effect": pooled["directional"],
        "the same, each study alone": alone["directional"],
        f"{k} agree on no effect": pooled["null"],
        "underlying effect matters": pooled["beta_non_null"],
        "a new study has the effect": np.maximum(pooled["new_pos"], pooled["new_neg"]),
    }
    style.lines(ax, pooled["eps"], curves.items())
    ax.axvline(fitted, color=style.GREY, linewidth=0.8, label="chosen eps")
    ax.set_xlabel("eps: the smallest effect that matters")
    style.probability_axis(ax)
    return style.legend(ax)
