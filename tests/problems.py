"""Random problems, easy and hostile, for comparing the engines."""

import numpy as np
import pandas as pd
from replicability import Priors
from replicability._data.sources import Reduced, arrange, from_estimates, from_fits


def random_problem(seed):
    """Reduced data and settings: 2 to 60 studies of 5 to 1e6 rows, units from 1e-8 to 1e8."""
    random = np.random.default_rng(seed)

    def log_uniform(low, high, size=None):
        return np.exp(random.uniform(np.log(low), np.log(high), size))

    count = int(log_uniform(2, 61))
    n = np.rint(np.clip(log_uniform(5, 1e6) * log_uniform(0.2, 5, count), 5, 1e6))
    x_unit, y_unit = log_uniform(1e-8, 1e8, 2)
    unit = y_unit / x_unit
    sigma = y_unit * log_uniform(0.7, 1.4, count)
    sd_x, mean_x = x_unit * log_uniform(0.5, 2, count), x_unit * random.normal(1, 0.5, count)
    beta, tau = unit * random.normal(0, 0.5), unit * log_uniform(0.01, 0.5)
    slope = beta + tau * random.standard_t(3, count)
    intercept = y_unit * (5 + log_uniform(0.01, 1) * random.standard_t(3, count))
    fitted_sigma = sigma * np.sqrt(random.chisquare(n - 2) / (n - 2))
    x_norm = sd_x * np.sqrt(n - 1)
    estimate = random.normal(slope, sigma / x_norm)
    mean_y = random.normal(intercept + slope * mean_x, sigma / np.sqrt(n))

    priors = {}
    if random.random() < 0.7:
        tight = log_uniform(0.02, 1) if random.random() < 0.6 else 1
        priors = {
            "beta_scale": 0.5 * unit * tight,
            "tau_beta_scale": unit * tight * log_uniform(0.1, 1.5),
        }
        priors["tau_beta_loc"] = priors["tau_beta_scale"] * random.choice([0, 0, -3, 1])
        if random.random() < 0.6:
            priors |= {
                "alpha_loc": y_unit * random.choice([5, 0]),
                "alpha_scale": y_unit * log_uniform(0.1, 3),
                "tau_alpha_scale": y_unit * log_uniform(0.05, 1),
                "sigma_loc": y_unit * log_uniform(0.5, 2),
                "sigma_scale": y_unit * log_uniform(0.1, 1),
            }
    layout = layout_of(1, count)
    if random.random() < 0.35:
        studies = from_estimates(estimate, fitted_sigma / x_norm, layout)
    else:
        fits = {"estimate": estimate, "se": fitted_sigma / x_norm, "sigma": fitted_sigma}
        fits |= {"df": n - 2.0, "n": 1.0 * n, "mean_x": mean_x, "mean_y": mean_y, "sd_x": sd_x}
        studies = from_fits(fits | {"reason": np.zeros(count, np.uint8)}, layout, robust=False)
    eps = abs(np.median(estimate)) * random.uniform(0.6, 1.1)
    return Reduced(studies, 0), {"eps": eps, "priors": Priors(**priors)}


def layout_of(triplets, studies):
    owner, study = np.divmod(np.arange(triplets * studies), studies)
    return arrange(owner, study, pd.RangeIndex(triplets), pd.RangeIndex(studies))[1]
