"""One triplet in the standardised terms of `stan/hierarchical.stan`, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from replicability._data.prior_table import positive_quantile
from replicability._engines.problems import Problems
from replicability._utils.types import Floats

MODES_APART = 3.0
"""The factor between two candidate modes of a scale beyond which NUTS needs a mirror."""


@dataclass(frozen=True)
class Level:
    """The slopes or the intercepts, in units in which the posterior is about 1 wide."""

    origin: float
    unit: float
    estimates: Floats
    priors: Floats
    """loc, scale, tau_loc and tau_scale."""
    taus: tuple[float, float]
    """Where tau's modes may lie; the two are equal if there is only one."""
    factors: tuple[float, float]
    """The same for the mixing SD of the generative prior."""


def _level(estimates: Floats, se: Floats, priors: Floats) -> Level:
    origin = estimates[se.argmin()]
    typical = float(positive_quantile(0.5, priors[2], priors[3]))
    unit = max(se.min(), min(typical, (abs(estimates - origin) + se).max()))
    estimates, typical = (estimates - origin) / unit, typical / unit
    variance = np.square(np.clip(se / unit, 1e-100, 1e100))
    loc, scale, *_ = priors = (priors - [origin, 0, 0, 0]) / unit

    between = 0.0
    for _ in range(3):
        weights = 1 / (variance + between)
        mean, noise = np.average(estimates, weights=weights), 1 / weights.mean()
        misfit = (weights * (estimates - mean) ** 2).sum() / max(len(se) - 1, 1)
        between = max(between + noise * (misfit - 1), 0.0)
    distance, mean_se = abs(mean - loc), np.sqrt(noise / len(se))
    far_from_prior = distance > MODES_APART * max(scale, mean_se * 0.75)
    near = min(typical, np.sqrt(between + noise / np.sqrt(len(se))))
    # With many studies, explaining the distance by tau costs too much for that mode to matter.
    far = 0.75 * np.sqrt(between + (distance**2 if far_from_prior and len(se) < 12 else 0))
    taus = (near, far if far > MODES_APART * near else near)
    factors = (1.0, 0.6 * distance / scale if far_from_prior else 1.0)
    return Level(origin, unit, estimates, priors, taus, factors)


class Standardised:
    """The data and starting points of the Stan program, and the way back to the user's units."""

    def __init__(self, problem: Problems) -> None:
        estimate, se, df, n, mean_x, mean_y, sigma = problem.studies.T
        priors = problem.priors[0]
        slopes = _level(estimate, se, priors[:4])
        self._levels = {"beta": slopes}
        self._estimates = {"beta": estimate}
        self._sigma = sigma
        rows: dict[str, Any] = {
            name: []
            for name in ("intercept", "mean_x", "mean_se", "df", "sigma_loc", "sigma_scale")
        }
        if problem.has_rows:
            intercept, mean_se = mean_y - mean_x * estimate, sigma / np.sqrt(n)
            intercepts = _level(intercept, np.hypot(mean_se, mean_x * se), priors[4:8])
            self._levels["alpha"], self._estimates["alpha"] = intercepts, intercept
            rows = {
                "intercept": intercepts.estimates,
                "mean_x": mean_x * slopes.unit / intercepts.unit,
                "mean_se": mean_se / intercepts.unit,
                "df": df,
                "sigma_loc": priors[8] / sigma,
                "sigma_scale": priors[9] / sigma,
            }
        own = np.ix_(problem.labels, problem.labels)
        correlation: Any = [] if problem.correlation is None else problem.correlation[own]
        levels = list(self._levels.values())
        self.data: dict[str, Any] = rows | {
            "S": len(se),
            "L": len(levels),
            "C": len(correlation),
            "correlation": correlation,
            "slope": slopes.estimates,
            "slope_se": np.clip(se / slopes.unit, 1e-50, 1e50),
        }
        for index, name in enumerate(("loc", "scale", "tau_loc", "tau_scale")):
            self.data[name] = [level.priors[index] for level in levels]
        self._modes = {
            "tau": np.log([level.taus for level in levels]),
            "factor": np.log([level.factors for level in levels]),
        }
        for name, modes in self._modes.items():
            self.data[f"{name}_mirror"] = modes.mean(axis=1)
            self.data[f"{name}_sides"] = [*(1 + (modes[:, 0] != modes[:, 1])), 1][:2]

    def start(self, random: np.random.Generator) -> dict[str, Floats]:
        """A dispersed starting point. Both images of a mode are the same, so the first serves."""
        studies, levels = self.data["S"], self.data["L"]
        return {
            **{
                f"log_{name}": modes[:, 0] + random.uniform(-1, 1, levels)
                for name, modes in self._modes.items()
            },
            "mixing_raw": random.uniform(-1.5, 1.5, studies * levels),
            "sigma_raw": random.uniform(-1.5, 1.5, studies * (levels - 1)),
        }

    def restore(self, draws: dict[str, Floats]) -> dict[str, Floats]:
        """From the program's generated quantities, each with the chain and the draw in front."""
        shape = draws["beta"].shape
        values = {}
        for name, level in self._levels.items():
            values[f"{name}_s"] = self._estimates[name] + level.unit * draws[f"{name}_s"]
            values[name] = level.origin + level.unit * draws[name].reshape(shape)
            values[f"tau_{name}"] = level.unit * draws[f"tau_{name}"].reshape(shape)
        slopes = self._levels["beta"]
        values["beta_new"] = slopes.origin + slopes.unit * draws["beta_new"]
        if "alpha" in self._levels:
            values["sigma_s"] = self._sigma * draws["sigma_s"]
        return values
