"""What the checks found against the model is worded for the terminal and the report."""

import xarray as xr

from replicability._engines.evidence import LIKELY, UNLIKELY
from replicability._utils.messages import quoted
from replicability._wording.phrases import percent

DOUBTFUL = 0.01
"""Four statistics are tested, so together they raise a false alarm about once in 25 fits."""
UNUSUAL = 0.05
"""Where the model fits, some study is called unusual with this chance."""
NOTABLE = 0.1
"""A probability that moves less than this has crossed a threshold only because it lay on it."""
ADVICE = {
    "skewness": "the residuals are skewed; consider transforming the outcome",
    "kurtosis": "the residuals' tails are not normal; look for outliers or a bounded outcome",
    "spread_trend": "the spread changes with the predictor; use robust errors",
    "curvature": "the outcome is not linear in the predictor",
}


def _unusual_studies(predictive: xr.Dataset) -> list[str]:
    found = predictive["estimate_p"].to_series()
    return [
        f"Study {quoted(label)} is unusual among these studies (p = {p:.2g})."
        for label, p in found[found < UNUSUAL / len(found)].items()
    ]


def _residual_faults(predictive: xr.Dataset, robust: bool) -> list[str]:
    """Robust errors already allow for a spread that changes."""
    if "overall_p" not in predictive:
        return []
    found = predictive["overall_p"].to_series()
    return [
        f"Against the normal likelihood (p = {p:.2g}): {ADVICE[str(name)]}."
        for name, p in found[found < DOUBTFUL].items()
        if not (robust and name == "spread_trend")
    ]


def predictive_faults(predictive: xr.Dataset, robust: bool) -> list[str]:
    return [*_unusual_studies(predictive), *_residual_faults(predictive, robust)]


def predictive_passes(predictive: xr.Dataset, robust: bool) -> list[str]:
    """These sentences say what was checked and found in order."""
    passes = []
    # Of two studies, neither can be the odd one out.
    if predictive.sizes["study"] > 2 and not _unusual_studies(predictive):
        passes.append("No study's estimate is unusual among these studies.")
    if "overall_p" in predictive and not _residual_faults(predictive, robust):
        passes.append("The residuals give no reason to change the model.")
    return passes


def prior_dependence(sensitivity: xr.Dataset, k: int) -> list[str]:
    """The prior matters if a probability that decides the verdict crosses a threshold with it."""
    result = sensitivity.isel(eps=0, missing_dims="ignore").sel(k=k)
    deciding = {"directional": ("an effect", [LIKELY, UNLIKELY]), "null": ("no effect", [LIKELY])}
    notes = []
    for name, (what, bars) in deciding.items():
        least, most = float(result[name].min()), float(result[name].max())
        if most - least >= NOTABLE and any(least < bar <= most for bar in bars):
            notes.append(
                f"The prior of {sensitivity.attrs['parameter']} matters: the probability that {k} "
                f"studies agree on {what} runs from {percent(least)} to {percent(most)} with it."
            )
    return notes
