"""The estimators add to the two models what scikit-learn's pipelines and searches ask."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, estimator_html_repr

from replicability._data.sources import as_list
from replicability._mixture.discovery import check_fdr
from replicability._models.base import Model
from replicability._models.batch_fit import BatchFit
from replicability._models.batch_pass import Pass
from replicability._models.batch_results import id_names
from replicability._models.digest import Digest
from replicability._models.explain import find_each, single_out
from replicability._models.fitted import Fit
from replicability._models.many_effects import ManyEffects
from replicability._models.measure import refuse_ambiguous
from replicability._models.one_effect import OneEffect
from replicability._models.one_fit import OneFit
from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_size
from replicability._utils.validation import check_choice
from replicability._wording.answers import tell
from replicability._wording.explanation import Explanation, explain, verdict_tables
from replicability._wording.subgroups import compare_subgroups
from replicability._wording.verdict import Verdict, verdict_of
from replicability.thresholds import AnyRule, Ratio

if TYPE_CHECKING:
    import polars as pl

__all__ = ["BatchReplicabilityEstimator", "ReplicabilityEstimator"]


class _Estimator[FitT: Fit](Model[FitT], BaseEstimator):  # type: ignore[misc]
    # With metadata routing on, a Pipeline always offers `score` a sample_weight, and raises
    # unless a step knows the name. None accepts its absence and refuses actual weights.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.target_tags.required = self.outcome is None
        tags.non_deterministic = self.random_state is None
        return tags


class ReplicabilityEstimator(OneEffect, _Estimator[OneFit]):
    """This estimator gives the probability that one effect replicates across studies.

    It fits the Student-t hierarchical model of Alongi, Altoè and Parmigiani (2026) to individual
    rows, or to an estimate and a standard error for each study. Columns are given by name or
    by position, and all others are ignored.

    The attributes are views of the fit: tables are copies, and draws are read-only. A new `eps` or
    `k` needs no refit, and `eps_` and `diagnostics_` follow it as the results do.

    Parameters
    ----------
    eps : float, list of float, Ratio, Correlation, StandardizedEffect or FractionOfBaseline
        The smallest effect that matters in practice, in units of y per unit of x. Required.
    study : column or list of columns, default "study"
        Each row's study. Several columns are joined, as in "Aronson 1948". None takes the index.
    predictor : column or None, default "x"
        Numbers, or text with two levels. With None the effect is the outcome's mean, as for
        difference scores. Not used with summary data.
    outcome : column, optional
        Takes the place of y.
    se, variance : column, optional
        Either one marks summary data: a row for each study, with its estimate as the outcome.
    effect : list, optional
        Computes summary data from columns: the name of a function of `classical.effect_sizes`,
        and then its columns, as in `["log_odds_ratio", "events1", "n1", "events2", "n2"]`.
    measure : str, optional
        What the estimates of summary data are, so that sentences and plots use its natural scale:
        "mean_difference", "hedges_g", "cohens_d", "fisher_z", "log_odds_ratio", "log_risk_ratio",
        "log_hazard_ratio", "log_ratio", "risk_difference" or another that `effect` computes, such
        as "logit_proportion". `effect`, `Ratio` and `Correlation` imply one.
        With a ratio, a plain `eps` of 0.5 or more is refused as ambiguous.
    subgroup : column, optional
        Each study's level, for `subgroups`.
    covariates : list of columns or "remainder", optional
        Adjusted for within each study, with flat priors. Text columns become indicators.
    robust : bool, optional
        Give each study's slope its heteroskedasticity-robust (HC2) standard error, and model the
        slopes as summary data. By default that is done if those errors are clearly larger than the
        ordinary ones, as when a small arm has the larger spread.
    family : {"binomial", "gaussian"}, optional
        "binomial" gives each study a log odds ratio. An outcome of two texts implies it.
    pair : column, optional
        Ids of people who are in both arms, or of matched pairs. Only differences within them count.
    cluster : column, optional
        Ids of classrooms or the like, within each study. All studies share one cluster variance.
    interaction : column, optional
        The effect is the coefficient of this column times the predictor, with both main effects.
    standardize : bool, default False
        Put each study's estimate in its own residual SDs.
    baseline : level, optional
        Of a predictor with two values. By default the lower number, or the first text in order.
    within_study_correlation : float, optional
        Summary data may then have several estimates for a study, whose errors correlate so much.
        They are averaged.
    missing : number, text or list of them, optional
        Codes, such as -99, that mark a missing value in any measured column.
    error_correlation : float or DataFrame, optional
        Of the errors of summary data from studies that share people: one number for all pairs, or
        a matrix labelled by study.
    priors : Priors, optional
        Unset fields are scaled from the data.
    metric : str, default "directional"
        The probability that `score` returns.
    analysis : {"hierarchical", "independent", "prior"}, default "hierarchical"
        For `score`, and the default of `probabilities`.
    original : study label, optional
        The study that makes the claim which `verdict` tests, and that `metric="cond"`
        conditions on. The verdict, the report and the plans rest on the other studies alone.
    k : int, optional
        How many studies must agree, for `score` and `status`. By default the majority.
    engine : {"auto", "stan", "native"}, default "auto"
        "auto" is Stan for an ordinary fit. It is the native sampler where Stan would need more
        than a few seconds, judged from the studies and `mcse`, and wherever many fits are needed.
    mcse : float, default 0.01
        Sampling goes on until every unconditional probability is this precise.
    random_state : int or NumPy generator, optional
    n_jobs : int, optional
        By default every core. The result does not depend on it.
    verbose : bool, default False
        Show a progress bar on long work.
    allow : str or list of str, optional
        `fit` stops at data that look like a mistake, such as one study under two names. This names
        the guards whose data are intended, as in `["same-numbers"]`.

    Attributes
    ----------
    posterior_ : xarray.Dataset of (chain, draw, study)
        `beta`, `tau_beta`, `beta_s` and `beta_new`; for rows also `alpha`, `tau_alpha`, `alpha_s`
        and `sigma_s`.
    independent_posterior_ : xarray.Dataset of (chain, draw, study)
        `beta_s`, each from its own study alone.
    sample_stats_ : xarray.Dataset or None
        Stan's statistics for each draw.
    eps_ : numpy.ndarray
        The threshold or thresholds, with any rule applied.
    measure_ : str or None
        The measure, as stated or implied.
    priors_ : Priors
        With every field that applies resolved. Refitting with it is the same model.
    studies_ : pandas.DataFrame
        Each study's own fit, whether it was `used`, and if not the `reason`.
    diagnostics_ : dict
        `status`, `converged`, `sampling`, `rhat`, `ess_bulk`, `mcse`, `divergences`, `engine`,
        `chains`, `draws`, `rows_dropped` and `studies_left_out`.
    account_ : dict or None
        For each study, how many rows were `read` and `usable`, and `left_out` by reason. A fit that
        was saved in format 1 has none.
    error_correlation_ : pandas.DataFrame or None
    levels_ : tuple of str
        Of a text predictor, or with `baseline`: the baseline, then the other. Otherwise empty.
    seed_ : int
        Drawn from `random_state`; all sampling derives from it.

    Examples
    --------
    >>> from replicability.datasets import load_bcg
    >>> model = ReplicabilityEstimator(eps=0.1, study="trial", se="se", outcome="log_risk_ratio")
    >>> model.fit(load_bcg()).score() > 0.95
    True
    """

    def score(self, X: Any = None, y: Any = None) -> float:
        """The score is `metric` at `k`: of the fitted data, or of X refitted under `priors_`.

        This measures replicability, not goodness of fit, so it cannot choose between settings.
        """
        thresholds = self._thresholds()
        self._check_settings()
        if thresholds.size != 1:
            raise InputError("score takes one eps. Use probabilities() for several.")
        if X is not None:
            self._check_features(X)
            # A ratio does not depend on the data, and its log could be refused as ambiguous.
            eps = self.eps if isinstance(self.eps, Ratio) else thresholds.item()
            refit = clone(self).set_params(priors=self.priors_, eps=eps, subgroup=None)
            return float(refit.fit(X, y).score())
        result = self.probabilities(k=self._headline_k(), original=self.original)
        return float(result[self.metric].item())

    def verdict(self, *, eps: float | AnyRule | None = None) -> Verdict:
        """The verdict says whether the effect replicates, at `k` and in the light of `original`.

        Examples
        --------
        >>> pair = {"study": ["original", "replication"], "d": [0.6, 0.0], "se": [0.25, 0.08]}
        >>> model = ReplicabilityEstimator(0.1, outcome="d", se="se", original="original")
        >>> model.fit(pair).verdict().kind
        'does_not_replicate'
        """
        return verdict_of(self, self._worded_threshold(eps))

    def subgroups(self, *, eps: float | AnyRule | None = None) -> xr.Dataset:
        """Each level of `subgroup` is fitted alone, and every two levels are compared.

        A level's verdict is at its own majority. Its unset priors are scaled from its own studies.

        Returns
        -------
        xarray.Dataset
            By `level`: `studies`, the verdict's `kind`, `probability` and `verdict`, the
            generative effect's median `estimate` with its 95% `lower` and `upper`, and `status`.
            By `level` and `other`: `differ`, the probability that their generative effects differ
            by more than eps, and the `difference` with `difference_lower` and `difference_upper`.
            Effects are in the units of the estimates. A level with under two studies has NaN.
        """
        return compare_subgroups(self, self._worded_threshold(eps))

    def _worded_threshold(self, eps: float | AnyRule | None) -> float:
        """Sentences speak of ratios, so an eps that could be one must say whether it is."""
        if eps is not None:
            refuse_ambiguous(eps, self.measure_)
        return self._single_threshold(eps)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required &= self.effect is None
        return tags

    def _repr_html_(self) -> str:
        """A notebook shows the four answers once fitted, and scikit-learn's diagram before."""
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        (story,) = tell(self, [self.eps_.flat[0]])
        return story.to_html()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


