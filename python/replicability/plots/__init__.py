"""Each plot takes an optional matplotlib `ax`, and returns the axes that it drew on."""

from replicability.plots._batch import effect_against_effect, probability_distribution
from replicability.plots._checks import leave_one_out, sensitivity, simulation
from replicability.plots._classical import forecast_curves, miller_curves, shrinkage_curves
from replicability.plots._digest import discovery_curve, patterns, sharing, underlying_effects
from replicability.plots._fit import densities, eps_curves, prior_posterior, table_by_k
from replicability.plots._forest import forest
from replicability.plots._funnel import funnel

__all__ = [
    "densities",
    "discovery_curve",
    "effect_against_effect",
    "eps_curves",
    "forecast_curves",
    "forest",
    "funnel",
    "leave_one_out",
    "miller_curves",
    "patterns",
    "prior_posterior",
    "probability_distribution",
    "sensitivity",
    "sharing",
    "shrinkage_curves",
    "simulation",
    "table_by_k",
    "underlying_effects",
]
