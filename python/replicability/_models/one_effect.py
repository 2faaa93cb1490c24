"""The model of one effect samples its posterior once, and counts the draws on request."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from replicability._data.correlation import check_correlation, for_labels
from replicability._data.design import Estimand
from replicability._data.guards import check_studies
from replicability._data.prior_table import resolve
from replicability._data.sources import Reduced, as_list
from replicability._data.studies import Studies, find_study
from replicability._data.tables import account_of_rows
from replicability._engines import native
from replicability._engines.choice import choose_engine
from replicability._engines.problems import TOO_WIDE, Problems, too_wide
from replicability._engines.sampling import RHAT_LIMIT, Posterior, sample_until_precise
from replicability._models.base import Model, warn_not_converged, warn_of_minority
from replicability._models.computed import Recipe, reduce_computed
from replicability._models.eps import check_pooled_unit, resolve_eps
from replicability._models.export import to_datatree
from replicability._models.fitted import Features
from replicability._models.leave_one_out import leave_one_out
from replicability._models.measure import on_scale, refuse_ambiguous, resolve_measure
from replicability._models.one_fit import OneFit, Sampling, label_draws, left_out, read_only
from replicability._models.replications import claimant, k_of_replications, without_entry
from replicability._models.status import status_of
from replicability._models.subgroups import read_subgroups
from replicability._models.verdict import Judgement, Sampled, judge
from replicability._utils.allow import allowed
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.threads import thread_count
from replicability._utils.types import Floats
from replicability._utils.validation import check_eps, check_k, draw_seed, majority
from replicability.draws import replication_probabilities
from replicability.priors import Priors
from replicability.thresholds import AnyRule, Correlation, Ratio, Rule

MOST_REASONS = 5
"""An error names this many left-out studies, which shows the pattern and stays readable."""


@dataclass(frozen=True)
class AnalysisDraws:
    draws: xr.Dataset
    status: str
    """It says how their sampling went."""


@dataclass(eq=False, repr=False, kw_only=True)
class OneEffect(Model[OneFit]):
    """`ReplicabilityEstimator` adds scikit-learn to this model, and documents it."""

    _SAVED_AS = "ReplicabilityEstimator"
    _FIT_TYPE = OneFit

    priors: Priors | None = None
    k: int | None = None
    measure: str | None = None
    effect: Sequence[Hashable] | None = None
    subgroup: Hashable = None

    @property
    def posterior_(self) -> xr.Dataset:
        return read_only(self._fitted().posterior)

    @property
    def independent_posterior_(self) -> xr.Dataset:
        return read_only(self._fitted().independent_posterior)

    @property
    def sample_stats_(self) -> xr.Dataset | None:
        stats = self._fitted().sample_stats
        return None if stats is None else read_only(stats)

    @property
    def eps_(self) -> Floats:
        return self._thresholds()

    @property
    def measure_(self) -> str | None:
        fit = self._fitted()
        if self.measure is None and fit.measure is not None:
            return fit.measure
        return _measure(self.measure, fit.recipe, fit.estimand, self.eps, fit.studies)

    @property
    def priors_(self) -> Priors:
        return self._fitted().priors

    @property
    def studies_(self) -> pd.DataFrame:
        return self._fitted().all_studies.to_frame()

    @property
    def account_(self) -> dict[str, dict[str, Any]] | None:
        account = self._fitted().account
        return None if account is None else account.to_json()

    @property
    def levels_(self) -> tuple[str, ...]:
        return self._fitted().levels

    @property
    def diagnostics_(self) -> dict[str, Any]:
        fit = self._fitted()
        sampling, eps, k = fit.sampling, self._thresholds().max(), self._headline_k()
        headline = replication_probabilities(fit.posterior, eps=eps, k=k, n_jobs=self.n_jobs)
        return {
            "status": status_of(headline, fit.studies, sampling.status).values.item(),
            "converged": sampling.status == "ok",
            "sampling": sampling.status,
            "rhat": sampling.rhat,
            "ess_bulk": sampling.ess_bulk,
            "mcse": sampling.mcse,
            "divergences": sampling.divergences,
            "engine": sampling.engine,
            "chains": fit.posterior.sizes["chain"],
            "draws": fit.posterior["beta"].size,
            "rows_dropped": fit.rows_dropped,
            "studies_left_out": left_out(fit.all_studies),
        }

    def fit(self, X: Any, y: Any = None) -> Self:
        """The estimator samples the posterior. If that fails, it keeps any earlier fit.

        Rows with a missing value are dropped and counted, and studies that cannot measure the
        effect are left out and named; both are in `diagnostics_`. A fit that does not converge
        warns with scikit-learn's `ConvergenceWarning`.
        """
        self._check_settings()
        if not isinstance(self.eps, Rule):
            check_eps(self.eps)
        if not isinstance(self.priors, Priors | None):
            raise InputError(f"priors must be a Priors or None, not {self.priors!r}.")
        recipe = self._recipe()
        reduced, inputs = self._read(X, y)
        subgroups = None if self.subgroup is None else read_subgroups(X, self.study, self.subgroup)
        studies = reduced.studies.usable()
        require_two(studies, reduced.studies)
        measure = _measure(self.measure, recipe, reduced.estimand, self.eps, studies)
        refuse_ambiguous(self.eps, measure)
        check_studies(reduced, self._roles().allow, measure)
        check_pooled_unit(self.eps, studies, allowed(self.allow))
        eps, k = _thresholds(self.eps, measure, studies), _headline_k(self.k, studies)
        warn_of_minority(np.array(k), len(studies.study))
        if self.original is not None:
            find_study(self.original, studies.labels[np.sort(studies.study)])

        correlation = check_correlation(self.error_correlation, studies)
        studies = replace(studies, correlation=for_labels(correlation, studies.labels))
        given_priors = self.priors or Priors()
        prior_table = resolve(given_priors, studies)
        if too_wide(studies, prior_table, eps.min().reshape(1)).item():
            raise InputError(TOO_WIDE)

        seed = draw_seed(self.random_state)
        problem = Problems.of(studies, prior_table, seed)
        engine = choose_engine(self.engine, problem, self.mcse)
        threads = thread_count(self.n_jobs)
        posterior = sample_until_precise(problem, eps, self.mcse, engine, threads, self.verbose)
        independent = {"beta_s": native.sample_independent(problem, self.mcse)}
        stats = (
            label_draws(posterior.stats, studies).drop_vars("study") if posterior.stats else None
        )

        self._adopt(
            OneFit(
                seed=seed,
                features=None if isinstance(X, Reduced) else Features.of(X),
                error_correlation=correlation,
                all_studies=reduced.studies,
                studies=studies,
                levels=reduced.levels,
                estimand=reduced.estimand,
                rows_dropped=reduced.rows_dropped,
                account=account_of_rows(reduced),
                given_priors=given_priors,
                prior_table=prior_table,
                posterior=label_draws(posterior.draws, studies),
                independent_posterior=label_draws(independent, studies),
                sample_stats=stats,
                sampling=Sampling.of(posterior, engine),
                measure=measure,
                recipe=recipe,
                inputs=inputs,
                subgroups=subgroups,
            )
        )
        _warn_unless_converged(posterior, self.mcse)
        return self

    def probabilities(
        self,
        analysis: str | None = None,
        *,
        eps: ArrayLike | AnyRule | None = None,
        k: ArrayLike | None = None,
        original: Hashable = None,
    ) -> xr.Dataset:
        """Every probability of the fitted data comes with its error, `<name>_mcse`.

        Parameters
        ----------
        analysis : {"hierarchical", "independent", "prior"}, optional
        eps : float or list of float, optional
            In place of the estimator's. A list adds an `eps` dimension.
        k : int or list of int, optional
            By default every k from 2. One number gives no `k` dimension.
        original : study label, optional
            Give `cond` for this study only.

        Returns
        -------
        xarray.Dataset
            As from `replication_probabilities`, with a `status`: "ok", "weak_evidence", or what
            went wrong in sampling. It refers to the estimator's `k` unless `k` is given here.
        """
        fit, analysis = self._fitted(), self._analysis(analysis)
        thresholds, headline_k = self._thresholds(eps), self._headline_k()
        sampled = self._draws(analysis, thresholds)
        result = replication_probabilities(
            sampled.draws,
            eps=thresholds,
            k=k,
            original=original,
            independent=analysis == "independent",
            n_jobs=self.n_jobs,
        )
        if k is not None and result["k"].to_numpy().tolist() != self.k:
            warn_of_minority(result["k"].to_numpy(), fit.study_count)
        judged = result.sel(k=headline_k) if k is None else result
        status = status_of(judged, fit.studies, sampled.status, uses_data=analysis != "prior")
        result["status"] = status
        return result.assign_attrs(
            analysis=analysis,
            headline_k=headline_k,
            rows_dropped=fit.rows_dropped,
            studies_left_out=_explain(left_out(fit.all_studies)),
        )

    def leave_one_out(
        self,
        target: Hashable | Sequence[Hashable] = None,
        evidence: Sequence[Hashable] | None = None,
        *,
        eps: ArrayLike | AnyRule | None = None,
    ) -> xr.Dataset:
        """Does each study agree with what the others predict for a new study?

        The other studies are refitted alone: unset priors are scaled from them only.

        Parameters
        ----------
        target : study label or list of them, optional
            By default every study.
        evidence : list of study labels, optional
            The body of evidence, by default every study. A target is never its own evidence.
        eps : optional, in place of the estimator's

        Returns
        -------
        xarray.Dataset of (study)
            `loo_*` with errors, their factors `own_*` and `predicted_*`, and each refit's `status`.
        """
        fit = self._fitted()
        return leave_one_out(
            fit,
            self._thresholds(eps),
            self._sampler(fit.seed),
            targets=None if target is None else as_list(target),
            evidence=None if evidence is None else as_list(evidence),
        )

    def draws(self, analysis: str | None = None) -> xr.Dataset:
        """An analysis's draws are `posterior_`, `independent_posterior_`, or from the prior."""
        return read_only(self._draws(self._analysis(analysis), self._thresholds()).draws)

    def to_datatree(self) -> xr.DataTree:
        """The tree holds a copy of the fit under ArviZ's names. ArviZ is not needed to make it."""
        return to_datatree(self._fitted(), prior=self._draws("prior", self._thresholds()).draws)

    def to_arviz(self) -> Any:
        """The installed ArviZ gets `to_datatree` in its own form: before 1.0, InferenceData."""
        try:
            arviz = import_module("arviz")
        except ImportError:
            raise ImportError("This needs ArviZ: pip install arviz") from None
        tree = self.to_datatree()
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    def _thresholds(self, eps: ArrayLike | Rule | None = None) -> Floats:
        """`eps`, or else the setting, is applied to the fitted studies."""
        fit = self._fitted()
        if eps is None:
            eps = self.eps
            refuse_ambiguous(eps, self.measure_)
        # A fit of format 1, which has no account, was made without the guards and still opens.
        if fit.account is not None:
            check_pooled_unit(eps, fit.studies, allowed(self.allow))
        return _thresholds(eps, self.measure_, fit.studies)

    def _recipe(self) -> Recipe | None:
        return None if self.effect is None else Recipe.of(self.effect)

    def _read(self, X: Any, y: Any) -> tuple[Reduced, pd.DataFrame | None]:
        """The studies come with the inputs of their estimates, where `effect` computes those."""
        if isinstance(X, Reduced):
            # A batch hands over one of its triplets in this form.
            return X, None
        if (recipe := self._recipe()) is None:
            return self._reduce(X, y, self._roles()), None
        if y is not None:
            raise InputError("effect computes the estimates from X, so it takes no y.")
        computed = reduce_computed(X, recipe, self._roles(), thread_count(self.n_jobs))
        if computed.inputs is None:
            return computed.reduced, None
        studies = computed.reduced.studies
        return computed.reduced, computed.inputs.set_axis(studies.labels[studies.study])

    def _witnesses(self) -> Self:
        """What is worded, drawn or planned rests on this model, which lacks any original."""
        fit = self._fitted()
        entry = claimant(fit.studies, self.original)
        if entry is None:
            return self
        thresholds = self._thresholds()
        others = copy(self)
        others._adopt(without_entry(fit, entry, thresholds, self._sampler(fit.seed)))
        others.original, others.measure = None, self.measure_
        others.k = k_of_replications(self._headline_k(), fit.study_count - 1)
        # A rule that depends on the data would give the replications another threshold.
        if not isinstance(self.eps, Ratio | Correlation):
            others.eps = thresholds
        return others

    def _judge(self, eps: float, known: Mapping[str, float] | None = None) -> Judgement:
        witnesses = Sampled.of(self._witnesses()._fitted())
        every = self._fitted().studies
        return judge(every, witnesses, eps, self._headline_k(), self.original, known)

    def _single_threshold(self, eps: float | Rule | None = None) -> float:
        thresholds = self._thresholds(eps)
        if thresholds.size != 1:
            raise InputError("This takes one eps, but the estimator has several. Pass eps=.")
        return thresholds.item()

    def _headline_k(self) -> int:
        """The score and the status refer to this k."""
        return _headline_k(self.k, self._fitted().studies)

    def _draws(self, analysis: str, thresholds: Floats) -> AnalysisDraws:
        """The prior is sampled on demand, until it is precise at these thresholds."""
        fit = self._fitted()
        if analysis == "hierarchical":
            return AnalysisDraws(fit.posterior, fit.sampling.status)
        if analysis == "independent":
            return AnalysisDraws(fit.independent_posterior, "ok")
        problem = native.without_data(Problems.of(fit.studies, fit.prior_table, fit.seed))
        threads = thread_count(self.n_jobs)
        prior = sample_until_precise(problem, thresholds, self.mcse, "native", threads)
        return AnalysisDraws(label_draws(prior.draws, fit.studies), prior.status)

    def _to_saved(self) -> dict[str, Any]:
        return super()._to_saved() | {"eps_": self.eps_, "diagnostics_": self.diagnostics_}


