"""One triplet is taken out of a batch, with the batch's priors, to be shown in full."""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from replicability._data.sources import Reduced
from replicability._data.studies import stable_keys
from replicability._engines import evidence
from replicability._engines.evidence import LIKELY
from replicability._models.base import COLUMNS
from replicability._models.batch_job import Job
from replicability._models.batch_results import CLASS_NAMES
from replicability._models.many_effects import ManyEffects
from replicability._models.measure import on_scale, resolve_measure
from replicability._models.one_effect import OneEffect, require_two
from replicability._models.verdict import CLEAR, SHARES, SIDES, Judgement, kind_by_shares
from replicability._utils.allow import GUARDS
from replicability._utils.errors import InputError
from replicability._utils.messages import SURE, listing, quoted
from replicability._utils.types import Floats, Ints
from replicability._utils.validation import check_k, majority
from replicability.thresholds import Correlation, Ratio, Rule

EXAMPLES = 2
"""An error shows this many ids, so that their form is plain."""


def positions_of(ids: pd.Index, keys: NDArray[np.uint64]) -> Ints:
    """Each id has its position among the triplets with these `stable_keys`, or -1."""
    wanted = stable_keys(ids)
    found = np.flatnonzero(np.isin(keys, wanted))
    return np.append(found, -1)[pd.Index(keys[found]).get_indexer(pd.Index(wanted))]


def as_id(triplet: Any, triplets: pd.Index) -> pd.Index:
    """The id becomes an index of one, if it has as many parts as those of the `triplets`."""
    parts = tuple(triplet) if isinstance(triplet, tuple | list) else (triplet,)
    if len(parts) != triplets.nlevels:
        names = [name for name in triplets.names if name is not None]
        columns = f" ({listing(names)})" if names else ""
        raise InputError(
            f"An id has {triplets.nlevels} part{'s' * (triplets.nlevels > 1)}{columns}, as in "
            f"{listing(triplets[:1])}, but {listing(parts)} has {len(parts)}."
        )
    return pd.MultiIndex.from_tuples([parts]) if len(parts) > 1 else pd.Index(parts)


def not_found(triplet: pd.Index, triplets: pd.Index) -> InputError:
    return InputError(
        f"There is no triplet {quoted(triplet[0])}. Write its id as the results have it, such as "
        f"{listing(triplets[:EXAMPLES])}."
    )


def take(reduced: Reduced, positions: Ints) -> Reduced:
    """The counts of what was read belong to the whole, and stay behind."""
    return Reduced(
        studies=reduced.studies.select(positions),
        rows_dropped=0,
        levels=reduced.levels,
        estimand=reduced.estimand,
        eps=None if reduced.eps is None else reduced.eps[positions],
        notes=None if reduced.notes is None else reduced.notes.iloc[positions],
    )


def single_out(reduced: Reduced, triplet: Any) -> Reduced:
    triplets = reduced.studies.triplets
    wanted = as_id(triplet, triplets)
    positions = positions_of(wanted, reduced.studies.keys)
    if positions.item() < 0:
        raise not_found(wanted, triplets)
    return take(reduced, positions)


def find_each(reduced: Reduced, ids: pd.Index) -> list[Reduced]:
    """The `ids` are all among the triplets, and each gets its own data."""
    return [take(reduced, np.array([at])) for at in positions_of(ids, reduced.studies.keys)]


def batch_measure(batch: ManyEffects, data: Reduced, stated: str | None) -> str | None:
    """The measure is the stated one, or the one that the batch's eps implies."""
    measure = resolve_measure(stated, data.estimand.measure, batch.eps, data.studies.from_rows)
    on_scale(batch.eps, measure)
    return measure


def as_one_effect[OneT: OneEffect](
    batch: ManyEffects, data: Reduced, measure: str | None, kind: type[OneT]
) -> OneT:
    """The only triplet of `data` is fitted with the batch's priors, eps, k and correlation."""
    job = _answerable(batch, data)
    studies = job.studies
    correlation = None
    if studies.correlation is not None:
        correlation = pd.DataFrame(studies.correlation, studies.labels, studies.labels)
    # The log of a large ratio would be refused as ambiguous.
    is_natural = isinstance(batch.eps, Ratio | Correlation)
    model = kind(
        batch.eps if is_natural else job.request.eps[0].tolist(),
        **{name: getattr(batch, name) for name in (*COLUMNS, "robust", "mcse", "n_jobs")},
        priors=batch.priors_,
        k=_one_k(job),
        error_correlation=correlation,
        original=batch.original if job.request.original in studies.study else None,
        measure=batch_measure(batch, data, measure),
        engine="stan" if batch.engine == "stan" else "native",
        random_state=batch.seed_,
        # The batch has passed its own guards, and among many triplets some look odd by chance.
        allow=GUARDS,
    )
    model._adopt(replace(model.fit(data)._fitted(), from_batch=True))
    return model


