"""How probable is it that an effect replicates across studies?

The package implements the Bayesian framework of Alongi, Altoè and Parmigiani (2026),
*The Quantification of Replicability*.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from replicability._core import __version__

if TYPE_CHECKING:
    from replicability import checks, classical, datasets, genome, planning, plots, report, scorers
    from replicability._data.sources import Reduced
    from replicability._models.digest import Digest
    from replicability._utils.errors import InputError
    from replicability._wording.explanation import Explanation
    from replicability._wording.verdict import Verdict
    from replicability.draws import replication_probabilities
    from replicability.empirical_bayes import EmpiricalBayes
    from replicability.estimator import BatchReplicabilityEstimator, ReplicabilityEstimator
    from replicability.matrices import Matrices
    from replicability.priors import Priors
    from replicability.tables import read_revman, read_table, stack_arms
    from replicability.thresholds import Correlation, FractionOfBaseline, Ratio, StandardizedEffect

__all__ = [
    "BatchReplicabilityEstimator",
    "Correlation",
    "Digest",
    "EmpiricalBayes",
    "Explanation",
    "FractionOfBaseline",
    "InputError",
    "Matrices",
    "Priors",
    "Ratio",
    "Reduced",
    "ReplicabilityEstimator",
    "StandardizedEffect",
    "Verdict",
    "__version__",
    "checks",
    "classical",
    "datasets",
    "genome",
    "planning",
    "plots",
    "read_revman",
    "read_table",
    "replication_probabilities",
    "report",
    "scorers",
    "stack_arms",
]

# Names load on first use, so that the command starts without the numerical libraries.
_HOMES = {
    "BatchReplicabilityEstimator": "estimator",
    "EmpiricalBayes": "empirical_bayes",
    "Correlation": "thresholds",
    "FractionOfBaseline": "thresholds",
    "Ratio": "thresholds",
    "StandardizedEffect": "thresholds",
    "InputError": "_utils.errors",
    "Reduced": "_data.sources",
    "Digest": "_models.digest",
    "Matrices": "matrices",
    "Priors": "priors",
    "ReplicabilityEstimator": "estimator",
    "Explanation": "_wording.explanation",
    "Verdict": "_wording.verdict",
    "replication_probabilities": "draws",
    "read_revman": "tables",
    "read_table": "tables",
    "stack_arms": "tables",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
