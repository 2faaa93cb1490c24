"""A batch's report names what it found, in a table that can be sorted and searched."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from replicability._models.batch_lists import PROBABILITY
from replicability._models.digest import ALLELE, MOST_ROWS, Digest
from replicability._wording.batch import KIND_NAMES
from replicability._wording.phrases import percent
from replicability._wording.scale import Scale

MOST_STUDY_COLUMNS = 8
"""More studies do not fit across a page, and their mean and range stand for them."""
LONGEST_NAME = 160
"""A longer label is cut, which bounds the size of the page."""
LEAST_Q = 0.001
"""A smaller q-value is within the Monte Carlo error of 0."""
OTHER_UNITS = 10
"""An interval this many times wider or narrower than most needs other decimals."""
MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """A number is sorted by this."""
    look: str = ""
    """It is a class of the page's style."""
    hint: str = ""


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[Cell]
    is_text: bool = False


@dataclass(frozen=True)
class Listing:
    heading: str
    columns: Sequence[Column]
    caption: str
    scrolls: bool = True
    """A long table gets a frame of its own, so that what follows stays within reach."""

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def name_of(triplet: Hashable) -> str:
    text = " ".join(map(str, triplet)) if isinstance(triplet, tuple) else str(triplet)
    return text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}…"


def of_triplets(digest: Digest, scale: Scale, noun: str, discoveries: int | None) -> Listing:
    """The first `discoveries` of the best triplets are those of the list."""
    top = digest.top
    columns = [
        _rank(len(top)),
        *_names(top.index),
        _probabilities("Replicates", top["directional"]),
    ]
    if discoveries is not None:
        if digest.analysis != "mixture":
            columns.append(_probabilities("By the mixture", top[PROBABILITY]))
        columns.append(_flags("Discovery", np.arange(len(top)) < discoveries))
    agreeing = zip(top["n_agreeing"], top["n_studies"], strict=True)
    columns.append(Column("Studies", [Cell(f"{own} of {count}", own) for own, count in agreeing]))
    caption = (
        f"{_extent(len(top), digest.total, noun)} Studies: those in which the effect more likely "
        f"than not passes eps in the leading direction. "
        f"{_effects_caption(digest.top_effects, scale, digest.eps)}"
    )
    effects = _effects(digest.top_effects, scale, digest.eps)
    return Listing(f"The {noun}s, best first", [*columns, *_alleles(top), *effects], caption)


def of_groups(
    groups: pd.DataFrame, effects: pd.DataFrame, scale: Scale, eps: float | None, noun: str
) -> Listing:
    """`groups` is the discovery list by gene, and `effects` has its leads' in each study."""
    top, effects = groups[:MOST_ROWS], effects[:MOST_ROWS]
    columns = [
        _rank(len(top)),
        *_names(top.index),
        _probabilities("Replicates", top[PROBABILITY]),
        _numbers("q-value", top["q_value"], _q_value),
        _flags("Discovery", top["discovery"]),
        _numbers("Triplets", top["triplets"], "{:,.0f}".format),
        _texts("Lead", top["lead"]),
        *_alleles(top),
        *_effects(effects, scale, eps),
    ]
    caption = (
        f"{_extent(len(top), len(groups), noun)} The effects are those of the lead triplet. "
        f"{_effects_caption(effects, scale, eps)}"
    )
    return Listing(f"The {noun}s, best first", columns, caption)


