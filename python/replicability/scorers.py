"""The scorers serve `cross_validate` and `GridSearchCV`, with `LeaveOneGroupOut` by study.

Both set a held-out study against `beta_new` of the fit to the others. They are NaN if the held-out
study cannot measure the effect, and the mean if several are held out.
"""

from typing import Any

import numpy as np
from scipy import special
from sklearn.pipeline import Pipeline

from replicability._data.studies import Studies
from replicability._models.leave_one_out import own_classes
from replicability._utils.errors import InputError
from replicability.estimator import ReplicabilityEstimator

__all__ = ["held_out_agreement", "held_out_log_density"]

_LOG_FACTORS = np.arange(-2, 14, 0.25)
"""A t3 is a normal with a random factor on its SD, whose log is integrated at these nodes."""


def held_out_agreement(
    estimator: ReplicabilityEstimator | Pipeline, X: Any, y: Any = None
) -> float:
    """The score is the probability that the held-out study and the prediction share a class.

    This is `loo_overall`. It rises as eps grows, so it describes a fit but cannot tune one.
    """
    model, held = _held_out(estimator, X, y)
    eps = model._single_threshold()
    predicted = model.probabilities("hierarchical", k=model._fitted().study_count)
    shares = [own * predicted[f"new_{c}"].item() for c, own in own_classes(held, eps).items()]
    return _mean(np.sum(shares, axis=0))


def held_out_log_density(
    estimator: ReplicabilityEstimator | Pipeline, X: Any, y: Any = None
) -> float:
    """The score is the log predictive density of the held-out estimate, given its error.

    It is proper and involves neither eps nor k, so it is the one to tune priors with.
    """
    model, held = _held_out(estimator, X, y)
    beta, tau = (model.posterior_[name].to_numpy().reshape(-1, 1) for name in ("beta", "tau_beta"))
    log_weights = special.log_softmax(-3 * _LOG_FACTORS - 1.5 * np.exp(-2 * _LOG_FACTORS))
    densities = []
    for estimate, se in zip(held.estimate, held.se, strict=True):
        sd = np.hypot(tau * np.exp(_LOG_FACTORS), se)
        log_normal = -0.5 * ((estimate - beta) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
        densities.append(special.logsumexp(log_normal + log_weights) - np.log(len(beta)))
    return _mean(densities)


def _held_out(
    estimator: ReplicabilityEstimator | Pipeline, X: Any, y: Any
) -> tuple[ReplicabilityEstimator, Studies]:
    if isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return _held_out(estimator[-1], X, y)
    if not isinstance(estimator, ReplicabilityEstimator):
        raise TypeError(f"These scorers take a ReplicabilityEstimator, not {estimator!r}.")
    reduced, _ = estimator._read(X, y)
    held = reduced.studies
    if estimator.study is not None and held.labels.isin(estimator.studies_.index).any():
        raise InputError(
            "A held-out study was also fitted. Split by study: cv=LeaveOneGroupOut(), with the "
            "study column as groups."
        )
    return estimator, held.usable()


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else np.nan
