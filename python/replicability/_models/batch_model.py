"""A batch has settings, learns from data, and turns the data of each later call into a job."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import xarray as xr
from numpy.typing import ArrayLike

from replicability._data.correlation import for_labels
from replicability._data.guards import check_studies
from replicability._data.sources import Reduced, Roles, Source, as_list
from replicability._data.studies import Studies, find_study
from replicability._io import rows
from replicability._mixture.prior import MixturePrior
from replicability._mixture.sample import LEAST_TRIPLETS, MOST_STUDIES, Sample
from replicability._models import batch_learning, batch_results, hits
from replicability._models.base import ANALYSES, Model, warn_of_minority
from replicability._models.batch_fit import BatchFit, given_correlation
from replicability._models.batch_job import Job
from replicability._models.batch_request import LEAST_K, Request
from replicability._models.batch_scores import Scorer
from replicability._models.eps import (
    by_triplet,
    check_pooled_unit,
    look_up_eps,
    require_eps,
    resolve_eps,
)
from replicability._models.fitted import Features, column_labels
from replicability._models.measure import on_scale, refuse_ambiguous
from replicability._utils.allow import allowed, refuse
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_STUDIES
from replicability._utils.threads import thread_count
from replicability._utils.validation import check_eps, check_k, draw_seed
from replicability.empirical_bayes import EmpiricalBayes
from replicability.priors import Priors
from replicability.thresholds import Rule


@dataclass(eq=False, repr=False, kw_only=True)
class BatchModel(Model[BatchFit]):
    """`ManyEffects` adds the methods that score triplets."""

    _SAVED_AS = "BatchReplicabilityEstimator"
    _FIT_TYPE = BatchFit
    _ANALYSES = ("auto", "mixture", *ANALYSES)
    _ON_REQUEST = ("mixture_",)

    analysis: str = "auto"
    error_correlation: Any = "auto"
    triplet: Hashable | Sequence[Hashable] = "triplet"
    priors: EmpiricalBayes | Priors | None = None
    k: ArrayLike | None = None
    selected_in: Hashable = None

    @property
    def analysis_(self) -> str:
        return self._analysis(None)

    @property
    def measure_(self) -> str | None:
        return self._fitted().estimand.measure

    @property
    def levels_(self) -> tuple[str, ...]:
        return self._fitted().levels

    @property
    def priors_(self) -> Priors:
        return self._fitted().priors

    @property
    def mixture_(self) -> xr.Dataset:
        return self._mixture().to_dataset()

    def fit(self, X: Any, y: Any = None) -> Self:
        """The batch learns its priors and the errors' correlation. No triplet is scored yet."""
        self._check_settings()
        priors = EmpiricalBayes() if self.priors is None else self.priors
        if not isinstance(priors, EmpiricalBayes | Priors):
            raise InputError(f"priors must be an EmpiricalBayes or a Priors, not {priors!r}.")
        job = self._guarded(self._read(X, y, self._roles()))

        studies, selected_in, threads = job.studies, self.selected_in, thread_count(self.n_jobs)
        sample = Sample.of(
            studies if selected_in is None else hits.with_study(studies, selected_in)
        )
        analysis = self._resolve(
            self.analysis,
            has_mixture=sample is not None,
            priors_were_set=self.priors is not None,
            from_hits=selected_in is not None,
        )
        objection = hits.objection(studies, job.request, selected_in)
        # Given priors learn nothing from the hits, until a discovery list asks for the mixture.
        if objection and (analysis == "mixture" or isinstance(priors, EmpiricalBayes)):
            refuse("selected", allowed(self.allow), objection)
        if selected_in is None:
            learned = batch_learning.learn(
                self.error_correlation, studies, sample, threads, need_mixture=analysis == "mixture"
            )
        elif sample is None:
            raise _cannot_learn_mixture()
        else:
            study = hits.find(selected_in, sample.labels)
            learned = batch_learning.learn_from_hits(
                self.error_correlation, studies, sample, study, threads
            )
        if isinstance(priors, EmpiricalBayes):
            by_label = for_labels(learned.correlation, studies.labels)
            priors = priors.learn(studies.with_correlation(by_label), threads)
        fit = BatchFit(
            seed=draw_seed(self.random_state),
            features=Features.of(X) if _is_table(X) else None,
            error_correlation=learned.correlation,
            priors=priors,
            priors_were_set=self.priors is not None,
            mixture=learned.mixture,
            mixture_sample=sample if learned.mixture is None else None,
            correlation_source=learned.source,
            given_correlation=given_correlation(self.error_correlation),
            selected_in=selected_in,
            objection=objection,
            outcome_name=getattr(y, "name", None),
            columns_out=(),
        )
        self._adopt(self._with_columns(fit, job))
        return self

    def reduce(self, X: Any, y: Any = None) -> Reduced:
        """The result holds each study's own fit. Every method takes it in place of X and y."""
        roles = self._scoring_roles()
        if y is None and self.outcome is None and self.__sklearn_is_fitted__():
            seen = self._fitted().outcome_name
            if seen in list(getattr(X, "columns", ())):
                roles = replace(roles, outcome=seen)
        return self._read(X, y, roles)

    def _borrow(self, teacher: "BatchModel", reduced: Reduced) -> None:
        """In place of `fit`, the batch takes what `teacher` learned from other data."""
        self._check_settings()
        job = self._guarded(reduced)
        fit, seed = teacher._fitted(), draw_seed(self.random_state)
        learned_on = fit.mixture or fit.mixture_sample
        if learned_on is not None:
            hits.require_shared_study(job.studies.labels, learned_on.labels)
        fit = replace(fit, seed=seed, features=None, outcome_name=None, is_borrowed=True)
        self._adopt(self._with_columns(fit, job))

    def _guarded(self, reduced: Reduced) -> Job:
        """The data that a batch is fitted for pass the guards."""
        check_studies(reduced, allowed(self.allow))
        studies = reduced.studies.usable()
        check_pooled_unit(self.eps, studies, allowed(self.allow))
        request = self._request(reduced, studies, self.eps, self.k)
        return Job(reduced=reduced, studies=studies, request=request)

    def _with_columns(self, fit: BatchFit, job: Job) -> BatchFit:
        analysis = self._resolve(
            self.analysis,
            has_mixture=fit.has_mixture,
            priors_were_set=fit.priors_were_set,
            from_hits=fit.selected_in is not None,
        )
        prior = fit.mixture if fit.mixture and analysis == "mixture" else Priors()
        scorer = Scorer(analysis=analysis, priors=prior, sampler=self._sampler(fit.seed))
        notes = () if job.reduced.notes is None else job.reduced.notes.columns
        results = batch_results.column_names(job.studies, job.request, scorer)
        read = job.reduced
        return replace(
            fit, columns_out=(*notes, *results), levels=read.levels, estimand=read.estimand
        )

    def _roles(self) -> Roles:
        keys = as_list(self.triplet)
        if not keys:
            raise InputError("triplet must name the column, or columns, that identify an effect.")
        eps_column = self.eps if isinstance(self.eps, str) else None
        return replace(super()._roles(), triplet=keys, eps=eps_column)

    def _scoring_roles(self) -> Roles:
        """Later rows get the errors that `fit` chose, so no triplet's depend on its company."""
        roles = self._roles()
        if self.robust is not None or not self.__sklearn_is_fitted__():
            return roles
        return replace(roles, needs_robust=self._fitted().estimand.needed_robust)

    def _read(self, X: Any, y: Any, roles: Roles) -> Reduced:
        if isinstance(X, Reduced):
            return X
        if isinstance(X, Source):
            if y is not None:
                raise InputError(f"{type(X).__name__} brings its own outcomes. Pass no y.")
            return X.reduce(roles, thread_count(self.n_jobs))
        return self._reduce(X, y, roles)

    def _context(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A result's file records what decided it, in plain values."""
        fit = self._fitted()
        chosen: dict[str, Any] = {
            "analysis": self.analysis_,
            "correlation_source": fit.correlation_source.value,
        }
        chosen["learned_from"] = fit.learned_from
        chosen |= {"levels": list(fit.levels), "estimand": fit.estimand.to_plain()}
        return rows.context(settings, asdict(fit.priors), fit.error_correlation) | chosen

    def _analysis(self, analysis: str | None) -> str:
        asked, fit = super()._analysis(analysis), self._fitted()
        return self._resolve(
            asked,
            has_mixture=fit.has_mixture,
            priors_were_set=fit.priors_were_set,
            from_hits=fit.selected_in is not None,
        )

    def _analyses(self, analyses: Sequence[str] | None) -> list[str]:
        """Each analysis comes once, under the name of what it stands for."""
        asked = (self.analysis, "independent") if analyses is None else as_list(analyses)
        if not asked:
            raise InputError("analyses is empty. Name at least one, such as 'auto'.")
        return list(dict.fromkeys(self._analysis(str(analysis)) for analysis in asked))

    def _resolve(
        self, analysis: str, *, has_mixture: bool, priors_were_set: bool, from_hits: bool
    ) -> str:
        if analysis == "auto":
            speaks_of_student_t = (
                priors_were_set or self.engine == "stan" or self._metric_is_generative()
            )
            can_learn = has_mixture or from_hits
            analysis = "mixture" if can_learn and not speaks_of_student_t else "hierarchical"
        if analysis == "hierarchical" and from_hits:
            raise InputError(
                "selected_in corrects the mixture analysis alone, and a setting asks for the "
                f"hierarchical one. For that, {hits.LEARN_FROM}."
            )
        if analysis == "mixture" and not has_mixture:
            raise _cannot_learn_mixture()
        return analysis

    def _mixture(self) -> MixturePrior:
        """A batch of another analysis learns its mixture when that is first needed."""
        fit = self._fitted()
        if fit.mixture is not None:
            return fit.mixture
        if fit.mixture_sample is None:
            raise _cannot_learn_mixture()
        if fit.objection:
            refuse("selected", allowed(self.allow), fit.objection)
        threads = thread_count(self.n_jobs)
        mixture = batch_learning.solve(fit.mixture_sample, fit.error_correlation, threads)
        self._adopt(replace(fit, mixture=mixture, mixture_sample=None))
        return mixture

    def _on_native(self) -> Self:
        """The batch keeps its fit, and does without Stan."""
        if self.engine != "stan":
            return self
        twin = copy(self)
        twin.engine = "native"
        return twin

    def _keyed_by(self, by: Sequence[Hashable], X: Any) -> Self:
        """Columns of X that name the gene join those that identify a triplet."""
        keys, columns = as_list(self.triplet), column_labels(X) if _is_table(X) else []
        twin = copy(self)
        twin.triplet = (*(name for name in by if name in columns and name not in keys), *keys)
        return twin

    def _checked(self, X: Any, y: Any) -> Reduced:
        """X is reduced once the fit, the settings and its columns have been checked."""
        self._fitted()
        self._check_settings()
        if _is_table(X):
            self._check_features(X)
        return self.reduce(X, y)

    def _prepare(self, X: Any, y: Any, *, eps: Any = None, k: ArrayLike | None = None) -> Job:
        """An `eps` or a `k` given here takes the place of the setting."""
        reduced = self._checked(X, y)
        studies = self._fitted().with_correlation(reduced.studies.usable())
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
            refuse_ambiguous(eps, reduced.estimand.measure)
            own = resolve_eps(on_scale(eps, reduced.estimand.measure), studies)
            shared = None if isinstance(eps, Rule) else check_eps(eps)
        # "all" stops at the largest triplet. A number may exceed it, and then gives NaN.
        largest_k = max(int(studies.counts.max()), LEAST_K) if isinstance(k, str) else MAX_STUDIES
        return Request(
            eps=own,
            shared_eps=shared,
            k=None if k is None else check_k(k, largest_k),
            original=None if self.original is None else find_study(self.original, studies.labels),
        )


def _cannot_learn_mixture() -> InputError:
    return InputError(
        f"The mixture analysis and its discovery list need a fit on at least {LEAST_TRIPLETS} "
        f"triplets that share their studies, of which there may be {MOST_STUDIES}. For others, use "
        "analysis='hierarchical' or classical.partial_conjunction."
    )


def _is_table(X: object) -> bool:
    return not isinstance(X, Source | Reduced)
