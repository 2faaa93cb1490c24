"""Puts one triplet in the standardised terms of `hierarchical.stan`, and takes its draws back.

"Equation" refers to docs/derivations.md.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from replicability._data.prior_table import positive_quantile
from replicability._engines.problems import Prior, Problems
from replicability._utils.types import Floats

SIZE_RANGE = 1e50
"""Beyond this factor from 1, a standard error is as good as zero or infinite."""

# The rest place mirrors and starting points. They bear on mixing, never on the posterior.
SKETCH_ROUNDS = 3
"""The moment estimates have settled well enough after three rounds."""
MODES_APART = 3.0
"""NUTS needs a mirror between two candidate modes of a scale that differ by this factor."""
SCALE_PER_SD = 0.75
"""A t3's scale is about three quarters of the SD of a handful of its values."""
MANY_STUDIES = 12
"""From here, explaining a distant mean by tau costs too much for that mode to matter."""
FACTOR_PER_DISTANCE = 0.6
"""By equation 21, the generative prior's SD is about this share of a distant mean's distance."""
SHIFT_JITTER = 1.0
"""Chains start within a factor e of a mode, so that R-hat can tell if they stay apart."""
RAW_JITTER = 1.5
"""The raw parameters are close to standard normals, and start spread as widely."""


@dataclass(frozen=True)
class Modes:
    """A scale's posterior may have a mode at each of two values, which are equal if it has one."""

    near: float
    far: float

    @property
    def mirror(self) -> float:
        """The mirror of equation 34 stands midway between the modes on the log axis."""
        return float(np.log(self.near) + np.log(self.far)) / 2

    @property
    def sides(self) -> tuple[int, ...]:
        return (1,) if self.near == self.far else (1, -1)

    def start(self, random: np.random.Generator) -> float:
        """Draws a shift. The mirror lays both modes on one another, so the near one serves."""
        return float(np.log(self.near)) - self.mirror + random.uniform(-SHIFT_JITTER, SHIFT_JITTER)


@dataclass(frozen=True)
class Sketch:
    """Equation 23 gives a rough random-effects summary."""

    mean: float
    between: float
    """The variance between the studies."""
    typical: float
    """The harmonic mean of the estimates' variances around `mean`."""

    @classmethod
    def of(cls, estimates: Floats, variances: Floats) -> Self:
        df, between = max(len(estimates) - 1, 1), 0.0
        for _ in range(SKETCH_ROUNDS):
            weights = 1 / (variances + between)
            mean = float(np.average(estimates, weights=weights))
            typical = float(1 / weights.mean())
            misfit = (weights * (estimates - mean) ** 2).sum()
            between = max(between + typical * (misfit / df - 1), 0.0)
        return cls(mean, between, typical)


@dataclass(frozen=True)
class Level:
    """The slopes or the intercepts are measured in a frame where the posterior is about 1 wide."""

    origin: float
    unit: float
    estimates: Floats
    """In the user's units. The other fields are in the frame's."""
    se: Floats
    loc: float
    scale: float
    tau_loc: float
    tau_scale: float
    tau: Modes
    factor: Modes
    """Of the factor on the generative prior's SD."""

    @classmethod
    def of(cls, estimates: Floats, se: Floats, mean_prior: Prior, tau_prior: Prior) -> Self:
        # Equation 22.
        tau_loc, tau_scale = tau_prior.loc.item(), tau_prior.scale.item()
        median_tau = float(positive_quantile(0.5, tau_loc, tau_scale))
        origin = estimates[se.argmin()]
        unit = max(se.min(), min(median_tau, (abs(estimates - origin) + se).max()))
        loc, scale = (mean_prior.loc.item() - origin) / unit, mean_prior.scale.item() / unit
        se = np.clip(se / unit, 1 / SIZE_RANGE, SIZE_RANGE)

        count = len(estimates)
        sketch = Sketch.of((estimates - origin) / unit, np.square(se))
        distance, mean_se = abs(sketch.mean - loc), np.sqrt(sketch.typical / count)
        far_from_prior = distance > MODES_APART * max(scale, SCALE_PER_SD * mean_se)

        # One mode of tau is the smaller of the prior's and the most that the data allow. In the
        # other, tau explains the studies' scatter, and perhaps their distance from the prior.
        near = min(median_tau / unit, np.sqrt(sketch.between + sketch.typical / np.sqrt(count)))
        explained = distance if far_from_prior and count < MANY_STUDIES else 0.0
        far = SCALE_PER_SD * np.sqrt(sketch.between + explained**2)
        return cls(
            origin=origin,
            unit=unit,
            estimates=estimates,
            se=se,
            loc=loc,
            scale=scale,
            tau_loc=tau_loc / unit,
            tau_scale=tau_scale / unit,
            tau=Modes(near, far if far > MODES_APART * near else near),
            factor=Modes(1.0, FACTOR_PER_DISTANCE * distance / scale if far_from_prior else 1.0),
        )

    @property
    def standardised(self) -> Floats:
        return (self.estimates - self.origin) / self.unit