def of_verdicts(table: pd.DataFrame, scale: Scale) -> Listing:
    widths = np.ptp(scale.natural(table[["lower", "upper"]]), axis=1)
    # The rows share their decimals, unless an effect seems to have units of its own.
    usual = np.median(widths[widths > 0]) if (widths > 0).any() else np.nan
    widths = np.where(
        (widths > usual / OTHER_UNITS) & (widths < usual * OTHER_UNITS), usual, widths
    )
    written = [
        [text.replace("-", MINUS) for text in scale.numbers(row, width)] if width > 0 else None
        for row, width in zip(
            table[["estimate", "lower", "upper", "new_lower", "new_upper"]].to_numpy(),
            widths,
            strict=True,
        )
    ]

    def column(heading: str, form: str, sorted_by: str) -> Column:
        pairs = zip(written, table[sorted_by], strict=True)
        return Column(heading, [Cell(form.format(*w), v) if w else Cell("") for w, v in pairs])

    verdicts = [
        Cell(KIND_NAMES[kind], look="found" * (kind == "replicates"), hint=text)
        for kind, text in zip(table["kind"], table["verdict"], strict=True)
    ]
    columns = [
        *_names(table.index),
        Column("Verdict", verdicts, is_text=True),
        _probabilities("Probability", table["probability"]),
        column("Estimate", "{0}", "estimate"),
        column("95% interval", "{1} to {2}", "lower"),
        column("A new study", "{3} to {4}", "new_lower"),
        _numbers("Studies", table["n_studies"], "{:,.0f}".format),
    ]
    caption = (
        "The probability is that of replicating. The estimate is the posterior median of the "
        f"underlying {scale.noun}, with its credible interval. A new study's true effect lies in "
        "its range with probability 95%."
    )
    return Listing("", columns, caption, scrolls=False)


def _extent(shown: int, total: int, noun: str) -> str:
    if shown == total:
        return f"All {total:,} {noun}s are here."
    return f"These are the first {shown:,} of the {total:,} {noun}s; the results file has all."


def _rank(count: int) -> Column:
    return _numbers("Rank", range(1, count + 1), "{:,}".format)


def _names(ids: pd.Index) -> list[Column]:
    """Each key has a column under its own name, unless that is only the default."""
    return [
        Column(
            "Effect" if name in (None, "triplet") else name_of(name),
            [Cell(name_of(label)) for label in ids.get_level_values(level)],
            is_text=True,
        )
        for level, name in enumerate(ids.names)
    ]


def _alleles(table: pd.DataFrame) -> list[Column]:
    if ALLELE not in table or table[ALLELE].isna().all():
        return []
    return [_texts("Allele", table[ALLELE])]


def _texts(heading: str, values: Iterable[Any]) -> Column:
    return Column(heading, [Cell("" if pd.isna(v) else name_of(v)) for v in values], is_text=True)


def _numbers(heading: str, values: Iterable[Any], write: Callable[[Any], str]) -> Column:
    return Column(heading, [Cell("") if pd.isna(v) else Cell(write(v), v) for v in values])


def _probabilities(heading: str, values: Iterable[float]) -> Column:
    return _numbers(heading, values, percent)


def _flags(heading: str, values: Iterable[bool]) -> Column:
    cells = [Cell("yes", look="found") if value else Cell("no") for value in values]
    return Column(heading, cells, is_text=True)


def _q_value(q: float) -> str:
    return f"<{LEAST_Q}" if q < LEAST_Q else f"{q:.3f}"


def _effects(effects: pd.DataFrame, scale: Scale, eps: float | None) -> list[Column]:
    if effects.shape[1] > MOST_STUDY_COLUMNS:
        summaries = {"Mean": effects.mean, "Least": effects.min, "Greatest": effects.max}
        effects = pd.DataFrame({name: of(axis=1) for name, of in summaries.items()})
    # The largest tenth of the effects have two digits.
    sizes = abs(scale.natural(effects) - scale.natural(0))
    width = float(np.nanquantile(sizes, 0.9)) if np.isfinite(sizes).any() else 0.0

    def cell(text: str, value: float) -> Cell:
        if np.isnan(value):
            return Cell("")
        passes = eps is not None and abs(value) > eps
        look = ("pos" if value > 0 else "neg") * passes
        return Cell(text.replace("-", MINUS), value, look)

    return [
        Column(name_of(study), list(map(cell, scale.numbers(values, width), values, strict=True)))
        for study, values in effects.items()
    ]


def _effects_caption(effects: pd.DataFrame, scale: Scale, eps: float | None) -> str:
    if effects.shape[1] > MOST_STUDY_COLUMNS:
        return f"The last columns sum up the studies' {scale.noun}s after shrinkage."
    colour = "" if eps is None else ", in colour if it passes eps"
    return f"Each study has its {scale.noun} after shrinkage{colour}."
