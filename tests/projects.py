"""Multi-site projects are simulated under each design, with a generative effect that is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

CORRELATION = 0.5
"""The errors of a study's several estimates correlate so much."""
ICC = 0.1
"""Binary outcomes in one cluster correlate so much."""
SETTINGS = {
    "binary": {"family": "binomial"},
    "binary with a covariate": {"family": "binomial", "covariates": ["z"]},
    "binary pairs": {"family": "binomial", "pair": "person"},
    "binary clusters": {"family": "binomial", "cluster": "room"},
    "pair": {"pair": "person"},
    "no predictor": {"predictor": None},
    "cluster": {"cluster": "room"},
    "interaction": {"interaction": "m"},
    "standardize": {"standardize": True},
    "several estimates": {"se": "se", "within_study_correlation": CORRELATION},
}


@dataclass(frozen=True)
class World:
    design: str
    sites: int
    rows: int
    """Each site has so many."""
    effect: float = 0.5
    tau: float = 0.0
    risk: float = 0.3
    """A binary outcome has it in the baseline arm of a typical site."""
    rooms: int = 4
    """Each site has so many clusters."""

    @property
    def settings(self):
        return {"outcome": "y"} | SETTINGS[self.design]

    def simulate(self, projects, seed=0):
        random = np.random.default_rng(seed)
        shape, row = (projects, self.sites, self.rows), np.arange(self.rows)

        def shared_by(ids):
            return random.normal(size=(projects, self.sites, ids.max() + 1))[..., ids]

        noise, z, site = random.normal(size=shape), random.normal(size=shape), 0 * row
        slope, level = self.effect + self.tau * shared_by(site), 0.5 * shared_by(site)
        x, person, room, m = row % 2, row // 2, row % self.rooms, row // 2 % 2
        se = random.uniform(0.1, 0.4, shape)
        if self.design == "binary clusters":
            # The effect is that on the arms' mean risks. A room's own risk has a beta distribution.
            risk = special.expit(special.logit(self.risk) + level + slope * x)[..., : self.rooms]
            own = random.beta(risk * (1 / ICC - 1), (1 - risk) * (1 / ICC - 1))
            y = random.random(shape) < own[..., room]
        elif self.design.startswith("binary"):
            others = {"binary": 0, "binary with a covariate": z, "binary pairs": shared_by(person)}
            log_odds = special.logit(self.risk) + level + slope * x + 0.7 * others[self.design]
            y = random.random(shape) < special.expit(log_odds)
        elif self.design == "several estimates":
            errors = np.sqrt(CORRELATION) * shared_by(site) + np.sqrt(1 - CORRELATION) * noise
            y = slope + se * errors
        else:
            y = {
                "pair": lambda: level + slope * x + 1.5 * shared_by(person) + noise,
                "no predictor": lambda: slope + noise,
                "cluster": lambda: level + slope * x + 0.5 * shared_by(room) + noise,
                "interaction": lambda: level + 0.4 * x - 0.7 * m + slope * x * m + noise,
                "standardize": lambda: np.exp(2 * shared_by(site)) * (level + slope * x + noise),
            }[self.design]()
        triplet, study, _ = np.indices(shape, sparse=True)
        columns = {"triplet": triplet, "study": study, "x": x, "y": y.astype(float)}
        wanted = {name for value in self.settings.values() for name in np.ravel(value)}
        optional = {"z": z, "person": person, "room": room, "m": m, "se": se}
        columns |= {name: values for name, values in optional.items() if name in wanted}
        return pd.DataFrame({n: np.broadcast_to(v, shape).ravel() for n, v in columns.items()})
