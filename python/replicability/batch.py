"""The scikit-learn estimator for many effects."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from replicability import batch_results, discovery, thresholds
from replicability.base import BaseReplicability, warn_of_minority
from replicability.batch_results import Request
from replicability.correlation import check_correlation, for_labels, learn_correlation
from replicability.draws import find_study
from replicability.empirical_bayes import EmpiricalBayes
from replicability.priors import Priors
from replicability.probabilities import Variables
from replicability.reduction import Reduced, Roles, Source, as_list
from replicability.settings import (
    MAX_STUDIES,
    Ints,
    Seed,
    check_eps,
    check_k,
    check_size,
    draw_seed,
    thread_count,
)
from replicability.studies import Studies

UNSETTLED = ("not_converged", "mcse_not_met", "divergences", "numerical_failure")


class BatchReplicabilityEstimator(TransformerMixin, BaseReplicability):  # type: ignore[misc]
    """The replication probabilities of many effects, such as variant-gene-tissue triplets.

    `fit` learns the priors; the other methods sample each triplet under them. A triplet's result
    depends on `random_state`, its id, its data and the priors, and on nothing else. X is a long
    table of rows or of summary data, `Matrices`, or files as in `replicability.genome`.

    Parameters
    ----------
    eps : float, list of float, column name, Series or dict by triplet, or a rule
        A list adds an `eps` dimension; the last three give each triplet its own threshold.
    triplet : column or list of columns, default "triplet"
    priors : EmpiricalBayes or Priors, default EmpiricalBayes()
        A `Priors` is used for every triplet, with unset fields scaled triplet by triplet.
    error_correlation : "auto", None, float or DataFrame, default "auto"
        Of the errors of summary data from studies that share people. "auto" estimates it from the
        null-looking triplets, and applies it where it is clearly not zero.
    k : int, list of int or "all", optional
        By default the majority of each triplet's own usable studies.
    original : study label, optional
        Adds `cond` for this study.
    engine : {"auto", "stan", "native"}, default "auto"
        "auto" is native. Stan takes about ten thousand times as long, and is for audits.
    study, predictor, outcome, se, variance, covariates, robust, metric, analysis, mcse, \
