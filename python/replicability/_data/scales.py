"""An eps in pooled SDs means one thing in all studies only if they share their scales."""

from collections.abc import Collection

import numpy as np
from scipy import special

from replicability._data.studies import Studies
from replicability._utils.allow import refuse
from replicability._utils.messages import listing, quoted, short

OTHER_SCALE = 2.5
"""In the Many Labs projects and in STAR, no site's SD is clearly twice or half the typical one."""
CHANCE = 1e-4
"""An SD must pass that factor beyond its sampling error, at this level."""
TOLERATED_SHARE = 0.05
"""Among many triplets, a few have outliers."""


def check_scales(studies: Studies, allow: Collection[str]) -> None:
    """The studies are usable. Each one's residual SD is compared with its triplet's median."""
    if not studies.has_sd:
        return
    typical = np.empty(len(studies.sigma))
    for _, entries in studies.blocks():
        typical[entries] = np.quantile(studies.sigma[entries], 0.5, axis=1, method="lower")[:, None]
    relative = studies.sigma / typical
    suspects = np.flatnonzero(abs(np.log(relative)) > np.log(OTHER_SCALE))
    df, is_larger = np.minimum(studies.df, studies.n - 1)[suspects], relative[suspects] > 1
    # The median of few studies is as uncertain as one of them.
    median_df = df * np.maximum(studies.counts[studies.triplet[suspects]] - 1, 1)
    beyond = relative[suspects] * np.where(is_larger, 1 / OTHER_SCALE, OTHER_SCALE)
    below = special.fdtr(df, median_df, beyond**2)
    suspects = suspects[np.where(is_larger, 1 - below, below) < CHANCE]
    if len(np.unique(studies.triplet[suspects])) > TOLERATED_SHARE * len(studies.triplets):
        first = studies.triplet[suspects[0]]
        own = suspects[studies.triplet[suspects] == first]
        where = f"In triplet {quoted(studies.triplets[first])}, the"
        refuse(
            "scales",
            allow,
            f"{where if len(studies.triplets) > 1 else 'The'} outcome seems to be on another scale "
            f"in {listing(studies.labels[np.sort(studies.study[own])], 50)}: the residual SD is "
            f"about {short(np.median(studies.sigma[own]))} there, and {short(typical[own[0]])} in "
            "the typical study. One eps in pooled SDs fits neither. Rescale the outcome, or put "
            "each study in its own SDs with --standardize (in Python, standardize=True).",
        )
    if len(studies.triplets) == 1 and studies.arm_gap is not None:
        usual = np.quantile(studies.arm_gap, 0.5, method="lower")
        if len(other := np.sort(studies.study[~np.isclose(studies.arm_gap, usual, atol=0)])):
            refuse(
                "scales",
                allow,
                f"The two arms have other codes in {listing(studies.labels[other], 50)} than in "
                "the other studies, so their slopes are in other units. Code the arms alike, or "
                "compare them in each study's own SDs with --standardize (in Python, "
                "standardize=True).",
            )
