"""The forest plot is laid out as journals print it: names, counts, intervals and numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from replicability._data.studies import find_study
from replicability._models.one_fit import OneFit
from replicability._utils.errors import InputError
from replicability._utils.measures import COUNTS, RATE, RATES, SHARE, SMD
from replicability._utils.types import Floats
from replicability._wording.explanation import Explanation
from replicability._wording.phrases import median_and_interval, own_intervals, percent
from replicability._wording.scale import Scale
from replicability.plots import _style as style
from replicability.plots._axis import band, effect_axis, effect_name
from replicability.thresholds import AnyRule

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

GROUP_NAMES = ("Group 1", "Group 2")
FONT_SIZE = 8.5
GAP = 10
"""Columns stand this many points apart."""
MOST_ROWS = 300
"""This many rows fill several pages. Beyond them, only some rows have their text."""
HEADING_ROW = -1.2
SHRUNK_OFFSET = 0.32
"""A study's pooled interval lies this part of a row under its own."""
SQUARES = (8, 55)
"""In square points, the areas run from a study without precision to the most precise one."""
REACH = 0.4
"""The axis extends at most this share past the estimates. Longer intervals end in an arrow."""
TICKS = 8
"""The text leaves the axis less room than in other plots."""


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: Sequence[str]
    """It has one for each row, any summaries included."""


def forest_size(model: "ReplicabilityEstimator | Explanation") -> tuple[float, float]:
    """The figure grows with its rows and columns, so that the text stays legible."""
    studies = model.studies_
    rows = min(len(studies), MOST_ROWS) + 4
    longest = max(map(len, _study_names(model)))
    if isinstance(model, Explanation):
        rows, counts = rows - 2, 1
    else:
        counts = len(_count_columns(model._fitted(), studies, GROUP_NAMES))
    return 6.6 + 0.7 * counts + 0.06 * max(longest - 18, 0), 1.3 + 0.21 * rows


def forest(
    model: "ReplicabilityEstimator | Explanation",
    ax: Axes | None = None,
    *,
    eps: float | AnyRule | None = None,
    groups: Sequence[str] | None = None,
    sides: Sequence[str] | None = None,
) -> Axes:
    """Each study has its own interval and its pooled one, above `beta` and a new study's effect.

    A square's area grows with the study's precision, and the numbers are the study's own. The
    mixture has no `beta`, and each study has its probability of passing eps. An original
    is shown, but is no part of what is pooled.

    Parameters
    ----------
    model : a fitted ReplicabilityEstimator, or an Explanation
    ax : optional
    eps : optional, in place of the estimator's
    groups : two str, optional
        The names of the groups from which `effect` computed the estimates.
    sides : two str, optional
        What an effect on the left and on the right means, such as "Favours treatment".
    """
    scale, threshold = Scale.of(model.measure_), float(model._thresholds(eps).flat[0])
    if isinstance(model, Explanation):
        return _of_mixture(model, ax, scale, threshold, sides)
    fit, witnesses = model._fitted(), model._witnesses()._fitted()
    groups = GROUP_NAMES if groups is None else _two("groups", groups)
    sides = _sides(model, scale, groups) if sides is None else _two("sides", sides)
    studies = fit.all_studies.to_frame()
    count, used = len(studies), np.flatnonzero(studies["used"])
    own = own_intervals(studies.iloc[used])
    posterior, is_pooled = witnesses.posterior, studies.index.isin(witnesses.labels)
    beta, new = (median_and_interval(posterior[n].to_numpy()) for n in ("beta", "beta_new"))
    rows = np.array([*range(count), count + 0.4, count + 1.5], dtype=np.float64)

    effects = np.moveaxis(posterior["beta_s"].to_numpy(), -1, 0)
    pooled = np.array([median_and_interval(draws) for draws in effects])

    ax = style.axes(ax, forest_size(model))
    limits = _limits(own, np.concatenate([beta, new, [-threshold, threshold]]))
    _draw_frame(ax, scale, limits, threshold, rows[-1])
    _draw_studies(ax, scale, used, own, studies["se"].to_numpy()[used], limits)
    _draw_pooled(ax, scale, np.flatnonzero(is_pooled), pooled)
    _draw_summaries(ax, scale, rows[-2:], beta, new)

    numbers = np.full(count + 2, "not estimable", dtype=object)
    numbers[[*used, -2, -1]] = _written(scale, np.vstack([own, beta, new]), beta)
    names = [*_study_names(model), "Underlying effect", "A new study"]
    left = [_Column("Study", names), *_count_columns(fit, studies.assign(used=is_pooled), groups)]
    _write_table(ax, rows, left, _Column(_heading(scale), list(numbers)), summaries=2)
    _label_sides(ax, scale, sides)
    ax.set_xlabel(_axis_name(model, scale), labelpad=18, **style.verbatim())
    return style.legend(ax, centred=True)


