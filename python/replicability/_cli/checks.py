"""Each check or plan that `replicability fit` can add prints as a section."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from replicability import checks, planning
from replicability._cli.arguments import CHECKS
from replicability.checks._predictive import ADVICE

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

HEADLINES = ("directional", "null", "beta_non_null", "new_pos", "new_neg", "new_null")
DOUBTFUL = 0.01
"""Four statistics are tested, so together they raise a false alarm about once in 25 fits."""
UNUSUAL = 0.05
"""Where the model fits, some study is called unusual with this chance."""


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    table: pd.DataFrame | None = None
    remarks: list[str] = field(default_factory=list)
    probabilities: xr.Dataset | None = None
    details: Any = None
    """The details go into the JSON file."""


def sections(
    model: "ReplicabilityEstimator", table: pd.DataFrame | None, options: Namespace
) -> Iterator[Section]:
    """The checks are made at the first eps. `table` is None for a saved fit."""
    eps, k = float(model.eps_.flat[0]), model._headline_k()
    wanted = CHECKS if "all" in options.check else options.check

    def headlines(name: str, title: str, result: xr.Dataset, *extra: str) -> Section:
        shown = result.sel(k=k)[[*extra, *HEADLINES]].drop_vars(["k", "eps"])
        frame = shown.to_dataframe() if shown.dims else shown.expand_dims(prior=[""]).to_dataframe()
        return Section(name, f"{title} (eps {eps:g}, k {k})", frame, probabilities=result)

    if "leave-one-out" in wanted or options.target or options.evidence:
        result = model.leave_one_out(options.target, options.evidence, eps=eps)
        frame = result.to_dataframe()[["loo_overall", "loo_pos", "loo_neg", "loo_null", "status"]]
        title = f"Does each study agree with what the others predict? (eps {eps:g})"
        yield Section("leave_one_out", title, frame, probabilities=result)
    if "prior" in wanted:
        yield headlines("prior", "From the prior alone", model.probabilities("prior", eps=eps))
    if "sensitivity" in wanted:
        result = checks.prior_sensitivity(model, options.vary, options.percentiles, eps=eps)
        title = f"With the prior of {options.vary} rescaled"
        yield headlines("sensitivity", title, result, "prior_median", "status")
    if "simulation" in wanted:
        varied = "tau_beta" if options.vary == "beta" and "all" in options.check else options.vary
        result = checks.simulation_calibration(
            model, varied, n_simulations=options.simulations, eps=eps
        )
        yield headlines(
            "simulation", f"Means of {options.simulations} simulations", result, "unsettled"
        )
    if "spread" in wanted:
        yield _spread(model)
    if "predictive" in wanted:
        yield _predictive(model, table)
    for name in ("n", "se"):
        if sizes := getattr(options, f"plan_{name}"):
            result = planning.new_study(model, **{name: sizes}, eps=eps)
            frame = result.to_dataframe()[list(planning.GOALS)]
            yield Section(f"plan_{name}", f"A new study's chances (eps {eps:g})", frame, [], result)
    if options.plan_probability is not None:
        plans = [
            planning.required_size(model, options.plan_probability, g, eps=eps)
            for g in planning.GOALS
        ]
        details = list(map(asdict, plans))
        yield Section(
            "plans", "The size of a new study", None, list(map(str, plans)), None, details
        )


def _spread(model: "ReplicabilityEstimator") -> Section:
    low, median, high = checks.effect_range(model).quantile([0.025, 0.5, 0.975]).to_numpy()
    overlap = checks.density_overlap(model)
    pairs = overlap["pairwise"].where(overlap["study"] != overlap["other"])
    remarks = [
        f"The largest study effect exceeds the smallest by {median:.3g} (95% interval {low:.3g} to "
        f"{high:.3g}). Two studies' densities overlap by {pairs.mean():.0%} on average, and all of "
        f"them by {overlap['common']:.0%}."
    ]
    details = {"range": {"low": low, "median": median, "high": high}, "overlap": _rows(overlap)}
    return Section("spread", "How far apart are the studies?", None, remarks, None, details)


def _predictive(model: "ReplicabilityEstimator", table: pd.DataFrame | None) -> Section:
    result = checks.predictive_check(model, table)
    unusual = result["estimate_p"].to_series()
    remarks = [
        f"Study {label!r} is unusual among these studies (p = {p:.2g})."
        for label, p in unusual[unusual < UNUSUAL / len(unusual)].items()
    ] or ["No study's estimate is unusual among these studies."]
    if "overall_p" in result:
        overall = result["overall_p"].to_series()
        remarks += [
            f"Against the normal likelihood (p = {p:.2g}): {ADVICE[str(name)]}."
            for name, p in overall[overall < DOUBTFUL].items()
            if not (model.robust and name == "spread_trend")
        ] or ["The residuals give no reason to change the model."]
    return Section("predictive", "Does the model fit?", None, remarks, None, _rows(result))


def _rows(result: xr.Dataset) -> pd.DataFrame:
    return result.to_dataframe().reset_index()
