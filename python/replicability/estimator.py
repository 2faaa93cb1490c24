"""The scikit-learn estimator for one effect."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from replicability.base import BaseReplicability, warn_of_minority
from replicability.draws import find_study, replication_probabilities
from replicability.engines import native
from replicability.engines.problems import Problems
from replicability.engines.sampling import RHAT_LIMIT, Posterior, sample_until_precise
from replicability.priors import Priors, resolve
from replicability.settings import (
    Floats,
    Ints,
    Seed,
    check_eps,
    check_k,
    draw_seed,
    majority,
    quoted,
    thread_count,
)
from replicability.studies import Studies
from replicability.thresholds import Rule, resolve_eps


class ReplicabilityEstimator(BaseReplicability):
    """The probability that one effect replicates across studies.

    Fits the Student-t hierarchical model of Alongi, Altoè and Parmigiani (2026) to individual
    rows, or to an estimate and a standard error for each study. Columns are given by name or
    by position, and all others are ignored.

    Parameters
    ----------
    eps : float, list of float, FractionOfBaseline or StandardizedEffect
        The smallest effect that matters in practice, in units of y per unit of x. Required.
    study : column, default "study"
        Each row's study. None takes the index of X.
    predictor : column, default "x"
        Numbers, or text with two levels. Not used with summary data.
    outcome : column, optional
        Takes the place of y.
    se, variance : column, optional
        Either one marks summary data: a row for each study, with its estimate as the outcome.
    covariates : list of columns or "remainder", optional
        Adjusted for within each study, with flat priors. Text columns become indicators.
    robust : bool, default False
        Give each study's slope its heteroskedasticity-robust (HC2) standard error, and model the
        slopes as summary data. Use it when arms are unbalanced and differ in spread.
    priors : Priors, optional
        Unset fields are scaled from the data.
    metric : str, default "directional"
        The probability that `score` returns.
    analysis : {"hierarchical", "independent", "prior"}, default "hierarchical"
        For `score`, and the default of `probabilities`.
    original : study label, optional
        The study that `metric="cond"` conditions on.
    k : int, optional
        How many studies must agree, for `score` and `status`. By default the majority.
    engine : {"auto", "stan", "native"}, default "auto"
        "auto" is Stan for the fit, and the native sampler wherever many fits are needed.
    mcse : float, default 0.01
        Sampling goes on until every unconditional probability is this precise.
    random_state : int or NumPy generator, optional
    n_jobs : int, optional
        By default every core. The result does not depend on it.
    verbose : bool, default False
        Show a progress bar on long work.

    Attributes
    ----------
    posterior_ : xarray.Dataset of (chain, draw, study)
        `beta`, `tau_beta`, `beta_s` and `beta_new`; for rows also `alpha`, `tau_alpha`, `alpha_s`
        and `sigma_s`.
    independent_posterior_ : xarray.Dataset of (chain, draw, study)
        `beta_s`, each from its own study alone.
    eps_ : numpy.ndarray
        The threshold or thresholds, with any rule applied.
    priors_ : Priors
        With every field that applies resolved. Refitting with it is the same model.
    studies_ : pandas.DataFrame
        Each study's own fit, whether it was `used`, and if not the `reason`.
    diagnostics_ : dict
        `status`, `converged`, `sampling`, `rhat`, `ess_bulk`, `mcse`, `divergences`, `engine`,
        `chains`, `draws`, `rows_dropped` and `studies_left_out`.
    levels_ : tuple of str
        Of a text predictor: the baseline, then the level compared with it. Otherwise empty.
    seed_ : int
        Drawn from `random_state`; all sampling derives from it.

    Examples
    --------
    >>> from replicability.datasets import load_bcg
    >>> model = ReplicabilityEstimator(eps=0.1, study="trial", se="se", outcome="log_risk_ratio")
    >>> model.fit(load_bcg()).score() > 0.95
    True
    """

    def __init__(
        self,
        eps: ArrayLike | Rule | None = None,
        *,
        study: Hashable = "study",
        predictor: Hashable = "x",
        outcome: Hashable = None,
        se: Hashable = None,
        variance: Hashable = None,
        covariates: Sequence[Hashable] | str | None = None,
        robust: bool = False,
        priors: Priors | None = None,
        metric: str = "directional",
        analysis: str = "hierarchical",
        original: Hashable = None,
        k: int | None = None,
        engine: str = "auto",
        mcse: float = 0.01,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.eps = eps
        self.study = study
        self.predictor = predictor
        self.outcome = outcome
        self.se = se
        self.variance = variance
        self.covariates = covariates
        self.robust = robust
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
        """Samples the posterior.

        Rows with a missing value are dropped and counted, and studies that cannot measure the
        effect are left out and named; both are in `diagnostics_`. A fit that does not converge
        warns with scikit-learn's `ConvergenceWarning`.
        """
        self._check_settings()
        if not isinstance(self.eps, Rule):
            check_eps(self.eps)
        if not isinstance(self.priors, Priors | None):
            raise ValueError(f"priors must be a Priors or None, not {self.priors!r}.")
        reduced = self._reduce(X, y)
        frame, studies = reduced.studies.to_frame(), reduced.studies.usable()
        left_out = frame["reason"][~frame["used"]].to_dict()
        _require_two(studies, left_out, len(frame))
        eps, k = np.array(resolve_eps(self.eps, studies)[0]), self._headline_k(studies)
        warn_of_minority(k, len(studies.study))
        if self.original is not None:
            find_study(self.original, frame.index[frame["used"]])

        seed, priors = draw_seed(self.random_state), resolve(self.priors or Priors(), studies)
        problem = Problems.of(studies, priors, seed)
        engine = "native" if self.engine == "native" else "stan"
        threads = thread_count(self.n_jobs)
        posterior = sample_until_precise(problem, eps, self.mcse, engine, threads, self.verbose)
        independent = {"beta_s": native.sample_independent(problem, self.mcse)}

        self._remember_features(X)
        self.eps_, self.seed_, self.priors_ = eps, seed, priors.to_priors()
        self.studies_, self.levels_ = frame, reduced.levels
        self.posterior_ = _labelled(posterior.draws, studies)
        self.independent_posterior_ = _labelled(independent, studies)
        self.diagnostics_: dict[str, Any] = {
            "status": str(_status(posterior.status, studies, eps.max(), k)),
            "converged": posterior.status == "ok",
            "sampling": posterior.status,
            "rhat": posterior.rhat,
            "ess_bulk": posterior.ess_bulk,
            "mcse": posterior.mcse,
            "divergences": posterior.divergences,
            "engine": engine,
            "chains": self.posterior_.sizes["chain"],
            "draws": self.posterior_["beta"].size,
            "rows_dropped": reduced.rows_dropped,
            "studies_left_out": left_out,
        }
        _warn_unless_converged(posterior, self.mcse)
        return self

    def probabilities(
        self,
        analysis: str | None = None,
        *,
        eps: ArrayLike | Rule | None = None,
        k: ArrayLike | None = None,
        original: Hashable = None,
    ) -> xr.Dataset:
        """Every replication probability of the fitted data, each with its `<name>_mcse`.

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
        check_is_fitted(self)
        analysis, studies = self._analysis(analysis), self._studies()
        thresholds = np.array(resolve_eps(self.eps if eps is None else eps, studies)[0])
        sampling = self.diagnostics_["sampling"]
        if analysis == "prior":
            problem = Problems.of(studies, resolve(self.priors_, studies), self.seed_)
            prior = sample_until_precise(
                native.without_data(problem), thresholds, self.mcse, "native", 1
            )
            draws, sampling = _labelled(prior.draws, studies), prior.status
        elif analysis == "independent":
            draws, sampling = self.independent_posterior_, "ok"
        else:
            draws = self.posterior_
        result = replication_probabilities(
            draws,
            eps=thresholds,
            k=k,
            original=original,
            independent=analysis == "independent",
            n_jobs=self.n_jobs,
        )
        ks = self._headline_k(studies) if k is None else result["k"].to_numpy()
        if k is not None and ks.tolist() != self.k:
            warn_of_minority(ks, len(studies.study))
        status = [_status(sampling, studies, e, ks, analysis != "prior") for e in thresholds.flat]
        dims = ("eps",) * thresholds.ndim + ("k",) * ks.ndim
        result["status"] = dims, np.reshape(status, thresholds.shape + ks.shape)
        return result.assign_attrs(
            analysis=analysis,
            headline_k=int(self._headline_k(studies)),
            rows_dropped=self.diagnostics_["rows_dropped"],
            studies_left_out=_explain(self.diagnostics_["studies_left_out"]),
        )

    def score(self, X: Any = None, y: Any = None) -> float:
        """The `metric` at `k`: of the fitted data, or of X refitted alone under `priors_`.

        This measures replicability, not goodness of fit, so it cannot choose between settings.
        """
        check_is_fitted(self)
        self._check_settings()
        if resolve_eps(self.eps, self._studies()).size != 1:
            raise ValueError("score takes one eps. Use probabilities() for several.")
        if X is not None:
            refit = clone(self).set_params(
                priors=self.priors_, eps=resolve_eps(self.eps, self._studies())[0]
            )
            return float(refit.fit(X, y).score())
        result = self.probabilities(k=self._headline_k(self._studies()), original=self.original)
        return float(result[self.metric].item())

    def _studies(self) -> Studies:
        return Studies.from_frame(self.studies_, self.robust).usable()

    def _headline_k(self, studies: Studies) -> Ints:
        count = len(studies.study)
        k = check_k(majority(count) if self.k is None else self.k, count)
        if k.ndim:
            raise ValueError(f"k must be one number, not {self.k!r}; probabilities() takes a list.")
        return k


