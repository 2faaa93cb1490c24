"""The model of one effect."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from replicability._data.correlation import check_correlation, for_labels
from replicability._data.prior_table import resolve
from replicability._data.sources import as_list
from replicability._data.studies import Studies, find_study
from replicability._engines import native
from replicability._engines.problems import TOO_WIDE, Problems, too_wide
from replicability._engines.sampling import RHAT_LIMIT, Posterior, sample_until_precise
from replicability._models.base import Model, warn_not_converged, warn_of_minority
from replicability._models.eps import resolve_eps
from replicability._models.export import to_datatree
from replicability._models.leave_one_out import leave_one_out
from replicability._models.refits import Refits
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Ints
from replicability._utils.validation import check_eps, check_k, draw_seed, majority
from replicability.draws import replication_probabilities
from replicability.priors import Priors
from replicability.thresholds import Rule


@dataclass(eq=False, repr=False, kw_only=True)
class OneEffect(Model):
    """What the checks, plans and plots take: a `ReplicabilityEstimator`, which documents it."""

    _SAVED_AS = "ReplicabilityEstimator"

    priors: Priors | None = None
    k: int | None = None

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
            raise InputError(f"priors must be a Priors or None, not {self.priors!r}.")
        reduced = self._reduce(X, y)
        frame, studies = reduced.studies.to_frame(), reduced.studies.usable()
        left_out = frame["reason"][~frame["used"]].to_dict()
        _require_two(studies, left_out, len(frame))
        eps, k = np.array(resolve_eps(self.eps, studies)[0]), self._headline_k(studies)
        warn_of_minority(k, len(studies.study))
        if self.original is not None:
            find_study(self.original, frame.index[frame["used"]])

        correlation = check_correlation(self.error_correlation, studies)
        studies = replace(studies, correlation=for_labels(correlation, studies.labels))
        priors = resolve(self.priors or Priors(), studies)
        if too_wide(studies, priors, eps.min().reshape(1)).item():
            raise InputError(TOO_WIDE)
        refits = Refits(
            studies, priors.to_priors(), eps, int(k), self._sampler(draw_seed(self.random_state))
        )
        problem = Problems.of(studies, priors, refits.sampler.seed)
        engine = "native" if self.engine == "native" else "stan"
        threads = refits.sampler.threads
        posterior = sample_until_precise(problem, eps, self.mcse, engine, threads, self.verbose)
        independent = {"beta_s": native.sample_independent(problem, self.mcse)}

        self._remember_features(X)
        self.eps_, self.seed_, self.priors_ = eps, refits.sampler.seed, refits.priors
        self.studies_, self.levels_, self.error_correlation_ = frame, reduced.levels, correlation
        self.posterior_ = refits.labelled(posterior.draws)
        self.independent_posterior_ = refits.labelled(independent)
        stats = refits.labelled(posterior.stats).drop_vars("study") if posterior.stats else None
        self.sample_stats_ = stats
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
        refits, analysis = self.refits(eps), self._analysis(analysis)
        studies, thresholds = refits.studies, refits.eps
        draws, sampling = self._draws(analysis, refits)
        result = replication_probabilities(
            draws,
            eps=thresholds,
            k=k,
            original=original,
            independent=analysis == "independent",
            n_jobs=self.n_jobs,
        )
        ks = np.array(refits.k) if k is None else result["k"].to_numpy()
        if k is not None and ks.tolist() != self.k:
            warn_of_minority(ks, len(studies.study))
        status = [_status(sampling, studies, e, ks, analysis != "prior") for e in thresholds.flat]
        dims = ("eps",) * thresholds.ndim + ("k",) * ks.ndim
        result["status"] = dims, np.reshape(status, thresholds.shape + ks.shape)
        return result.assign_attrs(
            analysis=analysis,
            headline_k=refits.k,
            rows_dropped=self.diagnostics_["rows_dropped"],
            studies_left_out=_explain(self.diagnostics_["studies_left_out"]),
        )

    def leave_one_out(
        self,
        target: Hashable | Sequence[Hashable] = None,
        evidence: Sequence[Hashable] | None = None,
        *,
        eps: ArrayLike | Rule | None = None,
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
        refits = replace(self.refits(eps), priors=self.priors or Priors())
        targets, others = (
            None if names is None else as_list(names) for names in (target, evidence)
        )
        return leave_one_out(refits, targets, others)

    def draws(self, analysis: str | None = None) -> xr.Dataset:
        """`posterior_`, `independent_posterior_`, or draws of the effects from the prior."""
        return self._draws(self._analysis(analysis), self.refits())[0]

    def to_datatree(self) -> xr.DataTree:
        """The fit with ArviZ's names for groups and statistics. ArviZ is not needed to make it."""
        groups = {"posterior": self.draws("hierarchical"), "prior": self.draws("prior")}
        groups["independent_posterior"] = self.independent_posterior_
        if self.sample_stats_ is not None:
            groups["sample_stats"] = self.sample_stats_
        return to_datatree(groups, self.studies_, self.seed_)

    def to_arviz(self) -> Any:
        """`to_datatree` in the form that the installed ArviZ takes: before 1.0, InferenceData."""
        try:
            arviz = import_module("arviz")
        except ImportError:
            raise ImportError("This needs ArviZ: pip install arviz") from None
        tree = self.to_datatree()
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    def refits(self, eps: ArrayLike | Rule | None = None) -> Refits:
        """The fitted studies and settings, from which checks and plans start."""
        self._require_fit()
        robust = "sigma" in self.studies_ and self.priors_.sigma_scale is None
        studies = Studies.from_frame(self.studies_, robust).usable()
        studies = replace(studies, correlation=for_labels(self.error_correlation_, studies.labels))
        thresholds = np.array(resolve_eps(self.eps if eps is None else eps, studies)[0])
        k = int(self._headline_k(studies))
        return Refits(studies, self.priors_, thresholds, k, self._sampler(self.seed_))

    def _draws(self, analysis: str, refits: Refits) -> tuple[xr.Dataset, str]:
        """Also how their sampling went."""
        if analysis == "hierarchical":
            return self.posterior_, self.diagnostics_["sampling"]
        if analysis == "independent":
            return self.independent_posterior_, "ok"
        problem = native.without_data(Problems.of(refits.studies, refits.prior_table(), self.seed_))
        prior = sample_until_precise(
            problem, refits.eps, self.mcse, "native", refits.sampler.threads
        )
        return refits.labelled(prior.draws), prior.status

    def _headline_k(self, studies: Studies) -> Ints:
        count = len(studies.study)
        k = check_k(majority(count) if self.k is None else self.k, count)
        if k.ndim:
            raise InputError(f"k must be one number, not {self.k!r}; probabilities() takes a list.")
        return k


def _status(sampling: str, studies: Studies, eps: float, k: Ints, data: bool = True) -> Any:
    weak = data & studies.is_weak(np.array([eps]), k.reshape(1, -1)).reshape(k.shape)
    return np.where(weak & (sampling == "ok"), "weak_evidence", sampling)


def _explain(left_out: dict[Any, str]) -> str:
    return "; ".join(f"{quoted(label)}: {reason}" for label, reason in left_out.items())


def _require_two(studies: Studies, left_out: dict[Any, str], found: int) -> None:
    if len(studies.study) < 2:
        reasons = f" Left out: {_explain(dict(list(left_out.items())[:5]))}." if left_out else ""
        raise InputError(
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
        warn_not_converged(
            f"The fit has not converged: {faults[posterior.status]} after "
            f"{posterior.draws['beta'].size:,} draws. Do not rely on it. Check that the priors "
            "are in the units of the data, or try the other engine.",
            stacklevel=3,
        )
