"""A funnel plot shows whether small studies found other effects than large ones."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from replicability._data.columns import as_frame
from replicability._data.studies import Studies
from replicability._models.one_effect import OneEffect
from replicability._utils.errors import InputError
from replicability._utils.measures import MEASURES
from replicability._utils.validation import check_choice
from replicability._wording.explanation import Explanation
from replicability._wording.phrases import Z_95, p_value
from replicability._wording.scale import Scale
from replicability.classical import meta_analysis, small_study_test
from replicability.plots import _style as style
from replicability.plots._axis import effect_axis, effect_name

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

MARGIN = 0.05


def funnel(
    studies: "ReplicabilityEstimator | Explanation | pd.DataFrame",
    ax: Axes | None = None,
    *,
    measure: str | None = None,
) -> Axes:
    """Each estimate stands against its standard error, with the line of `small_study_test`.

    The dashed funnel would hold 95% of studies that shared the REML estimate. Studies in the
    shaded area are not significant, so a gap there suggests selective publication.

    Parameters
    ----------
    studies : a fitted ReplicabilityEstimator, an Explanation, or a table of `estimate` and `se`
    ax : optional
    measure : str, optional
        As in the estimator, whose own is the default.
    """
    if isinstance(studies, OneEffect):
        # An original is left out, unless a single replication would be all that is left.
        others = studies._witnesses()._fitted()
        fit = others if others.study_count > 1 else studies._fitted()
        return funnel_of(fit.studies, ax, measure or studies.measure_)
    if isinstance(studies, Explanation):
        return funnel_of(studies._job.studies, ax, measure or studies.measure_)
    return _draw(as_frame(studies, "studies"), ax, measure, "Standard error")


def funnel_of(studies: Studies, ax: Axes | None, measure: str | None) -> Axes:
    errors = "Error by size" if studies.has_design else "Standard error"
    return _draw(studies.for_trend().to_frame(), ax, measure, errors)


def _draw(table: pd.DataFrame, ax: Axes | None, measure: str | None, errors_name: str) -> Axes:
    if not {"estimate", "se"} <= set(table) or len(table[["estimate", "se"]].dropna()) < 2:
        raise InputError("A funnel plot needs two or more studies with an `estimate` and an `se`.")
    scale = Scale.of(None if measure is None else check_choice("measure", measure, list(MEASURES)))
    pooled = meta_analysis(table["estimate"], table["se"]).estimate
    trend = small_study_test(table["estimate"], table["se"])
    estimate, se = table[["estimate", "se"]].dropna().to_numpy(np.float64).T

    ax = style.axes(ax)
    errors = np.array([0, (1 + MARGIN) * se.max()])
    reach = Z_95 * errors
    shown = np.concatenate([estimate, pooled - reach, pooled + reach, [0]])
    margin = MARGIN * np.ptp(shown)
    effect_axis(ax, scale, shown.min() - margin, shown.max() + margin)

    left, right = scale.natural([-reach, reach])
    ax.fill_betweenx(errors, left, right, color=style.BAND, linewidth=0, label="not significant")
    edges = scale.natural(np.transpose([pooled - reach, pooled + 0 * reach, pooled + reach]))
    lines = ax.plot(edges, errors, "--", color=style.GREY, linewidth=0.8)
    lines[0].set_label("pooled estimate, with 95% limits")
    if np.isfinite(trend.slope):
        line = scale.natural(trend.limit + trend.slope * errors)
        ax.plot(line, errors, color=style.RED, label=f"regression test, {p_value(trend.p)}")
    ax.plot(scale.natural(estimate), se, "o", color=style.BLUE, markersize=4, alpha=0.8)
    ax.set_ylim(errors[1], 0)
    ax.set(xlabel=effect_name(scale), ylabel=f"{errors_name}{scale.link_note}")
    return style.legend(ax)