def _labelled(draws: dict[str, Floats], studies: Studies) -> xr.Dataset:
    """With the studies in order of first appearance."""
    order = np.argsort(studies.study)
    chains, length, _ = draws["beta_s"].shape
    variables = {
        name: (("chain", "draw", "study")[: v.ndim], v.take(order, axis=2) if v.ndim == 3 else v)
        for name, v in sorted(draws.items())
    }
    labels = studies.labels[studies.study[order]].to_flat_index().to_numpy()
    coords = {"chain": np.arange(chains), "draw": np.arange(length), "study": labels}
    return xr.Dataset(variables, coords)


def _status(sampling: str, studies: Studies, eps: float, k: Ints, data: bool = True) -> Any:
    weak = data & studies.is_weak(np.array([eps]), k.reshape(1, -1)).reshape(k.shape)
    return np.where(weak & (sampling == "ok"), "weak_evidence", sampling)


def _explain(left_out: dict[Any, str]) -> str:
    return "; ".join(f"{quoted(label)}: {reason}" for label, reason in left_out.items())


def _require_two(studies: Studies, left_out: dict[Any, str], found: int) -> None:
    if len(studies.study) < 2:
        reasons = f" Left out: {_explain(dict(list(left_out.items())[:5]))}." if left_out else ""
        raise ValueError(
            f"Replication needs at least two usable studies; found {len(studies.study)} of {found}."
            f"{reasons} Check the study column, or add studies."
        )


def _warn_unless_converged(posterior: Posterior, mcse: float) -> None:
    faults = {
        "divergences": f"{posterior.divergences} divergent transitions remain",
        "not_converged": f"R-hat is {posterior.rhat:.3f}, above {RHAT_LIMIT}",
        "mcse_not_met": f"the largest MCSE is {posterior.mcse:.2g}, above {mcse:g}",
    }
    if posterior.status != "ok":
        warnings.warn(
            f"The fit has not converged: {faults[posterior.status]} after "
            f"{posterior.draws['beta'].size:,} draws. Do not rely on it. Check that the priors "
            "are in the units of the data, or try the other engine.",
            ConvergenceWarning,
            stacklevel=3,
        )
