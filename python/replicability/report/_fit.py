"""The report on one effect has the answers, the figures and a methods paragraph."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from replicability import plots
from replicability._data.sources import as_list
from replicability._utils.messages import listing, short
from replicability._wording import notes
from replicability._wording.answers import tell
from replicability.plots._style import SIZE, tall
from replicability.priors import Priors
from replicability.report._page import STEPS, picture, prior_rows, render, software

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator


def fit_report(
    model: "ReplicabilityEstimator",
    title: str = "Does the effect replicate?",
    checks: Mapping[str, xr.Dataset] | None = None,
) -> str:
    """The page comes as HTML, and opens at the estimator's first eps.

    `checks` may hold results under "leave_one_out", "sensitivity" and "simulation", to be drawn
    too.
    """
    fit, thresholds = model._fitted(), model.eps_
    eps, k, count = float(thresholds.flat[0]), model._headline_k(), fit.study_count
    base = eps or float(np.median(fit.studies.se))
    stops = {short(step * base): float(short(step * base)) for step in STEPS}
    stops |= {short(value): value for value in thresholds.ravel()[::-1]}
    stops = dict(sorted(stops.items(), key=lambda stop: stop[1]))
    results = [
        model.probabilities(analysis, eps=list(stops.values()), k=[k]).squeeze("k")
        for analysis in ("hierarchical", "independent")
    ]
    stories = {label: tell(*(r.isel(eps=i) for r in results)) for i, label in enumerate(stops)}

    pictures = [
        picture(
            "Each study's effect, from its own data and from the model of all studies. Effects "
            "in the grey band are too small to matter.",
            lambda ax: plots.forest(model, ax),
            tall(count + 2),
        ),
        picture(
            "How many studies agree. The answers above use the row in bold.",
            lambda ax: plots.table_by_k(model, ax),
            (SIZE[0], 1.2 + 0.26 * min(count - 1, 13)),
        ),
        picture(
            "How the answers depend on the smallest effect that matters.",
            lambda ax: plots.eps_curves(model, ax),
        ),
        picture(
            "How much the effect differs between studies. Where the posterior is close to the "
            "prior, the data say little about it.",
            lambda ax: plots.prior_posterior(model, "tau_beta", ax),
            (SIZE[0], 2.8),
        ),
    ]
    captions = {
        "leave_one_out": "Each study against what the others predict for a new study.",
        "sensitivity": "The answers under narrower and wider priors.",
        "simulation": "What this design would show under a known heterogeneity.",
    }
    for name, result in (checks or {}).items():
        if name in captions:
            size = tall(result.sizes["study"]) if name == "leave_one_out" else SIZE
            options = {} if name == "leave_one_out" else {"k": k}
            pictures.append(
                picture(captions[name], partial(getattr(plots, name), result, **options), size)
            )

    found = model.diagnostics_
    diagnostics = {
        "Convergence": "reached" if found["converged"] else f"NOT reached: {found['sampling']}",
        "Draws": f"{found['draws']:,} in {found['chains']} chains",
        "Largest R-hat": f"{found['rhat']:.3f}",
        "Least effective sample size": f"{found['ess_bulk']:,.0f}",
        "Largest Monte Carlo error": f"{found['mcse']:.2g}",
        "Divergences": found["divergences"],
    }
    return render(
        stories,
        short(eps),
        title=title,
        pictures=pictures,
        notes=[*notes.data_notes(model, most=None), notes.classical_note(model)],
        tables={"Diagnostics": diagnostics, "Priors": prior_rows(model.priors_)},
        methods=_methods(model, eps, k, count, stories[short(eps)].verdict),
    )


def _methods(model: "ReplicabilityEstimator", eps: float, k: int, count: int, verdict: str) -> str:
    found, studies = model.diagnostics_, model._fitted().studies
    data = (
        "the individual observations"
        if studies.models_rows
        else "the estimates and standard errors"
    )
    data += " (heteroskedasticity-robust, HC2)" if studies.robust else ""
    extras = (
        [f", adjusting for {listing(as_list(model.covariates))} within each study"]
        if model.covariates
        else []
    )
    extras += [", allowing for correlated errors"] if studies.correlation is not None else []
    source = (
        "scaled from the data"
        if model._fitted().given_priors == Priors()
        else "set by us where stated, and otherwise scaled from the data"
    )
    priors = "; ".join(f"{name}: {text}" for name, text in prior_rows(model.priors_).items())
    sampler = "Stan's NUTS sampler" if found["engine"] == "stan" else "a collapsed Gibbs sampler"
    return (
        "We assessed replicability with the Bayesian framework of Alongi, Altoè and Parmigiani "
        f"(2026), fitting a Student-t hierarchical model to {data} of {count} "
        f"studies{''.join(extras)}. "
        f"Effects beyond ±{short(eps)} were taken to matter in practice, and replication required "
        f"at least {k} studies to pass that threshold in one direction. "
        f"Priors were {source} ({priors}). "
        f"We drew {found['draws']:,} posterior samples with {sampler} (largest R-hat "
        f"{found['rhat']:.3f}; largest Monte Carlo standard error {found['mcse']:.2g}). "
        f"{software(found['engine'], model.random_state)} Result: {verdict}"
    )
