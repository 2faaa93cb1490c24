"""Scores a batch chunk by chunk, and lays the results out as a Dataset or as rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from replicability import _counting
from replicability._counting import BY_STUDY, Shares, Variables
from replicability._data.prior_table import resolve
from replicability._data.studies import REASONS, Studies
from replicability._engines import many
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import SURE
from replicability._utils.types import Floats, Ints
from replicability._utils.validation import majority
from replicability.priors import Priors

ENTRIES_PER_THREAD = 20_000
COMMON = ("eps", "k", "n_studies")
"""The same in every analysis."""


@dataclass(frozen=True)
class Request:
    eps: Floats
    """(triplet), or (triplet, eps)."""
    shared_eps: Floats | None
    """None where each triplet has its own."""
    k: Ints | None
    """None is each triplet's majority."""
    original: int

    def select(self, triplets: Ints) -> Self:
        return replace(self, eps=self.eps[triplets])

    def ks(self, studies: Studies) -> Ints:
        """(triplet, k)"""
        if self.k is None:
            return np.asarray(np.maximum(majority(studies.counts), 2)[:, None])
        return np.broadcast_to(self.k.ravel(), (len(studies.triplets), self.k.size))

    def require_single(self, what: str) -> None:
        if self.eps[0].size > 1 or (self.k is not None and self.k.size > 1):
            raise InputError(f"{what} takes one eps and one k. Use probabilities() for several.")

    @property
    def k_dims(self) -> tuple[str, ...]:
        return () if self.k is None else ("k",) * self.k.ndim


def split(studies: Studies, sampler: many.Sampler, request: Request) -> Iterator[Ints]:
    """Runs of triplets that take a fraction of a second, and little memory, each."""
    ks = 1 if request.k is None else request.k.size
    tables = request.eps[0].size * -(-ks // max(studies.counts.max(), 1))
    step = 1 if sampler.engine == "stan" else -(-ENTRIES_PER_THREAD * sampler.threads // tables)
    total = len(studies.triplets)
    cuts = np.flatnonzero(np.diff(studies.starts[:-1] // step, prepend=-1))
    for start, end in zip(cuts, [*cuts[1:], total], strict=True):
        yield np.arange(start, end)


def score(
    studies: Studies,
    priors: Priors,
    request: Request,
    analysis: str,
    sampler: many.Sampler,
    by_study: bool,
) -> Variables:
    """One chunk's variables. Each eps is sampled anew, so that it gives what it would alone."""
    table, k = resolve(priors, studies), request.ks(studies)

    def at(eps: Floats) -> Variables:
        scores = many.score(studies, table, eps, k, analysis, sampler, request.original)

        def shaped(shares: dict[str, Floats]) -> dict[str, Floats]:
            return {
                name: studies.by_label(values) if name in BY_STUDY else narrowed(values)
                for name, values in shares.items()
                if by_study or name not in BY_STUDY
            }

        def narrowed(values: Any) -> Any:
            return values[:, 0] if values.ndim == 2 and not request.k_dims else values

        found = scores.shares
        shares = Shares(
            shaped(found.value), shaped(found.mcse), found.draws, found.original_non_null
        )
        variables: Variables = {"status": (("triplet", *request.k_dims), narrowed(scores.status))}
        variables |= _counting.describe(shares, ("triplet",), request.k_dims, ())
        variables["draws"] = ("triplet",), found.draws
        if analysis != "independent":
            variables["rhat"] = ("triplet",), scores.rhat
        return variables

    common: Variables = {"n_studies": (("triplet",), studies.counts)}
    if not request.k_dims:
        common["k"] = ("triplet",), k[:, 0]
    if request.eps.ndim == 1:
        return common | at(request.eps)
    each = [at(np.ascontiguousarray(eps)) for eps in request.eps.T]
    return common | {
        name: (("triplet", "eps", *dims[1:]), np.stack([one[name][1] for one in each], axis=1))
        for name, (dims, _) in each[0].items()
    }


def to_dataset(chunks: Iterable[Variables], studies: Studies, request: Request) -> xr.Dataset:
    """`studies` includes those left out, whose reasons go into the result."""
    total, ks = len(studies.triplets), 1 if request.k is None else request.k.size
    per_triplet = 2 * len(BY_STUDY) * len(studies.labels) + 36 * ks + 20
    remedy = "Use transform() or frames(), or score fewer triplets at a time."
    check_size(float(request.eps.size) * per_triplet, "The result", remedy)
    variables: Variables = {}
    start = 0
    for chunk in chunks:
        for name, (dims, values) in chunk.items():
            if name not in variables:
                variables[name] = dims, np.empty((total, *values.shape[1:]), values.dtype)
            variables[name][1][start : start + len(values)] = values
        start += len(chunk["n_studies"][1])
    reasons = np.full((total, len(studies.labels)), len(REASONS), dtype=np.uint8)
    reasons[studies.triplet, studies.study] = studies.reason
    variables["left_out"] = ("triplet", "study"), np.array([*REASONS, "no data"], object)[reasons]

    coords: dict[str, Any] = {"study": studies.labels.to_numpy()}
    coords["eps"] = ("triplet", request.eps) if request.shared_eps is None else request.shared_eps
    if request.k_dims:
        coords["k"] = request.k
    if request.original >= 0:
        coords["original"] = studies.labels[request.original]
    if not isinstance(studies.triplets, pd.MultiIndex):
        return xr.Dataset(variables, coords | {"triplet": studies.triplets.to_numpy()})
    taken = {*variables, *coords, "triplet", "k"}
    names = [f"{name}_id" if name in taken else str(name) for name in studies.triplets.names]
    ids = xr.Coordinates.from_pandas_multiindex(studies.triplets.set_names(names), "triplet")
    return xr.Dataset(variables, coords).assign_coords(ids)


def to_frame(found: Mapping[str, Variables], triplets: pd.Index, request: Request) -> pd.DataFrame:
    axes: dict[str, Any] = {"eps": request.shared_eps, "k": request.k}
    columns = {"eps": request.eps} if request.eps.ndim == 1 else {}
    for position, (analysis, variables) in enumerate(found.items()):
        for name, (dims, values) in variables.items():
            prefix = f"{analysis}_" if position and name not in COMMON else ""
            for index in np.ndindex(values.shape[1:]):
                labels = zip(dims[1:], index, strict=True)
                suffix = "".join(f"_{dim}{np.ravel(axes[dim])[i]}" for dim, i in labels)
                columns[prefix + name + suffix] = values[:, *index]
    return pd.DataFrame(columns, index=triplets)


def tally(frame: pd.DataFrame) -> dict[str, int]:
    """What a summary says of these rows."""
    counts = {"triplets": len(frame)}
    if "status" in frame:
        counts |= {
            f"status {status}": int(n) for status, n in frame["status"].value_counts().items()
        }
        sure = (frame["status"] == "ok") & (frame["directional"] >= SURE)
        counts[f"status ok, and directional at least {SURE}"] = int(sure.sum())
    return counts


def column_names(
    studies: Studies, request: Request, analysis: str, sampler: many.Sampler
) -> list[str]:
    """Those of `to_frame`, from a triplet without studies, which takes no sampling."""
    first = np.zeros(1, dtype=np.int64)
    empty, request = studies.select(first).take(slice(0)), request.select(first)
    found = score(empty, Priors(), request, analysis, sampler, by_study=False)
    return list(to_frame({analysis: found}, empty.triplets, request).columns)
