"""Each study's estimate is put in its own residual SDs, so that the outcome's scale may differ."""

from dataclasses import replace

import numpy as np

from replicability._data.studies import Studies
from replicability._utils.types import Floats


def standardized(studies: Studies, sigma_df: Floats) -> Studies:
    """The variance of d = b / sigma is (se / sigma)^2 + d^2 / (2 df), by the delta method.

    df is that of sigma. That term allows for an error that rests on sigma alone, so such an
    estimate goes on as normal.
    """
    d = studies.estimate / studies.sigma
    absent = np.broadcast_to(np.nan, len(d))
    return replace(
        studies,
        has_rows=False,
        has_design=True,
        robust=False,
        estimate=d,
        se=np.hypot(studies.se / studies.sigma, d / np.sqrt(2 * sigma_df)),
        df=np.where(studies.df == sigma_df, np.inf, studies.df),
        sigma=np.where(studies.reason == 0, 1.0, np.nan),
        mean_x=absent,
        mean_y=absent,
        sd_x=absent,
        arm_gap=None,
    )
