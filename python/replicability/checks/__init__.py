"""Ways to defend a fitted `ReplicabilityEstimator`: is it the data, the prior or the model?"""

from replicability.checks.predictive import predictive_check
from replicability.checks.sensitivity import prior_sensitivity
from replicability.checks.simulation import simulation_calibration
from replicability.checks.spread import density_overlap, effect_range

__all__ = [
    "density_overlap",
    "effect_range",
    "predictive_check",
    "prior_sensitivity",
    "simulation_calibration",
]
