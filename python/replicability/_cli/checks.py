"""Each check or plan that `replicability fit` can add prints as a section."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from replicability import checks, planning
from replicability._cli.arguments import CHECKS
from replicability._wording import misfit
from replicability._wording.scale import Scale
from replicability._wording.subgroups import compare_subgroups, subgroup_notes

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

HEADLINES = ("directional", "null", "beta_non_null", "new_pos", "new_neg", "new_null")


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    table: pd.DataFrame | None = None
    remarks: list[str] = field(default_factory=list)
    probabilities: xr.Dataset | None = None
    details: Any = None
    """The details go into the JSON file."""
    findings: xr.Dataset | None = None
    """The report takes these, which are no table of probabilities."""


def sections(
    model: "ReplicabilityEstimator", table: pd.DataFrame | None, options: Namespace
) -> Iterator[Section]:
    """The checks are made at the first eps. `table` is None for a saved fit."""
    eps, k = float(model.eps_.flat[0]), model._headline_k()
    scale = Scale.of(model.measure_)
    at = f"eps: {scale.eps_label(eps)}" if scale.is_transformed else f"eps {eps:g}"
    wanted = CHECKS if "all" in options.check else options.check
    # The checks describe the fit to all studies, and the plans do not.
    has_original = model._witnesses() is not model
    at_all = f"{at}; the original included" if has_original else at
    at_plan = f"{at}; from the replications" if has_original else at

    def headlines(name: str, title: str, result: xr.Dataset, *extra: str) -> Section:
        shown = result.sel(k=k)[[*extra, *HEADLINES]].drop_vars(["k", "eps"])
        frame = shown.to_dataframe() if shown.dims else shown.expand_dims(prior=[""]).to_dataframe()
        return Section(name, f"{title} ({at_all}; k {k})", frame, probabilities=result)

    if (levels := model._fitted().subgroups) is not None:
        yield _subgroups(model, f"By {levels.name} ({at})", eps)
    if "leave-one-out" in wanted or options.target or options.evidence:
        result = model.leave_one_out(options.target, options.evidence, eps=eps)
        frame = result.to_dataframe()[["loo_overall", "loo_pos", "loo_neg", "loo_null", "status"]]
        title = f"Does each study agree with what the others predict? ({at_all})"
        yield Section("leave_one_out", title, frame, probabilities=result)
    if "prior" in wanted:
        yield headlines("prior", "From the prior alone", model.probabilities("prior", eps=eps))
    if "sensitivity" in wanted:
        result = checks.prior_sensitivity(model, options.vary, options.percentiles, eps=eps)
        title = f"With the prior of {options.vary} rescaled"
        section = headlines("sensitivity", title, result, "prior_median", "status")
        yield replace(section, remarks=misfit.prior_dependence(result, k))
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
            yield Section(f"plan_{name}", f"A new study's chances ({at_plan})", frame, [], result)
    if options.plan_probability is not None:
        plans = [
            planning.required_size(model, options.plan_probability, g, eps=eps)
            for g in planning.GOALS
        ]
        details = list(map(asdict, plans))
        title = "The size of a new study"
        title += f" (standard errors{scale.link_note})" if scale.is_transformed else ""
        yield Section("plans", title, None, list(map(str, plans)), None, details)


def _subgroups(model: "ReplicabilityEstimator", title: str, eps: float) -> Section:
    result = compare_subgroups(model, eps)
    pairs = _rows(result[[name for name in result if "other" in result[name].dims]]).dropna()
    details = {"levels": _rows(result.drop_dims("other")), "pairs": pairs}
    remarks = subgroup_notes(model, result)
    return Section("subgroups", title, remarks=remarks, details=details, findings=result)


def _spread(model: "ReplicabilityEstimator") -> Section:
    low, median, high = checks.effect_range(model).quantile([0.025, 0.5, 0.975]).to_numpy()
    overlap = checks.density_overlap(model)
    pairs = overlap["pairwise"].where(overlap["study"] != overlap["other"])
    scale = Scale.of(model.measure_)
    gap = f"{median:.3g}{scale.link_note} (95% interval {low:.3g} to {high:.3g})"
    if scale.is_ratio:
        gap = "a factor of {} (95% interval {} to {})".format(*scale.numbers([median, low, high]))
    remarks = [
        f"The largest study effect exceeds the smallest by {gap}. Two studies' densities overlap "
        f"by {pairs.mean():.0%} on average, and all of them by {overlap['common']:.0%}."
    ]
    details = {"range": {"low": low, "median": median, "high": high}, "overlap": _rows(overlap)}
    return Section("spread", "How far apart are the studies?", None, remarks, None, details)


def _predictive(model: "ReplicabilityEstimator", table: pd.DataFrame | None) -> Section:
    result = checks.predictive_check(model, table)
    robust = model._fitted().studies.robust
    remarks = misfit.predictive_faults(result, robust)
    remarks += misfit.predictive_passes(result, robust)
    remarks = remarks or ["Two estimates are too few to tell."]
    title = "Does the model fit?"
    return Section("predictive", title, remarks=remarks, details=_rows(result), findings=result)


def _rows(result: xr.Dataset) -> pd.DataFrame:
    return result.to_dataframe().reset_index()
