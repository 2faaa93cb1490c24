"""This package has the classical measures of replication, and meta-analysis.

Every function takes arrays of findings, which broadcast against one another. NaN marks a missing
input and gives NaN for that finding alone. `alpha` is a two-sided level unless stated otherwise.
"""

from replicability.classical import effect_sizes, forecasts, miller, pairwise
from replicability.classical._conjunction import partial_conjunction
from replicability.classical._features import across_features
from replicability.classical._meta import MetaAnalysis, meta_analysis
from replicability.classical._small_studies import SmallStudyTest, small_study_test

__all__ = [
    "MetaAnalysis",
    "SmallStudyTest",
    "across_features",
    "effect_sizes",
    "forecasts",
    "meta_analysis",
    "miller",
    "pairwise",
    "partial_conjunction",
    "small_study_test",
]
