"""These functions compute an `estimate` and its `se` from what spreadsheets hold.

Each function returns a data frame, with the index of any Series that it was given, ready to join
a table and go to an estimator with `outcome="estimate", se="se"`. eps is then on the estimate's
scale. A study that carries no information about the effect gets NaN.
"""

from replicability.classical.effect_sizes._counts import (
    log_odds_ratio,
    log_odds_ratio_from_cells,
    log_rate,
    log_rate_ratio,
    log_ratio,
    log_risk_ratio,
    log_risk_ratio_from_cells,
    logit_proportion,
    proportion,
    rate,
    risk_difference,
    risk_difference_from_cells,
)
from replicability.classical.effect_sizes._means import (
    fisher_z,
    fisher_z_from_f,
    fisher_z_from_t,
    hedges_g,
    hedges_g_from_f,
    hedges_g_from_t,
    mean,
    mean_change,
    mean_difference,
    standardized_change,
    standardized_change_from_f,
    standardized_change_from_t,
)

__all__ = [
    "fisher_z",
    "fisher_z_from_f",
    "fisher_z_from_t",
    "hedges_g",
    "hedges_g_from_f",
    "hedges_g_from_t",
    "log_odds_ratio",
    "log_odds_ratio_from_cells",
    "log_rate",
    "log_rate_ratio",
    "log_ratio",
    "log_risk_ratio",
    "log_risk_ratio_from_cells",
    "logit_proportion",
    "mean",
    "mean_change",
    "mean_difference",
    "proportion",
    "rate",
    "risk_difference",
    "risk_difference_from_cells",
    "standardized_change",
    "standardized_change_from_f",
    "standardized_change_from_t",
]
