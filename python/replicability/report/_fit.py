"""The report on one effect has the answers, the figures and paragraphs for a paper."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from replicability import plots
from replicability._models.one_fit import OneFit
from replicability._models.verdict import LEAST_FOR_TREND
from replicability._utils.messages import short
from replicability._wording import misfit, notes
from replicability._wording.answers import results_sentence, tell
from replicability._wording.explanation import Explanation
from replicability._wording.scale import Scale
from replicability._wording.subgroups import compare_subgroups, subgroup_notes
from replicability._wording.verdict import verdict_of
from replicability.checks import predictive_check
from replicability.plots._forest import forest_size
from replicability.plots._style import SIZE, tall
from replicability.report._explanation import explanation_report
from replicability.report._methods import methods
from replicability.report._page import STEPS, Picture, picture, prior_rows, render

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

ROUNDING = 0.1
"""A stop of the slider may move by this share to reach a round number."""
CHECK_CAPTIONS = {
    "leave_one_out": "Each study against what the others predict for a new study.",
    "sensitivity": "The answers under narrower and wider priors.",
    "simulation": "What this design would show under a known heterogeneity.",
}


def fit_report(
    model: "ReplicabilityEstimator | Explanation",
    title: str = "Does the effect replicate?",
    checks: Mapping[str, xr.Dataset] | None = None,
    *,
    groups: Sequence[str] | None = None,
    sides: Sequence[str] | None = None,
    outcome: str | None = None,
) -> str:
    """The page comes as HTML, and opens at the estimator's first eps.

    `checks` may hold results under "leave_one_out", "sensitivity", "simulation", "predictive" and
    "subgroups". Misfit that they show is stated under the answers. Without "predictive", only the
    estimates are checked, since a fit keeps no rows. `groups` and `sides` are as in
    `plots.forest`, and `outcome` names what was measured, for the methods paragraph. An
    `Explanation` has no checks.
    """
    if isinstance(model, Explanation):
        return explanation_report(model, title, _stops(model, Scale.of(model.measure_)), sides)
    fit, checks = model._fitted(), checks or {}
    eps, scale = float(model.eps_.flat[0]), Scale.of(model.measure_)
    stops = _stops(model, scale)
    stories = dict(zip(stops, tell(model, list(stops.values())), strict=True))
    verdict = verdict_of(model, eps)

    predictive = checks["predictive"] if "predictive" in checks else predictive_check(model)
    doubts = misfit.predictive_faults(predictive, fit.studies.robust)
    if "sensitivity" in checks:
        doubts += misfit.prior_dependence(checks["sensitivity"], model._headline_k())
    findings = misfit.predictive_passes(predictive, fit.studies.robust)
    witnesses = model._witnesses()._fitted()
    if witnesses.study_count >= LEAST_FOR_TREND:
        findings.append(notes.small_study_note(witnesses.studies, scale))
    lists = {"Checks": findings} if findings else {}
    if fit.subgroups is not None:
        levels = checks["subgroups"] if "subgroups" in checks else compare_subgroups(model, eps)
        lists = {f"By {fit.subgroups.name}": subgroup_notes(model, levels)} | lists

    return render(
        stories,
        scale.eps_label(eps),
        title=title,
        doubts=doubts,
        results=f"{results_sentence(model)} {verdict}",
        lists=lists,
        pictures=[*_pictures(model, groups, sides), *_check_pictures(model, checks)],
        notes=[*notes.data_notes(model, most=None), *notes.classical_notes(model)],
        tables={
            "Diagnostics": _diagnostics(witnesses),
            f"Priors{scale.link_note}": prior_rows(witnesses.priors),
        },
        methods=methods(model, verdict, outcome, groups),
    )


def _stops(model: "ReplicabilityEstimator | Explanation", scale: Scale) -> dict[str, float]:
    """The slider stops at the model's thresholds, and at round values near multiples of one."""
    thresholds = model.eps_.ravel()
    base = thresholds[0] or model.studies_.query("used")["se"].median()
    multiples = base * np.array([step for step in STEPS if step != 1])
    rounded = scale.modelled([float(scale.bound(float(short(value)))) for value in multiples])
    # Rounding takes a correlation near 1 far from its z.
    others = [*rounded[np.isclose(rounded, multiples, rtol=ROUNDING, atol=0)], base]
    # Where two stops read the same, the model's own comes last and stays.
    stops = {scale.eps_label(value): float(value) for value in (*others, *thresholds[::-1])}
    return dict(sorted(stops.items(), key=lambda stop: stop[1]))


def _pictures(
    model: "ReplicabilityEstimator", groups: Sequence[str] | None, sides: Sequence[str] | None
) -> list[Picture]:
    witnesses = model._witnesses()
    fit, counted = witnesses._fitted(), "all studies" if witnesses is model else "the replications"
    pictures = [
        picture(
            "Each study's effect with its 95% interval, from its own data (black, and in numbers) "
            f"and from the model of {counted} (blue). The diamond is the underlying effect's "
            "credible interval, and the green bar is the prediction interval of a new study's "
            "true effect. Effects in the grey band are too small to matter.",
            lambda ax: plots.forest(model, ax, groups=groups, sides=sides),
            forest_size(model),
        )
    ]
    if fit.study_count >= LEAST_FOR_TREND:
        caption = (
            "Each estimate against its standard error, with the largest studies at the top. "
            "If the line leans by more than chance, as a small p-value shows, then small studies "
            "found other effects than large ones."
        )
        pictures.append(picture(caption, lambda ax: plots.funnel(witnesses, ax)))
    if fit.study_count == 1:
        return pictures
    return [
        *pictures,
        picture(
            f"How many of {counted} agree. The four answers above use the row in bold.",
            lambda ax: plots.table_by_k(witnesses, ax),
            (SIZE[0], 1.2 + 0.26 * min(fit.study_count - 1, 13)),
        ),
        picture(
            "How the answers depend on the smallest effect that matters.",
            lambda ax: plots.eps_curves(witnesses, ax),
        ),
        picture(
            "How much the effect differs between studies. Where the posterior is close to the "
            "prior, the data say little about it.",
            lambda ax: plots.prior_posterior(witnesses, "tau_beta", ax),
            (SIZE[0], 2.8),
        ),
    ]


def _check_pictures(
    model: "ReplicabilityEstimator", checks: Mapping[str, xr.Dataset]
) -> list[Picture]:
    pictures = []
    for name, result in checks.items():
        if name in CHECK_CAPTIONS:
            size = tall(result.sizes["study"]) if name == "leave_one_out" else SIZE
            options = {} if name == "leave_one_out" else {"k": model._headline_k()}
            draw = partial(getattr(plots, name), result, **options)
            pictures.append(picture(CHECK_CAPTIONS[name], draw, size))
    return pictures


def _diagnostics(fit: OneFit) -> dict[str, object]:
    found, draws = fit.sampling, fit.posterior["beta"]
    return {
        "Convergence": "reached" if found.status == "ok" else f"NOT reached: {found.status}",
        "Draws": f"{draws.size:,} in {draws.sizes['chain']} chains",
        "Largest R-hat": f"{found.rhat:.3f}",
        "Least effective sample size": f"{found.ess_bulk:,.0f}",
        "Largest Monte Carlo error": f"{found.mcse:.2g}",
        "Divergences": found.divergences,
    }
