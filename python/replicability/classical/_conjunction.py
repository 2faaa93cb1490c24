"""A partial conjunction tests whether at least k studies have an effect."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice, majority
from replicability.classical._arguments import at_least, in_range
from replicability.classical._by_study import by_study


@in_range
def partial_conjunction(
    estimates: ArrayLike,
    se: ArrayLike,
    k: int | None = None,
    eps: ArrayLike = 0,
    method: str = "fisher",
) -> Floats:
    """The result is the p-value of "at least k studies pass eps, in one direction".

    The test follows Benjamini and Heller (2008). In each direction the one-sided p-values against
    eps are sorted, the k - 1 smallest are dropped, and the other m are combined. "fisher", for
    independent studies, refers -2 sum(log p) to a chi-squared on 2 m degrees of freedom.
    "bonferroni", for any studies, takes m min(p). The smaller of the two directions is doubled.

    Studies are the last axis. k is by default a feature's majority; with fewer than k studies the
    p-value is NaN.
    """
    check_choice("method", method, ("fisher", "bonferroni"))
    studies = by_study("partial_conjunction", estimates, se)
    most = len(studies.estimate)
    if k is not None and k not in range(1, most + 1):
        raise InputError(f"k must be between 1 and the number of studies, {most}, not {k!r}.")
    threshold = _eps_by_feature(eps, studies.shape)
    dropped = (majority(studies.count) if k is None else k) - 1
    combined = studies.count - dropped
    is_dropped = np.arange(most)[:, None] < dropped

    def one_sided(direction: int) -> Floats:
        log_p = special.log_ndtr((threshold - direction * studies.estimate) / studies.se)
        # A p-value of 1 adds nothing to either combination, so it stands for a study left out.
        log_p = np.sort(np.where(studies.present, log_p, 0), axis=0)
        log_p = np.where(is_dropped, 0, log_p)
        if method == "fisher":
            return np.asarray(special.chdtrc(2 * combined, -2 * log_p.sum(axis=0)))
        return np.asarray(combined * np.exp(log_p.min(axis=0)))

    two_sided = np.minimum(2 * np.minimum(one_sided(1), one_sided(-1)), 1)
    p_value: Floats = studies.shaped(np.where(combined > 0, two_sided, np.nan))
    return p_value


def _eps_by_feature(eps: ArrayLike, shape: tuple[int, ...]) -> Floats:
    values = at_least("eps", eps, 0)
    try:
        return np.broadcast_to(values, shape).ravel()
    except ValueError:
        raise InputError(
            f"eps has the shape {values.shape}, and the features {shape}. Give one value, or one "
            "for every feature."
        ) from None
