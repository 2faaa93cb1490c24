"""A batch learns the correlation of its errors and its mixture, which depend on each other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from replicability._data.correlation import (
    MAX_CORRELATED,
    CorrelationSource,
    check_correlation,
    for_labels,
)
from replicability._data.studies import Studies
from replicability._mixture import format_1, learning
from replicability._mixture.errors import Agreement
from replicability._mixture.prior import MixturePrior
from replicability._mixture.sample import Sample


@dataclass(frozen=True)
class Learned:
    source: CorrelationSource
    correlation: pd.DataFrame | None
    mixture: MixturePrior | None


def learn(
    setting: Any, studies: Studies, sample: Sample | None, threads: int, *, need_mixture: bool
) -> Learned:
    """`setting` is `error_correlation`. A mixture that is not needed may be left for later."""
    source = CorrelationSource.of_setting(setting)
    correlation = None if source is None else check_correlation(setting, studies)
    if source is None and studies.from_rows:
        source = CorrelationSource.ROWS
    if source is None and len(studies.labels) > MAX_CORRELATED:
        source = CorrelationSource.TOO_MANY_STUDIES
    if sample is None:
        return Learned(source or CorrelationSource.TOO_FEW_NULLS, correlation, None)
    if source is None:
        agreement = Agreement.of(sample)
        if agreement.is_measured:
            # A few genes cannot fill the clusters, so their linked variants pass for independent.
            agreement = replace(agreement, se=agreement.se * np.sqrt(sample.repeats))
            return _with_estimate(sample, agreement, threads, need_mixture)
        source = CorrelationSource.TOO_FEW_NULLS
    return Learned(
        source, correlation, solve(sample, correlation, threads) if need_mixture else None
    )


def learn_from_hits(
    setting: Any, studies: Studies, sample: Sample, selected_in: int, threads: int
) -> Learned:
    """Selection hides the null triplets that would show a correlation, so none is estimated."""
    source = CorrelationSource.of_setting(setting)
    correlation = None if source is None else check_correlation(setting, studies)
    matrix = for_labels(correlation, sample.labels)
    mixture = learning.learn_from_hits(sample, selected_in, matrix, threads)
    unknown = CorrelationSource.ROWS if studies.from_rows else CorrelationSource.SELECTED
    return Learned(source or unknown, correlation, mixture)


def solve(
    sample: Sample | format_1.Unsolved, correlation: pd.DataFrame | None, threads: int
) -> MixturePrior:
    """The mixture is learned under a correlation that is already known."""
    matrix = for_labels(correlation, sample.labels)
    if isinstance(sample, format_1.Unsolved):
        return sample.solve(matrix, threads)
    return learning.learn_prior(sample, matrix, threads)


def _with_estimate(
    sample: Sample, agreement: Agreement, threads: int, need_mixture: bool
) -> Learned:
    matrix, mixture = learning.learn_with_correlation(
        sample, agreement, threads, need_prior=need_mixture
    )
    if matrix is None:
        return Learned(CorrelationSource.NOT_CLEAR, None, mixture)
    labelled = pd.DataFrame(matrix, sample.labels, sample.labels)
    return Learned(CorrelationSource.ESTIMATED, labelled, mixture)
