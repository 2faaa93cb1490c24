"""The model of a batch of effects."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from tqdm import tqdm

from replicability._counting import Variables
from replicability._data.correlation import check_correlation, for_labels, learn_correlation
from replicability._data.sources import Reduced, Roles, Source, as_list
from replicability._data.studies import Studies, find_study
from replicability._mixture import discovery, mixture
from replicability._models import batch_results
from replicability._models.base import Model, warn_not_converged, warn_of_minority
from replicability._models.batch_results import Request
from replicability._models.eps import by_triplet, look_up_eps, require_eps, resolve_eps
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_STUDIES
from replicability._utils.threads import thread_count
from replicability._utils.types import Ints
from replicability._utils.validation import check_eps, check_k, draw_seed
from replicability.empirical_bayes import EmpiricalBayes
from replicability.priors import Priors
from replicability.thresholds import Rule

UNSETTLED = ("not_converged", "mcse_not_met", "divergences", "numerical_failure")


@dataclass(eq=False, repr=False, kw_only=True)
class ManyEffects(Model):
    """What the batch report and runs take: a `BatchReplicabilityEstimator`, which documents it."""

    _SAVED_AS = "BatchReplicabilityEstimator"

    error_correlation: Any = "auto"
    triplet: Hashable | Sequence[Hashable] = "triplet"
    priors: EmpiricalBayes | Priors | None = None
    k: ArrayLike | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns the priors and the errors' correlation. Nothing is sampled yet."""
        self._check_settings()
        priors = EmpiricalBayes() if self.priors is None else self.priors
        if not isinstance(priors, EmpiricalBayes | Priors):
            raise InputError(f"priors must be an EmpiricalBayes or a Priors, not {priors!r}.")
        reduced = self.reduce(X, y)
        studies = reduced.studies.usable()
        request = self._request(reduced, studies, self.eps, self.k)
        self.priors_ = priors if isinstance(priors, Priors) else priors.learn(studies)
        if isinstance(self.error_correlation, str) and self.error_correlation == "auto":
            self.error_correlation_ = learn_correlation(studies)
        else:
            self.error_correlation_ = check_correlation(self.error_correlation, studies)
        self.mixture_sample_ = mixture.training_sample(studies)
        self.__dict__.pop("mixture_", None)
        self.seed_ = draw_seed(self.random_state)
        self.outcome_name_ = getattr(y, "name", None)
        sampler = self._sampler(self.seed_)
        names = batch_results.column_names(studies, request, self.analysis, sampler)
        self.columns_out_ = [*([] if reduced.notes is None else reduced.notes), *names]
        if not isinstance(X, Source | Reduced):
            self._remember_features(X)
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
        """Every probability of these triplets, which need not be the fitted ones.

        Returns
        -------
        xarray.Dataset
            As from `ReplicabilityEstimator.probabilities`, with a `triplet` dimension in order of
            first appearance, and each triplet's `k`, `n_studies`, `draws`, `rhat` and `status`.
            Where a probability is undefined it is NaN, and `status` says why.
        """
        reduced, studies, request = self._prepare(X, y, eps, k)
        analysis = self._analysis(analysis)
        chunks = (found[0] for _, found in self._chunks(studies, request, [analysis], True))
        result = batch_results.to_dataset(chunks, reduced.studies, request)
        notes = {} if reduced.notes is None else dict(reduced.notes.items())
        result = result.assign_coords(
            {name: ("triplet", v.to_numpy()) for name, v in notes.items()}
        )
        attrs = {"analysis": analysis, "rows_dropped": reduced.rows_dropped}
        return result.assign_attrs(attrs | reduced.counts)

    def frames(
        self, X: Any, y: Any = None, analyses: Sequence[str] = ("hierarchical", "independent")
    ) -> Iterator[pd.DataFrame]:
        """`transform` a chunk of triplets at a time, for results that need not fit in memory.

        The columns of each analysis after the first start with its name.
        """
        reduced, studies, request = self._prepare(X, y, None, None)
        analyses = [self._analysis(analysis) for analysis in analyses]
        for triplets, found in self._chunks(studies, request, analyses, False):
            named = dict(zip(analyses, found, strict=True))
            frame = batch_results.to_frame(
                named, studies.triplets[triplets], request.select(triplets)
            )
            if reduced.notes is not None:
                frame = pd.concat(
                    [reduced.notes.iloc[triplets].set_axis(frame.index), frame], axis=1
                )
            yield frame

    def discoveries(self, X: Any, y: Any = None, fdr: float = 0.05) -> pd.DataFrame:
        """The triplets in which k true effects pass eps in one direction, at this error rate.

        Returns
        -------
        pandas.DataFrame
            For each triplet: `mixture_probability`, its `directional` under `mixture_`; `q_value`,
            the expected share of errors in the list that ends with it; and whether it is a
            `discovery`. A triplet with fewer than k usable studies has NaN.
        """
        fdr = discovery.check_fdr(fdr)
        probability = self.mixture_probabilities(X, y)
        return pd.DataFrame(
            discovery.discovery_columns(np.asarray(probability, np.float64), fdr), probability.index
        )

    def mixture_probabilities(self, X: Any, y: Any = None) -> "pd.Series[float]":
        """The part of `discoveries` that depends on no other triplet."""
        _, studies, request = self._prepare(X, y, None, None)
        request.require_single("The discovery list")
        prior, sampler = self.mixture_, replace(self._sampler(self.seed_), engine="native")
        found = []
        for triplets in batch_results.split(studies, sampler, request):
            part = studies.select(triplets)
            eps, k = request.eps[triplets].ravel(), request.ks(part)
            found.append(mixture.mixture_scores(prior, part, eps, k, sampler))
        return pd.Series(np.concatenate(found), studies.triplets, name="mixture_probability")

    @cached_property
    def mixture_(self) -> xr.Dataset:
        """The discovery list's prior, solved on first use from the triplets that `fit` kept."""
        self._require_fit()
        if (sample := self.mixture_sample_) is None:
            raise InputError(
                f"A discovery list needs a fit on at least {mixture.LEAST_TRIPLETS} triplets, in "
                f"at most {mixture.MAX_LABELS} studies. For fewer, use "
                "classical.partial_conjunction."
            )
        correlation = for_labels(self.error_correlation_, sample.indexes["study"])
        return mixture.learn_mixture(sample, correlation, thread_count(self.n_jobs))

    def reduce(self, X: Any, y: Any = None) -> Reduced:
        """Each study's least-squares fit. Every method takes the result in place of X and y."""
        if isinstance(X, Reduced):
            return X
        if isinstance(X, Source):
            if y is not None:
                raise InputError(f"{type(X).__name__} brings its own outcomes. Pass no y.")
            return X.reduce(self.roles(), thread_count(self.n_jobs))
        seen = getattr(self, "outcome_name_", None)
        if y is None and self.outcome is None and seen in list(getattr(X, "columns", ())):
            return self._reduce(X, y, outcome=seen)
        return self._reduce(X, y)

    def roles(self) -> Roles:
        if not (keys := as_list(self.triplet)):
            raise InputError("triplet must name the column, or columns, that identify an effect.")
        return replace(
            super().roles(), triplet=keys, eps=self.eps if isinstance(self.eps, str) else None
        )

    def _checked(self, X: Any, y: Any) -> Reduced:
        self._require_fit()
        self._check_settings()
        if not isinstance(X, Source | Reduced):
            self._check_features(X)
        return self.reduce(X, y)

    def _prepare(self, X: Any, y: Any, eps: Any, k: Any) -> tuple[Reduced, Studies, Request]:
        reduced = self._checked(X, y)
        studies = reduced.studies.usable()
        correlation = None if studies.has_rows else self.error_correlation_
        # A number or a labelled matrix also speaks of studies that `fit` did not see.
        if isinstance(self.error_correlation, Real | pd.DataFrame):
            correlation = check_correlation(self.error_correlation, studies)
        studies = replace(studies, correlation=for_labels(correlation, studies.labels))
        request = self._request(
            reduced, studies, self.eps if eps is None else eps, self.k if k is None else k
        )
        if request.k is not None:
            warn_of_minority(request.k, studies.counts)
        return reduced, studies, request

    def _request(self, reduced: Reduced, studies: Studies, eps: Any, k: Any) -> Request:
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
        most = max(studies.counts.max(), 2) if isinstance(k, str) else MAX_STUDIES
        original = -1 if self.original is None else find_study(self.original, studies.labels)
        return Request(own, shared, None if k is None else check_k(k, most), original)

    def _chunks(
        self, studies: Studies, request: Request, analyses: Sequence[str], by_study: bool
    ) -> Iterator[tuple[Ints, list[Variables]]]:
        sampler = self._sampler(self.seed_)
        total, unsettled = len(studies.triplets), 0
        with tqdm(
            total=total, unit="triplet", delay=1, leave=False, disable=not self.verbose
        ) as bar:
            for triplets in batch_results.split(studies, sampler, request):
                part = studies.select(triplets)
                found = [
                    batch_results.score(
                        part, self.priors_, request.select(triplets), a, sampler, by_study
                    )
                    for a in analyses
                ]
                status = found[0]["status"][1].reshape(len(triplets), -1)
                unsettled += int(
                    pd.DataFrame(status, dtype=object).isin(UNSETTLED).any(axis=1).sum()
                )
                bar.update(len(triplets))
                yield triplets, found
        if unsettled:
            warn_not_converged(
                f"{unsettled:,} of {total:,} triplets have not converged; their status says how. "
                "Check that the priors are in the units of the data.",
                stacklevel=2,
            )