def _study_names(model: "ReplicabilityEstimator | Explanation") -> list[str]:
    labels = model.studies_.index
    names = [style.label(name) for name in labels]
    if not isinstance(model, Explanation) and model.original is not None:
        names[find_study(model.original, labels)] += ", original"
    return names


def _of_mixture(
    model: Explanation, ax: Axes | None, scale: Scale, eps: float, sides: Sequence[str] | None
) -> Axes:
    studies = model._studies_at(eps)
    count, used = len(studies), np.flatnonzero(studies["used"])
    own = own_intervals(studies.iloc[used])
    pooled = studies[["effect_mean", "effect_lower", "effect_upper"]].to_numpy()[used]

    ax = style.axes(ax, forest_size(model))
    limits = _limits(own, np.append(pooled, [-eps, eps]))
    _draw_frame(ax, scale, limits, eps, count - 1)
    _draw_studies(ax, scale, used, own, studies["se"].to_numpy()[used], limits)
    _draw_pooled(ax, scale, used, pooled)

    numbers, chances = np.full(count, "not estimable", dtype=object), np.full(count, "", object)
    numbers[used] = _written(scale, own, own[np.ptp(own, axis=1).argmin()])
    chances[used] = [percent(1 - null) for null in studies["study_null"].iloc[used]]
    left = [
        _Column("Study", _study_names(model)),
        _Column("Passes\neps", list(chances)),
    ]
    right = _Column(_heading(scale), list(numbers))
    _write_table(ax, np.arange(count, dtype=np.float64), left, right, summaries=0)
    _label_sides(ax, scale, _signs(scale) if sides is None else _two("sides", sides))
    ax.set_xlabel(effect_name(scale), labelpad=18, **style.verbatim())
    return style.legend(ax, centred=True)


def _heading(scale: Scale) -> str:
    name = "SMD" if scale.noun == SMD else scale.noun.capitalize()
    return f"{name}\n[95% interval]"


def _two(name: str, texts: Sequence[str]) -> Sequence[str]:
    if isinstance(texts, str) or not hasattr(texts, "__len__") or len(texts) != 2:
        raise InputError(f"{name} must be two texts, not {texts!r}.")
    return texts


def _sides(model: "ReplicabilityEstimator", scale: Scale, groups: Sequence[str]) -> Sequence[str]:
    """Only the user knows which side is good, so the default says what the sign means."""
    fit = model._fitted()
    if fit.inputs is not None and tuple(fit.inputs) in (COUNTS, RATES):
        return f"Fewer events in {groups[0]}", f"More events in {groups[0]}"
    if fit.inputs is not None and {"n1", "n2"} <= set(fit.inputs):
        return f"Lower in {groups[0]}", f"Higher in {groups[0]}"
    if fit.estimand.interaction is not None:
        levels = fit.estimand.moderator_levels
        where = " ".join([fit.estimand.interaction, *levels[1:]])
        return f"Effect lower with {where}", f"Effect higher with {where}"
    if len(fit.levels) == 2:
        return f"Lower with {fit.levels[1]}", f"Higher with {fit.levels[1]}"
    if fit.studies.from_rows and isinstance(model.predictor, str):
        return f"Falls with {model.predictor}", f"Rises with {model.predictor}"
    return _signs(scale)


