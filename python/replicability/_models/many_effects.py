"""This is the model of a batch of effects."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from tqdm import tqdm

from replicability._data.correlation import check_correlation, for_labels, learn_correlation
from replicability._data.sources import Reduced, Roles, Source, as_list
from replicability._data.studies import Studies, find_study
from replicability._mixture import discovery, mixture
from replicability._models import batch_results
from replicability._models.base import Model, warn_not_converged, warn_of_minority
from replicability._models.batch_fit import BatchFit, given_correlation
from replicability._models.batch_request import LEAST_K, Request, split
from replicability._models.batch_results import Chunk
from replicability._models.batch_scores import score
from replicability._models.eps import by_triplet, look_up_eps, require_eps, resolve_eps
from replicability._models.fitted import Features
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_STUDIES
from replicability._utils.threads import thread_count
from replicability._utils.validation import check_eps, check_k, draw_seed
from replicability.empirical_bayes import EmpiricalBayes
from replicability.priors import Priors
from replicability.thresholds import Rule


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job is the data of one call, ready to be scored."""

    reduced: Reduced
    studies: Studies
    """These are the usable studies, with the correlation of their errors."""
    request: Request


@dataclass(eq=False, repr=False, kw_only=True)
class ManyEffects(Model[BatchFit]):
    """This is `BatchReplicabilityEstimator`, which documents it, without scikit-learn."""

    _SAVED_AS = "BatchReplicabilityEstimator"
    _FIT_TYPE = BatchFit
    _ON_REQUEST = ("mixture_",)

    error_correlation: Any = "auto"
    triplet: Hashable | Sequence[Hashable] = "triplet"
    priors: EmpiricalBayes | Priors | None = None
    k: ArrayLike | None = None

    @property
    def priors_(self) -> Priors:
        return self._fitted().priors

    @property
    def mixture_(self) -> xr.Dataset:
        """The discovery list's prior is solved on first use, from the triplets that `fit` kept."""
        return self._solve_mixture().copy(deep=True)

    def fit(self, X: Any, y: Any = None) -> Self:
        """The batch learns its priors and the errors' correlation. Nothing is sampled yet."""
        self._check_settings()
        priors = EmpiricalBayes() if self.priors is None else self.priors
        if not isinstance(priors, EmpiricalBayes | Priors):
            raise InputError(f"priors must be an EmpiricalBayes or a Priors, not {priors!r}.")
        reduced = self._read(X, y, self._roles())
        studies = reduced.studies.usable()
        request = self._request(reduced, studies, self.eps, self.k)

        if isinstance(self.error_correlation, str) and self.error_correlation == "auto":
            correlation = learn_correlation(studies)
        else:
            correlation = check_correlation(self.error_correlation, studies)
        if isinstance(priors, EmpiricalBayes):
            by_label = for_labels(correlation, studies.labels)
            priors = priors.learn(replace(studies, correlation=by_label))
        seed = draw_seed(self.random_state)
        notes = () if reduced.notes is None else reduced.notes.columns
        results = batch_results.column_names(studies, request, self.analysis, self._sampler(seed))
        self._adopt(
            BatchFit(
                seed=seed,
                features=Features.of(X) if _is_table(X) else None,
                error_correlation=correlation,
                priors=priors,
                given_correlation=given_correlation(self.error_correlation),
                outcome_name=getattr(y, "name", None),
                columns_out=(*notes, *results),
                mixture_sample=mixture.training_sample(studies),
            )
        )
        return self

    def probabilities(
        self,
        X: Any,
        y: Any = None,
        analysis: str | None = None,
        *,
        eps: Any = None,
        k: ArrayLike | None = None,
    ) -> xr.Dataset:
        """The result holds every probability of these triplets, which need not be the fitted ones.

        Returns
        -------
        xarray.Dataset
            As from `ReplicabilityEstimator.probabilities`, with a `triplet` dimension in order of
            first appearance, and each triplet's `k`, `n_studies`, `draws`, `rhat` and `status`.
            Where a probability is undefined it is NaN, and `status` says why.
        """
        job, analysis = self._prepare(X, y, eps=eps, k=k), self._analysis(analysis)
        reduced = job.reduced
        chunks = self._chunks(job, [analysis], by_study=True)
        result = batch_results.to_dataset(chunks, reduced.studies, job.request)
        if reduced.notes is not None:
            notes = {name: ("triplet", note.to_numpy()) for name, note in reduced.notes.items()}
            result = result.assign_coords(notes)
        attrs = {"analysis": analysis, "rows_dropped": reduced.rows_dropped}
        return result.assign_attrs(attrs | reduced.counts)

    def frames(
        self, X: Any, y: Any = None, analyses: Sequence[str] = ("hierarchical", "independent")
    ) -> Iterator[pd.DataFrame]:
        """The rows of `transform` come a chunk at a time, so that they need not fit in memory.

        The columns of each analysis after the first start with its name.
        """
        job = self._prepare(X, y)
        analyses = [self._analysis(analysis) for analysis in analyses]
        if not analyses:
            raise InputError("analyses is empty. Name at least one, such as 'hierarchical'.")
        for chunk in self._chunks(job, analyses, by_study=False):
            frame = batch_results.to_frame(chunk)
            if job.reduced.notes is not None:
                notes = job.reduced.notes.iloc[chunk.positions].set_axis(frame.index)
                frame = pd.concat([notes, frame], axis=1)
            yield frame

    def discoveries(self, X: Any, y: Any = None, fdr: float = 0.05) -> pd.DataFrame:
        """The list marks the triplets in which k true effects pass eps in one direction.

        Its expected share of errors is at most `fdr`.

        Returns
        -------
        pandas.DataFrame
            For each triplet: `mixture_probability`, its `directional` under `mixture_`; `q_value`,
            the expected share of errors in the list that ends with it; and whether it is a
            `discovery`. A triplet with fewer than k usable studies has NaN.
        """
        fdr = discovery.check_fdr(fdr)
        probability = self.mixture_probabilities(X, y)
        columns = discovery.discovery_columns(np.asarray(probability, np.float64), fdr)
        return pd.DataFrame(columns, probability.index)

    def mixture_probabilities(self, X: Any, y: Any = None) -> "pd.Series[float]":
        """The result is the part of `discoveries` that depends on no other triplet."""
        job = self._prepare(X, y)
        job.request.require_single("The discovery list")
        prior = self._solve_mixture()
        sampler = replace(self._sampler(self.seed_), engine="native")
        found = []
        for positions in split(job.studies, sampler, job.request):
            studies, request = job.studies.select(positions), job.request.select(positions)
            eps, k = request.eps.ravel(), request.ks(studies)
            found.append(mixture.mixture_scores(prior, studies, eps, k, sampler))
        return pd.Series(np.concatenate(found), job.studies.triplets, name="mixture_probability")

    def reduce(self, X: Any, y: Any = None) -> Reduced:
        """The result holds each study's own fit. Every method takes it in place of X and y."""
        roles = self._roles()
        if y is None and self.outcome is None and self.__sklearn_is_fitted__():
            seen = self._fitted().outcome_name
            if seen in list(getattr(X, "columns", ())):
                roles = replace(roles, outcome=seen)
        return self._read(X, y, roles)

    def _roles(self) -> Roles:
        keys = as_list(self.triplet)
        if not keys:
            raise InputError("triplet must name the column, or columns, that identify an effect.")
        eps_column = self.eps if isinstance(self.eps, str) else None
        return replace(super()._roles(), triplet=keys, eps=eps_column)

    def _read(self, X: Any, y: Any, roles: Roles) -> Reduced:
        if isinstance(X, Reduced):
            return X
        if isinstance(X, Source):
            if y is not None:
                raise InputError(f"{type(X).__name__} brings its own outcomes. Pass no y.")
            return X.reduce(roles, thread_count(self.n_jobs))
        return self._reduce(X, y, roles)

    def _solve_mixture(self) -> xr.Dataset:
        fit = self._fitted()
        if fit.mixture is not None:
            return fit.mixture
        if fit.mixture_sample is None:
            raise InputError(
                f"A discovery list needs a fit on at least {mixture.LEAST_TRIPLETS} triplets, in "
                f"at most {mixture.MAX_LABELS} studies. For fewer, use "
                "classical.partial_conjunction."
            )
        correlation = for_labels(fit.error_correlation, fit.mixture_sample.indexes["study"])
        solved = mixture.learn_mixture(fit.mixture_sample, correlation, thread_count(self.n_jobs))
        self._adopt(replace(fit, mixture=solved))
        return solved

    def _checked(self, X: Any, y: Any) -> Reduced:
        """X is reduced once the fit, the settings and its columns have been checked."""
        self._fitted()
        self._check_settings()
        if _is_table(X):
            self._check_features(X)
        return self.reduce(X, y)

    def _prepare(self, X: Any, y: Any, *, eps: Any = None, k: ArrayLike | None = None) -> Job:
        """An `eps` or a `k` given here takes the place of the setting."""
        reduced, fit = self._checked(X, y), self._fitted()
        studies = reduced.studies.usable()
        if fit.given_correlation is not None:
            correlation = check_correlation(fit.given_correlation, studies)
        else:
            correlation = None if studies.has_rows else fit.error_correlation
        studies = replace(studies, correlation=for_labels(correlation, studies.labels))
        request = self._request(
            reduced, studies, self.eps if eps is None else eps, self.k if k is None else k
        )
        if request.k is not None:
            warn_of_minority(request.k, studies.counts)
        return Job(reduced=reduced, studies=studies, request=request)

    def _request(
        self, reduced: Reduced, studies: Studies, eps: Any, k: ArrayLike | None
    ) -> Request:
        if len(studies.triplets) == 0:
            raise InputError("No row has a triplet. Check the triplet column.")
        shared = None
        if isinstance(eps, str) and eps == self.eps:
            own = require_eps(reduced.eps, studies.triplets)
        elif by_triplet(eps):
            own = look_up_eps(eps, studies.triplets)
        else:
            own = resolve_eps(eps, studies)
            shared = None if isinstance(eps, Rule) else check_eps(eps)
        # "all" stops at the largest triplet. A number may exceed it, and then gives NaN.
        largest_k = max(studies.counts.max(), LEAST_K) if isinstance(k, str) else MAX_STUDIES
        return Request(
            eps=own,
            shared_eps=shared,
            k=None if k is None else check_k(k, largest_k),
            original=None if self.original is None else find_study(self.original, studies.labels),
        )

    def _chunks(self, job: Job, analyses: Sequence[str], *, by_study: bool) -> Iterator[Chunk]:
        """The chunks are scored as they are asked for. A warning follows the last, if needed."""
        fit = self._fitted()
        sampler = self._sampler(fit.seed)
        total, unsettled = len(job.studies.triplets), 0
        bar = tqdm(total=total, unit="triplet", delay=1, leave=False, disable=not self.verbose)
        with bar:
            for positions in split(job.studies, sampler, job.request):
                studies, request = job.studies.select(positions), job.request.select(positions)
                found = {
                    name: score(studies, fit.priors, request, name, sampler, by_study=by_study)
                    for name in analyses
                }
                chunk = Chunk(positions=positions, studies=studies, request=request, analyses=found)
                unsettled += chunk.leading.count_unsettled()
                bar.update(len(positions))
                yield chunk
        if unsettled:
            warn_not_converged(
                f"{unsettled:,} of {total:,} triplets have not converged; their status says how. "
                "Check that the priors are in the units of the data.",
                stacklevel=2,
            )


def _is_table(X: object) -> bool:
    return not isinstance(X, Source | Reduced)