def _answerable(batch: ManyEffects, data: Reduced) -> Job:
    job = batch._prepare(data, None)
    require_two(job.studies, data.studies)
    check_k(_one_k(job), len(job.studies.study))
    return job


def _one_k(job: Job) -> int:
    """Where the batch lists several k, the verdict takes the majority."""
    if job.request.k_count > 1:
        return int(majority(len(job.studies.study)))
    return int(job.request.ks(job.studies).item())


@dataclass(frozen=True, repr=False, eq=False)
class MixtureEffect:
    """This is `Explanation`, which documents it, without its sentences."""

    _batch: ManyEffects
    _data: Reduced
    _job: Job
    measure_: str | None

    @classmethod
    def _of(cls, batch: ManyEffects, data: Reduced, measure: str | None) -> Self:
        """A copy of the batch keeps the answers from changing with its settings."""
        batch._mixture()
        return cls(copy(batch), data, _answerable(batch, data), batch_measure(batch, data, measure))

    @property
    def triplet(self) -> Hashable:
        """This is the triplet's id."""
        return self._data.studies.triplets.tolist()[0]  # type: ignore[no-any-return]

    @property
    def eps_(self) -> Floats:
        """These are the triplet's thresholds, with any rule applied."""
        return np.array(self._job.request.eps[0])

    @property
    def studies_(self) -> pd.DataFrame:
        """Each study has its own fit, and the numbers of `by_study` at the first eps."""
        return self._studies_at(float(self.eps_.flat[0]))

    def probabilities(
        self, analysis: str = "mixture", *, eps: Any = None, k: ArrayLike | None = None
    ) -> xr.Dataset:
        """The result is the triplet's part of the batch's `probabilities`."""
        found = self._batch.probabilities(self._data, analysis=analysis, eps=eps, k=k)
        return found.isel(triplet=0)

    def _thresholds(self, eps: ArrayLike | Rule | None = None) -> Floats:
        return np.array(self._batch._prepare(self._data, None, eps=eps).request.eps[0])

    def _headline_k(self) -> int:
        return _one_k(self._job)

    def _score(self, eps: float, k: int) -> tuple[dict[str, float], str, dict[str, Floats]]:
        """The shares and the status come with each usable study's results, as in the batch."""
        request = replace(self._job.request, eps=np.array([eps]), k=np.array(k))
        job = replace(self._job, request=request)
        (chunk,) = self._batch._chunks(job, ["mixture"], by_study=True)
        found = chunk.leading.probabilities
        shares = {name: float(found[name].values.item()) for name in SHARES if name in found}
        return shares, chunk.leading.status.values.item(), chunk.leading.by_entry

    def _studies_at(self, eps: float) -> pd.DataFrame:
        studies, (_, _, by_entry) = self._job.studies, self._score(eps, self._headline_k())
        names = [name for name in by_entry if not name.startswith("study_")]
        shrunken = {name: by_entry[name] for name in (*names, *CLASS_NAMES)}
        own = self._data.studies.to_frame()
        return own.join(pd.DataFrame(shrunken, studies.labels[studies.study].rename("study")))

    def _judge(self, eps: float) -> Judgement:
        """The row's probabilities alone decide.

        The mixture knows how often an effect is in one study only, so no rule second-guesses it.
        """
        studies, k = self._job.studies, self._headline_k()
        shares, status, by_entry = self._score(eps, k)
        if status != "ok":
            raise InputError(
                f"Triplet {quoted(self.triplet)} has the status {status}. Check its estimates and "
                "standard errors."
            )
        direction = evidence.leading_direction(studies, shares["pos"] - shares["neg"])
        kind, order = kind_by_shares(shares, direction), np.argsort(studies.study)

        def named(chosen: np.ndarray) -> tuple[Hashable, ...]:
            return tuple(studies.labels[studies.study[order[chosen[order]]]])

        z = direction * evidence.z_scores(studies)
        borrows = kind == "replicates" and evidence.rests_on_one(studies, direction).item()
        signs = self._score(0.0, int(majority(len(z))))[0] if kind == "no_effect" else {}
        return Judgement(
            kind=kind,
            eps=eps,
            k=k,
            count=len(z),
            direction=direction,
            shares=shares,
            status=status,
            original=None,
            carrier=named(z == z.max())[0] if borrows else None,
            real_side=next((s for s, name in SIDES.items() if signs.get(name, 0) >= CLEAR), 0),
            opposed=named(by_entry[f"study_{SIDES[-direction]}"] >= SURE),
            with_effect=named(by_entry["study_non_null"] >= LIKELY),
            is_heterogeneous=False,
        )