def _signs(scale: Scale) -> tuple[str, str]:
    return ("Negative", "Positive") if scale.is_signed else ("Lower", "Higher")


def _axis_name(model: "ReplicabilityEstimator", scale: Scale) -> str:
    fit = model._fitted()
    if fit.estimand.event is not None:
        return f"{effect_name(scale)}, for {style.label(fit.estimand.event)}"
    if fit.estimand.measure or not (fit.studies.from_rows and isinstance(model.outcome, str)):
        return effect_name(scale)
    return f"{'Difference in' if fit.levels else 'Slope of'} {style.label(model.outcome)}"


def _limits(own: Floats, summaries: Floats) -> tuple[float, float]:
    shown = np.concatenate([own[:, 0], summaries])
    reach = REACH * np.ptp(shown)
    ends = np.concatenate([shown, own.ravel().clip(shown.min() - reach, shown.max() + reach)])
    margin = 0.03 * np.ptp(ends)
    return ends.min() - margin, ends.max() + margin


def _draw_frame(
    ax: Axes, scale: Scale, limits: tuple[float, float], eps: float, last_row: float
) -> None:
    effect_axis(ax, scale, *limits, TICKS)
    bottom, top = last_row + 0.8, HEADING_ROW - 0.6
    band(ax, scale, eps, top=(bottom + 0.6) / (bottom - top))
    ax.set_ylim(bottom, top)


def _draw_studies(
    ax: Axes, scale: Scale, rows: Any, own: Floats, se: Floats, limits: tuple[float, float]
) -> None:
    estimate, lower, upper = scale.natural(own).T
    ax.hlines(rows, lower, upper, color="black", linewidth=0.9)
    areas = np.interp((se.min() / se) ** 2, (0, 1), SQUARES)
    ax.scatter(estimate, rows, areas, "black", marker="s", linewidths=0, label="study alone")
    low, high = limits
    for end, is_cut, arrow in (low, own[:, 1] < low, "<"), (high, own[:, 2] > high, ">"):
        if is_cut.any():
            places = np.full(is_cut.sum(), scale.natural(end))
            ax.plot(places, rows[is_cut], arrow, color="black", markersize=3.5, clip_on=False)


def _draw_pooled(ax: Axes, scale: Scale, rows: Any, intervals: Floats) -> None:
    rows = rows + SHRUNK_OFFSET
    median, lower, upper = scale.natural(intervals).T
    ax.hlines(rows, lower, upper, color=style.BLUE, linewidth=0.7)
    ax.plot(median, rows, "o", color=style.BLUE, markersize=2.2, label="with the others")


def _draw_summaries(ax: Axes, scale: Scale, rows: Floats, beta: Floats, new: Floats) -> None:
    """The underlying effect is a diamond, and a new study's range is a bar."""
    median, lower, upper = scale.natural(beta)
    corners = rows[0] + np.array([0, -0.38, 0, 0.38])
    ax.fill([lower, median, upper, median], corners, color=style.BLUE, linewidth=0.5)
    _, lower, upper = scale.natural(new)
    ax.hlines(rows[1], lower, upper, color=style.GREEN, linewidth=3.5)


def _written(scale: Scale, intervals: Floats, narrowest: Floats) -> list[str]:
    """All rows have the decimals that the narrowest interval needs."""
    width = float(np.ptp(scale.natural(narrowest)))
    cells = ("{} [{}, {}]".format(*scale.numbers(row, width)) for row in intervals)
    return [cell.replace("-", "\N{MINUS SIGN}") for cell in cells]


