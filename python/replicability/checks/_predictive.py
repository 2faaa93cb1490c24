"""Do the data look like data from the model?"""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy import linalg, special

from replicability._data.tables import study_rows
from replicability._models.one_fit import RandomStream
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

REPLICATES = 999
"""With the observed data set they make a thousand, so p-values come in steps of 0.001."""
MOST_ROWS = 2_000
"""The replicates of this many rows fill 16 MB, and more rows would flag trivial departures."""
LEAST_SPREAD = 1e-8
"""A statistic that varies less among the replicates varies only by rounding."""
COLLINEAR = 1e-7
"""A direction of the design that is shorter than this, relative to the longest, is rounding."""
NORMAL_KURTOSIS = 3
STATISTICS = ("skewness", "kurtosis", "spread_trend", "curvature")


def predictive_check(model: "ReplicabilityEstimator", X: Any = None, y: Any = None) -> xr.Dataset:
    """Small posterior predictive p-values mark what the model does not reproduce.

    Parameters
    ----------
    model : a fitted ReplicabilityEstimator
    X, y : optional
        The fitted rows, which the estimator does not keep. Without them, or under a design, only
        the estimates are checked. A study of over 2,000 rows is checked on a random 2,000.

    Returns
    -------
    xarray.Dataset
        `estimate_p` (study) sets each estimate against a new study's of the same precision.
        With rows, `observed` and `p` (study, statistic) do the same for the residuals' skewness and
        kurtosis, the trend of their spread in x, and their curvature in x, and `overall_p`
        (statistic) joins the studies. All are two-sided.
    """
    fit = model._fitted()
    used = fit.studies.to_frame()
    new = fit.posterior["beta_new"].to_numpy().ravel()
    pairs = zip(used["estimate"], used["se"], strict=True)
    below = np.array([special.ndtr((estimate - new) / se).mean() for estimate, se in pairs])
    result = xr.Dataset(
        {"estimate_p": ("study", 2 * np.minimum(below, 1 - below))},
        {"study": fit.posterior["study"]},
    )
    if X is None or not fit.studies.has_rows:
        return result

    random = fit.generator(RandomStream.PREDICTIVE_CHECK)
    rows = study_rows(X, y, model._roles())
    for label, n in used["n"].items():
        if len(rows.get(label, ())) != n:
            raise InputError(f"These are not the fitted rows of study {quoted(label)}. Pass those.")
    values = np.stack([_replicate(rows[label], random) for label in used.index], axis=1)
    observed, replicated = values[0], values[1:]
    scale = replicated.std(axis=0)
    # A statistic that the design fixes, such as curvature between two arms, is undefined.
    z = (values - replicated.mean(axis=0)) / np.where(scale > LEAST_SPREAD, scale, np.nan)
    observed_z = z[0]
    extreme = np.minimum((z >= observed_z).mean(axis=0), (z <= observed_z).mean(axis=0))
    overall_p = (np.nansum(z**2, axis=1) >= np.nansum(observed_z**2, axis=0)).mean(axis=0)
    defined, dims = ~np.isnan(observed_z), ("study", "statistic")
    return result.assign(
        observed=(dims, np.where(defined, observed, np.nan)),
        p=(dims, np.where(defined, np.minimum(2 * extreme, 1), np.nan)),
        overall_p=("statistic", np.where(defined.any(axis=0), overall_p, np.nan)),
    ).assign_coords(statistic=list(STATISTICS))


def _replicate(rows: Floats, random: np.random.Generator) -> Floats:
    """The statistics are (data set, statistic), observed first. `rows` holds y, x and covariates.

    Standardised least-squares residuals do not depend on a study's coefficients or sigma, so
    standard normal outcomes give their posterior predictive distribution exactly.
    """
    if len(rows) > MOST_ROWS:
        rows = rows[random.choice(len(rows), MOST_ROWS, replace=False)]
    rows = _standardised(rows)
    y, x, *covariates = rows.T
    basis = linalg.orth(np.column_stack([np.ones(len(y)), x, *covariates]), COLLINEAR)
    outcomes = np.column_stack([y, random.standard_normal((len(y), REPLICATES))])
    residuals = _standardised(outcomes - basis @ (basis.T @ outcomes))
    squares = residuals**2
    statistics = {
        "skewness": (squares * residuals).mean(axis=0),
        "kurtosis": (squares * squares).mean(axis=0) - NORMAL_KURTOSIS,
        "spread_trend": x @ squares / len(x),
        "curvature": x**2 @ residuals / len(x),
    }
    return np.column_stack([statistics[name] for name in STATISTICS])


def _standardised(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    centred /= np.maximum(abs(centred).max(axis=0), np.finfo(float).tiny)
    return np.asarray(centred / np.maximum(centred.std(axis=0), np.finfo(float).tiny))
