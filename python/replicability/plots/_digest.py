"""These plots sum up a whole batch, as its report does."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from replicability._models.digest import PROBABLE, Digest
from replicability._utils.errors import InputError
from replicability._utils.messages import SURE, short
from replicability._utils.types import Ints
from replicability._wording.batch import KIND_NAMES, group_noun
from replicability._wording.scale import Scale
from replicability.plots import _style as style
from replicability.plots._axis import band, effect_axis, effect_name

MOST_NUMBERED = 10
"""With more studies, a cell is too small for its number."""
MOST_PLACES = 10
"""This many studies get a bar for the effects that are specific to them."""
LONGEST_NAME = 56
"""An effect is often named by a title and its authors, and must be told from the others."""
KIND_COLOURS = {"replicates": style.BLUE, "no_effect": style.GREY}


def sharing_size(studies: int) -> tuple[float, float]:
    side = max(2.0 + 0.13 * studies, min(2.4 + 0.42 * studies, 6.6))
    return side + 1.2, side


def sharing(table: Digest | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A heatmap shows a batch's `sharing`, with the studies that share most next to each other."""
    shares = table.sharing if isinstance(table, Digest) else table
    if shares is None or not shares.index.equals(shares.columns):
        raise InputError("This plot takes the table of sharing(X), or a digest that has one.")
    order = _clustered(shares)
    values, names = shares.to_numpy()[np.ix_(order, order)], list(shares.index[order])

    ax = style.axes(ax, sharing_size(len(names)))
    shades = LinearSegmentedColormap.from_list("", ["#FFFFFF", style.SKY, "#003A5C"])
    colours = shades.with_extremes(bad=style.BAND)
    image = ax.imshow(values, colours, vmin=0, vmax=1, interpolation="none", aspect="auto")
    for (row, column), share in np.ndenumerate(values if len(names) <= MOST_NUMBERED else []):
        text = "" if np.isnan(share) else f"{share:.2f}"
        colour = "white" if share > 0.7 else "black"
        ax.text(column, row, text, color=colour, fontsize=8.5, ha="center", va="center")
    style.name_rows(ax, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    size = ax.get_yticklabels()[0].get_fontsize()
    ax.set_xticks(ax.get_yticks(), labels, rotation=90, fontsize=size, **style.verbatim())
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(ylabel="Of the effects in", xlabel="the share also in")
    ax.figure.colorbar(image, ax=ax, shrink=0.7).ax.spines[:].set_visible(False)
    return ax


def _clustered(shares: pd.DataFrame) -> Ints:
    """Average linkage joins two studies at one less the mean of their two shares."""
    if len(shares) < 3:
        return np.arange(len(shares))
    known = np.nan_to_num(shares.to_numpy(np.float64))
    distances = squareform(1 - (known + known.T) / 2, checks=False)
    tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
    return np.asarray(hierarchy.leaves_list(tree), dtype=np.int64)


def pattern_bars(digest: Digest) -> pd.DataFrame:
    """The three patterns come first, and then the studies that most specific effects are in."""
    places = digest.specific_to.sort_values(["probable", "sure"], ascending=False, kind="stable")
    places = places[places["probable"] > 0]
    named = places[:MOST_PLACES].rename(lambda study: f"only {style.label(study)}")
    if len(rest := places[MOST_PLACES:]):
        named = pd.concat([named, rest.sum().to_frame("only another study").T])
    patterns = digest.patterns.loc[["shared", "opposite", "specific"], ["sure", "probable"]]
    return pd.concat([patterns.rename(str.capitalize), named])


def patterns(digest: Digest, ax: Axes | None = None) -> Axes:
    """Bars count the effects that are shared, opposite and specific, and where those are."""
    bars = pattern_bars(digest)
    rows = np.arange(len(bars))
    ax = style.axes(ax, style.tall(len(bars)))
    likely = ax.barh(rows, bars["probable"], color="#B9DDF2", label=f"at least {PROBABLE:.0%}")
    ax.barh(rows, bars["sure"], color=style.BLUE, label=f"probability at least {SURE:.0%}")
    counts = [f"{sure:,} ({probable:,})" for sure, probable in bars.to_numpy()]
    ax.bar_label(likely, counts, padding=3, fontsize=8.5)
    style.name_rows(ax, list(bars.index))
    for label in ax.get_yticklabels()[: len(digest.patterns)]:
        label.set_fontweight("bold")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set(xlabel="Effects", xlim=(0, 1.35 * max(bars["probable"].max(), 1)))
    return style.legend(ax, 2)


def discovery_curve(
    digest: Digest, ax: Axes | None = None, *, fdr: float | None = 0.05, measure: str | None = None
) -> Axes:
    """The numbers of discoveries at the rate `fdr`, and of sure replications, fall as eps grows.

    They count genes if the digest has them. `measure` is as in `ReplicabilityEstimator`.
    """
    table, scale = digest.over_eps(fdr or 0.05), Scale.of(measure)
    if table.empty:
        raise InputError("The curve is drawn at multiples of eps, so eps cannot be 0.")
    curves = {f"replicate with probability at least {SURE:.0%}": table["sure"]}
    if fdr is not None and "discoveries" in table:
        curves = {f"discoveries at a rate of {100 * fdr:g}%": table["discoveries"]} | curves

    counted = "Effects" if digest.genes is None else f"{group_noun(digest.by).capitalize()}s"
    ax = style.axes(ax, (style.SIZE[0], 3.0))
    steps = table.index.to_numpy()
    style.lines(ax, steps, curves.items(), marker="o", markersize=3.5, clip_on=False)
    ax.axvline(1, color=style.GREY, linewidth=0.8, label="chosen")
    ax.set_xscale("log")
    ax.xaxis.set_minor_locator(NullLocator())
    if digest.eps is None:
        labels, name = [f"{step:g}" for step in steps], "Multiple of each effect's own eps"
    else:
        bound = scale.bound if scale.is_transformed else short
        labels = [bound(step * digest.eps) for step in steps]
        name = f"eps: the smallest {scale.noun} that matters"
    ax.set_xticks(steps, labels, fontsize=8.5)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set(xlabel=name, ylabel=counted, ylim=(0, 1.08 * max(*map(max, curves.values()), 1)))
    ax.grid(axis="y", color=style.BAND)
    return style.legend(ax)


def effects_size(count: int) -> tuple[float, float]:
    width, height = style.tall(count)
    return width + 1.5, height


def underlying_effects(
    verdicts: pd.DataFrame,
    ax: Axes | None = None,
    *,
    eps: float | None = None,
    measure: str | None = None,
) -> Axes:
    """Each row of a batch's `verdicts` has its underlying effect, inside a new study's range."""
    table, scale = verdicts.dropna(subset="estimate"), Scale.of(measure)
    if table.empty:
        raise InputError("No effect of this table has an estimate.")
    table = table.sort_values("estimate", ascending=False, kind="stable")
    rows = np.arange(len(table))
    ax = style.axes(ax, effects_size(len(table)))
    shown = np.append(table[["new_lower", "new_upper"]], [-(eps or 0), eps or 0])
    margin = 0.03 * np.ptp(shown)
    effect_axis(ax, scale, shown.min() - margin, shown.max() + margin)
    if eps is not None:
        band(ax, scale, eps)

    estimate, lower, upper, new_lower, new_upper = (
        scale.natural(table[name])
        for name in ("estimate", "lower", "upper", "new_lower", "new_upper")
    )
    ax.hlines(rows, new_lower, new_upper, color=style.GREEN, linewidth=0.8, label="a new study")
    names = table["kind"].map({kind: KIND_NAMES[kind] for kind in KIND_COLOURS})
    groups = {KIND_NAMES[kind]: colour for kind, colour in KIND_COLOURS.items()}
    for name, colour in (groups | {"other verdict": style.ORANGE}).items():
        if (own := (names.fillna("other verdict") == name).to_numpy()).any():
            ax.hlines(rows[own], lower[own], upper[own], color=colour, linewidth=2.4)
            ax.plot(estimate[own], rows[own], "o", color=colour, markersize=4.5, label=name)
    ids = table.index.to_flat_index()
    style.name_rows(
        ax, [" ".join(map(str, id)) if isinstance(id, tuple) else id for id in ids], LONGEST_NAME
    )
    ax.set_xlabel(effect_name(scale))
    return style.legend(ax)
