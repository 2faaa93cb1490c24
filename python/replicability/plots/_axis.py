"""An axis of effects is spaced as the model sees them, and labelled as people read them."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from replicability._wording.scale import Scale
from replicability.plots import _style as style

MOST_TICKS = 11
"""Ticks lie at least this part of the axis apart, so that their labels never meet."""
NEARLY_LINEAR = 1.5
"""Over a shorter range of logs or of Fisher's z, evenly spaced natural values look even too."""
DECADES = {(1, 2, 5): np.log(2), (1, 3): np.log(3)}
"""Each way to divide a decade has this least gap between its logs."""
ROUND_CORRELATIONS = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
ROUND_PROPORTIONS = (0.5, 0.1, 0.01, 0.001, 0.0001, 0.00001, 0.3, 0.05, 0.2, 0.02, 0.005, 0.002)


def effect_axis(ax: Axes, scale: Scale, low: float, high: float, most: int = MOST_TICKS) -> None:
    """The x axis runs from `low` to `high` in the estimates' units, and takes natural values."""
    if scale.is_ratio:
        ax.set_xscale("log")
    elif scale.is_transformed:
        ax.set_xscale("function", functions=(scale.modelled, scale.natural))
    left, right = scale.natural([low, high])
    if scale.is_transformed:
        gap = (high - low) / most
        ticks = _spaced(_round_values(scale, low, high, gap), scale, low, high, gap)
        ax.set_xticks(ticks, [f"{tick:zg}".replace("-", "\N{MINUS SIGN}") for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(most - 3, steps=[1, 2, 5, 10]))
    if left < right:
        ax.set_xlim(left, right)


def effect_name(scale: Scale) -> str:
    name = scale.noun.capitalize()
    return f"{name} (log scale)" if scale.is_ratio else name


def band(ax: Axes, scale: Scale, eps: float, top: float = 1.0) -> None:
    """Effects too small to matter are shaded, up to the share `top` of the axes' height."""
    lower, none, upper = scale.natural([-eps, 0, eps])
    words = scale.sides(eps)["null"]
    ax.axvspan(lower, upper, ymax=top, color=style.BAND, linewidth=0, zorder=0, label=words)
    ax.axvline(none, ymax=top, color=style.GREY, linewidth=0.6, zorder=1)


def _round_values(scale: Scale, low: float, high: float, gap: float) -> Iterable[float]:
    """The roundest values come first."""
    left, right = scale.natural([low, high])
    none = float(scale.natural(0))
    if high - low < NEARLY_LINEAR:
        even = MaxNLocator(int((high - low) / gap) - 3, steps=[1, 2, 5, 10]).tick_values(
            left, right
        )
        return [none, *sorted(map(float, even), key=lambda value: abs(value - none))]
    if scale.measure.link == "logit":
        return [value for p in ROUND_PROPORTIONS for value in (p, 1 - p)]
    if not scale.is_ratio:
        return [sign * r for r in ROUND_CORRELATIONS for sign in (1, -1)]
    powers = sorted(range(int(np.log10(left)) - 1, int(np.log10(right)) + 2), key=abs)
    steps = next((steps for steps, least in DECADES.items() if least >= gap), (1,))
    return [step * 10.0**power for step in steps for power in powers]


def _spaced(
    values: Iterable[float], scale: Scale, low: float, high: float, gap: float
) -> list[float]:
    left, right = scale.natural([low, high])
    kept: list[float] = []
    for value in (value for value in values if left <= value <= right):
        if np.all(abs(scale.modelled(kept) - scale.modelled(value)) >= gap):
            kept.append(value)
    return sorted(kept)