NO_INTERCEPTS = Level(
    origin=0.0,
    unit=1.0,
    estimates=np.empty(0),
    se=np.empty(0),
    loc=0.0,
    scale=1.0,
    tau_loc=0.0,
    tau_scale=1.0,
    tau=Modes(1.0, 1.0),
    factor=Modes(1.0, 1.0),
)
"""The program declares these numbers for summary data too, but does not use them."""


class Standardised:
    """This holds the program's data and starting points, and the way back to the user's units."""

    def __init__(self, problem: Problems) -> None:
        self._problem = problem
        self._slopes = Level.of(problem.estimate, problem.se, problem.beta, problem.tau_beta)
        self._intercepts = NO_INTERCEPTS
        if (rows := problem.rows) is not None:
            intercept = rows.mean_y - rows.mean_x * problem.estimate
            intercept_se = np.hypot(rows.mean_se, rows.mean_x * problem.se)
            self._intercepts = Level.of(intercept, intercept_se, rows.alpha, rows.tau_alpha)

    def data(self) -> dict[str, Any]:
        """The names are those of the program's data block."""
        problem, slopes = self._problem, self._slopes
        own = np.ix_(problem.labels, problem.labels)
        return {
            "S": len(problem.se),
            "slope": slopes.standardised,
            "slope_se": slopes.se,
            "has_correlation": int(problem.correlation is not None),
            "correlation": [] if problem.correlation is None else problem.correlation[own],
            **self._rows(),
            **self._priors(),
            **self._images(),
        }

    def _rows(self) -> dict[str, Any]:
        rows, intercepts = self._problem.rows, self._intercepts
        if rows is None:
            absent = ("intercept", "mean_x", "mean_se", "df", "sigma_loc", "sigma_scale")
            return {"has_rows": 0} | {name: [] for name in absent}
        return {
            "has_rows": 1,
            "intercept": intercepts.standardised,
            "mean_x": rows.mean_x * self._slopes.unit / intercepts.unit,
            "mean_se": rows.mean_se / intercepts.unit,
            "df": self._problem.df,
            "sigma_loc": rows.sigma.loc / rows.residual_sd,
            "sigma_scale": rows.sigma.scale / rows.residual_sd,
        }

    def _priors(self) -> dict[str, float]:
        found = {}
        for name, level in ("beta", self._slopes), ("alpha", self._intercepts):
            found[f"{name}_loc"] = level.loc
            found[f"{name}_scale"] = level.scale
            found[f"tau_{name}_loc"] = level.tau_loc
            found[f"tau_{name}_scale"] = level.tau_scale
        return found

    def _images(self) -> dict[str, Any]:
        """Lists every combination of sides for the two taus, and for the two factors."""
        slopes, intercepts = self._slopes, self._intercepts
        taus = list(product(slopes.tau.sides, intercepts.tau.sides))
        factors = list(product(slopes.factor.sides, intercepts.factor.sides))
        return {
            "T": len(taus),
            "tau_beta_mirror": slopes.tau.mirror,
            "tau_alpha_mirror": intercepts.tau.mirror,
            "tau_beta_side": [of_beta for of_beta, _ in taus],
            "tau_alpha_side": [of_alpha for _, of_alpha in taus],
            "F": len(factors),
            "beta_factor_mirror": slopes.factor.mirror,
            "alpha_factor_mirror": intercepts.factor.mirror,
            "beta_factor_side": [of_beta for of_beta, _ in factors],
            "alpha_factor_side": [of_alpha for _, of_alpha in factors],
        }

    def start(self, random: np.random.Generator) -> dict[str, Any]:
        """Draws a dispersed value for each of the program's parameters."""
        studies = len(self._problem.se)
        with_rows = 0 if self._problem.rows is None else studies
        start: dict[str, Any] = {
            "tau_beta_shift": self._slopes.tau.start(random),
            "beta_factor_shift": self._slopes.factor.start(random),
            "weight_raw": random.uniform(-RAW_JITTER, RAW_JITTER, studies + with_rows),
        }
        if with_rows:
            start["tau_alpha_shift"] = [self._intercepts.tau.start(random)]
            start["alpha_factor_shift"] = [self._intercepts.factor.start(random)]
            start["sigma_raw"] = random.uniform(-RAW_JITTER, RAW_JITTER, with_rows)
        return start

    def restore(self, draws: dict[str, Floats]) -> dict[str, Floats]:
        """Converts the program's output, in which each array starts with the chain and the draw."""
        slopes, intercepts = self._slopes, self._intercepts
        values = {
            "beta_s": slopes.estimates + slopes.unit * draws["slope_offset"],
            "beta": slopes.origin + slopes.unit * draws["beta"],
            "beta_new": slopes.origin + slopes.unit * draws["beta_new"],
            "tau_beta": slopes.unit * draws["tau_beta"],
        }
        if (rows := self._problem.rows) is not None:
            values["alpha_s"] = intercepts.estimates + intercepts.unit * draws["intercept_offset"]
            values["alpha"] = intercepts.origin + intercepts.unit * draws["alpha"].squeeze(-1)
            values["tau_alpha"] = intercepts.unit * draws["tau_alpha"].squeeze(-1)
            values["sigma_s"] = rows.residual_sd * draws["sigma_s"]
        return values