def _count_columns(fit: OneFit, studies: pd.DataFrame, groups: Sequence[str]) -> list[_Column]:
    """A column's total is over the studies that were pooled."""
    table = studies if fit.inputs is None else fit.inputs.reindex(studies.index)
    first, second = map(style.label, groups)
    if tuple(table) == COUNTS:
        parts = {f"{first}\nevents/n": ["events1", "n1"], f"{second}\nevents/n": ["events2", "n2"]}
    elif tuple(table) == RATES:
        parts = {
            f"{first}\nevents/time": ["events1", "time1"],
            f"{second}\nevents/time": ["events2", "time2"],
        }
    elif tuple(table) in (SHARE, RATE):
        parts = {"/".join(table.columns): list(table.columns)}
    elif {"n1", "n2"} <= set(table):
        parts = {f"{first}\nn": ["n1"], f"{second}\nn": ["n2"]}
    else:
        parts = {"n": ["n"]} if "n" in table else {}

    def cell(counts: Floats) -> str:
        return "" if np.isnan(counts).any() else "/".join(f"{n:,.12g}" for n in counts)

    found = []
    for heading, names in parts.items():
        counts = table[names].to_numpy(np.float64)
        total = counts[studies["used"].to_numpy()].sum(axis=0)
        found.append(_Column(heading, [*map(cell, counts), cell(total), ""]))
    return found


def _write_table(
    ax: Axes, rows: Floats, left: list[_Column], right: _Column, summaries: int
) -> None:
    """The names are the tick labels. The other columns are set from the axes outwards."""
    count = len(rows) - summaries
    shown = [*range(count)[:: -(-count // MOST_ROWS)], *range(count, len(rows))]
    font = {"fontsize": FONT_SIZE, **style.verbatim()}

    def write(text: str, row: float, edge: int, offset: float, align: str, **look: Any) -> Text:
        place: dict[str, Any] = {
            "xycoords": ax.get_yaxis_transform(),
            "ha": align,
        }
        place |= {"xytext": (offset, 0), "textcoords": "offset points", "annotation_clip": False}
        place |= {"va": "center_baseline"}
        return ax.annotate(text, (edge, row), **font | place | look)

    def heading(text: str, edge: int, offset: float, align: str) -> Text:
        return write(text, HEADING_ROW + 0.45, edge, offset, align, va="bottom", weight="bold")

    def column(found: _Column, edge: int, offset: float) -> list[Text]:
        texts = [write(found.cells[row], rows[row], edge, offset, "right") for row in shown]
        if summaries:
            texts[-summaries].set_fontweight("bold")
        return [heading(found.heading, edge, offset, "right"), *texts]

    names, *counts = left
    offset = float(GAP)
    for found in reversed(counts):
        offset += _width(column(found, 0, -offset)) + GAP
    ax.set_yticks(rows[shown], [names.cells[row] for row in shown], ha="left", **font)
    if summaries:
        ax.get_yticklabels()[-summaries].set_fontweight("bold")
    offset += _width(ax.get_yticklabels())
    ax.tick_params(axis="y", length=0, pad=offset)
    heading(names.heading, 0, -offset, "left")
    ax.spines["left"].set_visible(False)

    numbers: list[Any] = column(right, 1, 0)
    offset = GAP + _width(numbers)
    for text in numbers:
        text.xyann = offset, 0


def _width(texts: Sequence[Text]) -> float:
    """The longest line is measured in points from its font, which needs no drawing."""
    lines = {(line, t.get_fontproperties()) for t in texts for line in t.get_text().split("\n")}
    sizes = (text_to_path.get_text_width_height_descent(*line, ismath=False) for line in lines)
    return max(width for width, _, _ in sizes)


def _label_sides(ax: Axes, scale: Scale, sides: Sequence[str]) -> None:
    left, right = map(style.label, sides)
    for text, offset, align in (f"← {left}", -5, "right"), (f"{right} →", 5, "left"):
        ax.annotate(
            text,
            (float(scale.natural(0)), 0),
            (offset, -21),
            xycoords=ax.get_xaxis_transform(),
            textcoords="offset points",
            ha=align,
            va="top",
            fontsize=FONT_SIZE,
            **style.verbatim(),
        )