class BatchReplicabilityEstimator(
    ManyEffects,
    TransformerMixin,  # type: ignore[misc]
    _Estimator[BatchFit],
    # scikit-learn's own conversion to polars would drop the index, which holds the triplets' ids.
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """This estimator scores many effects, such as variant-gene-tissue triplets.

    `fit` learns the priors; the other methods score each triplet under them. A triplet's result
    depends on `random_state`, its id, its data and the priors, and on nothing else. X is a long
    table of rows or of summary data, `Matrices`, or files as in `replicability.genome`.

    Parameters
    ----------
    eps : float, list of float, column name, Series or dict by triplet, or a rule
        A list adds an `eps` dimension; the last three give each triplet its own threshold.
    triplet : column or list of columns, default "triplet"
    analysis : {"auto", "mixture", "hierarchical", "independent", "prior"}, default "auto"
        "mixture" learns how common effects are and in which studies, and so is calibrated where
        most triplets have none. "hierarchical" is the Student-t model, which also has a generative
        effect and a new study. "auto" is the mixture, unless the batch has under 100 triplets or
        over 100 studies, or `priors`, `engine="stan"` or `metric` speak of the Student-t model.
    priors : EmpiricalBayes or Priors, optional
        Of the Student-t model; by default `EmpiricalBayes()`. A `Priors` is used for every triplet,
        with unset fields scaled triplet by triplet.
    error_correlation : "auto", None, float or DataFrame, default "auto"
        Of the errors of summary data from studies that share people. "auto" fits it together with
        the mixture, and applies it where it is clearly not zero.
    k : int, list of int or "all", optional
        By default the majority of each triplet's own usable studies.
    original : study label, optional
        Adds `cond` for this study.
    selected_in : study label, optional
        The triplets are this study's hits, chosen by its results alone. The mixture is then learned
        from the other studies, given that one. Other hits need a fit on unselected tests.
    engine : {"auto", "stan", "native"}, default "auto"
        "auto" is native. Stan takes about ten thousand times as long, and is for audits.
    study, predictor, outcome, se, variance, covariates, metric, mcse, \
random_state, n_jobs, verbose, allow
        As in `ReplicabilityEstimator`.
    robust : bool, optional
        Give each study's slope its heteroskedasticity-robust (HC2) standard error. By default, if
        `fit` finds the ordinary errors clearly too small, every slope gets the larger of the two.
    family, pair, cluster, interaction, standardize, baseline, within_study_correlation, missing
        As in `ReplicabilityEstimator`, for a long table. `Matrices` take only `standardize`.

    Attributes
    ----------
    analysis_ : str
        The analysis that `analysis` stands for.
    measure_ : str or None
        The measure that the design implies.
    levels_ : tuple of str
        As in `ReplicabilityEstimator`.
    mixture_ : xarray.Dataset
        The components and weights of the mixture's prior.
    priors_ : Priors
        Of the Student-t model. They can be given to any other estimator.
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

    def score(self, X: Any, y: Any = None) -> float:
        """The score is the mean of `metric` over the triplets that have a value."""
        job = self._prepare(X, y)
        job.request.require_single("score")
        chunks = self._chunks(job, [self.analysis_])
        values = np.concatenate([c.leading.probabilities[self.metric].values for c in chunks])
        if np.isnan(values).all():
            raise InputError(f"No triplet has a value of {self.metric!r}; see their status.")
        return float(np.nanmean(values))

    def transform(self, X: Any, y: Any = None) -> "pd.DataFrame | pl.DataFrame":
        """The table is `probabilities` with a row for each triplet, less the single studies'.

        A Pipeline passes no y here, so the outcome must be a column of X: `outcome`, or else the
        one with the name of the y that `fit` saw. Several k or eps become suffixes of the columns.
        """
        reduced = self._checked(X, y)
        size = len(reduced.studies.triplets) * len(self._fitted().columns_out)
        check_size(size, "The result", "Use frames(), or score fewer triplets at a time.")
        frame = pd.concat(self.frames(reduced, None, [self.analysis]))
        chosen = getattr(self, "_sklearn_output_config", {})
        output = chosen.get("transform", get_config()["transform_output"])
        return _to_polars(frame) if output == "polars" else frame

    def fit_transform(self, X: Any, y: Any = None) -> "pd.DataFrame | pl.DataFrame":
        """The batch is fitted to X, and then transforms it."""
        return self.fit(X, y).transform(X, y)

    def digest(
        self, X: Any, y: Any = None, *, by: Hashable | Sequence[Hashable] = None, fdr: float = 0.05
    ) -> Digest:
        """The digest sums up all triplets: their patterns, `sharing`, other eps, and the best.

        The plots of a batch take it. With `by`, it also has the `discoveries` by gene at `fdr`.
        """
        batch = self._keyed_by(as_list(by), X)
        scoring = Pass(batch, batch._checked(X, y), [self.analysis], digested=True)
        return scoring.digest_by(as_list(by), check_fdr(fdr))

    def explain(
        self,
        X: Any,
        triplet: Any,
        y: Any = None,
        *,
        analysis: str | None = None,
        measure: str | None = None,
    ) -> Explanation | ReplicabilityEstimator:
        """One triplet of X comes in full, under the batch's priors, for plots and a verdict.

        Parameters
        ----------
        X, y : as for `probabilities`
        triplet : id
            A tuple, if several columns identify a triplet.
        analysis : str, optional
            In place of the batch's. "hierarchical" adds a generative effect and a new study.
        measure : str, optional
            As in `ReplicabilityEstimator`.

        Returns
        -------
        Explanation or ReplicabilityEstimator
            Under the mixture, an `Explanation`, whose numbers are those of the triplet's row.
            Otherwise a fitted estimator, whose own draws agree with it to the Monte Carlo error.
        """
        data = single_out(self._checked(X, y), triplet)
        return explain(self, data, self._analysis(analysis), measure, ReplicabilityEstimator)

    def verdicts(self, X: Any, y: Any = None, *, measure: str | None = None) -> pd.DataFrame:
        """Each effect gets its own hierarchical fit and verdict, which suits a few dozen.

        Returns
        -------
        pandas.DataFrame
            `n_studies`; the generative effect's median `estimate` and 95% `lower` and `upper`; a
            new study's `new_lower` and `new_upper`; the median `tau`; and the verdict's
            `probability`, `kind`, `converged` and sentences (`verdict`). An effect that cannot be
            fitted has NaN and the kind "no_verdict", with the reason in `verdict`.
        """
        data = self._checked(X, y)
        self._analysis("hierarchical")
        (table,) = verdict_tables(self, find_each(data, data.studies.triplets), measure, [1.0])
        return table

    def set_output(self, *, transform: str | None = None) -> Self:
        """With "polars", `transform` gives a polars frame that starts with the triplets' ids.

        With "default" or "pandas" the ids are the index. None changes nothing.
        """
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas", "polars"))
            # `clone` copies the choice only under this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """These are the columns of `transform` for the data and settings of `fit`, less the ids."""
        return np.array(self._fitted().columns_out, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


def _to_polars(frame: pd.DataFrame) -> "pl.DataFrame":
    import polars as pl

    check_polars()
    names = id_names(frame.index.names, taken=frame.columns)
    return pl.from_pandas(frame.reset_index(names=names))
