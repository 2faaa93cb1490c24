"""The checks ask whether an answer comes from the data, the prior or the model."""

from replicability.checks._predictive import predictive_check
from replicability.checks._sensitivity import prior_sensitivity
from replicability.checks._simulation import simulation_calibration
from replicability.checks._spread import density_overlap, effect_range

__all__ = [
    "density_overlap",
    "effect_range",
    "predictive_check",
    "prior_sensitivity",
    "simulation_calibration",
]