random_state, n_jobs, verbose
        As in `ReplicabilityEstimator`.

    Attributes
    ----------
    priors_ : Priors
        They can be given to any other estimator.
    error_correlation_ : pandas.DataFrame or None
    seed_ : int
        Drawn from `random_state`; all sampling derives from it.

    Examples
    --------
    >>> from replicability.datasets import simulate_eqtl
    >>> table = simulate_eqtl(100, summary=True, random_state=0)
    >>> batch = BatchReplicabilityEstimator(eps=0.1, se="se", outcome="estimate")
    >>> batch.fit(table).probabilities(table)["directional"].shape
    (100,)
    """

    def __init__(
        self,
        eps: Any = None,
        *,
        triplet: Hashable | Sequence[Hashable] = "triplet",
        study: Hashable = "study",
        predictor: Hashable = "x",
        outcome: Hashable = None,
        se: Hashable = None,
        variance: Hashable = None,
        covariates: Sequence[Hashable] | str | None = None,
        robust: bool = False,
        error_correlation: Any = "auto",
        priors: EmpiricalBayes | Priors | None = None,
        metric: str = "directional",
        analysis: str = "hierarchical",
        original: Hashable = None,
        k: ArrayLike | None = None,
        engine: str = "auto",
        mcse: float = 0.01,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.eps = eps
        self.triplet = triplet
        self.study = study
        self.predictor = predictor
        self.outcome = outcome
        self.se = se
        self.variance = variance
        self.covariates = covariates
        self.robust = robust
        self.error_correlation = error_correlation
        self.priors = priors
        self.metric = metric
        self.analysis = analysis
        self.original = original
        self.k = k
        self.engine = engine
        self.mcse = mcse
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns the priors and the errors' correlation. Nothing is sampled yet."""
        self._check_settings()
        priors = EmpiricalBayes() if self.priors is None else self.priors
        if not isinstance(priors, EmpiricalBayes | Priors):
            raise ValueError(f"priors must be an EmpiricalBayes or a Priors, not {priors!r}.")
        reduced = self.reduce(X, y)
        studies = reduced.studies.usable()
        request = self._request(reduced, studies, self.eps, self.k)
        self.priors_ = priors if isinstance(priors, Priors) else priors.learn(studies)
        if isinstance(self.error_correlation, str) and self.error_correlation == "auto":
            self.error_correlation_ = learn_correlation(studies)
        else:
            self.error_correlation_ = check_correlation(self.error_correlation, studies)
        self.mixture_sample_ = discovery.training_sample(studies)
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

    def transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        """`probabilities` with a row for each triplet, without those of the single studies.

        A Pipeline passes no y here, so the outcome must be a column of X: `outcome`, or else the
        one with the name of the y that `fit` saw. Several k or eps become suffixes of the columns.
        """
        reduced = self._checked(X, y)
        size = len(reduced.studies.triplets) * len(self.columns_out_)
        check_size(size, "The result", "Use frames(), or score fewer triplets at a time.")
        return pd.concat(self.frames(reduced, None, [self.analysis]))

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        return self.fit(X, y).transform(X, y)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The columns of `transform`."""
        check_is_fitted(self)
        return np.array(self.columns_out_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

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
        mixture, sampler = self.mixture_, replace(self._sampler(self.seed_), engine="native")
        found = []
        for triplets in batch_results.split(studies, sampler, request):
            part = studies.select(triplets)
            eps, k = request.eps[triplets].ravel(), request.ks(part)
            found.append(discovery.mixture_scores(mixture, part, eps, k, sampler))
        return pd.Series(np.concatenate(found), studies.triplets, name="mixture_probability")

    @cached_property
    def mixture_(self) -> xr.Dataset:
        """The discovery list's prior, solved on first use from the triplets that `fit` kept."""
        check_is_fitted(self)
        if (sample := self.mixture_sample_) is None:
            raise ValueError(
                f"A discovery list needs a fit on at least {discovery.LEAST_TRIPLETS} triplets, in "
                f"at most {discovery.MAX_LABELS} studies. For fewer, use "
                "classical.partial_conjunction."
            )
        correlation = for_labels(self.error_correlation_, sample.indexes["study"])
        return discovery.learn_mixture(sample, correlation, thread_count(self.n_jobs))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `metric` over the triplets that have a value."""
        _, studies, request = self._prepare(X, y, None, None)
        request.require_single("score")
        chunks = self._chunks(studies, request, [self.analysis], False)
        values = np.concatenate([found[0][self.metric][1].ravel() for _, found in chunks])
        if np.isnan(values).all():
            raise ValueError(f"No triplet has a value of {self.metric!r}; see their status.")
        return float(np.nanmean(values))

    def reduce(self, X: Any, y: Any = None) -> Reduced:
        """Each study's least-squares fit. Every method takes the result in place of X and y."""
        if isinstance(X, Reduced):
            return X
        if isinstance(X, Source):
            if y is not None:
                raise ValueError(f"{type(X).__name__} brings its own outcomes. Pass no y.")
            return X.reduce(self.roles(), thread_count(self.n_jobs))
        seen = getattr(self, "outcome_name_", None)
        if y is None and self.outcome is None and seen in list(getattr(X, "columns", ())):
            return self._reduce(X, y, outcome=seen)
        return self._reduce(X, y)

    def roles(self) -> Roles:
        if not (keys := as_list(self.triplet)):
            raise ValueError("triplet must name the column, or columns, that identify an effect.")
        return replace(
            super().roles(), triplet=keys, eps=self.eps if isinstance(self.eps, str) else None
        )

    def _checked(self, X: Any, y: Any) -> Reduced:
        check_is_fitted(self)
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
            raise ValueError("No row has a triplet. Check the triplet column.")
        shared = None
        if isinstance(eps, str) and eps == self.eps:
            own = thresholds.require_eps(reduced.eps, studies.triplets)
        elif thresholds.by_triplet(eps):
            own = thresholds.look_up_eps(eps, studies.triplets)
        else:
            own = thresholds.resolve_eps(eps, studies)
            shared = None if isinstance(eps, thresholds.Rule) else check_eps(eps)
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
            warnings.warn(
                f"{unsettled:,} of {total:,} triplets have not converged; their status says how. "
                "Check that the priors are in the units of the data.",
                ConvergenceWarning,
                stacklevel=2,
            )
