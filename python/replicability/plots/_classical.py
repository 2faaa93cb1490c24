"""The classical curves follow Pawel and Held (2020) and Miller (2009)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from replicability.classical import forecasts, miller
from replicability.plots import _style as style

_Z = np.linspace(0, 6, 241)
_Z_LABEL = "The original's estimate over its standard error"


def shrinkage_curves(
    heterogeneity: Sequence[float] = (0, 0.5, 1, 2), ax: Axes | None = None
) -> Axes:
    """The sceptical prior's shrinkage factor has a curve for each d = tau^2 / se_original^2."""
    ax = style.axes(ax)
    style.lines(
        ax, _Z, ((f"d = {d:g}", forecasts.shrinkage(_Z, 1, tau=np.sqrt(d))) for d in heterogeneity)
    )
    ax.set_xlabel(_Z_LABEL)
    style.probability_axis(ax, "Share of the estimate that is kept")
    return style.legend(ax, 4)


def forecast_curves(
    relative_size: float = 1, heterogeneity: float = 0, ax: Axes | None = None
) -> Axes:
    """Each prior's chance of a significant replication is drawn at d = `heterogeneity`."""
    ax, se, tau = style.axes(ax), relative_size**-0.5, np.sqrt(heterogeneity)
    curves = (
        (f"{p} prior", forecasts.significance_probability(_Z, 1, se, tau=tau, prior=p))
        for p in forecasts.PRIORS
    )
    style.lines(ax, _Z, curves)
    ax.set_xlabel(_Z_LABEL)
    style.probability_axis(ax, "Probability of a significant replication")
    return style.legend(ax)


def miller_curves(
    powers: Sequence[float] = (0.2, 0.5, 0.8, 0.95), alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The aggregate replication probability is drawn against the share of real effects."""
    ax, gamma = style.axes(ax), np.linspace(0, 1, 201)
    style.lines(ax, gamma, ((f"power {w:g}", miller.aggregate(gamma, w, alpha)) for w in powers))
    ax.set_xlabel("Share of tested effects that are real")
    style.probability_axis(ax, "Probability that a finding replicates")
    return style.legend(ax, 4)
