"""These functions lay a batch's scored chunks out as a Dataset or as rows."""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from replicability._counting import BY_STUDY, StudyEffects
from replicability._data.studies import REASONS, Studies, label_coordinate
from replicability._models.batch_request import Request
from replicability._models.batch_scores import Quantity, Scored, Scorer
from replicability._utils.limits import check_size
from replicability._utils.messages import SURE
from replicability._utils.types import Ints

# These counts size a Dataset before it is made. A probability comes with its error.
VALUES_PER_STUDY = 2 * len(BY_STUDY) + len(fields(StudyEffects))
VALUES_PER_K = 36
"""These are about the probabilities that depend on k, with their errors and counts of draws."""
OTHER_VALUES = 20
"""These are the probabilities of `beta` and `beta_new` with their errors, and the diagnostics."""

NO_DATA = "no data"
"""A study is left out of a triplet for this reason if the triplet has no row for it."""
CLASS_NAMES = {"study_pos": "positive", "study_neg": "negative", "study_null": "negligible"}
"""A class is not called "null" in a table, which readers of CSV would take for a missing value."""


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """A chunk is a run of triplets, with what each analysis found for them."""

    positions: Ints
    """These are the triplets' places in the whole batch."""
    studies: Studies
    request: Request
    analyses: dict[str, Scored]

    @property
    def leading(self) -> Scored:
        """The first analysis gives its quantities their plain names."""
        return next(iter(self.analyses.values()))

    def quantities(self) -> dict[str, Quantity]:
        """The names from each analysis after the first start with that analysis."""
        found = {"n_studies": Quantity(self.studies.counts)}
        if not self.request.lists_k:
            found["k"] = Quantity(self.request.ks(self.studies).squeeze(axis=1))
        for analysis, scored in self.analyses.items():
            prefix = "" if scored is self.leading else f"{analysis}_"
            found |= {prefix + name: quantity for name, quantity in scored.quantities().items()}
        return found


def to_dataset(chunks: Iterable[Chunk], studies: Studies, request: Request) -> xr.Dataset:
    """`studies` includes those left out, whose reasons go into the result."""
    per_triplet = VALUES_PER_STUDY * len(studies.labels) + VALUES_PER_K * request.k_count
    size = float(request.eps.size) * (per_triplet + OTHER_VALUES)
    check_size(
        size, "The result", "Use transform() or frames(), or score fewer triplets at a time."
    )

    quantities = _gather(chunks, len(studies.triplets))
    quantities["left_out"] = _left_out(studies)
    variables = {name: (("triplet", *q.dims), q.values) for name, q in quantities.items()}
    coords: dict[str, Any] = {"study": studies.labels.to_numpy()}
    coords["eps"] = ("triplet", request.eps) if request.shared_eps is None else request.shared_eps
    if request.lists_k:
        coords["k"] = request.k
    if request.original is not None:
        coords["original"] = label_coordinate(studies.labels, request.original)
    if not isinstance(studies.triplets, pd.MultiIndex):
        return xr.Dataset(variables, coords | {"triplet": studies.triplets.to_numpy()})
    names = id_names(studies.triplets.names, taken={*variables, *coords, "triplet", "k"})
    ids = xr.Coordinates.from_pandas_multiindex(studies.triplets.set_names(names), "triplet")
    return xr.Dataset(variables, coords).assign_coords(ids)


def id_names(keys: Iterable[Hashable], taken: Container[Hashable]) -> list[str]:
    """A key column keeps its name in a result, unless a quantity has it."""
    return [f"{key}_id" if key in taken else str(key) for key in keys]


def _gather(chunks: Iterable[Chunk], total: int) -> dict[str, Quantity]:
    """Each chunk is copied into place and dropped, so that no result is held twice."""
    whole: dict[str, Quantity] = {}
    for chunk in chunks:
        run = slice(chunk.positions.min(), chunk.positions.max() + 1)
        for name, part in chunk.quantities().items():
            if name not in whole:
                _, *other_axes = part.values.shape
                whole[name] = Quantity(np.empty((total, *other_axes), part.values.dtype), part.dims)
            whole[name].values[run] = part.values
    return whole


def _left_out(studies: Studies) -> Quantity:
    reasons = (*REASONS, NO_DATA)
    shape = len(studies.triplets), len(studies.labels)
    codes = np.full(shape, reasons.index(NO_DATA), dtype=np.uint8)
    codes[studies.triplet, studies.study] = studies.reason
    return Quantity(np.array(reasons, dtype=object)[codes], ("study",))


def to_frame(chunk: Chunk) -> pd.DataFrame:
    """The frame has a row for each triplet."""
    request = chunk.request
    columns: dict[str, NDArray[Any]] = {} if request.lists_eps else {"eps": request.eps}
    for name, quantity in chunk.quantities().items():
        for suffix, values in _columns(quantity, request):
            columns[name + suffix] = values
    return pd.DataFrame(columns, index=chunk.studies.triplets)


def to_long_frame(chunk: Chunk) -> pd.DataFrame:
    """The frame has a row for each usable study of each triplet."""
    studies, found = chunk.studies, chunk.leading.by_entry
    chances = np.column_stack([found[name] for name in CLASS_NAMES])
    likeliest = np.where(np.isnan(chances).any(axis=1), -1, chances.argmax(axis=1))
    columns = {
        "study": studies.labels[studies.study],
        "estimate": studies.estimate,
        "se": studies.se,
        **{name: values for name, values in found.items() if name not in BY_STUDY},
        "class": pd.Categorical.from_codes(likeliest, pd.Index(CLASS_NAMES.values())),
        **{name: found[name] for name in CLASS_NAMES},
    }
    return pd.DataFrame(columns, index=studies.triplets[studies.triplet])


def with_list(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """The discovery list's columns follow the headline."""
    names = list(frame.columns)
    place = after_headline(names)
    added = pd.DataFrame(columns, frame.index)
    return pd.concat([frame[names[:place]], added, frame[names[place:]]], axis=1)


def after_headline(names: Sequence[str]) -> int:
    return 1 + max(place for place, name in enumerate(names) if name.startswith("directional"))


def _columns(quantity: Quantity, request: Request) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each listed eps and k has its own column, with a suffix such as `_eps0.1_k3`."""
    listed: dict[str, Any] = {"eps": request.shared_eps, "k": request.k}
    for cell in np.ndindex(*(len(listed[dim]) for dim in quantity.dims)):
        places = zip(quantity.dims, cell, strict=True)
        suffix = "".join(f"_{dim}{listed[dim][place]}" for dim, place in places)
        yield suffix, quantity.values[:, *cell]


def column_names(studies: Studies, request: Request, scorer: Scorer) -> list[str]:
    """The columns of `to_frame` are read off a triplet without studies, which takes no sampling."""
    first = np.arange(1)
    empty, request = studies.select(first).take(slice(0)), request.select(first)
    found = {scorer.analysis: scorer.score(empty, request)}
    chunk = Chunk(positions=first, studies=empty, request=request, analyses=found)
    return list(to_frame(chunk).columns)


def tally(frame: pd.DataFrame) -> dict[str, int]:
    """A run's summary gives these counts of its rows."""
    counts = {"triplets": len(frame)}
    # With several eps or k, every status has a suffix and there is no single count.
    if "status" in frame:
        for status, count in frame["status"].value_counts().items():
            counts[f"status {status}"] = int(count)
        sure = (frame["status"] == "ok") & (frame["directional"] >= SURE)
        counts[f"status ok, and directional at least {SURE}"] = int(sure.sum())
    return counts