def _measure(
    stated: str | None, recipe: Recipe | None, estimand: Estimand, eps: Any, studies: Studies
) -> str | None:
    computed = recipe.measure if recipe else estimand.measure
    return resolve_measure(stated, computed, eps, studies.from_rows)


def _thresholds(eps: ArrayLike | Rule | None, measure: str | None, studies: Studies) -> Floats:
    """One threshold gives a 0-d array, and a list gives a 1-d array."""
    (of_only_triplet,) = resolve_eps(on_scale(eps, measure), studies)
    return np.array(of_only_triplet)


def _headline_k(setting: int | None, studies: Studies) -> int:
    count = len(studies.study)
    k = check_k(majority(count) if setting is None else setting, count)
    if k.ndim:
        raise InputError(f"k must be one number, not {setting!r}; probabilities() takes a list.")
    return int(k)


def _explain(reasons: dict[Hashable, str], most: int | None = None) -> str:
    named = list(reasons.items())[:most]
    return "; ".join(f"{quoted(label)}: {reason}" for label, reason in named)


def require_two(usable: Studies, all_studies: Studies) -> None:
    if len(usable.study) >= 2:
        return
    reasons = _explain(left_out(all_studies), MOST_REASONS)
    explained = f" Left out: {reasons}." if reasons else ""
    raise InputError(
        f"Replication needs at least two usable studies; found {len(usable.study)} of "
        f"{len(all_studies.study)}.{explained} Check that the study, outcome and predictor or se "
        "columns hold values, or add studies."
    )


def _warn_unless_converged(posterior: Posterior, mcse: float) -> None:
    faults = {
        "divergences": f"{posterior.divergences} divergent transitions remain",
        "not_converged": f"R-hat is {posterior.rhat:.3f}, above {RHAT_LIMIT}",
        "mcse_not_met": f"the largest MCSE is {posterior.mcse:.2g}, above {mcse:g}",
    }
    if posterior.status != "ok":
        warn_not_converged(
            f"The fit has not converged: {faults[posterior.status]} after "
            f"{posterior.draws['beta'].size:,} draws. Do not rely on it. Check that the priors "
            "are in the units of the data, or try the other engine.",
            stacklevel=3,
        )
